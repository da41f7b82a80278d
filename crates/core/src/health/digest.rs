//! What an assessment knew of each job, from which the effect of one more pass follows without the history.

use smallvec::SmallVec;

use super::{Assessment, Health, Recovery};
use crate::Text;
use crate::ledger::Execution;
use crate::policy::Rules;
use crate::time::Time;

pub struct Digest {
    pub(super) jobs: SmallVec<JobDigest, 1>,
    /// A run from this time on may retire a lane.
    pub(super) until: Time,
}

pub(super) struct JobDigest {
    pub job: Text,
    /// The trunk branches on which the test still runs in this job.
    pub live: SmallVec<Text, 1>,
    /// The parts of its failure rate.
    pub failures: u32,
    pub executions: u32,
    pub recovery: Option<Recovery>,
}

impl Digest {
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.jobs.iter().map(|job| job.job.as_str())
    }

    /// Fills in what the worst job decides.
    pub(super) fn complete(&self, assessment: &mut Assessment, rules: &Rules) {
        let rates = self.jobs.iter().map(|job| f64::from(job.failures) / f64::from(job.executions.max(1)));
        assessment.failure_rate = rates.fold(0.0, f64::max);
        let recoveries = self.jobs.iter().filter_map(|job| job.recovery);
        assessment.recovery = recoveries.max_by_key(|it| (it.needed - it.passes, it.last_flake_at));
        assessment.health = match (&assessment.streak, assessment.recovery) {
            (Some(streak), _) if streak.broken => Health::Broken,
            _ if assessment.trunk_executions < rules.new_below => Health::New,
            (_, Some(_)) => Health::Flaky,
            (_, None) => Health::Stable,
        };
    }

    /// The assessment after a pass on trunk, or none where only the history can tell. The pass must follow
    /// another in its lane, be later than every failure, and be on a commit on which the test has not failed.
    pub fn after_pass(
        &mut self,
        before: &Assessment,
        pass: &Execution<'_>,
        rules: &Rules,
    ) -> Option<Assessment> {
        let origin = pass.origin;
        let own = self.jobs.iter().position(|it| it.job == origin.job && it.live.contains(&origin.branch))?;
        if before.streak.is_some() || origin.at >= self.until {
            return None;
        }
        let mut after = before.clone();
        if pass.legs > 1 {
            return Some(after);
        }
        after.trunk_executions += 1;
        after.recent.push_pass();
        self.jobs[own].executions += 1;
        // A job that no longer runs on trunk recovers by the others' passes.
        for (_, job) in
            self.jobs.iter_mut().enumerate().filter(|(index, job)| *index == own || job.live.is_empty())
        {
            let further = job.recovery.map(|recovery| Recovery { passes: recovery.passes + 1, ..recovery });
            job.recovery = further.filter(|recovery| recovery.passes < recovery.needed);
        }
        self.complete(&mut after, rules);
        Some(after)
    }
}
