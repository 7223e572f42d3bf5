{{/* Short enough for the suffixes that a StatefulSet adds. */}}
{{- define "infercanary.name" -}}
{{- contains "infercanary" .Release.Name | ternary .Release.Name (print .Release.Name "-infercanary") | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "infercanary.labels" -}}
app.kubernetes.io/name: infercanary
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "infercanary.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "infercanary.container" -}}
name: exporter
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
ports:
  - {name: metrics, containerPort: {{ .Values.port }}}
# The port opens only once the config and its traces are read.
startupProbe:
  httpGet: {path: /-/healthy, port: metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /-/healthy, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /-/ready, port: metrics}
  timeoutSeconds: 5
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
