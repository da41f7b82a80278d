-- What helps to get tests fixed. No rule reads any of it.

-- The elements that a browser test's locators found in its newest pass on trunk.
CREATE TABLE IF NOT EXISTS snapshots (
    repo LowCardinality(String),
    test UInt64,
    at DateTime64(3, 'UTC'),
    details String COMMENT 'JSON' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(at)
ORDER BY (repo, test)
SETTINGS index_granularity = 128;

CREATE TABLE IF NOT EXISTS proposals (
    id UInt64,
    repo LowCardinality(String),
    kind LowCardinality(String),
    author LowCardinality(String),
    status LowCardinality(String),
    submitted_at DateTime64(3, 'UTC'),
    reviewed_at DateTime64(3, 'UTC') COMMENT 'Zero while it is open, so that a review outranks it',
    details String COMMENT 'JSON' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(reviewed_at)
ORDER BY id
SETTINGS index_granularity = 256;

-- Each question to a language model. Its tokens are booked before it is asked.
CREATE TABLE IF NOT EXISTS model_summaries (
    repo LowCardinality(String),
    test UInt64,
    event UInt64,
    signature UInt64,
    at DateTime64(3, 'UTC'),
    answered UInt8,
    tokens UInt32,
    details String COMMENT 'JSON: the summary, or null where none was kept' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(answered)
ORDER BY (repo, test, event)
SETTINGS index_granularity = 256;
