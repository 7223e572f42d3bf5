# Traffic that llama.cpp serves with a small model on one CPU core. docs/getting-started.md uses it.
max_lag: 500ms
patterns:
  - name: steady
    stages: [{duration: 15s, rate: 1.2}]
    shapes: [{name: small, prompt_tokens: 40, output_tokens: 24}]
    timeout: 1m
