apiVersion: 1
providers:
  - name: Flakeline
    folder: Flakeline
    type: file
    options:
      path: /etc/grafana/dashboards
