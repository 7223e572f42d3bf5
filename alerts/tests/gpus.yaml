rule_files: [../*.yaml]
group_eval_order: [infercanary-history, infercanary-overview, infercanary-targets, infercanary-canary]
evaluation_interval: 1m
tests:
  - name: heat throttles a node's GPU, while a power cap, idleness and a short spell do not count
    interval: 1m
    input_series:
      - {series: 'infercanary_gpu_throttled{instance="node", gpu="0", reason="hardware_thermal"}', values: 1x40}
      - {series: 'infercanary_gpu_throttled{instance="node", gpu="1", reason="power_cap"}', values: 1x40}
      - {series: 'infercanary_gpu_throttled{instance="node", gpu="2", reason="idle"}', values: 1x40}
      - {series: 'infercanary_gpu_throttled{instance="node", gpu="3", reason="software_thermal"}', values: 0x9 1x4 0x25}
    alert_rule_test:
      - {eval_time: 15m, alertname: InfercanaryGpuThrottled}
      - eval_time: 35m
        alertname: InfercanaryGpuThrottled
        exp_alerts:
          - exp_labels: {instance: node, gpu: "0", reason: hardware_thermal, severity: warning}
            exp_annotations:
              summary: GPU 0 of node is throttled
              description: Its clocks were lowered for hardware_thermal in 100% of readings.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygputhrottled

  - name: a target's GPUs are read only during its rounds
    interval: 1m
    input_series:
      - {series: 'infercanary_target_gpu_throttled{target="main", gpu="0", reason="software_thermal"}', values: 1x3 stale _x5 1x3 stale _x5 1x3 stale}
      - {series: 'infercanary_target_gpu_up{target="main", gpu="0"}', values: 1x3 stale _x5 1x2 0 stale}
    alert_rule_test:
      - eval_time: 27m
        alertname: InfercanaryGpuThrottled
        exp_alerts:
          - exp_labels: {target: main, gpu: "0", reason: software_thermal, severity: warning}
            exp_annotations:
              summary: GPU 0 of main is throttled
              description: Its clocks were lowered for software_thermal in 100% of readings.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygputhrottled
      - {eval_time: 9m, alertname: InfercanaryGpuLost}
      - eval_time: 18m
        alertname: InfercanaryGpuLost
        exp_alerts:
          - exp_labels: {target: main, gpu: "0", severity: critical}
            exp_annotations:
              summary: GPU 0 of main is lost
              description: The driver can no longer reach it.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygpulost

  - name: a node's GPU is lost
    interval: 1m
    input_series:
      - {series: 'infercanary_gpu_up{instance="node", gpu="1"}', values: 1x4 0x9}
    alert_rule_test:
      - {eval_time: 6m, alertname: InfercanaryGpuLost}
      - eval_time: 8m
        alertname: InfercanaryGpuLost
        exp_alerts:
          - exp_labels: {instance: node, gpu: "1", severity: critical}
            exp_annotations:
              summary: GPU 1 of node is lost
              description: The driver can no longer reach it.
              runbook_url: https://github.com/OWNER/infercanary/blob/main/docs/alerts.md#infercanarygpulost
