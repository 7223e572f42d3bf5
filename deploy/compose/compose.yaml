# The exporter, Prometheus and Grafana, measuring a simulated server. Grafana is at http://localhost:3000.
name: infercanary

x-infercanary: &infercanary
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  # Remove it once config.yaml names your own server.
  sim:
    <<: *infercanary
    entrypoint: [/usr/local/bin/infercanary]
    command: [sim, --listen=0.0.0.0:8000, --sim-step-noise=0.03]

  exporter:
    <<: *infercanary
    command: [--config.file=/etc/infercanary/config.yaml, --web.listen-address=:10076]
    environment: [INFERCANARY_API_KEY]
    volumes: [./config.yaml:/etc/infercanary/config.yaml:ro, state:/var/lib/infercanary]
    # It waits up to 20 seconds for a last scrape.
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=native-histograms
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts:/etc/prometheus/alerts:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/infercanary.yaml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  state:
  prometheus:
