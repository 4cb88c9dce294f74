# The example alerts fire when they should, and only then: `promtool test rules checks/alerts.yaml`.
rule_files: [../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'panewise_origin_mismatches_total{instance="bad"}', values: 0x40 1 2x20}
      - {series: 'panewise_origin_mismatches_total{instance="once"}', values: 0x40 1x21}
      - {series: 'panewise_fill_lag_seconds{instance="bad"}', values: 0+10x60}
      - {series: 'panewise_fill_lag_seconds{instance="filling"}', values: 0x54 3600x5}
      - {series: 'panewise_queries_total{instance="bad",language="promql",route="origin"}', values: 0+540x60}
      - {series: 'panewise_queries_total{instance="bad",language="promql",route="summary"}', values: 0+60x60}
      - {series: 'panewise_queries_total{instance="good",language="promql",route="origin"}', values: 0+60x60}
      - {series: 'panewise_queries_total{instance="good",language="promql",route="summary"}', values: 0+540x60}
      - {series: 'panewise_queries_total{instance="idle",language="promql",route="origin"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="PanewiseMismatches",instance="bad"}', value: 1}
          - {labels: '{alertname="PanewiseFillLag",instance="bad"}', value: 1}
          - {labels: '{alertname="PanewiseMostlyForwarding",instance="bad"}', value: 1}
