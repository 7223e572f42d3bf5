scrape_interval: 15s
targets:
  - name: simulated
    url: http://sim:8000
    # http: {api_key: {env: INFERCANARY_API_KEY}}
    gpus: {url: http://sim:8000/gpu/metrics}
    price_per_hour: 1
objectives:
  - {measure: ttft_p95, under: 500ms}
  - {measure: delivery, at_least: 99%}
