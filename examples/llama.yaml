# Traffic that llama.cpp serves with a small model on one CPU core. docs/getting-started.md uses it.
max_lag: 500ms
patterns:
  - name: steady
    arrivals: uniform
    stages: [{duration: 10s, rate: 1}]
    shapes: [{name: small, prompt_tokens: 64, output_tokens: 8, shared_prefix_tokens: 24}]
    timeout: 1m
