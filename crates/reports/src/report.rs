//! What one file says, before repeats across files are judged.

use flakeline_core::Text;
use flakeline_core::upload::{
    Attempt, AttemptOutcome, Evidence, MAX_MESSAGE_BYTES, MAX_OUTPUT_BYTES, MAX_TRACE_BYTES, TestResult,
};
use smallvec::SmallVec;

use crate::fault::Fault;
use crate::text::{clean, join};
use crate::{GreenTrace, Mask, Runner};

/// How many attempts a bare count of retries can stand for.
const MAX_COUNTED_RETRIES: usize = 100;

#[derive(Debug, Default)]
pub struct Report {
    pub results: Vec<TestResult>,
    pub errors: Vec<String>,
    pub stopped_early: Option<String>,
    pub is_inconclusive: bool,
    pub warning: Option<&'static str>,
    pub runner: Runner,
    /// When the run began, by the report's own clock.
    pub started: Option<jiff::Timestamp>,
    /// The folders below `testlogs` whose results Bazel replayed from a cache.
    pub cached_targets: Vec<String>,
    pub green_traces: Vec<GreenTrace>,
    pub mask: Mask,
}

impl Report {
    pub fn new(mask: &Mask) -> Report {
        Report { mask: mask.clone(), ..Report::default() }
    }

    /// A failed attempt. Each fault gets its share of the space, so that a long one cannot crowd out another.
    pub fn failed(&self, duration_ms: u32, mut faults: Vec<Fault>, mut rest: Evidence) -> Attempt {
        faults.retain(|fault| *fault != Fault::default());
        faults.dedup();
        let count = faults.len();
        for (index, fault) in faults.iter_mut().enumerate() {
            if index > 0 {
                fault.message = fault.headline();
            }
            self.mask.cut(&mut fault.message, (MAX_MESSAGE_BYTES / count).max(128) - 1);
            self.mask.cut(&mut fault.trace, (MAX_TRACE_BYTES / count).max(512) - 2);
        }
        rest.message = join(faults.iter().map(|fault| fault.message.as_str()), "\n");
        rest.trace = join(faults.iter().map(|fault| fault.trace.as_str()), "\n\n");
        rest.error_type = faults.into_iter().next().unwrap_or_default().error_type;
        rest.output = clean(&rest.output);
        self.mask.cut(&mut rest.error_type, MAX_MESSAGE_BYTES);
        self.mask.cut(&mut rest.step, MAX_MESSAGE_BYTES);
        self.mask.cut(&mut rest.output, MAX_OUTPUT_BYTES);
        rest.shorten();
        Attempt::failed(duration_ms, rest)
    }

    /// Records a failure outside any test. `place` is the suite, file or package, if there is one.
    pub fn error(&mut self, place: &str, what: &str) {
        let mut error = join([clean(place).as_str(), &clean(what)], ": ");
        self.mask.cut(&mut error, MAX_MESSAGE_BYTES);
        self.errors.push(error);
    }

    /// Adds a further report that the same file holds.
    pub fn absorb(&mut self, mut other: Report) {
        if self.results.is_empty() {
            (self.results, self.runner) = (other.results, other.runner);
        } else {
            self.results.append(&mut other.results);
        }
        self.errors.append(&mut other.errors);
        self.green_traces.append(&mut other.green_traces);
        self.stopped_early = self.stopped_early.take().or(other.stopped_early);
        self.started = self.started.or(other.started);
        self.is_inconclusive |= other.is_inconclusive;
    }

    pub fn stop(&mut self, sign: impl FnOnce() -> String) {
        self.stopped_early.get_or_insert_with(|| {
            let mut sign = clean(&sign());
            self.mask.cut(&mut sign, MAX_MESSAGE_BYTES);
            sign
        });
    }

    /// A summary that counts failures which the file does not show has lost some.
    pub fn check_header(&mut self, place: &str, claimed: usize, shown: usize) {
        if claimed > shown {
            self.error(place, &format!("the header counts {claimed} failed, but the report shows {shown}"));
        }
    }

    /// How many records have a failed attempt, from the `first` on.
    pub fn failures_from(&self, first: usize) -> usize {
        let has_failed = |attempt: &Attempt| attempt.outcome == AttemptOutcome::Failed;
        self.results[first..].iter().filter(|result| result.attempts.iter().any(has_failed)).count()
    }

    /// For a runner that says it failed: something in the report must explain that.
    pub fn expect_a_failure(&mut self, verdict: &str) {
        if self.errors.is_empty() && self.failures_from(0) == 0 {
            self.error("", &format!("{verdict}, but no test failed"));
        }
    }

    /// Keeps the first start time. One without a zone is read as UTC, which still orders one runner's files.
    pub fn started_at(&mut self, time: &str) {
        let zoneless = || jiff::tz::Offset::UTC.to_timestamp(time.parse().ok()?).ok();
        // Runners write the epoch for a suite that never started.
        let real = |time: &jiff::Timestamp| time.as_second() > 0;
        if self.started.is_none() && !time.is_empty() {
            self.started = time.parse().ok().or_else(zoneless).filter(real);
        }
    }

    pub fn started_at_millis(&mut self, millis: f64) {
        let time = jiff::Timestamp::from_millisecond(millis as i64).ok();
        self.started = self.started.or(time.filter(|time| time.as_second() > 0));
    }
}

/// A case that ran once.
pub fn case(suite: Text, name: Text, attempt: Attempt) -> TestResult {
    TestResult { suite, name, attempts: SmallVec::from([attempt]), ..TestResult::default() }
}

/// Failed attempts of which a report keeps nothing but their number.
pub fn counted_failures(count: usize) -> impl Iterator<Item = Attempt> {
    std::iter::repeat_n(Attempt::bare(AttemptOutcome::Failed, 0), count.min(MAX_COUNTED_RETRIES))
}

/// .NET runners may or may not begin a test's name with its class.
pub fn name_within(class: &str, name: &Text) -> Text {
    name.strip_prefix(class).and_then(|rest| rest.strip_prefix('.')).map_or_else(|| name.clone(), Text::new)
}
