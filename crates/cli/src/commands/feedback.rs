//! `flakeline feedback`.

use flakeline_core::api::{Feedback, FeedbackReport, Opinion, PastTriage};
use flakeline_core::id::EventId;
use flakeline_core::triage::Label;
use serde_json::json;

use crate::app::{App, Exit, one_of};
use crate::context::RepoFlag;
use crate::output::{Screen, title_of};

#[derive(clap::Args)]
pub struct Args {
    /// An id, or a name that matches one test. Without one, all feedback is summed up
    #[arg(requires = "opinion")]
    test: Option<String>,
    /// What you think of the verdict
    #[arg(value_parser = one_of(Opinion::ALL, Opinion::name))]
    opinion: Option<Opinion>,
    /// The right label, for wrong_label
    #[arg(long, requires = "test", value_parser = one_of(Label::ALL, Label::name))]
    label: Option<Label>,
    /// Anything else to say
    #[arg(long, requires = "test")]
    note: Option<String>,
    /// The triage event, from `explain` [default: the test's latest]
    #[arg(long, requires = "test", value_name = "ID")]
    event: Option<EventId>,
    #[command(flatten)]
    repo: RepoFlag,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    let Some((test, opinion)) = args.test.zip(args.opinion) else {
        let report: FeedbackReport =
            server.get("/v1/feedback", &json!({"repo": args.repo.find(&app.env)}))?;
        return app.show(&report, |screen| write_report(&report, screen));
    };
    let test = server.find_test(&test, &args.repo, &app.env)?;
    let feedback =
        Feedback { opinion, event: args.event, label: args.label, note: args.note, by: app.user() };
    let about: PastTriage = server.post(&format!("/v1/tests/{}/feedback", test.id), &feedback)?;
    app.show(&about, |screen| {
        let (label, at) = (about.triage.label, about.at.to_minute());
        screen.line(format_args!("Recorded {opinion} for {}, labelled {label} at {at}", title_of(&test)));
    })
}

fn write_report(report: &FeedbackReport, screen: &mut Screen) {
    let mut fact = |name: &str, value: Option<String>| {
        screen.line(format_args!("{name:26}{}", value.as_deref().unwrap_or("-")));
    };
    for opinion in Opinion::ALL {
        fact(opinion.name(), Some(report.opinions.get(opinion.name()).unwrap_or(&0).to_string()));
    }
    fact("Wrong-label rate", report.wrong_label_rate.map(|rate| format!("{:.1}%", rate * 100.0)));
    fact("Median time to classify", report.seconds_to_classify.map(|seconds| format!("{seconds:.2}s")));
    fact("Median time to feedback", report.seconds_to_feedback.map(|seconds| format!("{seconds:.0}s")));
}
