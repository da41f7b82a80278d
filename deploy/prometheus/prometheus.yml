# For the Compose file. The Helm chart's ServiceMonitor gives targets the same `job` and `service` labels.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: flakeline
    static_configs:
      - targets: [api:7680, collector:7680, scorer:7680, classifier:7680, notifier:7680, expiry:7680]
    relabel_configs:
      - {source_labels: [__address__], regex: "(.*):7680", target_label: service}
