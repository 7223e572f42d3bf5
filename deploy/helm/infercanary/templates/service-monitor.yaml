{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "infercanary.name" . }}
  labels: {{- merge (include "infercanary.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "infercanary.labels" . | nindent 6 }}
      app.kubernetes.io/component: pods
  {{- with omit .Values.serviceMonitor "enabled" "labels" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  endpoints:
    - port: metrics
      interval: {{ .Values.config.scrape_interval }}
      relabelings:
        # A replica keeps its name across restarts, unlike its address.
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
        - sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_node_name]
          regex: DaemonSet;(.+)
          targetLabel: instance
{{- end }}
