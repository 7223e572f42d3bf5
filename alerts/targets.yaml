# Something is wrong with a server. On-demand targets are previews, and are left to the gate.
groups:
  - name: infercanary-targets
    interval: 15s
    rules:
      - record: result:infercanary_heartbeats_failed:increase3m
        expr: sum by (target, result) (increase(infercanary_heartbeats_total{result!~"ok|listed|shed"}[3m]))

      # A blip of up to half a minute cannot have failures both in the last minute and before the last 90 seconds.
      # It takes two in each, as a healthy server has its odd error too.
      # A target without heartbeats, such as one that sleeps, is down only by its runs.
      - alert: InfercanaryTargetDown
        expr: |
          (
            (sum by (target) (result:infercanary_heartbeats_failed:increase3m) >= 5)
            / sum by (target) (increase(infercanary_heartbeats_total{result!~"listed|shed"}[3m])) > 0.1
            and sum by (target) (increase(infercanary_heartbeats_total{result!~"ok|listed|shed"}[1m])) >= 2
            and sum by (target) (increase(infercanary_heartbeats_total{result!~"ok|listed|shed"}[2m] offset 90s)) >= 2
            or 1 + (max by (target) (max_over_time(infercanary_target_up[5m])) == 0)
            and on (target) infercanary_target_up offset 5m
          )
          unless on (target) infercanary_target_info{on_demand="true"}
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is down or fails many requests"
          description: >-
            {{ humanizePercentage $value }} of requests failed in three minutes. Now failing:
            {{- range printf "sort_desc(result:infercanary_heartbeats_failed:increase3m{target=%q} > 0)" $labels.target | query }}
            {{ .Labels.result }};{{ else }} see the exporter's log.{{ end }}
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetdown

      # A burst may be dropped, time out or be shed. In calm traffic, nothing excuses an unserved request.
      - record: pattern:infercanary_last_run_failed:count
        expr: |
          (
            sum by (target, pattern) (infercanary_last_run_requests{outcome="error"})
            - max by (target, pattern) (infercanary_last_run_shed_requests)
            and on (target, pattern) infercanary_pattern_burst == 1
            or sum by (target, pattern) (infercanary_last_run_requests{outcome!="ok"})
          )
          and on (target, pattern) infercanary_last_run_valid == 1
      - record: target:infercanary_last_run_failed:count
        expr: sum by (target) (max by (target, pattern) (pattern:infercanary_last_run_failed:count))
      - record: target:infercanary_last_run_failed:ratio
        expr: |
          max by (target) (target:infercanary_last_run_failed:count * (target:infercanary_last_run_failed:count >= bool 3))
          / (sum by (target) (infercanary_last_run_requests) > 0)

      # Heartbeats find a few failures soon. Runs find those that only larger requests meet, once two rounds agree.
      - alert: InfercanaryDeliveryFalling
        expr: |
          (
            (sum by (target) (increase(infercanary_heartbeats_total{result!~"ok|listed|shed"}[30m])) >= 14)
            / sum by (target) (increase(infercanary_heartbeats_total{result!~"listed|shed"}[30m])) > 0.023
            and sum by (target) (increase(infercanary_heartbeats_total{result!~"ok|listed|shed"}[10m])) >= 4
            or max by (target) (min_over_time(target:infercanary_last_run_failed:ratio[13m])) > 0.023
            and on (target) target:infercanary_last_run_failed:ratio offset 13m
            unless max by (target) (
              changes(infercanary_last_run_sequence[13m])
              and on (target, pattern) pattern:infercanary_last_run_failed:count > 0
            ) == 0
          )
          unless on (target) infercanary_target_info{on_demand="true"}
          unless on (target) ALERTS{alertname="InfercanaryTargetDown"}
        for: 2m
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} keeps failing some requests"
          description: >-
            {{ humanizePercentage $value }} of requests fail. Now failing:
            {{- range printf `result:infercanary_heartbeats_failed:increase3m{target=%q} > 0
            or sum by (reason) (infercanary_last_run_errors{target=%[1]q})
            or sum by (outcome) (infercanary_last_run_requests{target=%[1]q, outcome=~"dropped|timeout"} > 0)` $labels.target | query }}
            {{ or .Labels.result (printf "%s%s in runs" .Labels.reason .Labels.outcome) }};{{ else }} nothing.{{ end }}
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarydeliveryfalling

      - alert: InfercanaryStreamBuffered
        expr: |
          (sum by (target) (increase(infercanary_buffered_replies_total[15m])) >= 10)
          / sum by (target) (increase(infercanary_requests_total{outcome="ok"}[15m])) > 0.3
          unless on (target) infercanary_target_info{on_demand="true"}
        keep_firing_for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} holds its streams back"
          description: "{{ humanizePercentage $value }} of its replies came all at once, after their last token."
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarystreambuffered

      - record: target:infercanary_tail_of_limit:ratio
        expr: max by (target) (infercanary_tail_seconds / infercanary_tail_limit_seconds or infercanary_tails_of_limit_ratio)

      # It needs no `for`: the exporter moves a tail only once several runs agree.
      - alert: InfercanaryTailRegressed
        expr: max by (target) (target:infercanary_tail_of_limit:ratio) > 1
        keep_firing_for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has a slower tail than its load explains"
          description: >-
            Nearest to their limits or over them:
            {{- range printf "infercanary_tail_seconds and topk(3, infercanary_tail_seconds{target=%q} / infercanary_tail_limit_seconds)" $labels.target | query }}
            {{ .Labels.metric }} p95 of {{ .Labels.pattern }}/{{ .Labels.shape }} at {{ humanizeDuration .Value }};
            {{- else }} none now.{{ end }}
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytailregressed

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
