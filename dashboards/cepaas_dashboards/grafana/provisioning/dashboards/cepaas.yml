# Goes in Grafana's provisioning/dashboards. It loads grafana/dashboards, once that is copied to the path below.
apiVersion: 1

providers:
  - name: cepaas
    type: file
    folder: cepaas
    options:
      path: /var/lib/grafana/dashboards/cepaas
