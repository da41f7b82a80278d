-- What the scorer writes. Each key derives from content, so a replayed row replaces itself. Read with FINAL.

-- One shard's part of one upload. A pass is implied by the roster, and costs only its duration.
CREATE TABLE IF NOT EXISTS results (
    repo LowCardinality(String),
    shard UInt8,
    at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    upload UInt64,
    part UInt32,
    job_run UInt64,
    origin Tuple(place LowCardinality(String), branch String, pr String, commit String, run String, attempt UInt32, job LowCardinality(String)),
    roster UInt64 COMMENT 'The tests that were executed',
    idle UInt64 COMMENT 'The roster of those skipped or replayed from a cache',
    durations Array(UInt32) COMMENT 'Milliseconds, in the order of the roster' CODEC(T64, ZSTD(1)),
    failed Array(UInt64),
    flaky Array(UInt64) COMMENT 'Passed on a retry',
    marks String COMMENT 'JSON: what the rules keep of each failure' CODEC(ZSTD(1)),
    log_partition UInt8,
    position UInt64 CODEC(Delta, ZSTD(1)),
    stamp DateTime64(3, 'UTC') COMMENT 'When it was uploaded' CODEC(Delta, ZSTD(1))
) ENGINE = ReplacingMergeTree
ORDER BY (repo, shard, at, upload, part)
SETTINGS index_granularity = 256, index_granularity_bytes = 1048576;

CREATE TABLE IF NOT EXISTS rosters (
    repo LowCardinality(String),
    shard UInt8,
    roster UInt64,
    tests Array(UInt64) COMMENT 'Sorted' CODEC(ZSTD(1)),
    stamp DateTime64(3, 'UTC') COMMENT 'Written anew each day that it is used'
) ENGINE = ReplacingMergeTree
ORDER BY (repo, shard, roster)
SETTINGS index_granularity = 256, index_granularity_bytes = 1048576;

CREATE TABLE IF NOT EXISTS catalogue (
    repo LowCardinality(String),
    suite String,
    name String,
    variant LowCardinality(String),
    test UInt64,
    file String,
    line UInt32,
    owner LowCardinality(String),
    tags Array(LowCardinality(String)),
    renamed Bool COMMENT 'It now goes by another name',
    version UInt64 COMMENT 'Trunk outranks a change, and then the later run wins',
    stamp DateTime64(3, 'UTC'),
    INDEX by_test test TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree(version)
ORDER BY (repo, suite, name, variant)
SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS uploads (
    repo LowCardinality(String),
    at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    upload UInt64,
    job_run UInt64,
    origin Tuple(place LowCardinality(String), branch String, pr String, commit String, run String, attempt UInt32, job LowCardinality(String)),
    slice String COMMENT 'Which shard of a parallel job',
    variant LowCardinality(String),
    executed UInt32 COMMENT 'Of the whole upload, even where the client sent it in parts',
    failed UInt32,
    duration_ms Int64,
    errors Array(String),
    stopped_early String,
    details String COMMENT 'JSON: the run as it was uploaded' CODEC(ZSTD(1)),
    stamp DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    INDEX by_job_run job_run TYPE bloom_filter(0.001) GRANULARITY 1
) ENGINE = ReplacingMergeTree
ORDER BY (repo, at, upload)
SETTINGS index_granularity = 1024;

-- One record in which an attempt failed.
CREATE TABLE IF NOT EXISTS failures (
    repo LowCardinality(String),
    test UInt64,
    at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    upload UInt64,
    part UInt32,
    record UInt32 COMMENT 'Counts records that share a test',
    job_run UInt64,
    origin Tuple(place LowCardinality(String), branch String, pr String, commit String, run String, attempt UInt32, job LowCardinality(String)),
    outcome LowCardinality(String) COMMENT 'failed, or flaky for a pass on retry',
    signatures Array(UInt64) COMMENT 'That of the last failed attempt first',
    cause UInt64,
    outage Bool,
    circumstances String COMMENT 'JSON',
    details String COMMENT 'JSON: each attempt with its evidence' CODEC(ZSTD(1)),
    position UInt64,
    stamp DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    INDEX by_time at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree
ORDER BY (repo, test, at, upload, part, record)
SETTINGS index_granularity = 256, index_granularity_bytes = 1048576;

CREATE TABLE IF NOT EXISTS transitions (
    repo LowCardinality(String),
    test UInt64,
    sequence UInt32,
    kind LowCardinality(String),
    at DateTime64(3, 'UTC'),
    command UInt64 COMMENT 'Zero when the rules acted',
    details String COMMENT 'JSON: who, why and the evidence'
) ENGINE = ReplacingMergeTree
ORDER BY (repo, test, sequence)
SETTINGS index_granularity = 1024;

-- Only a test that has failed or been decided on has a state. The columns before `state` repeat parts of it.
CREATE TABLE IF NOT EXISTS states (
    repo LowCardinality(String),
    shard UInt8,
    test UInt64,
    position UInt64 COMMENT 'Of the last message that it reflects, so that a stale scorer loses',
    health LowCardinality(String),
    pass_rate Float64,
    red_runs UInt32,
    rerun_seconds UInt32,
    proven Array(UInt64),
    gone Bool,
    status LowCardinality(String) COMMENT 'Of its lease. An active one is over at expires_at',
    lease_owner String,
    expires_at DateTime64(3, 'UTC'),
    due_at DateTime64(3, 'UTC') COMMENT 'When the expiry service is next to look at it, or zero',
    state String COMMENT 'JSON'
) ENGINE = ReplacingMergeTree(position)
ORDER BY (repo, shard, test)
SETTINGS index_granularity = 128;

-- How far a worker has got in a partition. Written after all that those messages caused.
CREATE TABLE IF NOT EXISTS watermarks (
    stage LowCardinality(String),
    log_partition UInt8,
    position UInt64,
    stamp DateTime64(3, 'UTC'),
    produced Int64
) ENGINE = ReplacingMergeTree(position)
ORDER BY (stage, log_partition);
