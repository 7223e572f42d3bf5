rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 5m
tests:
  - name: four in five requests miss for two hours, and then none
    interval: 5m
    input_series:
      - series: infercanary_objective_requests_total{target="main", pattern="steady", shape="small", objective="p95", met="true"}
        values: 0+6x24 174+30x24
      - series: infercanary_objective_requests_total{target="main", pattern="steady", shape="small", objective="p95", met="false"}
        values: 0+24x24 576x24
      - series: infercanary_objective_ratio{target="main", pattern="steady", shape="small", objective="p95"}
        values: 0.95x99
    alert_rule_test:
      - eval_time: 1h
        alertname: InfercanaryObjectiveBurningFast
        exp_alerts:
          - exp_labels: {target: main, pattern: steady, shape: small, objective: p95, severity: critical}
            exp_annotations:
              summary: main is far from its objective of p95
              description: In the last hour steady/small missed it 16.0 times as often as it allows.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryobjectiveburningfast
      - {eval_time: 150m, alertname: InfercanaryObjectiveBurningFast}

  - name: one in ten misses
    interval: 5m
    input_series:
      - series: infercanary_objective_requests_total{target="main", pattern="steady", shape="small", objective="p95", met="true"}
        values: 0+27x99
      - series: infercanary_objective_requests_total{target="main", pattern="steady", shape="small", objective="p95", met="false"}
        values: 0+3x99
      - series: infercanary_objective_ratio{target="main", pattern="steady", shape="small", objective="p95"}
        values: 0.95x99
    alert_rule_test:
      - {eval_time: 7h, alertname: InfercanaryObjectiveBurningFast}
      - eval_time: 7h
        alertname: InfercanaryObjectiveBurningSlowly
        exp_alerts:
          - exp_labels: {target: main, pattern: steady, shape: small, objective: p95, severity: warning}
            exp_annotations:
              summary: main keeps missing its objective of p95
              description: In the last six hours steady/small missed it 2.0 times as often as it allows.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryobjectiveburningslowly

  - name: misses within the budget, one bad run and a handful of requests burn nothing
    interval: 5m
    input_series:
      - series: infercanary_objective_requests_total{target="within", pattern="steady", shape="small", objective="p95", met="true"}
        values: 0+29x99
      - series: infercanary_objective_requests_total{target="within", pattern="steady", shape="small", objective="p95", met="false"}
        values: 0+1x99
      - series: infercanary_objective_ratio{target="within", pattern="steady", shape="small", objective="p95"}
        values: 0.95x99
      - series: infercanary_objective_requests_total{target="blip", pattern="steady", shape="small", objective="p95", met="true"}
        values: 0+30x99
      - series: infercanary_objective_requests_total{target="blip", pattern="steady", shape="small", objective="p95", met="false"}
        values: 0x11 150x87
      - series: infercanary_objective_ratio{target="blip", pattern="steady", shape="small", objective="p95"}
        values: 0.95x99
      - series: infercanary_objective_requests_total{target="few", pattern="steady", shape="small", objective="p95", met="true"}
        values: 0x99
      - series: infercanary_objective_requests_total{target="few", pattern="steady", shape="small", objective="p95", met="false"}
        values: 0x11 3x87
      - series: infercanary_objective_ratio{target="few", pattern="steady", shape="small", objective="p95"}
        values: 0.95x99
    alert_rule_test:
      - {eval_time: 65m, alertname: InfercanaryObjectiveBurningFast}
      - {eval_time: 65m, alertname: InfercanaryObjectiveBurningSlowly}
      - {eval_time: 2h, alertname: InfercanaryObjectiveBurningFast}
      - {eval_time: 2h, alertname: InfercanaryObjectiveBurningSlowly}
      - {eval_time: 135m, alertname: InfercanaryObjectiveBurningFast}
      - {eval_time: 135m, alertname: InfercanaryObjectiveBurningSlowly}
      - {eval_time: 7h, alertname: InfercanaryObjectiveBurningFast}
      - {eval_time: 7h, alertname: InfercanaryObjectiveBurningSlowly}
