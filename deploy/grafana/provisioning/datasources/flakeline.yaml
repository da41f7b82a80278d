apiVersion: 1
datasources:
  - name: Flakeline ClickHouse
    uid: flakeline-clickhouse
    type: grafana-clickhouse-datasource
    jsonData:
      host: clickhouse
      port: 9000
      protocol: native
      username: grafana
      defaultDatabase: flakeline
    secureJsonData:
      password: $GRAFANA_CLICKHOUSE_PASSWORD
  - name: Flakeline Prometheus
    uid: flakeline-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
