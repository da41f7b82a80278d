//! `flakeline explain`.

use flakeline_core::api::{Explanation, PastExecution, PastTriage, SignatureGroup, TestSummary};
use flakeline_core::origin::short_commit;

use super::quarantine::describe;
use crate::app::{App, Exit};
use crate::context::RepoFlag;
use crate::output::{Screen, Table, brief, count, percent, title_of};

#[derive(clap::Args)]
pub struct Args {
    /// An id, or a name that matches one test
    test: String,
    /// How many of its last runs, signatures and transitions to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    last: usize,
    #[command(flatten)]
    repo: RepoFlag,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    let id = server.find_test(&args.test, &args.repo, &app.env)?.id;
    let explanation: Explanation = server.get(&format!("/v1/tests/{id}"), &())?;
    app.show(&explanation, |screen| {
        let Explanation { test, history, signatures, triage, transitions, patterns, .. } = &explanation;
        write_test(test, screen);
        patterns.iter().for_each(|pattern| screen.line(format_args!("Pattern     {pattern}")));
        let issue = explanation.issue.as_ref().and_then(|it| it.why_not.as_ref().or(it.url.as_ref()));
        issue.iter().for_each(|issue| screen.line(format_args!("Issue       {issue}")));
        triage.iter().take(1).for_each(|latest| write_triage(latest, screen));
        if let Some(summary) = &explanation.model_summary {
            heading(screen, &format!("Written by the model {}, and may be wrong", summary.written_by_model));
            screen.line(format_args!("  {}", summary.text));
        }
        if !signatures.is_empty() {
            heading(screen, "Ways of failing");
            signatures.iter().take(args.last).for_each(|group| write_signature(group, screen));
        }
        if !history.is_empty() {
            heading(screen, "Last runs");
            write_history(&history[..history.len().min(args.last)], screen);
        }
        if !transitions.is_empty() {
            heading(screen, "Transitions");
            let mut table = Table::new(["when", "what", "by", "why"]);
            for it in &transitions[transitions.len().saturating_sub(args.last)..] {
                table.row([
                    it.at.to_minute(),
                    it.kind.to_string(),
                    it.by.to_string(),
                    brief(&it.reason, 200),
                ]);
            }
            table.write(screen);
        }
    })
}

fn heading(screen: &mut Screen, text: &str) {
    screen.blank();
    screen.line(text);
}

fn write_test(test: &TestSummary, screen: &mut Screen) {
    screen.line(title_of(test));
    let mut fact = |name: &str, value: String| screen.line(format_args!("{name:12}{value}"));
    fact("Id", format!("{} in {}", test.id, test.repo));
    if let Some(file) = &test.file {
        fact("File", test.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")));
    }
    fact("Owner", test.owner.as_deref().unwrap_or("none").to_owned());
    let gone = if test.gone { "; it no longer runs" } else { "" };
    fact("Health", format!("{}, after {}{gone}", test.health, count(test.executions, "execution")));
    if !test.recent.0.is_empty() {
        let ([low, high], flips) = (test.pass_rate_interval.map(percent), percent(test.flip_rate));
        fact(
            "Pass rate",
            format!("{} ({low} to {high}); flips {flips} of the time", percent(test.pass_rate)),
        );
        fact(
            "On trunk",
            format!(
                "{}  (oldest first; F failed, r passed on retry)",
                test.recent.0.replace('p', ".").replace('f', "F")
            ),
        );
    }
    if let Some(streak) = &test.streak {
        let good = streak.last_good.as_deref().map(|commit| format!("; last good {}", short_commit(commit)));
        let first_bad = short_commit(&streak.first_bad.commit);
        fact(
            "Failing",
            format!("{} in a row since {first_bad}{}", streak.executions, good.unwrap_or_default()),
        );
    }
    if let Some(recovery) = test.recovery {
        fact("Recovery", format!("{} of {} trunk passes in a row", recovery.passes, recovery.needed));
    }
    if test.cost != Default::default() {
        let rerun =
            humantime::format_duration(std::time::Duration::from_secs(test.cost.rerun_seconds.into()));
        fact("Cost", format!("{} turned red, {rerun} of re-runs", count(test.cost.red_runs, "run")));
    }
    if let Some(lease) = &test.quarantine {
        fact("Quarantine", format!("{} ({})", describe(lease), brief(&lease.reason, 200)));
    }
}

fn write_triage(past: &PastTriage, screen: &mut Screen) {
    let triage = &past.triage;
    heading(screen, &format!("Latest triage ({}, {}, event {})", past.about, past.at.to_minute(), past.id));
    screen.line(format_args!("  {} ({}%)", triage.label, triage.confidence));
    for cited in &triage.evidence {
        screen.line(format_args!("  - {} ({})", cited.text, cited.source));
    }
    if !triage.next_action.is_empty() {
        screen.line(format_args!("  Next ({}%): {}", triage.action_confidence, triage.next_action));
    }
}

fn write_signature(group: &SignatureGroup, screen: &mut Screen) {
    let mut facts = vec![count(group.failures, "failure"), format!("last {}", group.last_at.to_minute())];
    facts.push(if group.proven { "proven flaky" } else { "not proven flaky" }.to_owned());
    facts.extend(group.covered.then(|| "covered by the lease".to_owned()));
    facts.extend(
        (group.other_tests > 0).then(|| format!("also in {}", count(group.other_tests, "other test"))),
    );
    screen.line(format_args!("  {}  {}", group.signature, facts.join(", ")));
    let evidence = &group.evidence;
    let text = if evidence.message.is_empty() { &evidence.trace } else { &evidence.message };
    let kind = if text.contains(&evidence.error_type) { "" } else { &evidence.error_type };
    screen.line(format_args!("    {}", brief(&format!("{kind} {text}"), 200)));
    for witness in group.witnesses.iter().take(2) {
        screen.line(format_args!("    proof: {}", witness.describe()));
    }
    for (what, lines) in evidence.browser.iter().flat_map(|trace| trace.sections()) {
        screen.line(format_args!("    {what}: {}", brief(&lines.join("; "), 300)));
    }
    for attachment in evidence.attachments.iter().filter(|attachment| !attachment.url.is_empty()) {
        screen.line(format_args!("    {}: {}", attachment.name, attachment.url));
    }
}

fn write_history(history: &[PastExecution], screen: &mut Screen) {
    let mut table = Table::new(["when", "outcome", "took", "where", "commit", "run"]);
    for PastExecution { origin, outcome, duration_ms, .. } in history {
        table.row([
            origin.at.to_minute(),
            outcome.to_string(),
            format!("{:.2}s", f64::from(*duration_ms) / 1000.0),
            origin.pr.as_ref().map_or_else(|| origin.branch.to_string(), |pr| format!("PR {pr}")),
            short_commit(&origin.commit).to_owned(),
            origin.cite(),
        ]);
    }
    table.write(screen);
}
