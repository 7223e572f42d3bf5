# Recording rules that read hours or days of samples, and so run less often.
# Some rulers add labels to what they record, so every rule that reads a recorded series drops them.
groups:
  - name: infercanary-history
    interval: 2m
    rules:
      # The top of the tail's spread within an hour of this time of day, on each of the last seven days.
      # Users come and go by the clock, so the hours before are no yardstick.
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "1"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 23h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "2"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 47h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "3"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 71h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "4"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 95h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "5"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 119h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "6"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 143h))
      - record: cell:infercanary_tail_seconds:max2h
        labels: {days_ago: "7"}
        expr: max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[2h] offset 167h))

      # A busy day, so that users who vary from day to day raise no alarm. It stays near the median day,
      # so that an earlier incident does not set the limit.
      - record: cell:infercanary_tail_seconds:usual
        expr: |
          quantile by (target, pattern, shape, metric) (0.8, cell:infercanary_tail_seconds:max2h)
          < 1.15 * quantile by (target, pattern, shape, metric) (0.5, cell:infercanary_tail_seconds:max2h)
          or 1.15 * quantile by (target, pattern, shape, metric) (0.5, cell:infercanary_tail_seconds:max2h)

      # With one day, less is known of the spread.
      - record: cell:infercanary_tail_margin:ratio
        expr: |
          1.4 - 0.12 * (count by (target, pattern, shape, metric) (
            group by (target, pattern, shape, metric, days_ago) (cell:infercanary_tail_seconds:max2h)
          ) > bool 1)

      # On the first day there are only the last hours. The millisecond is for the client's own jitter.
      - record: cell:infercanary_tail_seconds:limit
        expr: |
          0.001 + (
            max by (target, pattern, shape, metric) (cell:infercanary_tail_margin:ratio * cell:infercanary_tail_seconds:usual)
            or 1.5 * max by (target, pattern, shape, metric) (max_over_time(infercanary_tail_seconds[6h] offset 1h))
          )

      # For the mean of a metric's tails. Their chance errors partly cancel, so the margin shrinks with their
      # number, but only so far: a busy day slows them all alike.
      - record: cell:infercanary_tail_seconds:joint_limit
        expr: |
          0.001 + max by (target, pattern, shape, metric) (
            cell:infercanary_tail_seconds:usual * (
              cell:infercanary_tail_margin:ratio ^ on (target, metric) group_left () (1 / sqrt(clamp_max(
                count by (target, metric) (
                  group by (target, pattern, shape, metric) (infercanary_tail_seconds)
                  and on (target, pattern, shape, metric) cell:infercanary_tail_margin:ratio
                ), 6
              )))
            )
          )

      # Shedding is what overload does: drops, timeouts and 429. Other errors are never usual.
      - record: pattern:infercanary_last_run_shed:ratio
        expr: |
          sum by (target, pattern) (
            infercanary_last_run_requests{outcome=~"dropped|timeout"}
            or infercanary_last_run_errors{reason="rate_limited"}
          )
          / (sum by (target, pattern) (infercanary_last_run_requests) > 0)
      - record: pattern:infercanary_last_run_shed:usual_ratio
        expr: max by (target, pattern) (quantile_over_time(0.9, pattern:infercanary_last_run_shed:ratio[7d]))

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
