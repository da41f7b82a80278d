//! One job run: whose fault each failure is.

use askama::Template;
use flakeline_core::id::JobRunId;
use flakeline_core::job_run::{JobRun, MAX_LISTED, Standing};
use flakeline_http::Id;

use super::show;
use super::viewer::{Frame, Page, Viewer, render};
use crate::catalogue::job_run;

#[derive(Template)]
#[template(path = "run.html")]
struct Run {
    frame: Frame,
    job: JobRun,
}

impl Run {
    /// Its class, and its word.
    fn result(&self) -> (&'static str, &'static str) {
        match self.job.passed {
            Some(true) => ("passed", "Passed"),
            Some(false) => ("failed", "Blocked"),
            None if self.job.totals.failed > 0 || !self.job.obstacles.is_empty() => ("failed", "Failed"),
            None => ("passed", "Passed"),
        }
    }

    fn counts(&self) -> String {
        let number =
            |standing: &Standing| self.job.failures.iter().filter(|it| it.standing == *standing).count();
        let some =
            Standing::ALL.iter().filter(|it| number(it) > 0).map(|it| format!(", {} {it}", number(it)));
        format!("{} ran{}", show::count(self.job.totals.executed, "test"), some.collect::<String>())
    }
}

pub async fn page(viewer: Viewer, Id(id): Id<JobRunId>) -> Page {
    let job = job_run(&viewer.context, &viewer.caller, id).await?;
    render(&Run { frame: viewer.frame("", &job.run.repo).await?, job })
}
