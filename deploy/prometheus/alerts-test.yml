# Each alert is quiet for the ten good minutes, and fires in the twenty bad ones.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="flakeline"}', values: 1x10 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineDown}
      - eval_time: 29m
        alertname: FlakelineDown
        exp_alerts:
          - exp_labels: {job: flakeline, severity: critical}
            exp_annotations: {summary: "A Flakeline process does not answer"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_scoring_latency_seconds_bucket{le="60"}', values: 0+9x10 90x20}
      - {series: 'flakeline_scoring_latency_seconds_bucket{le="600"}', values: 0+9x31}
      - {series: 'flakeline_scoring_latency_seconds_bucket{le="+Inf"}', values: 0+9x31}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineScorersBehind}
      - eval_time: 29m
        alertname: FlakelineScorersBehind
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The scorers are over a minute behind, so the gate excuses nothing"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_consumer_retries_total{group="scorer"}', values: 0x10 1+1x20}
      - {series: 'flakeline_consumer_messages_total{group="scorer"}', values: 0+5x10 50x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineWorkerStuck}
      - eval_time: 29m
        alertname: FlakelineWorkerStuck
        exp_alerts:
          - exp_labels: {group: scorer, severity: critical}
            exp_annotations: {summary: "A worker keeps failing and finishes nothing; its log says why"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_consumer_lag_messages{group="scorer"}', values: 5x10 20000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineLagGrowing}
      - eval_time: 29m
        alertname: FlakelineLagGrowing
        exp_alerts:
          - exp_labels: {group: scorer, severity: warning}
            exp_annotations: {summary: "A worker has over 10,000 messages waiting"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_log_publish_errors_total{topic="results"}', values: 0x10 1+1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineUploadsRefused}
      - eval_time: 29m
        alertname: FlakelineUploadsRefused
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The log does not take uploads"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_consumer_dead_letters_total{group="scorer"}', values: 0x10 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineDeadLetters}
      - eval_time: 29m
        alertname: FlakelineDeadLetters
        exp_alerts:
          - exp_labels: {group: scorer, severity: warning}
            exp_annotations: {summary: "Messages were set aside; run flakeline-server dead-letters list"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_notifications_oldest_seconds{destination="slack"}', values: 0x10 60+60x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineNotificationsStuck}
      - eval_time: 29m
        alertname: FlakelineNotificationsStuck
        exp_alerts:
          - exp_labels: {destination: slack, severity: warning}
            exp_annotations: {summary: "A notification has waited for over 15 minutes"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_notifications_undelivered{destination="slack",status="refused"}', values: 0x10 2x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineNotificationsRefused}
      - eval_time: 29m
        alertname: FlakelineNotificationsRefused
        exp_alerts:
          - exp_labels: {destination: slack, severity: warning}
            exp_annotations: {summary: "A destination refused notifications; mend it, then run flakeline-server notify retry"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_leases{status="expired"}', values: 0x10 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineLeasesOverdue}
      - eval_time: 29m
        alertname: FlakelineLeasesOverdue
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Leases have expired on tests that are still flaky"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_recent_feedback{opinion="wrong_label"}', values: 1x10 5x20}
      - {series: 'flakeline_recent_feedback{opinion="correct"}', values: 10x31}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineWrongLabels}
      - eval_time: 29m
        alertname: FlakelineWrongLabels
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "People call over a fifth of the labels that they review wrong"}
  - interval: 1m
    input_series:
      - {series: 'flakeline_proposal_acceptance_dropped{kind="repair",author="healer"}', values: 0x10 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: FlakelineAcceptanceDropped}
      - eval_time: 29m
        alertname: FlakelineAcceptanceDropped
        exp_alerts:
          - exp_labels: {kind: repair, author: healer, severity: warning}
            exp_annotations: {summary: "People accept far fewer of an agent's proposals than they did"}
