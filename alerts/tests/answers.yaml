rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 1m
tests:
  - name: junk pages after one check, and a weak model with one bad check does not
    interval: 1m
    input_series:
      - {series: 'infercanary_answers_sound_ratio{target="main"}', values: 1x9 0x20}
      - {series: 'infercanary_answers_sound_ratio{target="weak"}', values: 0.85x9 0.93x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: InfercanaryAnswersBroken}
      - eval_time: 12m
        alertname: InfercanaryAnswersBroken
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main gives broken answers
              description: Only 0% of its answers are sound.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersbroken

  - name: one bad replica in four pages within half an hour
    interval: 1m
    input_series:
      - {series: 'infercanary_answers_sound_ratio{target="main"}', values: 1x39 0.75x40}
    alert_rule_test:
      - {eval_time: 45m, alertname: InfercanaryAnswersBroken}
      - eval_time: 70m
        alertname: InfercanaryAnswersBroken
        exp_alerts:
          - exp_labels: {target: main, severity: critical}
            exp_annotations:
              summary: main gives broken answers
              description: Only 75% of its answers are sound.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersbroken

  - name: a revision that drifts warns for six hours, and so does a worse one after it
    interval: 1m
    input_series:
      - {series: 'infercanary_answers_drift_nats{target="main"}', values: 0.003x9 0.06x399 0.4x20}
      - {series: 'infercanary_answers_drift_limit_nats{target="main"}', values: 0.02x430}
    alert_rule_test:
      - {eval_time: 9m, alertname: InfercanaryAnswersDrifted}
      - eval_time: 12m
        alertname: InfercanaryAnswersDrifted
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: main answers differently than before
              description: Its probabilities have drifted by 0.06 nats.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersdrifted
      - {eval_time: 380m, alertname: InfercanaryAnswersDrifted}
      - eval_time: 415m
        alertname: InfercanaryAnswersDrifted
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: main answers differently than before
              description: Its probabilities have drifted by 0.40 nats.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersdrifted

  - name: tools that are refused warn, though most answers are sound
    interval: 1m
    input_series:
      - {series: 'infercanary_answers_lost{target="main"}', values: 0x9 2x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: InfercanaryAnswerLost}
      - eval_time: 11m
        alertname: InfercanaryAnswerLost
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: main keeps failing some prompts
              description: "Prompts that failed plainly in the last two checks: 2."
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswerlost
