# One overload, with and without a cap on requests in flight. See docs/examples/client-cap.md.
targets:
  - name: sim
    url: http://127.0.0.1:8000
    dedicated: true
patterns:
  - name: uncapped
    arrivals: uniform
    stages: &stages
      - {duration: 2m, rate: 0, to: 1.25}
      - {duration: 8m, rate: 1.25}
      - {duration: 2m, rate: 1.25, to: 0}
    shapes: &shapes
      - {name: long, prompt_tokens: 8192, output_tokens: 300}
    max_in_flight: 1000
    timeout: 3m
  - name: capped
    arrivals: uniform
    stages: *stages
    shapes: *shapes
    max_in_flight: 32
    timeout: 3m
