groups:
  - name: flakeline
    rules:
      - alert: FlakelineDown
        expr: up{job="flakeline"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A Flakeline process does not answer"}
      - alert: FlakelineScorersBehind
        expr: histogram_quantile(0.9, sum by (le) (rate(flakeline_scoring_latency_seconds_bucket[5m]))) > 60
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The scorers are over a minute behind, so the gate excuses nothing"}
      - alert: FlakelineWorkerStuck
        expr: sum by (group) (rate(flakeline_consumer_retries_total[5m])) > 0 and sum by (group) (rate(flakeline_consumer_messages_total[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A worker keeps failing and finishes nothing; its log says why"}
      - alert: FlakelineLagGrowing
        expr: sum by (group) (flakeline_consumer_lag_messages) > 10000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A worker has over 10,000 messages waiting"}
      - alert: FlakelineUploadsRefused
        expr: sum(rate(flakeline_log_publish_errors_total{topic="results"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The log does not take uploads"}
      - alert: FlakelineDeadLetters
        expr: sum by (group) (increase(flakeline_consumer_dead_letters_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "Messages were set aside; run flakeline-server dead-letters list"}
      - alert: FlakelineNotificationsStuck
        expr: max by (destination) (flakeline_notifications_oldest_seconds) > 900
        labels: {severity: warning}
        annotations: {summary: "A notification has waited for over 15 minutes"}
      - alert: FlakelineNotificationsRefused
        expr: sum by (destination) (flakeline_notifications_undelivered{status="refused"}) > 0
        labels: {severity: warning}
        annotations: {summary: "A destination refused notifications; mend it, then run flakeline-server notify retry"}
      - alert: FlakelineLeasesOverdue
        expr: sum(flakeline_leases{status="expired"}) > 0
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Leases have expired on tests that are still flaky"}
      - alert: FlakelineWrongLabels
        expr: sum(flakeline_recent_feedback{opinion="wrong_label"}) / sum(flakeline_recent_feedback) > 0.2 and sum(flakeline_recent_feedback) >= 10
        labels: {severity: info}
        annotations: {summary: "People call over a fifth of the labels that they review wrong"}
      - alert: FlakelineAcceptanceDropped
        expr: max by (kind, author) (flakeline_proposal_acceptance_dropped) == 1
        labels: {severity: warning}
        annotations: {summary: "People accept far fewer of an agent's proposals than they did"}
