rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 10m
tests:
  - name: one tail is over its limit, or all together are over theirs
    interval: 10m
    input_series:
      - {series: 'infercanary_tail_seconds{target="alone", pattern="steady", shape="small", metric="served_e2e"}', values: 1 1.3 1x9}
      - {series: 'infercanary_tail_limit_seconds{target="alone", pattern="steady", shape="small", metric="served_e2e"}', values: 1.25x11}
      - {series: 'infercanary_tail_seconds{target="together", pattern="steady", shape="small", metric="served_e2e"}', values: 1 1.2 1x9}
      - {series: 'infercanary_tail_limit_seconds{target="together", pattern="steady", shape="small", metric="served_e2e"}', values: 1.25x11}
      - {series: 'infercanary_tails_of_limit_ratio{target="together", metric="served_e2e"}', values: 0.9 1.05 0.9x9}
      # It is busier than ever, so it has no limit.
      - {series: 'infercanary_tail_seconds{target="busy", pattern="steady", shape="small", metric="served_e2e"}', values: 1 9x10}
    alert_rule_test:
      - {eval_time: 0m, alertname: InfercanaryTailRegressed}
      - eval_time: 10m
        alertname: InfercanaryTailRegressed
        exp_alerts:
          - exp_labels: {target: alone, severity: warning}
            exp_annotations:
              summary: alone has a slower tail than its load explains
              description: "Nearest to their limits or over them: served_e2e p95 of steady/small at 1.3s;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed
          - exp_labels: {target: together, severity: warning}
            exp_annotations:
              summary: together has a slower tail than its load explains
              description: "Nearest to their limits or over them: served_e2e p95 of steady/small at 1.2s;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed
      - {eval_time: 100m, alertname: InfercanaryTailRegressed}
