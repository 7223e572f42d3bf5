rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 15s
tests:
  - name: a burst that is shed, a single bad round however long it stays up, invalid runs and previews are no incident
    interval: 1m
    input_series:
      - {series: 'infercanary_last_run_requests{target="sheds", pattern="burst", outcome="ok"}', values: 40x60}
      - {series: 'infercanary_last_run_requests{target="sheds", pattern="burst", outcome="dropped"}', values: 30x60}
      - {series: 'infercanary_last_run_requests{target="sheds", pattern="burst", outcome="error"}', values: 30x60}
      - {series: 'infercanary_last_run_valid{target="sheds", pattern="burst"}', values: 1x60}
      - {series: 'infercanary_last_run_shed_requests{target="sheds", pattern="burst"}', values: 30x60}
      - {series: 'infercanary_pattern_burst{target="sheds", pattern="burst"}', values: 1x60}
      - {series: 'infercanary_last_run_requests{target="blip", pattern="steady", outcome="ok"}', values: 60x19 20x9 60x30}
      - {series: 'infercanary_last_run_requests{target="blip", pattern="steady", outcome="error"}', values: 0x19 40x9 0x30}
      - {series: 'infercanary_last_run_valid{target="blip", pattern="steady"}', values: 1x60}
      - {series: 'infercanary_last_run_requests{target="rare", pattern="steady", outcome="ok"}', values: 60x9 20x50}
      - {series: 'infercanary_last_run_requests{target="rare", pattern="steady", outcome="error"}', values: 0x9 40x50}
      - {series: 'infercanary_last_run_valid{target="rare", pattern="steady"}', values: 1x60}
      - {series: 'infercanary_last_run_sequence{target="rare", pattern="steady"}', values: 1x9 2x50}
      - {series: 'infercanary_last_run_requests{target="invalid", pattern="steady", outcome="ok"}', values: 20x60}
      - {series: 'infercanary_last_run_requests{target="invalid", pattern="steady", outcome="error"}', values: 40x60}
      - {series: 'infercanary_last_run_valid{target="invalid", pattern="steady"}', values: 0x60}
      - {series: 'infercanary_last_run_requests{target="preview", pattern="steady", outcome="ok"}', values: 20x60}
      - {series: 'infercanary_last_run_requests{target="preview", pattern="steady", outcome="error"}', values: 40x60}
      - {series: 'infercanary_last_run_valid{target="preview", pattern="steady"}', values: 1x60}
      - {series: 'infercanary_target_info{target="preview", on_demand="true"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 30m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 35m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 60m, alertname: InfercanaryDeliveryFalling}

  - name: timeouts in calm traffic never become usual
    interval: 1m
    input_series:
      - {series: 'infercanary_last_run_requests{target="main", pattern="steady", outcome="ok"}', values: 45x60}
      - {series: 'infercanary_last_run_requests{target="main", pattern="steady", outcome="timeout"}', values: 15x60}
      - {series: 'infercanary_last_run_sequence{target="main", pattern="steady"}', values: 1x9 2x9 3x9 4x9 5x9 6x10}
      - {series: 'infercanary_last_run_valid{target="main", pattern="steady"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: InfercanaryDeliveryFalling}
      - eval_time: 60m
        alertname: InfercanaryDeliveryFalling
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main keeps failing some requests
              description: "25% of requests fail. Now failing: timeout in runs;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

  - name: errors that are no shedding count in a burst too
    interval: 1m
    input_series:
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="ok"}', values: 90x60}
      - {series: 'infercanary_last_run_requests{target="main", pattern="burst", outcome="error"}', values: 10x60}
      - {series: 'infercanary_last_run_valid{target="main", pattern="burst"}', values: 1x60}
      - {series: 'infercanary_last_run_shed_requests{target="main", pattern="burst"}', values: 0x60}
      - {series: 'infercanary_pattern_burst{target="main", pattern="burst"}', values: 1x60}
      - {series: 'infercanary_last_run_errors{target="main", pattern="burst", reason="reset"}', values: 10x60}
    alert_rule_test:
      - eval_time: 16m
        alertname: InfercanaryDeliveryFalling
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main keeps failing some requests
              description: "10% of requests fail. Now failing: reset in runs;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

  - name: a refused key pages once, and half a minute of 502s does not
    interval: 15s
    input_series:
      - {series: 'infercanary_heartbeats_total{target="main", result="ok"}', values: 0+5x40 200x40}
      - {series: 'infercanary_heartbeats_total{target="main", result="refused_key"}', values: 0x40 5+5x40}
      - {series: 'infercanary_heartbeats_total{target="blip", result="ok"}', values: 0+5x40 202 202 205+5x40}
      - {series: 'infercanary_heartbeats_total{target="blip", result="http_502"}', values: 0x40 3 8 10x40}
    alert_rule_test:
      - {eval_time: 11m, alertname: InfercanaryTargetDown}
      - eval_time: 14m
        alertname: InfercanaryTargetDown
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main is down or fails many requests
              description: "100% of requests failed in three minutes. Now failing: refused_key;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetdown
      - {eval_time: 14m, alertname: InfercanaryDeliveryFalling}
      - {eval_time: 19m, alertname: InfercanaryDeliveryFalling}

  - name: without heartbeats a target is down by its runs, but not if it is a preview or only restarts
    interval: 1m
    input_series:
      - {series: 'infercanary_target_up{target="main"}', values: 1x9 0x20}
      - {series: 'infercanary_target_up{target="restarts"}', values: 0 0 1x9 0 0 1x20}
      - {series: 'infercanary_target_up{target="preview"}', values: 0x30}
      - {series: 'infercanary_target_info{target="preview", on_demand="true"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: InfercanaryTargetDown}
      - {eval_time: 13m, alertname: InfercanaryTargetDown}
      - eval_time: 16m
        alertname: InfercanaryTargetDown
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main is down or fails many requests
              description: "100% of requests failed in three minutes. Now failing: see the exporter's log."
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetdown

  - name: streams that come all at once
    interval: 1m
    input_series:
      - {series: 'infercanary_requests_total{target="main", outcome="ok"}', values: 0+60x40}
      - {series: 'infercanary_buffered_replies_total{target="main"}', values: 0x10 60+60x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: InfercanaryStreamBuffered}
      - eval_time: 30m
        alertname: InfercanaryStreamBuffered
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main holds its streams back
              description: "100% of its replies came all at once, after their last token."
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarystreambuffered
