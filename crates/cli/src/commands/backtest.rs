//! `flakeline backtest`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use flakeline_core::backtest::{Backtest, Report};
use flakeline_core::gate::Verdict;
use flakeline_core::origin::short_commit;
use flakeline_core::upload::{Outcome, Run};
use flakeline_core::wire::Packed;
use flakeline_settings::Settings;
use serde_json::json;

use crate::app::{App, Exit};
use crate::history;
use crate::output::{Screen, count};

const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, plain or gzipped, one upload a line; - for standard input
    #[arg(required = true, value_name = "HISTORY")]
    histories: Vec<PathBuf>,
    /// A server's configuration file, whose [quarantine], [rules], [trunk] and [[repos]] are tried
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Write a line of JSON for each execution whose last attempt failed
    #[arg(long, value_name = "FILE")]
    verdicts: Option<PathBuf>,
    /// Take people to approve each proposal at once, and to lease anew a test that outlasts its lease
    #[arg(long)]
    approve: bool,
    /// Take every gate to have had --ran-all
    #[arg(long)]
    ran_all: bool,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let mut backtest = Backtest::new(Settings::load_policies(args.policy.as_deref())?);
    (backtest.approve, backtest.options.ran_all) = (args.approve, args.ran_all);
    let mut lines = Vec::new();
    for path in &args.histories {
        for line in history::read(path, |upload| Packed::new(&upload))? {
            lines.push((path, line?));
        }
    }
    lines.sort_by_cached_key(|(_, line)| line.upload.head.run.order());

    let mut verdicts = Vec::new();
    for (path, line) in lines {
        let run = line.upload.head.run.clone();
        let verdict = backtest
            .replay(line.upload)
            .with_context(|| format!("{}: line {}", path.display(), line.number))?;
        verdicts.extend(
            verdict.iter().filter(|_| args.verdicts.is_some()).flat_map(|it| verdict_lines(&run, it)),
        );
    }
    if let Some(path) = &args.verdicts {
        let write = || {
            let mut file = BufWriter::new(File::create(path)?);
            verdicts.iter().try_for_each(|line| writeln!(file, "{line}"))?;
            file.flush()
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    let report = backtest.report();
    app.show(&report, |screen| write(&report, screen))
}

fn verdict_lines(run: &Run, verdict: &Verdict) -> impl Iterator<Item = String> {
    verdict.failures.iter().filter(|judged| judged.outcome == Outcome::Failed).map(|judged| {
        let line = json!({
            "run": run.id, "attempt": run.attempt, "job": run.job, "suite": judged.suite, "name": judged.name,
            "variant": judged.variant, "label": judged.label, "confidence": judged.confidence,
            "blocking": judged.blocking, "reason": judged.reason,
        });
        line.to_string()
    })
}

fn write(report: &Report, screen: &mut Screen) {
    let Report { builds, failures, leases, proved_real, .. } = report;
    let [results, uploads, tests] =
        [(report.results, "result"), (report.uploads, "upload"), (report.tests, "test")]
            .map(|(number, noun)| count(number, noun));
    screen.line(format_args!("Replayed {results} of {tests} in {uploads}."));
    screen.line(format_args!(
        "At the end, {} were flaky and {} broken.",
        report.flaky_tests, report.broken_tests
    ));
    screen.blank();
    screen.line(format_args!(
        "Red builds saved:   {} of {} (of {} in all)",
        builds.saved, builds.red, builds.all
    ));
    screen.line(format_args!("Failures excused:   {} of {}", failures.excused, failures.all));
    failures
        .by_label
        .iter()
        .for_each(|(label, number)| screen.line(format_args!("  {number:>7} labelled {label}")));
    screen.line(format_args!("Leases opened:      {}", leases.len()));
    let mut busiest: Vec<_> = leases.iter().collect();
    busiest.sort_by_key(|lease| std::cmp::Reverse(lease.excused));
    for lease in busiest.iter().take(SHOWN) {
        screen.line(format_args!("  {}  excused {:>4}  {}", lease.at.to_minute(), lease.excused, lease.test));
    }
    screen.line(format_args!("Excused, then real: {}", proved_real.len()));
    for real in proved_real.iter().take(SHOWN) {
        screen.line(format_args!(
            "  {} in run {} on {}: {}",
            real.test,
            real.run,
            short_commit(&real.commit),
            real.reason
        ));
    }
    if leases.is_empty() && report.proposed_tests > 0 {
        screen.blank();
        screen.line(format_args!(
            "{} were only proposed; add --approve to see what approving them saves.",
            count(report.proposed_tests, "lease")
        ));
    }
}
