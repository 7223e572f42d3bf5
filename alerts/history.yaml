# Recording rules that read hours of samples, and so run less often.
# Some rulers add labels to what they record, so every rule that reads a recorded series drops them.
groups:
  - name: infercanary-history
    interval: 2m
    rules:
      # Misses as a multiple of those that the objective allows. Without requests there is no figure.
      - record: objective:infercanary_objective_burn:ratio15m
        expr: |
          sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total{met="false"}[15m]))
          / (sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total[15m])) > 0)
          / (1 - max by (target, pattern, shape, objective) (infercanary_objective_ratio))
      - record: objective:infercanary_objective_burn:ratio1h
        expr: |
          sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total{met="false"}[1h]))
          / (sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total[1h])) > 0)
          / (1 - max by (target, pattern, shape, objective) (infercanary_objective_ratio))
      - record: objective:infercanary_objective_burn:ratio6h
        expr: |
          sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total{met="false"}[6h]))
          / (sum by (target, pattern, shape, objective) (increase(infercanary_objective_requests_total[6h])) > 0)
          / (1 - max by (target, pattern, shape, objective) (infercanary_objective_ratio))

  # A week of these is a small part of the samples that they come from, which keeps a fleet's overview quick.
  - name: infercanary-overview
    interval: 1m
    rules:
      - record: target:infercanary_heartbeats_served:ratio5m
        expr: |
          sum by (target) (rate(infercanary_heartbeats_total{result="ok"}[5m]))
          / (sum by (target) (rate(infercanary_heartbeats_total{result!~"listed|shed"}[5m])) > 0)
      - record: target:infercanary_last_run_delivery:ratio
        expr: |
          sum by (target) (infercanary_last_run_requests{outcome="ok"})
          / (sum by (target) (infercanary_last_run_requests) > 0)
      - record: target:infercanary_last_run_later_turns_cached:ratio
        expr: |
          sum by (target) (infercanary_last_run_tokens{shape=~".+/later", kind="cached"})
          / (sum by (target) (infercanary_last_run_tokens{shape=~".+/later", kind="repeated"}) > 0)
      - record: objective:infercanary_objective_requests:total
        expr: sum by (target, pattern, shape, objective, met) (infercanary_objective_requests_total)
