//! When each change runs, and what is broken at the time.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use flakeline_core::Text;
use flakeline_core::time::{MINUTE, Time};
use flakeline_core::upload::Run;
use smol_str::format_smolstr;

use crate::catalogue::Job;
use crate::{Plan, Regression};

const SUBJECTS: [&str; 6] =
    ["Simplify", "Add metrics to", "Speed up", "Handle nulls in", "Split", "Log more in"];

/// A job and one of its tests, by index.
pub type Place = (usize, usize);

pub struct Scheduled {
    pub run: Run,
    pub bugs: Vec<(Place, Regression)>,
}

pub struct Outage {
    pub job: usize,
    pub during: Range<Time>,
}

pub struct Schedule {
    pub runs: Vec<Scheduled>,
    pub outages: Vec<Outage>,
    /// How long a job waits for its re-run, and a pull request for its next push.
    pub pause: Duration,
}

struct Planner<'a> {
    plan: &'a Plan,
    jobs: &'a [Job],
    random: &'a mut Rng,
    runs: Vec<Scheduled>,
    regressions: usize,
    /// Trunk's regressions, each with the change that fixes it.
    on_trunk: Vec<(Place, Regression, usize)>,
    pause: Duration,
}

pub fn build(plan: &Plan, jobs: &[Job], random: &mut Rng) -> Schedule {
    // A change lasts at most 12 pauses, so the two spare gaps keep the last one inside the span.
    let gap = plan.span.div_f64(plan.changes as f64 + 2.0);
    let pause = (gap / 8).clamp(Duration::from_millis(1), 15 * MINUTE);
    let mut planner =
        Planner { plan, jobs, random, runs: Vec::new(), regressions: 0, on_trunk: Vec::new(), pause };
    for change in (0..plan.changes).filter(|_| !jobs.is_empty()) {
        let merged_at = plan.start + gap.mul_f64(change as f64 + 0.5 * planner.random.f64()) + 9 * pause;
        planner.add_change(change, merged_at);
    }
    let runs = planner.runs;
    let outage = |_| {
        let from = random.choice(&runs[runs.len() / 5..])?.run.at;
        Some(Outage { job: random.usize(..jobs.len()), during: from..from + pause * random.u32(1..=8) })
    };
    Schedule { outages: (0..plan.outages).filter_map(outage).collect(), runs, pause }
}

impl Planner<'_> {
    fn add_change(&mut self, change: usize, merged_at: Time) {
        self.on_trunk.retain(|&(.., fixed_by)| change < fixed_by);
        let has_pull_request = self.plan.pull_requests;
        let caught = (has_pull_request && self.chance(self.plan.regression_share))
            .then(|| self.regression(false, merged_at));
        let is_lasting = self.plan.ends_broken && change + 5 == self.plan.changes;
        let landed = (self.chance(self.plan.trunk_regression_share) || is_lasting)
            .then(|| self.regression(true, merged_at));

        // Half of all regressions come from a change to the code under test; the rest act at a distance.
        let near = caught.or(landed).filter(|_| self.random.bool());
        let (job, index) = near.map_or_else(|| self.any_test(), |(place, _)| place);
        let (test, result) = (&self.jobs[job].tests[index], &self.jobs[job].results[index]);
        let mut changed_files = vec![test.source.clone()];
        changed_files.extend(result.file.clone().filter(|_| self.chance(0.3)));
        let mut run = Run {
            repo: self.plan.repo.clone(),
            attempt: 1,
            subject: Some(format!("{} {}", SUBJECTS[self.random.usize(..SUBJECTS.len())], test.subject)),
            author: result.owner.clone(),
            changed_files,
            ..Run::default()
        };

        if has_pull_request {
            run.pr = Some(format_smolstr!("{}", 1000 + change));
            run.branch = format_smolstr!("{}/change-{}", test.area, 1000 + change);
            let pushes = self.random.u32(1..=2) + u32::from(caught.is_some());
            for pushes_left in (1..=pushes).rev() {
                let at = merged_at - self.pause * 3 * pushes_left;
                self.add_run(run.clone(), at, caught.filter(|_| pushes_left > 1));
            }
        }
        if let Some((place, regression)) = landed {
            let fixed_by = if is_lasting { usize::MAX } else { change + self.random.usize(2..=8) };
            self.on_trunk.push((place, regression, fixed_by));
        }
        self.add_run(Run { pr: None, branch: "main".into(), ..run }, merged_at, None);
    }

    /// A pull request is tested merged into trunk, so it suffers trunk's regressions too.
    fn add_run(&mut self, run: Run, at: Time, own: Option<(Place, Regression)>) {
        let id = format_smolstr!("{}", 5000 + self.runs.len());
        let commit: Text = format_smolstr!("{:032x}{:08x}", self.random.u128(..), self.random.u32(..));
        let url = Some(format!("https://ci.example.com/{}/runs/{id}", run.repo));
        let inherited = self.on_trunk.iter().map(|&(place, regression, _)| (place, regression));
        let bugs = own.into_iter().chain(inherited).collect();
        self.runs.push(Scheduled { run: Run { id, commit, at, url, ..run }, bugs });
    }

    /// Each regression breaks one test, which is the hardest kind to notice.
    fn regression(&mut self, on_trunk: bool, at: Time) -> (Place, Regression) {
        let wants_flaky = self.chance(self.plan.in_flaky_share);
        let jobs = self.jobs;
        let is_flaky = |&(job, test): &Place| {
            jobs[job].tests[test].flake.as_ref().is_some_and(|flake| flake.is_live(at))
        };
        let places =
            jobs.iter().enumerate().flat_map(|(job, all)| (0..all.tests.len()).map(move |test| (job, test)));
        let fitting: Vec<_> = places.filter(|place| is_flaky(place) == wants_flaky).collect();
        let place = self.random.choice(fitting).unwrap_or_else(|| self.any_test());
        let in_flaky_test = is_flaky(&place);
        let usual_way = in_flaky_test && self.chance(self.plan.usual_way_share);
        self.regressions += 1;
        (place, Regression { id: self.regressions, on_trunk, in_flaky_test, usual_way })
    }

    fn any_test(&mut self) -> Place {
        let job = self.random.usize(..self.jobs.len());
        (job, self.random.usize(..self.jobs[job].tests.len()))
    }

    fn chance(&mut self, share: f64) -> bool {
        self.random.f64() < share
    }
}
