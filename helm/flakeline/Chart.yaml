apiVersion: v2
name: flakeline
description: Finds flaky tests and quarantines only their known failures, on your Kafka and ClickHouse
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [ci, testing, flaky-tests, kafka, clickhouse]
