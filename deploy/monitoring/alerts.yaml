# Prometheus's alerting rules for Panewise itself. They expect it to be scraped as the job `panewise`.
groups:
  - name: panewise
    rules:
      - alert: PanewiseDown
        expr: up{job="panewise"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Panewise on {{ $labels.instance }} cannot be scraped.

      - alert: PanewiseOriginDown
        expr: panewise_origin_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The origin behind {{ $labels.instance }} does not answer. The console's Overview has the error.

      # One mismatch can be a backfill or a deletion at the origin, caught between two rechecks.
      - alert: PanewiseMismatches
        expr: increase(panewise_origin_mismatches_total[30m]) >= 2
        labels: {severity: warning}
        annotations:
          summary: Answers of {{ $labels.instance }} differed from the origin's and were withdrawn. Its log names the queries.

      - alert: PanewiseFillLag
        expr: panewise_fill_lag_seconds > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A view on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind, so its queries are slow.

      # The second test leaves out a server that is nearly idle.
      - alert: PanewiseMostlyForwarding
        expr: |
          sum without (language, route) (rate(panewise_queries_total{route="origin"}[15m]))
            / sum without (language, route) (rate(panewise_queries_total[15m])) > 0.8
          and sum without (language, route) (rate(panewise_queries_total[15m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} forwards {{ $value | humanizePercentage }} of its queries. The console says why for each.'

      - alert: PanewiseOverMemoryBudget
        expr: panewise_memory_bytes / panewise_memory_budget_bytes > 1.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} holds {{ $value | humanizePercentage }} of its memory budget, and can move no more to disk.'

      - alert: PanewiseServerErrors
        expr: rate(panewise_failed_requests_total{status="5xx"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} fails requests: it is overloaded, its disk is full, or its origin fails.'

      - alert: PanewiseRefreshFailing
        expr: panewise_failing_refreshes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A materialized view on {{ $labels.instance }} is not refreshed. The console's Views page has the error.
