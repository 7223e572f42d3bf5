{{- if .Values.gpu.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "infercanary.name" . }}-gpu
  labels: {{- include "infercanary.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "infercanary.labels" . | nindent 6 }}
      app.kubernetes.io/component: gpu
  template:
    metadata:
      labels:
        {{- include "infercanary.labels" . | nindent 8 }}
        app.kubernetes.io/component: gpu
    spec:
      {{- include "infercanary.pod" . | nindent 6 }}
      {{- with .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.gpu.nodeSelector }}
      tolerations: {{ toJson .Values.gpu.tolerations }}
      containers:
        - {{- include "infercanary.container" . | nindent 10 }}
          args:
            - --gpu-only
            - --web.listen-address=:{{ .Values.port }}
          # It sees every GPU without taking one from the scheduler.
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources: {{ toJson .Values.gpu.resources }}
{{- end }}
