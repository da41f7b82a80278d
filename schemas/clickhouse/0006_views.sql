-- What SQL users and dashboards read. Each hides the duplicates that a replay leaves until parts merge.
-- An id is spelled as everywhere else: 16 hexadecimal digits.

CREATE OR REPLACE VIEW v_tests AS
SELECT repo, leftPad(lower(hex(test)), 16, '0') AS test_id, suite, name, variant, file, owner, tags
FROM catalogue FINAL WHERE NOT renamed;

CREATE OR REPLACE VIEW v_test_states AS
SELECT repo, leftPad(lower(hex(test)), 16, '0') AS test_id,
    JSONExtractString(state, 'test', 'suite') AS suite,
    JSONExtractString(state, 'test', 'name') AS name,
    JSONExtractString(state, 'test', 'variant') AS variant,
    if(lease_owner != '' AND status != 'released', lease_owner, JSONExtractString(state, 'test', 'owner')) AS owner,
    health, pass_rate, red_runs, rerun_seconds,
    if(status = 'active' AND expires_at <= now(), 'expired', status) AS lease_status,
    if(toUnixTimestamp64Milli(expires_at) = 0, NULL, expires_at) AS lease_expires_at
FROM states FINAL WHERE NOT gone;

-- The parts of an upload that was split for size each carry the totals of the whole.
CREATE OR REPLACE VIEW v_uploads AS
SELECT repo, at, leftPad(lower(hex(job_run)), 16, '0') AS job_run_id, origin.place AS place, origin.branch AS branch,
    origin.pr AS pr, origin.commit AS commit, origin.run AS run, origin.attempt AS attempt, origin.job AS job,
    slice AS shard, variant, executed, failed, duration_ms
FROM uploads GROUP BY ALL;

CREATE OR REPLACE VIEW v_results AS
SELECT repo, at, leftPad(lower(hex(test)), 16, '0') AS test_id, leftPad(lower(hex(job_run)), 16, '0') AS job_run_id,
    origin.place AS place, origin.branch AS branch, origin.commit AS commit, origin.job AS job,
    multiIf(has(failed, test), 'failed', has(flaky, test), 'flaky', 'passed') AS outcome, duration_ms
FROM (
    SELECT repo, at, job_run, origin, failed, flaky, durations, tests
    FROM results FINAL
    JOIN (SELECT roster, any(tests) AS tests FROM rosters GROUP BY roster) AS listed USING roster)
ARRAY JOIN tests AS test, durations AS duration_ms;

CREATE OR REPLACE VIEW v_test_history AS
WITH reinterpretAsUInt64(reverse(unhex({test_id:String}))) AS wanted,
    slots AS (
        SELECT DISTINCT repo, shard, roster, indexOf(tests, wanted) AS slot FROM rosters
        WHERE repo IN (SELECT repo FROM catalogue WHERE test = wanted) AND slot > 0)
SELECT min(run_at) AS at, leftPad(lower(hex(job_run)), 16, '0') AS job_run_id, any(origin.place) AS place,
    any(origin.branch) AS branch, any(origin.commit) AS commit, any(origin.job) AS job,
    multiIf(max(has(failed, wanted)), 'failed', max(has(flaky, wanted)), 'flaky', 'passed') AS outcome,
    max(durations[slot]) AS duration_ms
FROM (
    SELECT at AS run_at, job_run, origin, roster, failed, flaky, durations FROM results
    WHERE (repo, shard) IN (SELECT repo, shard FROM slots) AND roster IN (SELECT roster FROM slots)) AS runs
JOIN slots USING roster
GROUP BY job_run;

CREATE OR REPLACE VIEW v_failures AS
SELECT repo, at, leftPad(lower(hex(test)), 16, '0') AS test_id, leftPad(lower(hex(job_run)), 16, '0') AS job_run_id,
    origin.place AS place, origin.branch AS branch, origin.commit AS commit, origin.job AS job, outcome,
    leftPad(lower(hex(signatures[1])), 16, '0') AS signature, outage,
    NOT outage AND (test, signatures[1]) IN (SELECT test, arrayJoin(proven) FROM states FINAL) AS proven_flaky
FROM failures FINAL;

CREATE OR REPLACE VIEW v_transitions AS
SELECT repo, at, leftPad(lower(hex(test)), 16, '0') AS test_id, sequence, kind,
    JSONExtractString(details, 'by') AS actor, JSONExtractString(details, 'reason') AS reason,
    JSONExtractString(details, 'owner') AS owner
FROM transitions FINAL;

CREATE OR REPLACE VIEW v_triage AS
SELECT repo, at, leftPad(lower(hex(test)), 16, '0') AS test_id, about, label, confidence,
    JSONExtractString(details, 'next_action') AS next_action
FROM triage FINAL;

CREATE OR REPLACE VIEW v_verdicts AS
SELECT repo, at, leftPad(lower(hex(job_run)), 16, '0') AS job_run_id, passed,
    length(excused) AS excused_tests, length(blocking) AS blocking_tests, passed AND notEmpty(excused) AS saved
FROM verdicts FINAL;
