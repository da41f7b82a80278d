//! One run of one package's test binary.

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, MAX_TRACE_BYTES, TestResult};
use foldhash::{HashMap, HashSet};

use super::failure::{self, is_crash};
use crate::Mask;
use crate::fault::Fault;
use crate::report::{self, Report};
use crate::text::{append, join};

#[derive(Default)]
pub struct Package {
    cases: Vec<Case>,
    /// The latest case of each name. `-count` runs a name again.
    latest: HashMap<Text, usize>,
    /// The case that text belongs to.
    current: Option<usize>,
    running: usize,
    /// Output that belongs to no test.
    output: String,
    crash: Option<Crash>,
    /// Tests announce their start, as they do with `-v` and `-json`.
    is_verbose: bool,
    /// The bare `PASS` or `FAIL` that the binary prints when it has run everything.
    pub verdict: Option<Ending>,
    pub cached: bool,
}

struct Case {
    name: Text,
    outcome: Option<AttemptOutcome>,
    duration_ms: u32,
    output: String,
}

/// All that was printed from a panic on.
struct Crash {
    text: String,
    /// The test that was speaking.
    during: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Passed,
    Failed,
    Missing,
}

impl Ending {
    pub fn of(failed: bool) -> Ending {
        if failed { Ending::Failed } else { Ending::Passed }
    }
}

impl Package {
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.running > 0
    }

    pub fn is_quiet(&self) -> bool {
        !self.is_verbose
    }

    pub fn run(&mut self, name: &str) {
        self.is_verbose = true;
        self.begin(name);
    }

    fn begin(&mut self, name: &str) -> usize {
        self.carry_on();
        let (name, place) = (Text::new(name), self.cases.len());
        self.latest.insert(name.clone(), place);
        self.cases.push(Case { name, outcome: None, duration_ms: 0, output: String::new() });
        (self.current, self.running, self.verdict) = (Some(place), self.running + 1, None);
        place
    }

    /// The binary lives, so what looked like a panic was only a test's output.
    fn carry_on(&mut self) {
        if let Some(Crash { text, during }) = self.crash.take() {
            self.keep(during, &text);
        }
    }

    pub fn switch_to(&mut self, name: &str) {
        self.current = self.latest.get(name).copied();
    }

    fn running_case(&self, name: &str) -> Option<usize> {
        self.latest.get(name).copied().filter(|&place| self.cases[place].outcome.is_none())
    }

    /// Whether a line of text is a result, rather than one that a test quotes.
    pub fn accepts_result(&self, name: &str, before: &str) -> bool {
        let is_nested = || {
            let mut parents = name.match_indices('/').map(|(at, _)| &name[..at]);
            before.trim().is_empty() && parents.next().is_some_and(|parent| self.latest.contains_key(parent))
        };
        let is_quiet_result = !self.is_verbose && (!before.starts_with(' ') || is_nested());
        before.is_empty() || self.running_case(name).is_some() || is_quiet_result
    }

    pub fn end(&mut self, name: &str, outcome: AttemptOutcome, duration_ms: u32, mask: &Mask) {
        let place = self.running_case(name).unwrap_or_else(|| self.begin(name));
        let case = &mut self.cases[place];
        (case.outcome, case.duration_ms) = (Some(outcome), duration_ms);
        (self.current, self.running) = (Some(place), self.running - 1);
        if outcome != AttemptOutcome::Failed {
            case.output = String::new();
        } else if case.output.len() > MAX_TRACE_BYTES {
            mask.cut(&mut case.output, MAX_TRACE_BYTES);
        }
    }

    pub fn give_verdict(&mut self, failed: bool) {
        self.carry_on();
        (self.current, self.verdict) = (None, Some(Ending::of(failed)));
    }

    /// A line of text.
    pub fn print(&mut self, line: &str) {
        if !line.trim_start().is_empty() || self.crash.is_some() {
            self.write(self.current, line);
            self.write(self.current, "\n");
        }
    }

    /// The text of an event, which may be part of a line.
    pub fn output_event(&mut self, test: &str, text: &str) {
        match text.trim_end() {
            line @ ("PASS" | "FAIL") if test.is_empty() => self.give_verdict(line == "FAIL"),
            line if test.is_empty() && line.starts_with("ok  \t") => self.cached = line.contains("(cached)"),
            line if failure::is_framing(line) => {}
            _ => self.write(self.latest.get(test).copied(), text),
        }
    }

    fn write(&mut self, case: Option<usize>, text: &str) {
        match &mut self.crash {
            Some(crash) => append(&mut crash.text, text),
            None if is_crash(text) => self.crash = Some(Crash { text: text.into(), during: case }),
            None => self.keep(case, text),
        }
    }

    fn keep(&mut self, case: Option<usize>, text: &str) {
        let may_fail = |case: &&mut Case| matches!(case.outcome, None | Some(AttemptOutcome::Failed));
        let case = case.map(|place| &mut self.cases[place]).filter(may_fail);
        append(case.map_or(&mut self.output, |case| &mut case.output), text);
    }

    /// The package's records. What else went wrong goes to `report`.
    pub fn finish(mut self, name: &str, ending: Ending, report: &mut Report) -> Vec<TestResult> {
        if ending == Ending::Passed {
            self.carry_on();
        }
        self.settle(ending);
        self.explain(name, ending, report);
        let failed = |case: &&Case| matches!(case.outcome, None | Some(AttemptOutcome::Failed));
        let parents = self.cases.iter().filter(failed).flat_map(|case| failure::parents(&case.name));
        let parents: HashSet<&str> = parents.collect();
        let crash = self.crash.as_ref().map(|crash| failure::crash(&crash.text));
        let crashed = self.crash.as_ref().and_then(|crash| Some(&self.cases[crash.during?].name));
        let suite = Text::new(name);
        let record = |case: &Case| {
            let attempt = match case.outcome {
                Some(outcome) if outcome != AttemptOutcome::Failed => {
                    Attempt::bare(outcome, case.duration_ms)
                }
                _ => {
                    let mut faults = failure::faults(&case.output);
                    if case.outcome.is_none() {
                        faults
                            .insert(0, crash.clone().unwrap_or_else(|| Fault::new("", "did not finish", "")));
                    } else if crashed.is_some_and(|crashed| failure::are_related(crashed, &case.name)) {
                        faults.splice(0..0, crash.clone());
                    } else if faults.is_empty() && parents.contains(case.name.as_str()) {
                        faults.push(Fault::new("", failure::SUBTEST_FAILED, ""));
                    }
                    let evidence = Evidence { output: case.output.clone(), ..Evidence::default() };
                    report.failed(case.duration_ms, faults, evidence)
                }
            };
            TestResult { cached: self.cached, ..report::case(suite.clone(), case.name.clone(), attempt) }
        };
        let ran = |case: &&Case| !is_benchmark(case) || case.outcome != Some(AttemptOutcome::Passed);
        self.cases.iter().filter(ran).map(record).collect()
    }

    /// Ends the cases that passed without a result of their own: benchmarks, and those whose result an old
    /// version of Go lost, which a pass around them vouches for.
    fn settle(&mut self, ending: Ending) {
        for place in (0..self.cases.len()).filter(|_| self.running > 0) {
            let case = &self.cases[place];
            let parent = failure::parents(&case.name).next().and_then(|parent| self.latest.get(parent));
            let parent_passed =
                parent.is_some_and(|&it| self.cases[it].outcome == Some(AttemptOutcome::Passed));
            if parent_passed
                || self
                    .verdict
                    .is_some_and(|verdict| [verdict, ending] == [Ending::Passed; 2] || is_benchmark(case))
            {
                self.cases[place].outcome.get_or_insert(AttemptOutcome::Passed);
            }
        }
    }

    /// Notes an early stop, and a failure that no test accounts for.
    fn explain(&self, name: &str, ending: Ending, report: &mut Report) {
        let has = |outcome| self.cases.iter().any(|case| case.outcome == outcome);
        let (unfinished, failed) = (has(None), has(Some(AttemptOutcome::Failed)));
        let crash = self.crash.as_ref().map(|crash| failure::crash(&crash.text).headline());
        if let Some(crash) = &crash {
            report.stop(|| format!("{name} crashed: {crash}"));
        } else if unfinished || failed && !self.is_verbose && self.verdict.is_none() {
            report.stop(|| format!("{name} exited before its tests ended"));
        }
        let in_failed_test = |crash: &Crash| {
            crash.during.is_some_and(|place| self.cases[place].outcome == Some(AttemptOutcome::Failed))
        };
        let stray_crash = !unfinished && self.crash.as_ref().is_some_and(|crash| !in_failed_test(crash));
        let stray_race = self.output.contains("race detected outside of test execution");
        if ending == Ending::Missing {
            report.error(name, "the log is cut off before the package ends");
        } else if stray_crash || stray_race || ending == Ending::Failed && !unfinished && !failed {
            let why = crash.unwrap_or_else(|| self.output.clone());
            report.error(name, &join(["failed outside its tests", why.trim()], ": "));
        }
    }
}

fn is_benchmark(case: &Case) -> bool {
    case.name.starts_with("Benchmark")
}
