{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "infercanary.name" . }}
  labels: {{- merge (include "infercanary.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "files/alerts/*.yaml" }}
    {{- range ($.Files.Get $path | fromYaml).groups }}
    {{- $kept := list }}
    {{- range .rules }}
    {{- if not (has .alert $.Values.prometheusRule.disabled) }}
    {{- $kept = append $kept . }}
    {{- end }}
    {{- end }}
    {{- set . "rules" $kept | list | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
