//! What people, and the expiry service, do to a lease.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::due::{self, expire_if_due};
use super::{Lease, Pin, Status, coverable};
use crate::Text;
use crate::id::{EventId, SignatureId, hash_parts};
use crate::policy::Quarantine;
use crate::test::TestInfo;
use crate::time::DAY;
use crate::transition::{Journal, Kind};

const LONGEST_PIN: Duration = DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Approve,
    Decline,
    Pin,
    Extend,
    Release,
    Reject,
    /// Undoes a rejection.
    Restore,
    /// Takes whatever step time has made due.
    Review,
    /// The test is gone.
    Retire,
    /// The test now goes by another name.
    Rename,
    /// The test is another one under a new name.
    Adopt,
}

impl Action {
    /// The others are the services' own.
    pub fn is_for_people(self) -> bool {
        !matches!(self, Action::Review | Action::Retire | Action::Rename | Action::Adopt)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub id: EventId,
    pub test: TestInfo,
    pub action: Action,
    pub by: Text,
    pub reason: String,
    /// The version of the lease that its author saw; 0 for none. It does nothing to any other.
    pub lease_version: u32,
    pub owner: Option<Text>,
    pub term_ms: Option<i64>,
    /// What to pin.
    pub signatures: Vec<SignatureId>,
    /// What to adopt.
    pub inherited: Option<Lease>,
}

impl Command {
    /// With no terms, and meant for a test without a lease.
    pub fn new(action: Action, test: TestInfo, by: Text, reason: String) -> Command {
        let content = format!("{} {action:?} {by} {reason}", test.id);
        let (id, signatures) = (EventId(hash_parts(&[content.as_bytes()])), Vec::new());
        Command {
            id,
            test,
            action,
            by,
            reason,
            lease_version: 0,
            owner: None,
            term_ms: None,
            signatures,
            inherited: None,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the lease has changed meanwhile; look at it and try again")]
    Outdated,
    #[error("this test has no quarantine")]
    NoLease,
    #[error("this test's quarantine is {0}")]
    WrongStatus(Status),
    #[error("this test's lease has expired; use add to lease it anew")]
    Expired,
    #[error("this test is already quarantined; use extend to give it longer")]
    AlreadyActive,
    #[error(
        "a lease would cover nothing, since no failure of this test is proven flaky; in an emergency, pin one \
         run's failure with --from-run"
    )]
    NothingToCover,
    #[error("a lease needs an owner; give --owner, or set one in CODEOWNERS or quarantine.default_owner")]
    NoOwner,
    #[error("this needs a reason; give --reason")]
    NoReason,
    #[error("a lease lasts more than no time, and at most {}", humantime::format_duration(*.0))]
    BadTerm(Duration),
    #[error("this lease has been renewed {0} times, which is the limit; fix the test or reject it")]
    NoMoreRenewals(u32),
    #[error("a pin cannot be extended")]
    PinnedOnly,
}

/// Carries out a command. A lease that has run out is expired first, even if the command is then refused.
pub fn apply(journal: &mut Journal<'_>, command: &Command, policy: &Quarantine) -> Result<(), Refusal> {
    let version = journal.state.lease.as_ref().map_or(0, |lease| lease.version);
    if command.action == Action::Review {
        due::review(journal);
        return Ok(());
    }
    expire_if_due(journal);
    let first = journal.transitions.len();
    match command.action {
        Action::Retire => due::retire(journal, Kind::Gone, &command.reason),
        Action::Rename => due::retire(journal, Kind::Renamed, &command.reason),
        Action::Adopt => adopt(journal, command),
        _ if command.lease_version != version => return Err(Refusal::Outdated),
        _ => decide(journal, command, policy)?,
    }
    if let Some(transition) = journal.transitions.get_mut(first) {
        (transition.by, transition.command) = (command.by.clone(), Some(command.id));
    }
    Ok(())
}

/// A lease from under the old name replaces any made since, so that a move gains no time. A rejection stands.
fn adopt(journal: &mut Journal<'_>, command: &Command) {
    let own = &mut journal.state.lease;
    let inherited = command.inherited.clone().filter(|lease| match own.as_ref().map(|own| own.status) {
        Some(Status::Rejected) => false,
        Some(Status::Active) => !matches!(lease.status, Status::Proposed | Status::Released),
        _ => true,
    });
    if let Some(lease) = inherited {
        *own = Some(Lease { version: own.as_ref().map_or(0, |own| own.version), ..lease });
    }
    journal.note(Kind::Renamed, command.reason.clone());
}

fn decide(journal: &mut Journal<'_>, command: &Command, policy: &Quarantine) -> Result<(), Refusal> {
    let mut decision = Decision {
        lease: journal.state.lease.clone().unwrap_or_default(),
        status: journal.state.lease_status(),
        journal,
        command,
        policy,
    };
    let kind = decision.make()?;
    let Decision { lease, journal, .. } = decision;
    journal.state.lease = Some(lease);
    journal.note(kind, command.reason.clone());
    Ok(())
}

/// Works on a copy of the lease, so that a refusal changes nothing.
struct Decision<'a, 'j> {
    journal: &'a mut Journal<'j>,
    command: &'a Command,
    policy: &'a Quarantine,
    status: Option<Status>,
    lease: Lease,
}

impl Decision<'_, '_> {
    fn make(&mut self) -> Result<Kind, Refusal> {
        use Status::{Active, Expired, Proposed, Rejected};
        let has_pending = !self.lease.pending.is_empty();
        match (self.command.action, self.status) {
            (Action::Restore, Some(Rejected)) => Ok(self.restore()),
            (_, Some(Rejected)) => Err(Refusal::WrongStatus(Rejected)),
            (Action::Add | Action::Approve, Some(Active)) if has_pending => {
                self.lease.signatures.append(&mut self.lease.pending);
                Ok(Kind::Quarantined)
            }
            (Action::Add, Some(Active)) if !self.lease.signatures.is_empty() => self.amend(),
            (Action::Add, _) | (Action::Approve, Some(Proposed)) => self.activate(),
            (Action::Decline, Some(Active)) if has_pending => {
                self.lease.declined.append(&mut self.lease.pending);
                Ok(Kind::Declined)
            }
            (Action::Decline, Some(Proposed)) => Ok(self.enter(Status::Declined, Kind::Declined)),
            (Action::Pin, _) => self.pin(),
            (Action::Extend, Some(Active)) => self.extend(),
            (Action::Release, Some(Active | Expired)) => Ok(self.enter(Status::Released, Kind::Released)),
            (Action::Reject, _) => {
                self.lease.before_rejection = self.status;
                self.lease.owner = self.owner().ok();
                Ok(self.enter(Rejected, Kind::Rejected))
            }
            (_, Some(Status::Expired)) => Err(Refusal::Expired),
            (_, Some(status)) => Err(Refusal::WrongStatus(status)),
            (_, None) => Err(Refusal::NoLease),
        }
    }

    fn enter(&mut self, status: Status, kind: Kind) -> Kind {
        self.lease.enter(status, &self.command.reason, self.journal.now);
        kind
    }

    fn owner(&self) -> Result<Text, Refusal> {
        let given = self.command.owner.clone().filter(|owner| !owner.trim().is_empty());
        let held = self.lease.owner.clone().filter(|_| self.status == Some(Status::Active));
        let known = self.policy.owner_of(&self.journal.state.test).or_else(|| self.lease.owner.clone());
        given.or(held).or(known).ok_or(Refusal::NoOwner)
    }

    fn term(&self, usual: Duration, longest: Duration) -> Result<Duration, Refusal> {
        let asked = self.command.term_ms.map(|millis| Duration::from_millis(millis.max(0).unsigned_abs()));
        let term = asked.unwrap_or(usual);
        if term.is_zero() || term > longest { Err(Refusal::BadTerm(longest)) } else { Ok(term) }
    }

    fn lease_term(&self) -> Result<Duration, Refusal> {
        self.term(self.policy.usual_term(&self.journal.state.test), self.policy.longest_term())
    }

    fn activate(&mut self) -> Result<Kind, Refusal> {
        let (signatures, now) = (coverable(self.journal.state), self.journal.now);
        if signatures.is_empty() {
            return Err(Refusal::NothingToCover);
        }
        let (owner, term) = (self.owner()?, self.lease_term()?);
        let pins = if self.status == Some(Status::Active) { self.lease.pins.clone() } else { Vec::new() };
        let reason = if self.command.reason.is_empty() { "proven flaky" } else { &self.command.reason };
        self.lease.activate(owner, now + term, signatures, reason, now);
        self.lease.pins = pins;
        Ok(Kind::Quarantined)
    }

    /// Gives an active lease another owner or an earlier end. A later end is a renewal, and counts as one.
    fn amend(&mut self) -> Result<Kind, Refusal> {
        let asked_end =
            self.command.term_ms.map(|_| self.lease_term()).transpose()?.map(|it| self.journal.now + it);
        let owner = Some(self.owner()?);
        if asked_end > self.lease.expires_at || asked_end.is_none() && owner == self.lease.owner {
            return Err(Refusal::AlreadyActive);
        }
        (self.lease.owner, self.lease.expires_at) = (owner, asked_end.or(self.lease.expires_at));
        self.lease.notices = 0;
        Ok(Kind::Reassigned)
    }

    fn pin(&mut self) -> Result<Kind, Refusal> {
        if self.command.signatures.is_empty() {
            return Err(Refusal::NothingToCover);
        }
        let now = self.journal.now;
        let until = now + self.term(LONGEST_PIN, LONGEST_PIN)?;
        if self.status != Some(Status::Active) {
            self.lease.activate(self.owner()?, until, Vec::new(), &self.command.reason, now);
        } else if self.lease.signatures.is_empty() {
            self.lease.expires_at = self.lease.expires_at.max(Some(until));
        }
        self.lease.pins.retain(|pin| now < pin.until && !self.command.signatures.contains(&pin.signature));
        self.lease.pins.extend(self.command.signatures.iter().map(|&signature| Pin { signature, until }));
        Ok(Kind::Pinned)
    }

    fn extend(&mut self) -> Result<Kind, Refusal> {
        if self.lease.signatures.is_empty() {
            return Err(Refusal::PinnedOnly);
        }
        if self.lease.renewals >= self.policy.max_renewals {
            return Err(Refusal::NoMoreRenewals(self.lease.renewals));
        }
        if self.command.reason.trim().is_empty() {
            return Err(Refusal::NoReason);
        }
        let now = self.journal.now;
        let asked = self.lease.expires_at.unwrap_or(now) + self.lease_term()?;
        self.lease.expires_at = Some(asked.min(now + self.policy.longest_term()));
        self.lease.owner = Some(self.owner()?);
        self.lease.renewals += 1;
        self.lease.notices = 0;
        Ok(Kind::Extended)
    }

    /// An active lease comes back with its old expiry, so rejecting and restoring gains no time.
    fn restore(&mut self) -> Kind {
        let status = self.lease.before_rejection.take().unwrap_or(Status::Released);
        self.enter(status, Kind::Restored)
    }
}
