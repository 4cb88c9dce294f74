# What to add to Prometheus's configuration.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: panewise
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9480"]
    # Only with a token; a read-only one will do.
    # authorization: {credentials_file: /etc/panewise/read-token}
