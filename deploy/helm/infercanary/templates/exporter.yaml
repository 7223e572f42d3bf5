{{- if .Values.config.targets }}
{{- $name := include "infercanary.name" . }}
{{- $files := merge (dict "config.yaml" (toYaml .Values.config)) .Values.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "infercanary.labels" . | nindent 4 }}
data: {{- toYaml $files | nindent 2 }}
---
# A StatefulSet starts a pod only once the last one of its index has gone, and removes
# surplus pods before it updates the rest. --shard.peers covers an increase of the count.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "infercanary.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-pods
  podManagementPolicy: OrderedReady
  selector:
    matchLabels:
      {{- include "infercanary.labels" . | nindent 6 }}
      app.kubernetes.io/component: exporter
  template:
    metadata:
      labels:
        {{- include "infercanary.labels" . | nindent 8 }}
        app.kubernetes.io/component: exporter
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "infercanary.pod" . | nindent 6 }}
      # Traffic stops at once, but the exporter waits up to 20 seconds for a last scrape.
      terminationGracePeriodSeconds: 30
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - {{- include "infercanary.container" . | nindent 10 }}
          args:
            - --config.file=/etc/infercanary/config/config.yaml
            # A new pod would lose its tails, at the very change that they should judge.
            - --config.auto-reload
            - --storage.path=/var/lib/infercanary
            - --web.listen-address=:{{ .Values.port }}
            - --shard=$(POD_INDEX)/{{ .Values.replicas }}
            - --shard.peers=http://{{ $name }}-{index}.{{ $name }}-pods:{{ .Values.port }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/infercanary/config, readOnly: true}
            {{- range $index, $secret := .Values.existingSecrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/infercanary/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/infercanary}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- range $index, $secret := .Values.existingSecrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- if not .Values.persistence }}
        - {name: state, emptyDir: {}}
        {{- end }}
  {{- with .Values.persistence }}
  volumeClaimTemplates:
    - {metadata: {name: state}, spec: {{ toJson . }}}
  {{- end }}
---
# For the gate's leases: the first replica has every on-demand target.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "infercanary.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "infercanary.labels" . | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ $name }}-0
  ports:
    - {name: control, port: {{ .Values.port }}, targetPort: metrics}
{{- end }}
