# The four traffic cases of the GPU Inference Decision Lab. See docs/examples/four-patterns.md.
targets:
  - name: sim
    url: http://127.0.0.1:8000
    dedicated: true
    gpus: {url: "http://127.0.0.1:8000/gpu/metrics"}
patterns:
  - name: steady-small
    arrivals: uniform
    stages:
      - {duration: 310s, rate: 6}
      - {duration: 10s, rate: 6, to: 0}
    shapes: &small
      - {name: small, prompt_tokens: 512, output_tokens: 128}
    max_in_flight: 64
  - name: burst-small
    arrivals: uniform
    stages:
      - {duration: 20s, rate: 0, to: 18}
      - {duration: 120s, rate: 18}
      - {duration: 30s, rate: 18, to: 0}
    shapes: *small
    max_in_flight: 128
  - name: uneven-size-mix
    arrivals: uniform
    stages:
      - {duration: 30s, rate: 2, to: 8}
      - {duration: 300s, rate: 8}
      - {duration: 30s, rate: 8, to: 0}
    shapes:
      - {name: short, prompt_tokens: 128, output_tokens: 64, weight: 6}
      - {name: small, prompt_tokens: 512, output_tokens: 128, weight: 3}
      - {name: long, prompt_tokens: 1536, output_tokens: 512, weight: 1}
    max_in_flight: 96
    timeout: 3m
  - name: spike-to-zero
    arrivals: uniform
    stages:
      - {duration: 15s, rate: 0, to: 20}
      - {duration: 90s, rate: 20}
      - {duration: 10s, rate: 20, to: 0}
      # The lab stops here. A silence and one more request show how the server recovers.
      - {duration: 20s, rate: 0}
      - {duration: 1s, rate: 1}
    shapes: *small
    max_in_flight: 128
