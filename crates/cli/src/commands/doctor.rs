//! `flakeline doctor`. It stores nothing.

use std::path::PathBuf;
use std::time::Duration;

use flakeline_core::api::Wait;
use flakeline_core::origin::short_commit;
use flakeline_core::upload::{Run, Upload};
use serde::Serialize;

use crate::app::{App, Exit};
use crate::context::{self, NO_REPO, RunFlags};
use crate::job::{self, Job, ReadFlags};
use crate::output::count;
use crate::server::Server;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// Reports to try reading
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    run: RunFlags,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let found = job::find_each(&args.paths, |_| true)?;
    let job = Job::gather(&found.files, &args.read, &args.run, None, &app.env);
    let mut checks = Checks::default();
    match Server::new(&app.env, app.server_timeout.unwrap_or(PATIENCE)) {
        Ok(server) => checks.server(&server),
        Err(error) => checks.add("server", Status::Problem, error),
    }
    let server_is_well = checks.are_well();
    checks.context(&job.upload.run, context::ci_name(&app.env));
    for problem in found.not_found.iter().chain(&job.unreadable) {
        checks.add("reports", Status::Problem, problem);
    }
    if found.files.len() > job.unreadable.len() {
        checks.reports(&job.upload);
    }
    let passed = checks.are_well();
    app.show(&serde_json::json!({"passed": passed, "checks": checks.0, "run": job.upload.run}), |screen| {
        for Check { name, status, detail } in &checks.0 {
            let status = ["ok", "warning", "problem"][*status as usize];
            screen.line(format_args!("{status:9}{name:9}{detail}"));
        }
    })?;
    Ok(match passed {
        true => Exit::Passed,
        false if server_is_well => Exit::BadInput,
        false => Exit::NoServer,
    })
}

impl Checks {
    fn add(&mut self, name: &'static str, status: Status, detail: impl ToString) {
        self.0.push(Check { name, status, detail: detail.to_string() });
    }

    fn are_well(&self) -> bool {
        self.0.iter().all(|check| check.status != Status::Problem)
    }

    fn server(&mut self, server: &Server) {
        let address = &server.address;
        // Waiting for nothing needs a token that may upload, and has no effect.
        let answer = server.ask::<()>("/v1/wait", &Wait::default());
        match &answer {
            Err(error) if !matches!(error.status(), Some(401 | 403)) => {
                return self.add("server", Status::Problem, error);
            }
            _ if address.url.scheme() == "http" && !address.is_local() => {
                self.add(
                    "server",
                    Status::Warning,
                    format!("{} answers, but the token travels unencrypted", address.url),
                );
            }
            _ => self.add("server", Status::Ok, format!("{} answers", address.url)),
        }
        match (answer, &address.token_file) {
            (Ok(()), Some(file)) => {
                self.add("token", Status::Ok, format!("accepted, from {}", file.display()))
            }
            (Ok(()), None) => self.add("token", Status::Ok, "accepted"),
            (Err(error), _) if error.status() == Some(403) => self.add("token", Status::Warning, error),
            (Err(error), _) => self.add("token", Status::Problem, error),
        }
    }

    fn context(&mut self, run: &Run, ci: Option<&str>) {
        match ci {
            Some(ci) => self.add(
                "ci",
                Status::Ok,
                format!("{ci}: run {}, attempt {}, job {:?}", run.id, run.attempt, run.job),
            ),
            None if run.id.starts_with("local-") => {
                self.add(
                    "ci",
                    Status::Warning,
                    "no known CI system; in another, pass --run-id, --job and --pr",
                );
            }
            None => self.add("ci", Status::Ok, format!("from flags: run {}, job {:?}", run.id, run.job)),
        }
        if run.repo.is_empty() {
            self.add("repo", Status::Problem, NO_REPO);
        } else {
            self.add("repo", Status::Ok, &run.repo);
        }
        if run.commit.starts_with("unknown-") {
            self.add("commit", Status::Warning, "not known, so re-runs can prove no flake: pass --commit");
        } else {
            let changed = count(run.changed_files.len(), "changed file");
            self.add("commit", Status::Ok, format!("{}, with {changed}", short_commit(&run.commit)));
        }
        match &run.pr {
            Some(pr) => self.add("branch", Status::Ok, format!("{}, in pull request {pr}", run.branch)),
            None if run.branch == "HEAD" => {
                self.add("branch", Status::Warning, "not known, so this is never trunk: pass --branch");
            }
            None => self.add("branch", Status::Ok, &run.branch),
        }
    }

    fn reports(&mut self, upload: &Upload) {
        let all = upload.results.len();
        let status = if all == 0 { Status::Warning } else { Status::Ok };
        let errors = count(upload.errors.len(), "error");
        self.add("reports", status, format!("{}, and {errors} outside any test", count(all, "result")));
        let located = upload.results.iter().filter(|result| result.file.is_some()).count();
        let owned = upload.results.iter().filter(|result| result.owner.is_some()).count();
        let status = if owned < all { Status::Warning } else { Status::Ok };
        self.add(
            "owners",
            status,
            format!("of {all}, {located} have a file and {owned} an owner in CODEOWNERS"),
        );
    }
}
