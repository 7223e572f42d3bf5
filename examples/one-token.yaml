# One output token against a hundred, in a closed and an open loop. See docs/examples/one-token.md.
targets:
  - name: sim
    url: http://127.0.0.1:8000
    dedicated: true
patterns:
  - name: 64-clients-1
    closed_loop: &clients {concurrency: 64, requests: 768}
    shapes: &one
      - {name: one-token, prompt_tokens: 1024, output_tokens: 1}
  - name: 64-clients-100
    closed_loop: *clients
    shapes: &hundred
      - {name: hundred-tokens, prompt_tokens: 1024, output_tokens: 100}
  - name: 8-a-second-1
    arrivals: uniform
    stages: &rate
      - {duration: 30s, rate: 8}
    shapes: *one
  - name: 8-a-second-100
    arrivals: uniform
    stages: *rate
    shapes: *hundred
