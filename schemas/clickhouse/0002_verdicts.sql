-- What the classifier and the gate concluded, and what people said about it.

CREATE TABLE IF NOT EXISTS triage (
    repo LowCardinality(String),
    test UInt64,
    id UInt64,
    at DateTime64(3, 'UTC'),
    about LowCardinality(String) COMMENT 'failure, or the kind of a transition',
    job_run UInt64,
    run String,
    label LowCardinality(String),
    confidence UInt8,
    details String COMMENT 'JSON: evidence, owner and next action' CODEC(ZSTD(1)),
    stamp DateTime64(3, 'UTC') COMMENT 'When its cause was uploaded',
    classified_at DateTime64(3, 'UTC'),
    seniority UInt64 COMMENT 'Falls with time, so that the first verdict stands'
) ENGINE = ReplacingMergeTree(seniority)
ORDER BY (repo, test, at, id)
SETTINGS index_granularity = 512;

-- The gate's last answer to each red run. A job may ask about several reports.
CREATE TABLE IF NOT EXISTS verdicts (
    repo LowCardinality(String),
    job_run UInt64,
    question UInt64 COMMENT 'A hash of the failures that it was asked about',
    at DateTime64(3, 'UTC'),
    passed Bool,
    excused Array(UInt64),
    blocking Array(UInt64),
    details String COMMENT 'JSON' CODEC(ZSTD(1)),
    stamp DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree(stamp)
ORDER BY (repo, job_run, question)
SETTINGS index_granularity = 256;

CREATE TABLE IF NOT EXISTS incidents (
    id UInt64,
    repo String COMMENT 'Empty for every repository',
    title String,
    started_at DateTime64(3, 'UTC'),
    ended_at Nullable(DateTime64(3, 'UTC')),
    declared_by String,
    stamp DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree(stamp)
ORDER BY id;

-- A person's latest opinion of a triage event.
CREATE TABLE IF NOT EXISTS feedback (
    repo LowCardinality(String),
    event UInt64,
    given_by String,
    test UInt64,
    opinion LowCardinality(String),
    label LowCardinality(String) COMMENT 'The one that the event gave',
    right_label LowCardinality(String),
    note String,
    classified_at DateTime64(3, 'UTC'),
    stamp DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree(stamp)
ORDER BY (repo, event, given_by);
