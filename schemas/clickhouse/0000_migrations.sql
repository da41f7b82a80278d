-- Which of these files have been applied.
--
-- Every statement in this folder must be safe to run again: a process may die halfway through a file, and two
-- may run it at once. A statement ends with a semicolon at the end of a line.
CREATE TABLE IF NOT EXISTS migrations
(
    version UInt32,
    name String,
    applied_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY version;
