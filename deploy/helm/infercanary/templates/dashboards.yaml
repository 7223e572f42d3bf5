{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "infercanary.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  labels: {{- merge (include "infercanary.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  # The sidecar puts the files of all charts into one folder.
  infercanary-{{ base $path }}: {{ $.Files.Get $path | quote }}
{{- end }}
{{- end }}
