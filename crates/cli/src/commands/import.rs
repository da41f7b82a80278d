//! `flakeline import`.

use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::Context;
use flakeline_core::Text;
use flakeline_core::api::Receipt;
use flakeline_core::upload::{Outcome, Upload};
use serde_json::json;

use crate::app::{App, Exit};
use crate::history::{self, Line};
use crate::output::count;
use crate::server::{IN_FLIGHT, Sent, Server};

/// A long history can keep the log full, or the scorers busy, for a while.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, plain or gzipped, one upload a line; - for standard input
    #[arg(required = true, value_name = "HISTORY")]
    histories: Vec<PathBuf>,
    /// Return once queries and the gate reflect all of it
    #[arg(long)]
    wait: bool,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = Server::new(&app.env, app.server_timeout.unwrap_or(PATIENCE))?;
    let (mut sent, mut uploads) = (Sent::default(), 0_u64);
    for path in &args.histories {
        let send = |line: &Line| {
            server.upload(&line.upload).with_context(|| format!("{}: line {}", path.display(), line.number))
        };
        let ended = send_all(history::read(path, |upload| upload)?, send, |receipts| {
            receipts.iter().for_each(|receipt| sent.add(receipt));
            uploads += 1;
        });
        ended.with_context(|| {
            format!("stopped after {} (importing again repeats nothing)", count(uploads, "upload"))
        })?;
    }
    if args.wait {
        server.wait(&sent).context("the history is kept, but is not all scored yet")?;
    }
    app.show(&json!({"uploads": uploads, "results": sent.results}), |screen| {
        screen.line(format_args!(
            "Imported {} in {}",
            count(sent.results, "result"),
            count(uploads, "upload")
        ));
    })
}

/// Health does not depend on the order of arrival, but transitions do: they follow a job's failures and the
/// passes around them. So only other jobs' uploads, and runs of green ones, may overtake each other.
struct Flight {
    line: u64,
    job: (Text, Text, Option<Text>),
    has_failures: bool,
}

impl Flight {
    fn of(line: &Line) -> Flight {
        let Upload { run, results, .. } = &line.upload;
        Flight {
            line: line.number,
            job: (run.repo.clone(), run.job.clone(), run.variant.clone()),
            has_failures: results.iter().any(|result| result.outcome() >= Outcome::Flaky),
        }
    }

    fn must_follow(&self, earlier: &Flight) -> bool {
        self.job == earlier.job && (self.has_failures || earlier.has_failures)
    }
}

/// Stops at the first error, once what is in flight has landed.
fn send_all(
    lines: impl Iterator<Item = anyhow::Result<Line>>,
    send: impl Fn(&Line) -> anyhow::Result<Vec<Receipt>> + Sync,
    mut landed: impl FnMut(Vec<Receipt>),
) -> anyhow::Result<()> {
    let (queue, work) = mpsc::channel::<Line>();
    let (report, reports) = mpsc::channel();
    let work = Mutex::new(work);
    let take = || work.lock().ok()?.recv().ok();
    std::thread::scope(|scope| {
        for report in std::iter::repeat_n(report, IN_FLIGHT) {
            let (take, send) = (&take, &send);
            scope.spawn(move || {
                std::iter::from_fn(take).try_for_each(|line| report.send((line.number, send(&line))))
            });
        }
        let mut flights: Vec<Flight> = Vec::new();
        let mut land_one = |flights: &mut Vec<Flight>| -> anyhow::Result<()> {
            let (line, outcome) = reports.recv()?;
            flights.retain(|flight| flight.line != line);
            outcome.map(&mut landed)
        };
        let mut ended = lines.into_iter().try_for_each(|line| {
            let line = line?;
            let flight = Flight::of(&line);
            while flights.len() == IN_FLIGHT || flights.iter().any(|earlier| flight.must_follow(earlier)) {
                land_one(&mut flights)?;
            }
            flights.push(flight);
            Ok(queue.send(line)?)
        });
        drop(queue);
        for _ in 0..flights.len() {
            ended = ended.and(land_one(&mut flights));
        }
        ended
    })
}

#[cfg(test)]
mod tests {
    use flakeline_core::upload::{Attempt, AttemptOutcome, Run, TestResult};
    use proptest::prelude::*;

    use super::*;

    fn line(number: usize, job: u8, fails: bool) -> Line {
        let outcome = if fails { AttemptOutcome::Failed } else { AttemptOutcome::Passed };
        let results =
            vec![TestResult { attempts: [Attempt::bare(outcome, 1)].into(), ..TestResult::default() }];
        let run = Run { job: job.to_string().into(), ..Run::default() };
        Line { number: number as u64, upload: Upload { run, results, ..Upload::default() } }
    }

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn a_jobs_failures_keep_their_place(runs in prop::collection::vec((0..3_u8, any::<bool>()), 0..60)) {
            let arrived = Mutex::new(Vec::new());
            let lines = runs.iter().enumerate().map(|(number, &(job, fails))| Ok(line(number, job, fails)));
            let send = |line: &Line| {
                std::thread::yield_now();
                arrived.lock().unwrap().push(Flight::of(line));
                Ok(Vec::new())
            };
            send_all(lines, send, drop).unwrap();
            let arrived = arrived.into_inner().unwrap();
            prop_assert_eq!(arrived.len(), runs.len());
            for (place, flight) in arrived.iter().enumerate() {
                prop_assert!(!arrived[place..].iter().any(|it| it.line < flight.line && flight.must_follow(it)));
            }
        }
    }

    #[test]
    fn a_refusal_stops_the_import_and_counts_what_landed() {
        let send = |line: &Line| if line.number == 3 { anyhow::bail!("refused") } else { Ok(Vec::new()) };
        let mut landed = 0;
        let ended = send_all((0..50).map(|number| Ok(line(number, 0, true))), send, |_| landed += 1);
        assert_eq!((ended.unwrap_err().to_string(), landed), ("refused".to_owned(), 3));
    }
}
