# Names the replicas for each other, and lists them and the GPU exporters for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "infercanary.name" . }}-pods
  labels:
    {{- include "infercanary.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  # A pod that is stopping still wants its last scrape, and one that is not ready may still be sending.
  publishNotReadyAddresses: true
  selector: {{- include "infercanary.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics}
