//! What time does to a lease. Each step follows from the lease and a message's stamp, so asking twice does no more.

use std::time::Duration;

use super::automatic::release;
use super::{Lease, Status};
use crate::test::TestState;
use crate::time::{DAY, HOUR, Time};
use crate::transition::{Journal, Kind};

const REMINDER: Duration = DAY.saturating_mul(2);
/// The message that announced so short a lease is reminder enough.
const SHORTEST_REMINDED: Duration = HOUR;
const OVERDUE_EVERY: Duration = DAY.saturating_mul(3);
/// A test that its repository's runs have not held for so long counts as deleted.
pub const GONE_AFTER: Duration = DAY.saturating_mul(30);

impl Lease {
    /// What happens next if nobody acts, and when.
    fn next_step(&self) -> Option<(Kind, Time)> {
        let end = self.expires_at.unwrap_or(self.since);
        let is_reminded = !self.signatures.is_empty() && end.since(self.since) >= SHORTEST_REMINDED;
        match (self.status, self.notices) {
            (Status::Active, 0) if is_reminded => Some((Kind::Expiring, end - REMINDER)),
            // Halfway, so that the owner and the fallback each get time to act, even after a late reminder.
            (Status::Active, 1) => Some((Kind::Escalated, self.noticed_at + end.since(self.noticed_at) / 2)),
            (Status::Active, _) => Some((Kind::Expired, end)),
            (Status::Expired, _) => Some((Kind::Overdue, self.noticed_at + OVERDUE_EVERY)),
            _ => None,
        }
    }
}

impl TestState {
    /// When [`review`] will next have something to do.
    pub fn due_at(&self) -> Option<Time> {
        Some(self.lease.as_ref()?.next_step()?.1)
    }
}

pub fn expire_if_due(journal: &mut Journal<'_>) {
    let now = journal.now;
    if let Some(lease) = journal.state.lease.as_mut().filter(|lease| lease.status != lease.status_at(now)) {
        let reason = lease.reason.clone();
        lease.enter(Status::Expired, &reason, lease.expires_at.unwrap_or(now));
        journal.note(Kind::Expired, "the lease ran out, so the test's failures block again");
    }
}

/// Takes the step that is due. After downtime, steps that no longer matter are left out.
pub fn review(journal: &mut Journal<'_>) {
    let (now, noted) = (journal.now, journal.transitions.len());
    expire_if_due(journal);
    let Some(lease) = journal.state.lease.as_mut().filter(|_| journal.transitions.len() == noted) else {
        return;
    };
    let Some((kind, _)) = lease.next_step().filter(|&(_, at)| at <= now) else { return };
    (lease.notices, lease.noticed_at) = (lease.notices + 1, now);
    let end = lease.expires_at.unwrap_or(lease.since).to_minute();
    let reason = match kind {
        Kind::Expiring => format!("the lease ends at {end}"),
        Kind::Escalated => format!("its owner has not acted, and the lease ends at {end}"),
        _ => format!("the lease ended at {end}, and the test is neither fixed nor rejected"),
    };
    journal.note(kind, reason);
}

/// Ends all that is open about a test that no longer exists under its name. A rejection stands.
pub fn retire(journal: &mut Journal<'_>, kind: Kind, reason: &str) {
    if std::mem::replace(&mut journal.state.gone, true) && kind == Kind::Gone {
        return;
    }
    journal.note(kind, reason);
    if journal.state.lease_status().is_some_and(|it| !matches!(it, Status::Released | Status::Rejected)) {
        release(journal, reason);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::SignatureId;

    fn leased(term: Duration) -> TestState {
        let mut lease = Lease::default();
        lease.activate("@cart".into(), Time(0) + term, vec![SignatureId(1)], "flaky", Time(0));
        TestState { lease: Some(lease), ..TestState::default() }
    }

    fn reviewed(state: &mut TestState, now: Time) -> Vec<Kind> {
        let mut journal = Journal::new(state, now);
        review(&mut journal);
        journal.transitions.iter().map(|transition| transition.kind).collect()
    }

    #[test]
    fn each_step_comes_on_its_day_and_once() {
        let mut state = leased(DAY * 14);
        let steps = [
            (12, Kind::Expiring),
            (13, Kind::Escalated),
            (14, Kind::Expired),
            (17, Kind::Overdue),
            (20, Kind::Overdue),
        ];
        for (day, kind) in steps {
            let due = Time(0) + DAY * day;
            assert_eq!(state.due_at(), Some(due));
            assert_eq!(reviewed(&mut state, Time(due.0 - 1)), []);
            assert_eq!(reviewed(&mut state, due), [kind]);
            assert_eq!(reviewed(&mut state, due), []);
        }
    }

    #[test]
    fn after_downtime_a_lease_expires_with_no_stale_reminder() {
        assert_eq!(reviewed(&mut leased(DAY * 14), Time(0) + DAY * 40), [Kind::Expired]);
    }

    #[test]
    fn a_lease_of_minutes_only_expires() {
        assert_eq!(leased(HOUR / 2).due_at(), Some(Time(0) + HOUR / 2));
    }
}
