max_lag: 100ms
targets:
  - {name: a, url: 'http://pr-{pr}:8000/v1', dedicated: true, on_demand: true, scale: 0.5, sleeps: {after: 1m}}
  - {name: b, url: 'https://h/llm?v=1', replicas: {dns: 'http://h'}, http: {api_key: {env: K}}, patterns: [steady]}
patterns:
  - steady
  - name: ramp
    stages: [{duration: 2s, rate: 0, to: 18}, {duration: 1m 3s, rate: 0}, {duration: 1s, rate: 1e-3}]
    shapes: [{name: s, prompt_tokens: {min: 9, median: 30, p95: 90, max: 160}, output_tokens: {min: 1, max: 4}}]
objectives: [{measure: ttft_p95, under: 500ms}, {measure: delivery, at_least: 99%}]
gate: {tolerances: [{measure: gap_p99, tolerance: 5%}], max_age: 7d}
