# The four patterns in miniature, for a simulated server that takes about 4 ms a step.
max_lag: 250ms
gate: {time_limit: 35s}
patterns:
  - name: steady
    stages: [{duration: 2s, rate: 40}]
    shapes: &small [{name: small, prompt_tokens: 128, output_tokens: 16}]
    max_in_flight: 32
    timeout: 5s
  - name: burst
    overload: true
    stages: [{duration: 150ms, rate: 0, to: 100}, {duration: 700ms, rate: 100}, {duration: 150ms, rate: 100, to: 0}]
    shapes: *small
    max_in_flight: 32
    timeout: 5s
  - name: uneven-size
    stages: [{duration: 2s, rate: 30}]
    shapes:
      - {name: short, prompt_tokens: 32, output_tokens: 8, weight: 6}
      - {name: small, prompt_tokens: 128, output_tokens: 16, weight: 3}
      - {name: long, prompt_tokens: 384, output_tokens: 64, weight: 1}
    max_in_flight: 32
    timeout: 5s
  - name: spike-to-zero
    overload: true
    stages: [{duration: 500ms, rate: 110}, {duration: 400ms, rate: 0}, {duration: 200ms, rate: 20}]
    shapes: *small
    max_in_flight: 32
    timeout: 5s
