//! pytest's habits: its messages, and the several records that it may write for one test.

use flakeline_core::upload::{AttemptOutcome, Evidence, TestResult};

use crate::fault::Fault;
use crate::repeats;
use crate::report::Report;
use crate::text::{join, pattern};
use crate::xml::Element;

/// The step of a failure in a fixture's teardown.
pub const TEARDOWN: &str = "teardown";

pub fn fault(mut given: Fault) -> Fault {
    let wrapped = pattern!(r#"(?s)^failed on (setup|teardown) with "(.*)"$"#).captures(&given.message);
    let (phase, message) =
        wrapped.map_or_else(Default::default, |found| (found[1].to_owned(), found[2].to_owned()));
    let marked = || join(given.trace.lines().filter_map(|line| line.strip_prefix("E ")).map(str::trim), "\n");
    if !phase.is_empty() {
        given.message = message;
    } else if matches!(
        &*given.message,
        "" | "collection failure" | "test setup failure" | "test teardown failure"
    ) || given.message.contains("\nE ")
    {
        given.message = Some(marked()).filter(|marked| !marked.is_empty()).unwrap_or(given.message);
    }
    let mut fault = given.with_type_from_message();
    if fault.error_type.is_empty() && fault.message.starts_with("assert ") {
        fault.error_type = "AssertionError".into();
    }
    fault
}

/// Joins the records of each test, from the `first` on. Under xdist a test's records are not neighbours, but
/// then the header counts only the last of them. Records that it counts are separate runs, as of `--dist each`.
pub fn join_records(report: &mut Report, first: usize, counted: usize) {
    let mut records =
        if first == 0 { std::mem::take(&mut report.results) } else { report.results.split_off(first) };
    let groups = if counted == records.len() {
        repeated_at_once(&records)
    } else {
        repeats::repeated(&[&mut records])
    };
    for group in &groups {
        let mut kept = group[0].1;
        for &(_, place) in &group[1..] {
            let Ok([earlier, later]) = records.get_disjoint_mut([kept, place]) else { continue };
            if continues(earlier, later, report) { later.attempts.clear() } else { kept = place }
        }
    }
    if !groups.is_empty() {
        records.retain(|record| !record.attempts.is_empty());
    }
    if first == 0 { report.results = records } else { report.results.append(&mut records) }
}

fn repeated_at_once(records: &[TestResult]) -> Vec<Vec<repeats::Place>> {
    let (mut groups, mut start) = (Vec::new(), 0);
    for same in records.chunk_by(|a, b| repeats::identity(a) == repeats::identity(b)) {
        if same.len() > 1 {
            groups.push((start..start + same.len()).map(|place| (0, place)).collect());
        }
        start += same.len();
    }
    groups
}

/// pytest's ids are unique, so a record that repeats another is more of the same test.
fn continues(earlier: &mut TestResult, later: &mut TestResult, report: &Report) -> bool {
    let (Some(last), Some(next)) = (earlier.attempts.last_mut(), later.attempts.first()) else {
        return false;
    };
    match last.outcome {
        // pytest-rerunfailures writes a failed attempt as a bare record.
        AttemptOutcome::Passed => {
            last.outcome = AttemptOutcome::Failed;
            earlier.attempts.append(&mut later.attempts);
        }
        AttemptOutcome::Failed
            if next.evidence.as_ref().is_some_and(|evidence| evidence.step == TEARDOWN) =>
        {
            let [first, second] = [&*last, next].map(|attempt| attempt.evidence.clone().unwrap_or_default());
            let output = join([first.output.as_str(), &second.output], "\n");
            let attachments = [first.attachments.as_slice(), &second.attachments].concat();
            let faults = [first, second].map(|e| Fault {
                error_type: e.error_type,
                message: e.message,
                trace: e.trace,
            });
            let both = Evidence { attachments, output, step: TEARDOWN.into(), ..Evidence::default() };
            *last = report.failed(last.duration_ms.max(next.duration_ms), faults.into(), both);
        }
        _ => return false,
    }
    true
}

/// The phase in which a pytest fixture failed.
pub fn step_of(failure: &Element) -> &'static str {
    match failure.get("message") {
        message if message.starts_with("failed on setup") || message == "test setup failure" => "setup",
        message if message.starts_with("failed on teardown") || message == "test teardown failure" => {
            TEARDOWN
        }
        _ => "",
    }
}
