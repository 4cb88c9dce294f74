# For Grafana's provisioning/datasources folder.
apiVersion: 1
datasources:
  # For your dashboards.
  - name: Panewise
    uid: panewise
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9480
    isDefault: true
    # Only with a token. Grafana takes it from its own environment.
    # basicAuth: true
    # basicAuthUser: grafana
    # secureJsonData: {basicAuthPassword: $PANEWISE_READ_TOKEN}
    jsonData:
      httpMethod: POST
      timeInterval: 15s # Your scrape interval.

  # For the dashboard about Panewise, which must work while Panewise is down.
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
