-- Named tokens. A token is 256 random bits, so its hash gives nothing away.
CREATE TABLE IF NOT EXISTS tokens (
    hash String COMMENT 'SHA-256, in hexadecimal',
    name String,
    role LowCardinality(String),
    repos Array(String) COMMENT 'Empty for every repository',
    created_at DateTime64(3, 'UTC'),
    created_by String,
    expires_at Nullable(DateTime64(3, 'UTC')),
    revoked_at Nullable(DateTime64(3, 'UTC')),
    revoked UInt8 COMMENT 'The version, so that a revocation outranks the token whatever the clocks say'
) ENGINE = ReplacingMergeTree(revoked)
ORDER BY hash;
