apiVersion: 1
providers:
  - name: infercanary
    folder: infercanary
    options: {path: /etc/grafana/dashboards}
