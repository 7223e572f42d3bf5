# Something is wrong with the canary, so that the other alerts may be silent without reason.
groups:
  - name: infercanary-canary
    rules:
      - alert: InfercanaryExporterDown
        expr: |
          max by (job, instance) (up == 0 and on (job, instance) last_over_time(infercanary_build_info[1d]))
          or absent(infercanary_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ with $labels.instance }}The exporter {{ . }} is not{{ else }}No exporter is{{ end }} scraped'
          description: No alert can fire for its targets.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryexporterdown

      # A pod that cannot be scheduled has no address, and so no `up` series either.
      - alert: InfercanaryReplicaMissing
        expr: |
          (
            max by (job, namespace) (infercanary_shards)
            - count by (job, namespace) (group by (job, namespace, shard) (infercanary_shards))
            or max by (job, namespace) (last_over_time(infercanary_shards[1d]))
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The fleet {{ $labels.job }} is short of replicas"
          description: "Missing: {{ $value }}. Nothing measures their targets."
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryreplicamissing

      - alert: InfercanaryTargetDuplicated
        expr: count by (target) (infercanary_target_info) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} exporters have a target named {{ $labels.target }}"
          description: Their runs may disturb each other, and rules and dashboards blend them.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetduplicated

      # The period allows for the interval, the token budget and a sleeping target's silence.
      - alert: InfercanaryNoRuns
        expr: |
          group by (target) (infercanary_target_info{on_demand="false"})
          unless (
            time() - max by (target) (infercanary_last_run_end_timestamp_seconds{pattern!="answers"})
            < 2 * max by (target) (infercanary_target_round_period_seconds)
          )
          unless on (target) infercanary_target_up == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is not being measured"
          description: No run has ended for 30 minutes beyond two rounds, or since the exporter started.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarynoruns

      - alert: InfercanaryRunsInvalid
        expr: |
          avg by (target) (infercanary_last_run_valid{pattern!="answers"}) <= 0.5
          unless on (target) infercanary_target_info{on_demand="true"}
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.target }} keep being invalid"
          description: At least half of them say nothing about the server.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryrunsinvalid

      - alert: InfercanaryPatternLeftOut
        expr: min by (target, pattern) (infercanary_pattern_fits) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pattern }} does not fit the context of {{ $labels.target }}"
          description: The pattern is not sent.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarypatternleftout

      - alert: InfercanaryReloadFailed
        expr: infercanary_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The exporter {{ $labels.instance }} refused its new config"
          description: It goes on with the old one, and would not start again.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryreloadfailed

      - alert: InfercanaryNativeHistogramsNotIngested
        expr: group by (job) (infercanary_e2e_seconds_count) unless group by (job) (infercanary_e2e_seconds)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Only classic histograms are ingested from {{ $labels.job }}"
          description: Alerts are as exact without native ones, but panels that merge runs are coarser.
          runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarynativehistogramsnotingested
