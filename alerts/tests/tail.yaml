rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-targets, infercanary-canary]
evaluation_interval: 10m
tests:
  # One value for each round, so a day is 144 of them.
  - name: a tail is held against the same hour of earlier days
    interval: 10m
    input_series:
      # Its days are twice as slow as its nights. On the third night it is 30% slower than on the others.
      - series: infercanary_tail_seconds{target="slower", pattern="steady", shape="small", metric="served_e2e"}
        values: 2x71 1x71 2x71 1x71 2x71 1x23 1.3x47
      - series: infercanary_tail_seconds{target="cycle", pattern="steady", shape="small", metric="served_e2e"}
        values: 2x71 1x71 2x71 1x71 2x71 1x23 1.15x47
      # The same 30% is within the spread of this one.
      - series: infercanary_tail_seconds{target="noisy", pattern="steady", shape="small", metric="served_e2e"}
        values: 1x95 1.2 1x142 1.2 1x142 1.3x47
    alert_rule_test:
      - {eval_time: 49h, alertname: InfercanaryTailRegressed}
      - eval_time: 64h
        alertname: InfercanaryTailRegressed
        exp_alerts:
          - exp_labels: {target: slower, severity: warning}
            exp_annotations: &slower
              summary: slower has a slower tail than its history explains
              description: "Over their limits: served_e2e p95 of steady/small at 1.3s;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed

  - name: on its first day a target is held against its last hours, whichever replica measured them
    interval: 10m
    input_series:
      - series: infercanary_tail_seconds{instance="a", target="slower", pattern="steady", shape="small", metric="served_e2e"}
        values: 0.85x11 stale
      - series: infercanary_tail_seconds{instance="b", target="slower", pattern="steady", shape="small", metric="served_e2e"}
        values: _x12 1.3x2
    alert_rule_test:
      - {eval_time: 110m, alertname: InfercanaryTailRegressed}
      - eval_time: 2h
        alertname: InfercanaryTailRegressed
        exp_alerts: [{exp_labels: {target: slower, severity: warning}, exp_annotations: *slower}]

  - name: two bad days do not excuse a third
    interval: 10m
    input_series:
      - series: infercanary_tail_seconds{target="slower", pattern="steady", shape="small", metric="served_e2e"}
        values: 0.85x575 1.3x287 0.85x215 1.3x9
    alert_rule_test:
      - {eval_time: 179h, alertname: InfercanaryTailRegressed}
      - eval_time: 181h
        alertname: InfercanaryTailRegressed
        exp_alerts: [{exp_labels: {target: slower, severity: warning}, exp_annotations: *slower}]

  # All are at 1 s for three days. Four tails have a joint limit of 1.28 ^ (1 / 2), which is 1.13.
  - name: tails that rise together fire at less than one alone needs
    interval: 10m
    input_series:
      - {series: 'infercanary_tail_seconds{target="together", pattern="a", shape="s", metric="served_e2e"}', values: 1x431 1.25x9}
      - {series: 'infercanary_tail_seconds{target="together", pattern="b", shape="s", metric="served_e2e"}', values: 1x431 1.2x9}
      - {series: 'infercanary_tail_seconds{target="together", pattern="c", shape="s", metric="served_e2e"}', values: 1x431 1.1x9}
      - {series: 'infercanary_tail_seconds{target="together", pattern="d", shape="s", metric="served_e2e"}', values: 1x431 1.1x9}
      - {series: 'infercanary_tail_seconds{target="alone", pattern="a", shape="s", metric="served_e2e"}', values: 1x431 1.25x9}
      - {series: 'infercanary_tail_seconds{target="alone", pattern="b", shape="s", metric="served_e2e"}', values: 1x441}
      - {series: 'infercanary_tail_seconds{target="alone", pattern="c", shape="s", metric="served_e2e"}', values: 1x441}
      - {series: 'infercanary_tail_seconds{target="alone", pattern="d", shape="s", metric="served_e2e"}', values: 1x441}
      # Its other patterns were removed, so their history does not narrow the margin.
      - {series: 'infercanary_tail_seconds{target="left", pattern="a", shape="s", metric="served_e2e"}', values: 1x431 1.25x9}
      - {series: 'infercanary_tail_seconds{target="left", pattern="b", shape="s", metric="served_e2e"}', values: 1x400}
      - {series: 'infercanary_tail_seconds{target="left", pattern="c", shape="s", metric="served_e2e"}', values: 1x400}
    alert_rule_test:
      - {eval_time: 71h, alertname: InfercanaryTailRegressed}
      - eval_time: 73h
        alertname: InfercanaryTailRegressed
        exp_alerts:
          - exp_labels: {target: together, severity: warning}
            exp_annotations:
              summary: together has a slower tail than its history explains
              description: "Over their limits: served_e2e p95 of a/s at 1.25s; served_e2e p95 of b/s at 1.2s;"
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed
