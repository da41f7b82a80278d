-- What the notifier has to deliver, and what it remembers of doing so. Read with FINAL.

-- An id derives from its event and a delivery has the highest version, so a replayed event stays delivered.
CREATE TABLE IF NOT EXISTS outbox (
    log_partition UInt8,
    destination LowCardinality(String) COMMENT 'slack, github_issues, github_comments or webhook:NAME',
    id UInt64,
    lane LowCardinality(String) COMMENT 'A channel or repository, which waits for no other',
    status Enum8('waiting' = 0, 'refused' = 1, 'delivered' = 2),
    version UInt32,
    queued_at DateTime64(3, 'UTC'),
    position Int64 COMMENT 'Orders what was queued together',
    payload String COMMENT 'JSON, and empty once delivered' CODEC(ZSTD(1)),
    INDEX by_status status TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(version)
ORDER BY (log_partition, destination, id)
TTL toDateTime(queued_at) + INTERVAL 60 DAY DELETE WHERE status != 'delivered',
    toDateTime(queued_at) + INTERVAL 90 DAY DELETE
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS notifier_notes (
    subject LowCardinality(String) COMMENT 'slack, digest, github_issues or github_comments',
    scope String COMMENT 'A repository or a channel',
    key String,
    note String COMMENT 'JSON' CODEC(ZSTD(1)),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ReplacingMergeTree(written_at)
ORDER BY (subject, scope, key)
TTL toDateTime(written_at) + INTERVAL 90 DAY DELETE WHERE subject != 'github_issues'
SETTINGS index_granularity = 256;
