# Eight panels over an hour.
metrics:
  statistics:
    http_requests_total: {series: 40000, distinct: {service: 50, route: 10, code: 4}}
    http_duration_seconds_bucket: {series: 48000, distinct: {service: 50, route: 4, le: 12}}
    queue_wait_ms: {series: 12000, distinct: {service: 50}}
    resident_bytes: {series: 1000, distinct: {service: 50}}
queries:
  - name: traffic
    promql: sum by (service) (rate(http_requests_total[1m]))
    <<: &hour {every: 15s, range: 1h, step: 15s}
  - name: errors
    promql: sum(rate(http_requests_total{code=~"5.."}[5m])) / sum(rate(http_requests_total[5m]))
    <<: *hour
  - name: latency
    promql: histogram_quantile(0.99, sum by (le, service) (rate(http_duration_seconds_bucket[5m])))
    <<: *hour
  - name: busiest
    promql: topk(5, sum by (route) (rate(http_requests_total[5m])))
    <<: *hour
  - name: one_service
    promql: sum by (route) (rate(http_requests_total{service="svc-1"}[5m]))
    <<: *hour
  - name: queue
    promql: quantile by (service) (0.99, queue_wait_ms)
    <<: *hour
  - name: worst_queue
    promql: max by (service) (quantile_over_time(0.99, queue_wait_ms[5m]))
    <<: *hour
  - name: memory
    promql: avg by (service) (resident_bytes)
    <<: *hour
