# Something is wrong with a server. On-demand targets are previews, and are left to the gate.
groups:
  - name: infercanary-targets
    rules:
      # The geometric mean of a metric's tails, each as a share of its own joint limit, so the mix of shapes
      # cannot move it.
      - record: metric:infercanary_tail_of_joint_limit:ratio
        expr: |
          exp(avg by (target, metric) (ln(
            max by (target, pattern, shape, metric) (infercanary_tail_seconds)
            / max by (target, pattern, shape, metric) (cell:infercanary_tail_seconds:joint_limit)
          )))

      - record: cell:infercanary_tail_seconds:regressed
        expr: |
          max by (target, pattern, shape, metric) (infercanary_tail_seconds)
          > max by (target, pattern, shape, metric) (cell:infercanary_tail_seconds:limit)
          or (
            max by (target, pattern, shape, metric) (infercanary_tail_seconds)
            > max by (target, pattern, shape, metric) (cell:infercanary_tail_seconds:joint_limit)
            and on (target, metric) metric:infercanary_tail_of_joint_limit:ratio > 1
          )

      # It needs no `for`: the exporter moves a tail only once several runs agree.
      - alert: InfercanaryTailRegressed
        expr: count by (target) (cell:infercanary_tail_seconds:regressed)
        # A restarted exporter has no tails for five rounds.
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has a slower tail than its history explains"
          description: >-
            Over their limits:
            {{- range printf "topk(3, cell:infercanary_tail_seconds:regressed{target=%q})" $labels.target | query }}
            {{ .Labels.metric }} p95 of {{ .Labels.pattern }}/{{ .Labels.shape }} at {{ humanizeDuration .Value }};
            {{- else }} none now.{{ end }}
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed

      # A last run stays up until the next, so neither turns nor rare rounds leave a gap here.
      - record: pattern:infercanary_last_run_unserved:excess
        expr: |
          sum by (target, pattern) (infercanary_last_run_requests{outcome!="ok"})
          - sum by (target, pattern) (infercanary_last_run_requests)
            * max by (target, pattern) (pattern:infercanary_last_run_shed:usual_ratio)
          > sum by (target, pattern) (infercanary_last_run_requests) * 0.05
          and on (target, pattern) infercanary_last_run_valid == 1

      # Counted over a whole round, which has enough requests even while it is held back.
      - alert: InfercanaryDeliveryFalling
        expr: |
          sum by (target) (max by (target, pattern) (pattern:infercanary_last_run_unserved:excess)) >= 3
          unless on (target) infercanary_target_info{on_demand="true"}
          unless on (target) infercanary_target_up == 0
        for: 15m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} serves fewer requests than usual"
          description: '{{ printf "%.0f" $value }} more requests than usual went unserved in the latest round.'
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

      # One check tells that most answers are broken. It takes three to tell one bad replica in four from chance.
      - alert: InfercanaryAnswersBroken
        expr: |
          min by (target) (infercanary_answers_sound_ratio) < 0.5
          or min by (target) (avg_over_time(infercanary_answers_sound_ratio[30m])) < 0.87
          and min by (target) (infercanary_answers_sound_ratio offset 20m)
        for: 1m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} gives broken answers"
          description: "Only {{ humanizePercentage $value }} of its answers are sound."
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersbroken

      - alert: InfercanaryAnswerLost
        expr: max by (target) (infercanary_answers_lost) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} keeps failing some prompts"
          description: "Prompts that failed plainly in the last two checks: {{ $value }}."
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswerlost

      # A revision keeps its drift for as long as it lasts, so this ends after six hours.
      - alert: InfercanaryAnswersDrifted
        expr: |
          max by (target) (infercanary_answers_drift_nats > infercanary_answers_drift_limit_nats)
          unless on (target) (
            abs(infercanary_answers_drift_nats offset 6h / infercanary_answers_drift_nats - 1) < 0.5
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} answers differently than before"
          description: 'Its probabilities have drifted by {{ printf "%.2f" $value }} nats.'
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryanswersdrifted

      # A sleeping target is not asked, and stays up unless it fails to wake.
      - alert: InfercanaryTargetDown
        expr: |
          min by (target) (infercanary_target_up) == 0
          unless on (target) infercanary_target_info{on_demand="true"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is down"
          description: It does not answer, refuses the canary, or served none of its last run.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetdown

      # The long window shows that it matters, and the short one that it goes on.
      - alert: InfercanaryObjectiveBurningFast
        expr: |
          max by (target, pattern, shape, objective) (objective:infercanary_objective_burn:ratio1h) > 10
          and max by (target, pattern, shape, objective) (objective:infercanary_objective_burn:ratio15m) > 10
          and sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total{met="false"}[1h])) >= 10
          unless on (target) infercanary_target_info{on_demand="true"}
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is far from its objective of {{ $labels.objective }}"
          description: >-
            In the last hour {{ $labels.pattern }}/{{ $labels.shape }} missed it
            {{ printf "%.1f" $value }} times as often as it allows.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryobjectiveburningfast

      - alert: InfercanaryObjectiveBurningSlowly
        expr: |
          max by (target, pattern, shape, objective) (objective:infercanary_objective_burn:ratio6h) > 1.5
          and max by (target, pattern, shape, objective) (objective:infercanary_objective_burn:ratio1h) > 1.5
          and sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total{met="false"}[6h])) >= 10
          unless on (target) infercanary_target_info{on_demand="true"}
        # Longer than one bad run stays in the short window.
        for: 70m
        keep_firing_for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} keeps missing its objective of {{ $labels.objective }}"
          description: >-
            In the last six hours {{ $labels.pattern }}/{{ $labels.shape }} missed it
            {{ printf "%.1f" $value }} times as often as it allows.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryobjectiveburningslowly

      # A power cap is how a busy GPU normally runs. A target's GPUs are read only during its runs.
      - alert: InfercanaryGpuThrottled
        expr: |
          avg_over_time(infercanary_gpu_throttled{reason=~".*thermal|hardware_slowdown|power_brake"}[15m]) > 0.25
          or avg_over_time(infercanary_target_gpu_throttled{reason=~".*thermal|hardware_slowdown|power_brake"}[15m]) > 0.25
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ or $labels.target $labels.instance }} is throttled"
          description: "Its clocks were lowered for {{ $labels.reason }} in {{ humanizePercentage $value }} of readings."
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygputhrottled

      - alert: InfercanaryGpuLost
        expr: last_over_time(infercanary_gpu_up[15m]) == 0 or last_over_time(infercanary_target_gpu_up[15m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ or $labels.target $labels.instance }} is lost"
          description: The driver can no longer reach it.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygpulost
