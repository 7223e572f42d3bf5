rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-targets, infercanary-canary]
evaluation_interval: 5m
tests:
  - name: a burst that always sheds load, a single bad round, invalid runs and previews are no incident
    interval: 10m
    input_series:
      - {series: 'infercanary_last_run_requests{target="sheds", pattern="burst", outcome="ok"}', values: 70 60 80 65 70 60 80 65 70 60}
      - {series: 'infercanary_last_run_requests{target="sheds", pattern="burst", outcome="dropped"}', values: 30 40 20 35 30 40 20 35 30 40}
      - {series: 'infercanary_last_run_valid{target="sheds", pattern="burst"}', values: 1x9}
      - {series: 'infercanary_last_run_requests{target="limited", pattern="burst", outcome="ok"}', values: 70x9}
      - {series: 'infercanary_last_run_requests{target="limited", pattern="burst", outcome="error"}', values: 30x9}
      - {series: 'infercanary_last_run_requests{target="limited", pattern="burst", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="limited", pattern="burst"}', values: 1x9}
      - {series: 'infercanary_last_run_errors{target="limited", pattern="burst", reason="rate_limited"}', values: 30x9}
      - {series: 'infercanary_last_run_requests{target="blip", pattern="steady", outcome="ok"}', values: 60x4 20 60x3}
      - {series: 'infercanary_last_run_requests{target="blip", pattern="steady", outcome="error"}', values: 0x4 40 0x3}
      - {series: 'infercanary_last_run_requests{target="blip", pattern="steady", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="blip", pattern="steady"}', values: 1x9}
      - {series: 'infercanary_last_run_requests{target="invalid", pattern="steady", outcome="ok"}', values: 20x9}
      - {series: 'infercanary_last_run_requests{target="invalid", pattern="steady", outcome="error"}', values: 40x9}
      - {series: 'infercanary_last_run_requests{target="invalid", pattern="steady", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="invalid", pattern="steady"}', values: 0x9}
      - {series: 'infercanary_last_run_requests{target="preview", pattern="steady", outcome="ok"}', values: 20x9}
      - {series: 'infercanary_last_run_requests{target="preview", pattern="steady", outcome="error"}', values: 40x9}
      - {series: 'infercanary_last_run_requests{target="preview", pattern="steady", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="preview", pattern="steady"}', values: 1x9}
      - {series: 'infercanary_target_info{target="preview", on_demand="true"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 30m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 55m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 65m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 90m, alertname: InfercanaryDeliveryFalling}

  - name: more shedding than usual
    interval: 5m
    input_series:
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="ok"}', values: 70x99 40x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="dropped"}', values: 30x99 60x9}
      - {series: 'infercanary_last_run_valid{target="main", pattern="burst"}', values: 1x109}
    alert_rule_test:
      - {eval_time: 510m, alertname: InfercanaryDeliveryFalling}
      - eval_time: 515m
        alertname: InfercanaryDeliveryFalling
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main serves fewer requests than usual
              description: 30 more requests than usual went unserved in the latest round.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

  - name: errors are never usual, and holding back to six requests a run hides none
    interval: 5m
    input_series:
      - {series: 'infercanary_last_run_requests{target="main", pattern="steady", outcome="ok"}', values: 4x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="steady", outcome="error"}', values: 2x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="steady", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="main", pattern="steady"}', values: 1x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="ok"}', values: 5x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="error"}', values: 1x9}
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="dropped"}', values: 0x9}
      - {series: 'infercanary_last_run_valid{target="main", pattern="burst"}', values: 1x9}
    alert_rule_test:
      - eval_time: 20m
        alertname: InfercanaryDeliveryFalling
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main serves fewer requests than usual
              description: 3 more requests than usual went unserved in the latest round.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

  - name: down, but not while it sleeps, is a preview or only restarts
    interval: 5m
    input_series:
      - {series: 'infercanary_target_up{target="main"}', values: 1 1 0x9}
      - {series: 'infercanary_target_up{target="restarts"}', values: 1 0 1 0 1}
      - {series: 'infercanary_target_up{target="sleeps"}', values: 1x9}
      - {series: 'infercanary_target_activity{target="sleeps", activity="silent"}', values: 1x9}
      - {series: 'infercanary_target_up{target="preview"}', values: 0x9}
      - {series: 'infercanary_target_info{target="preview", on_demand="true"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 10m, alertname: InfercanaryTargetDown}
      - eval_time: 15m
        alertname: InfercanaryTargetDown
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main is down
              description: It does not answer, refuses the canary, or served none of its last run.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetdown
