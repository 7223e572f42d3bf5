image:
  repository: ghcr.io/OWNER/infercanary
  # The default is the chart's appVersion.
  tag: ""
imagePullSecrets: []

# The exporter's config file. Without targets, no traffic is sent and no StatefulSet is made.
config:
  # The ServiceMonitor scrapes at this interval too.
  scrape_interval: 15s
  targets: []
  # - name: main
  #   url: http://vllm.serving.svc:8000
  #   http: {api_key: {file: /etc/infercanary/secrets/vllm/api-key}}

# Names of existing Secrets. Each key becomes the file /etc/infercanary/secrets/NAME/KEY.
existingSecrets: []
# Further files beside the config, such as a trace or prompts, by name.
files: {}

# A volume claim's spec, so that budgets and tails outlive a pod and not only a container. For example:
# {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
persistence: {}

# The replicas split the targets. Change the number here, never with kubectl scale or an autoscaler.
replicas: 1
port: 10076
extraArgs: []
env: []
# No CPU limit: a throttled client sends late, and its runs are invalid.
resources:
  requests: {cpu: 250m, memory: 128Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator. Their labels must be those that your Prometheus
# selects by: kube-prometheus-stack wants the name of its own Helm release.
serviceMonitor:
  enabled: true
  labels:
    release: kube-prometheus-stack
  # Only protobuf carries native histograms.
  scrapeProtocols: [PrometheusProto, PrometheusText0.0.4]
  # For Prometheus 3.8 and later. Set it to null if your operator is older and refuses the field.
  scrapeNativeHistograms: true
prometheusRule:
  enabled: true
  labels:
    release: kube-prometheus-stack
  # Names of alerts to leave out.
  disabled: []

# ConfigMaps for the sidecar of Grafana's chart.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}

# An exporter on each GPU node that sends nothing and exports the node's GPUs.
gpu:
  enabled: false
  # Set it to "" where NVIDIA's runtime is the default one.
  runtimeClassName: nvidia
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
