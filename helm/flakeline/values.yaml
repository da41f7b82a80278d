image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: flakeline
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Becomes the configuration file of every service: see docs/configuration.md. It is kept in a ConfigMap, so
# secrets go under `secrets`.
config:
  kafka:
    brokers: [kafka:9092]
  clickhouse:
    url: http://clickhouse:8123
  log:
    format: json

# Configuration keys whose values are in Secrets that you have made. Each is mounted as a file.
secrets:
  auth.admin_token: {name: flakeline, key: admin-token}
  # clickhouse.password: {name: flakeline, key: clickhouse-password}
  # kafka.sasl.password: {name: flakeline-kafka-user, key: password}
  # kafka.tls.ca: {name: kafka-cluster-ca-cert, key: ca.crt}
  # slack.webhook_url: {name: flakeline, key: slack-webhook-url}

# For every container, as a pod takes them.
env: []
envFrom: []

# What each service, and the migration job, has unless it sets its own below.
defaults:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  autoscaling:
    enabled: false
    # A topic has 16 partitions, so a worker has no use for more than 16.
    maxReplicas: 8
    # For the api and the collector: the share of the CPU request, in percent.
    targetCpu: 70
    # For the workers: unfinished messages a pod. Needs an adapter that serves
    # flakeline_consumer_lag_messages as a custom metric.
    targetLag: 1000

services:
  api:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
  collector:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
  scorer:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}
  classifier: {}
  notifier: {}
  expiry: {}

migration:
  # Runs `flakeline-server migrate` before each install and upgrade, and stops the release if it fails.
  enabled: true
  deadlineSeconds: 600

# An existing account. The pods call no Kubernetes API, and mount no token.
serviceAccountName: ""

# On OpenShift, which assigns its own, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

ingress:
  enabled: false
  className: ""
  host: ""
  # Let the controller pass bodies as large as your uploads.
  annotations: {}
  # Tokens cross this ingress. Set false only if nothing in front of it ends TLS either.
  tls: true
  # Empty leaves the certificate to the controller.
  tlsSecretName: ""

networkPolicy:
  enabled: true
  # Peers that may reach the api and the collector. Empty means any.
  clients: []
  # Peers that may reach every pod, for /metrics. The workers take no other traffic.
  monitoring:
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
  # Rules for Kafka, ClickHouse, Slack and GitHub. With any, all other egress but DNS is denied.
  egress: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, labelled for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

fullnameOverride: ""
