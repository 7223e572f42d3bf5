global:
  scrape_interval: 15s
  evaluation_interval: 30s
  # From Prometheus 3.8 on, this takes the place of --enable-feature=native-histograms:
  # scrape_native_histograms: true

rule_files:
  - alerts/*.yaml

scrape_configs:
  - job_name: infercanary
    static_configs:
      - targets: [exporter:10076]
