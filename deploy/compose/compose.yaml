# The six services on Kafka and ClickHouse, with Prometheus and Grafana. Every published port is on loopback.
# docs/deploy.md shows how to write the .env file beside this one.
name: flakeline

x-flakeline: &flakeline
  image: flakeline:0.1.0
  # The name is of the image that `migrate` builds, not of one in a registry.
  pull_policy: never
  environment:
    FLAKELINE_AUTH__ADMIN_TOKEN: ${FLAKELINE_ADMIN_TOKEN:?set it in .env, as docs/deploy.md shows}
    FLAKELINE_CLICKHOUSE__PASSWORD: &clickhouse-password ${CLICKHOUSE_PASSWORD:?set it in .env}
    FLAKELINE_SLACK__WEBHOOK_URL: ${SLACK_WEBHOOK_URL:-}
  volumes: [./flakeline.toml:/etc/flakeline/flakeline.toml:ro]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  migrate:
    <<: *flakeline
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [migrate, --config, /etc/flakeline/flakeline.toml]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
  api:
    <<: *flakeline
    command: [api, --config, /etc/flakeline/flakeline.toml]
    ports: ["127.0.0.1:7680:7680"]
  collector:
    <<: *flakeline
    command: [collector, --config, /etc/flakeline/flakeline.toml]
    ports: ["127.0.0.1:7681:7680"]
  scorer:
    <<: *flakeline
    command: [scorer, --config, /etc/flakeline/flakeline.toml]
  classifier:
    <<: *flakeline
    command: [classifier, --config, /etc/flakeline/flakeline.toml]
  notifier:
    <<: *flakeline
    command: [notifier, --config, /etc/flakeline/flakeline.toml]
  expiry:
    <<: *flakeline
    command: [expiry, --config, /etc/flakeline/flakeline.toml]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no other copy, only the disk can keep what was acknowledged through a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 60s
      start_period: 120s
      start_interval: 3s

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: flakeline
      CLICKHOUSE_PASSWORD: *clickhouse-password
      GRAFANA_CLICKHOUSE_PASSWORD: &reader-password ${GRAFANA_CLICKHOUSE_PASSWORD:?set it in .env}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse-server.xml:/etc/clickhouse-server/config.d/flakeline.xml:ro
      - ./clickhouse-users.xml:/etc/clickhouse-server/users.d/grafana.xml:ro
    ulimits: {nofile: 262144}
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - prometheus:/prometheus
      - ../prometheus:/etc/prometheus:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GRAFANA_CLICKHOUSE_PASSWORD: *reader-password
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  kafka:
  clickhouse:
  prometheus:
  grafana:
