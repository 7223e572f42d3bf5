rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 5m
tests:
  - name: one exporter stops answering, beside another job that is down
    interval: 5m
    input_series:
      - {series: 'infercanary_build_info{job="canary", instance="a"}', values: 1 1 stale}
      - {series: 'infercanary_build_info{job="canary", instance="b"}', values: 1x9}
      - {series: 'up{job="canary", instance="a"}', values: 1 1 0x7}
      - {series: 'up{job="other", instance="c"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 15m, alertname: InfercanaryExporterDown}
      - eval_time: 20m
        alertname: InfercanaryExporterDown
        exp_alerts:
          - exp_labels: {job: canary, instance: a, severity: warning}
            exp_annotations:
              summary: The exporter a is not scraped
              description: No alert can fire for its targets.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryexporterdown

  - name: the only exporter disappears
    interval: 5m
    input_series:
      - {series: 'infercanary_build_info{job="canary", instance="a"}', values: 1 stale}
    alert_rule_test:
      - eval_time: 20m
        alertname: InfercanaryExporterDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No exporter is scraped
              description: No alert can fire for its targets.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryexporterdown

  - name: a replica restarts, and later stays away
    interval: 5m
    input_series:
      - {series: 'infercanary_shards{job="canary", shard="0"}', values: 2x20}
      - {series: 'infercanary_shards{job="canary", shard="1"}', values: 2 stale _ 2x3 stale}
    alert_rule_test:
      - {eval_time: 20m, alertname: InfercanaryReplicaMissing}
      - eval_time: 50m
        alertname: InfercanaryReplicaMissing
        exp_alerts: &missing
          - exp_labels: {job: canary, severity: warning}
            exp_annotations:
              summary: The fleet canary is short of replicas
              description: "Missing: 1. Nothing measures their targets."
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryreplicamissing

  - name: the only replica disappears
    interval: 5m
    input_series:
      - {series: 'infercanary_shards{job="canary", shard="0"}', values: 1 stale}
    alert_rule_test:
      - {eval_time: 25m, alertname: InfercanaryReplicaMissing, exp_alerts: *missing}

  - name: a target is handed over, and later duplicated
    interval: 5m
    input_series:
      - {series: 'infercanary_target_info{instance="a", target="main"}', values: 1x1 stale _x3 1x9}
      - {series: 'infercanary_target_info{instance="b", target="main"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: InfercanaryTargetDuplicated}
      - eval_time: 50m
        alertname: InfercanaryTargetDuplicated
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: 2 exporters have a target named main
              description: Their runs may disturb each other, and rules and dashboards blend them.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarytargetduplicated

  - name: runs stop, while rare rounds, a down target, an idle preview and an idle pattern are as they should be
    interval: 5m
    input_series:
      - {series: 'infercanary_target_info{target="main", on_demand="false"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="main"}', values: 600x40}
      - {series: 'infercanary_last_run_end_timestamp_seconds{target="main", pattern="steady"}', values: 0x40}
      - {series: 'infercanary_target_info{target="rare", on_demand="false"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="rare"}', values: 7200x40}
      - {series: 'infercanary_last_run_end_timestamp_seconds{target="rare", pattern="steady"}', values: 0x40}
      - {series: 'infercanary_target_info{target="preview", on_demand="true"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="preview"}', values: 600x40}
      - {series: 'infercanary_target_info{target="down", on_demand="false"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="down"}', values: 600x40}
      - {series: 'infercanary_last_run_end_timestamp_seconds{target="down", pattern="steady"}', values: 0x40}
      - {series: 'infercanary_target_up{target="down"}', values: 0x40}
      - {series: 'infercanary_target_info{target="turns", on_demand="false"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="turns"}', values: 600x40}
      - {series: 'infercanary_last_run_end_timestamp_seconds{target="turns", pattern="steady"}', values: 0+300x40}
      - {series: 'infercanary_last_run_end_timestamp_seconds{target="turns", pattern="burst"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 45m, alertname: InfercanaryNoRuns}
      - eval_time: 3h
        alertname: InfercanaryNoRuns
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: main is not being measured
              description: No run has ended for 30 minutes beyond two rounds, or since the exporter started.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarynoruns

  - name: no run ever ends
    interval: 5m
    input_series:
      - {series: 'infercanary_target_info{target="main", on_demand="false"}', values: 1x40}
      - {series: 'infercanary_target_round_period_seconds{target="main"}', values: 600x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InfercanaryNoRuns
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: main is not being measured
              description: No run has ended for 30 minutes beyond two rounds, or since the exporter started.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarynoruns

  - name: one invalid round, and later many
    interval: 5m
    input_series:
      - {series: 'infercanary_last_run_valid{target="main", pattern="steady"}', values: 1 0 0 1x4 0x9}
      - {series: 'infercanary_last_run_valid{target="main", pattern="burst"}', values: 1 0 0 1x14}
    alert_rule_test:
      - {eval_time: 35m, alertname: InfercanaryRunsInvalid}
      - eval_time: 70m
        alertname: InfercanaryRunsInvalid
        exp_alerts:
          - exp_labels: {target: main, severity: warning}
            exp_annotations:
              summary: Runs of main keep being invalid
              description: At least half of them say nothing about the server.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryrunsinvalid

  - name: a config with a pattern that does not fit, and then one that does not load
    interval: 5m
    input_series:
      - {series: 'infercanary_pattern_fits{target="main", pattern="uneven-size"}', values: 1x3 0x9}
      - {series: 'infercanary_config_last_reload_successful{instance="a"}', values: 1x5 0x9}
    alert_rule_test:
      - {eval_time: 15m, alertname: InfercanaryPatternLeftOut}
      - {eval_time: 25m, alertname: InfercanaryReloadFailed}
      - eval_time: 45m
        alertname: InfercanaryPatternLeftOut
        exp_alerts:
          - exp_labels: {target: main, pattern: uneven-size, severity: warning}
            exp_annotations:
              summary: uneven-size does not fit the context of main
              description: The pattern is not sent.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarypatternleftout
      - eval_time: 45m
        alertname: InfercanaryReloadFailed
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The exporter a refused its new config
              description: It goes on with the old one, and would not start again.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanaryreloadfailed

  - name: one job ingests classic histograms alone, and one both kinds
    interval: 5m
    input_series:
      - {series: 'infercanary_e2e_seconds_count{job="classic"}', values: 1x20}
      - {series: 'infercanary_e2e_seconds_count{job="both"}', values: 1x20}
      - {series: 'infercanary_e2e_seconds{job="both"}', values: '{{count:1 sum:1 buckets:[1]}}x20'}
    alert_rule_test:
      - {eval_time: 30m, alertname: InfercanaryNativeHistogramsNotIngested}
      - eval_time: 65m
        alertname: InfercanaryNativeHistogramsNotIngested
        exp_alerts:
          - exp_labels: {job: classic, severity: info}
            exp_annotations:
              summary: Only classic histograms are ingested from classic
              description: Alerts are as exact without native ones, but panels that merge runs are coarser.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarynativehistogramsnotingested
