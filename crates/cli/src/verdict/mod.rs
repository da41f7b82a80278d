//! The gate as a job meets it: the server's verdict where there is one, and the tests' own result otherwise.

mod expect;
mod summary;
mod terminal;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flakeline_core::api::GateBody;
use flakeline_core::gate::{self, Judged, MAX_FAILURES, Options, Request, Verdict};
use flakeline_core::policy::Policy;
use flakeline_core::upload::{Outcome, Totals, Upload};
use flakeline_reports::Runner;

use crate::app::{App, Exit};
use crate::context::NO_REPO;
use crate::job::Job;
use crate::output::{self, count};
use crate::server::Sent;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Gate")]
pub struct GateFlags {
    /// A file that lists the tests that must have run, one a line, before anything is excused
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Vouch that the runner does not stop at the first failure
    #[arg(long)]
    pub ran_all: bool,
    /// Excuse nothing
    #[arg(long)]
    pub strict: bool,
    /// Block on a test that passed only on retry
    #[arg(long)]
    pub fail_on_flaky: bool,
    /// Let a shard with no tests pass
    #[arg(long)]
    pub allow_empty: bool,
    /// A further exit code that means only "tests failed", such as make's 2 (repeatable)
    #[arg(long = "failure-exit-code", value_name = "N", value_delimiter = ',')]
    pub failure_exit_codes: Vec<i32>,
    /// Also write the verdict to this file as Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Also write the verdict to this file as JSON
    #[arg(long, value_name = "FILE")]
    pub json_file: Option<PathBuf>,
    /// Add nothing to the job's summary on GitHub Actions
    #[arg(long)]
    pub no_summary: bool,
}

/// Uploads the job, decides, and shows the verdict. `not_found` says which reports were looked for in vain.
pub fn judge(
    mut job: Job,
    exit_code: Option<i32>,
    not_found: Vec<String>,
    flags: &GateFlags,
    app: &App,
) -> anyhow::Result<Exit> {
    let has_bad_input = !job.unreadable.is_empty();
    job.unreadable.iter().for_each(output::note);
    let mut request = Request::new(&job.upload, Options::default());
    let may_be_absent = flags.allow_empty && job.upload.results.is_empty();
    let not_found = if may_be_absent { Vec::new() } else { not_found };
    not_found.iter().for_each(output::note);
    request.options = Options {
        exit: exit_code.map(|code| runner_exit(code, &job.runners, request.totals, flags)),
        unreadable: job.unreadable.into_iter().chain(not_found).collect(),
        missing: flags.expect.as_deref().map(|list| expect::missing(list, &job.upload, flags)).transpose()?,
        ran_all: flags.ran_all,
        strict: flags.strict,
        fail_on_flaky: flags.fail_on_flaky,
        allow_empty: flags.allow_empty,
    };
    job.upload.errors.extend(request.options.unreadable.iter().cloned());
    let verdict = decide(&job.upload, &request, app);
    if verdict.warnings.is_empty() {
        crate::job::greens::keep(&job.upload.run, &job.green_traces, &app.env);
    }
    // Freeing a million results would take longer than the verdict did.
    std::mem::forget(job.upload);

    let view = View { verdict: &verdict, totals: request.totals, job: &request.run.job };
    verdict.warnings.iter().for_each(output::warn);
    app.show(&verdict, |screen| terminal::write(&view, screen))?;
    write_files(&view, flags, app);
    Ok(match verdict.passed {
        _ if has_bad_input => Exit::BadInput,
        true => Exit::Passed,
        false => Exit::Blocked,
    })
}

pub fn runner_exit(code: i32, runners: &[Runner], totals: Totals, flags: &GateFlags) -> gate::Exit {
    const PYTEST_FOUND_NO_TESTS: i32 = 5;
    let is_empty_shard = flags.allow_empty && totals.executed == 0;
    if is_empty_shard && runners == [Runner::Pytest] && code == PYTEST_FOUND_NO_TESTS {
        return gate::Exit { code: 0, ordinary: true };
    }
    // Bazel runs other runners, and its code is the one that is seen.
    let runners = if runners.contains(&Runner::Bazel) { &[Runner::Bazel] } else { runners };
    let is_usual = runners.iter().any(|runner| runner.is_ordinary_failure(code, totals.failed as usize));
    gate::Exit { code, ordinary: is_usual || flags.failure_exit_codes.contains(&code) }
}

fn decide(upload: &Upload, request: &Request, app: &App) -> Verdict {
    let (own, answer) = std::thread::scope(|scope| {
        let answer = scope.spawn(|| ask(upload, request, app));
        let own =
            gate::decide(request, &request.failures(), None, &Policy::default(), SystemTime::now().into());
        (own, answer.join().unwrap_or_else(|_| Err(anyhow::anyhow!("the request broke off"))))
    });
    settle(own, answer)
}

fn ask(upload: &Upload, request: &Request, app: &App) -> anyhow::Result<Verdict> {
    anyhow::ensure!(!upload.run.repo.is_empty(), NO_REPO);
    let server = app.server()?.within(app.server_timeout.unwrap_or(PATIENCE));
    let places = Sent::of(&server.upload(upload)?).places();
    anyhow::ensure!(request.failing.len() <= MAX_FAILURES, "more than {MAX_FAILURES} tests failed");
    Ok(server.ask("/v1/gate", &GateBody { request: request.clone(), places })?)
}

/// The server may excuse failures under leases and nothing else: it can neither fail a run that passes by
/// itself, nor pass one that has something else wrong with it.
fn settle(mut own: Verdict, answer: anyhow::Result<Verdict>) -> Verdict {
    let excuses = |theirs: &Verdict, failure: &Judged| {
        theirs.failures.iter().any(|it| it.id == failure.id && !it.blocking && it.covered_by.is_some())
    };
    let is_sound = |theirs: &Verdict| {
        let mut blocking = own.failures.iter().filter(|failure| failure.blocking);
        match theirs.passed {
            true => own.obstacles.is_empty() && blocking.all(|failure| excuses(theirs, failure)),
            false => !own.passed,
        }
    };
    let cause = match answer {
        Ok(theirs) if is_sound(&theirs) => return theirs,
        Ok(_) => "the server's verdict does not fit this run".to_owned(),
        Err(error) => format!("{error:#}"),
    };
    own.warnings.push(format!("nothing is excused, and the tests' own result stands: {cause}"));
    own
}

/// A file that cannot be written changes no verdict.
fn write_files(view: &View<'_>, flags: &GateFlags, app: &App) {
    let write = |path: &Path, append: bool, text: String| {
        let file = OpenOptions::new().create(true).write(true).append(append).truncate(!append).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            output::warn(format_args!("cannot write {}: {error}", path.display()));
        }
    };
    if let Some(path) = &flags.json_file {
        write(path, false, serde_json::to_string(view.verdict).expect("a verdict is valid JSON") + "\n");
    }
    if let Some(path) = &flags.markdown {
        write(path, false, summary::markdown(view));
    }
    if let Some(path) = app.env.get("GITHUB_STEP_SUMMARY").filter(|_| !flags.no_summary) {
        write(Path::new(path), true, format!("\n{}", summary::markdown(view)));
    }
}

/// A verdict, sorted for people.
struct View<'a> {
    verdict: &'a Verdict,
    totals: Totals,
    job: &'a str,
}

impl View<'_> {
    fn blocking(&self) -> Vec<&Judged> {
        self.verdict.failures.iter().filter(|failure| failure.blocking).collect()
    }

    fn excused(&self) -> Vec<&Judged> {
        self.not_blocking(Outcome::Failed)
    }

    fn retried(&self) -> Vec<&Judged> {
        self.not_blocking(Outcome::Flaky)
    }

    fn not_blocking(&self, outcome: Outcome) -> Vec<&Judged> {
        self.verdict.failures.iter().filter(|it| !it.blocking && it.outcome == outcome).collect()
    }

    /// `Blocked: 120 tests ran, 1 blocking, 2 excused`.
    fn headline(&self) -> String {
        let word = if self.verdict.passed { "Passed" } else { "Blocked" };
        let groups =
            [(self.blocking(), "blocking"), (self.excused(), "excused"), (self.retried(), "passed on retry")];
        let counts = groups.iter().filter(|(group, _)| !group.is_empty());
        let counts: String = counts.map(|(group, what)| format!(", {} {what}", group.len())).collect();
        format!("{word}: {} ran{counts}", count(self.totals.executed, "test"))
    }
}

fn title(failure: &Judged) -> String {
    output::test_title(&failure.suite, &failure.name, failure.variant.as_deref())
}

/// Why it blocks, with what trunk has to do with it.
fn why(failure: &Judged) -> String {
    let since = failure.failing_on_trunk_since.as_deref().map(flakeline_core::origin::short_commit);
    let on_trunk = since.map(|commit| format!("; already failing on trunk since {commit}"));
    format!("{}{}", failure.reason, on_trunk.unwrap_or_default())
}

#[cfg(test)]
mod tests;
