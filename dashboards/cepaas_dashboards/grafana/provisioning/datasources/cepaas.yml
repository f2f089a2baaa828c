# Goes in Grafana's provisioning/datasources. Leave it out if Grafana knows your Prometheus already.
apiVersion: 1

datasources:
  - name: cepaas Prometheus
    uid: cepaas-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 15s  # the scrape_interval in prometheus.yml
