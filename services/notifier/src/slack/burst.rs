//! Gathers notices into messages, and says when each has waited long enough for more of its kind.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use flakeline_core::id::EventId;
use flakeline_core::time::{HOUR, Time};
use flakeline_core::transition::Kind;
use flakeline_store::Letter;
use serde::{Deserialize, Serialize};

use super::client::Posted;
use super::notice::{News, Notice};

/// How long nothing more must have come, for a lone change of lease and for anything that looks like a burst.
const LONE_LULL: Duration = Duration::from_millis(600);
const BURST_LULL: Duration = Duration::from_secs(2);
/// A trickle that never pauses is sent after so many lulls.
const MOST_LULLS: u32 = 15;
/// The same trouble after so long a break is a new story.
const STORY_BREAK: Duration = HOUR.saturating_mul(2);
/// A message names so many tests.
pub const SHOWN: usize = 15;

pub type Waiting<'a> = (&'a Letter, &'a Notice);

/// Notices that make one message.
#[derive(Default)]
pub struct Burst<'a> {
    pub notices: Vec<Waiting<'a>>,
    /// Incidents that turned out to be this breakage.
    pub absorbed: Vec<&'a Letter>,
    /// Later news of one of its tests is waiting behind it.
    pub is_awaited: bool,
}

/// Keeps the order of each test's news.
pub fn gather<'a>(waiting: &[Waiting<'a>]) -> Vec<Burst<'a>> {
    let is_broken = |notice: &Notice| notice.news == News::Of(Kind::Broken);
    let causes: BTreeSet<_> =
        waiting.iter().filter(|it| is_broken(it.1)).map(|(_, it)| (&it.repo, it.cause)).collect();
    let (absorbed, told): (Vec<Waiting<'a>>, Vec<_>) = waiting
        .iter()
        .partition(|(_, it)| it.news == News::Incident && causes.contains(&(&it.repo, it.cause)));
    let mut bursts: Vec<Burst<'a>> = Vec::new();
    let (mut by_topic, mut by_test, mut by_cause) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (letter, notice) in told {
        let topic = (notice.news, &notice.repo, notice.story());
        let is_of_test = notice.news != News::Incident;
        let earlier = by_test.get(&notice.test).copied().filter(|_| is_of_test);
        let index =
            by_topic.get(&topic).copied().filter(|&index| Some(index) > earlier).unwrap_or_else(|| {
                bursts.push(Burst::default());
                bursts.len() - 1
            });
        earlier.into_iter().for_each(|earlier: usize| bursts[earlier].is_awaited = true);
        by_topic.insert(topic, index);
        by_test.extend(is_of_test.then_some((notice.test, index)));
        by_cause.extend(is_broken(notice).then_some(((&notice.repo, notice.cause), index)));
        bursts[index].notices.push((letter, notice));
    }
    for (letter, notice) in absorbed {
        bursts[by_cause[&(&notice.repo, notice.cause)]].absorbed.push(letter);
    }
    bursts
}

impl<'a> Burst<'a> {
    pub fn first(&self) -> &'a Notice {
        self.notices[0].1
    }

    pub fn letters(&self) -> Vec<&'a Letter> {
        self.notices.iter().map(|(letter, _)| *letter).chain(self.absorbed.iter().copied()).collect()
    }

    /// `follow_up` is the lull to wait for when this would be a second message about one story.
    pub fn due_at(&self, follow_up: Option<Duration>) -> Time {
        let is_lone = self.notices.len() == 1 && self.first().story().is_none();
        let usual = if is_lone { LONE_LULL } else { BURST_LULL };
        let lull = follow_up.filter(|_| !self.is_awaited).map_or(usual, |lull| lull.max(usual));
        let times = || self.notices.iter().map(|(letter, _)| letter.queued_at);
        let (first, last) = (times().min().unwrap_or_default(), times().max().unwrap_or_default());
        (last + lull).min(first + lull * MOST_LULLS)
    }
}

/// What has been told of a burst so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Story {
    pub letters: BTreeSet<EventId>,
    pub shown: Vec<Notice>,
    pub last_at: Time,
    /// The message, where it can be edited.
    pub posted: Option<Posted>,
}

impl Story {
    pub fn goes_on_with(&self, burst: &Burst<'_>) -> bool {
        burst.first().at.since(self.last_at) < STORY_BREAK
    }

    /// Returns whether any of it was new.
    pub fn add(&mut self, burst: &Burst<'_>) -> bool {
        let before = self.letters.len();
        for (letter, notice) in &burst.notices {
            if self.letters.insert(letter.id) && self.shown.len() < SHOWN {
                self.shown.push((*notice).clone());
            }
            self.last_at = self.last_at.max(notice.at);
        }
        self.letters.len() > before
    }
}

#[cfg(test)]
mod tests {
    use flakeline_core::health::Health;
    use flakeline_core::policy::Quarantine;
    use flakeline_core::time::MINUTE;

    use super::*;
    use crate::samples::{NOW, event, state};

    /// Each is a test, its news, and how many milliseconds from now it was queued.
    fn queued(all: impl IntoIterator<Item = (String, News, i64)>) -> Vec<(Letter, Notice)> {
        let queue = |(position, (name, news, millis)): (i64, (String, News, i64))| {
            let kind = if let News::Of(kind) = news { Some(kind) } else { None };
            let notice =
                Notice::new(news, &event(state(&name, Health::Broken, None), kind), &Quarantine::default());
            let (id, queued_at) = (EventId(position.unsigned_abs()), Time(NOW.0 + millis));
            (Letter { id, queued_at, position, version: 0, payload: String::new() }, notice)
        };
        (0..).zip(all).map(queue).collect()
    }

    fn bursts(queued: &[(Letter, Notice)]) -> Vec<Burst<'_>> {
        gather(&queued.iter().map(|(letter, notice)| (letter, notice)).collect::<Vec<_>>())
    }

    #[test]
    fn one_commit_makes_one_burst_which_takes_in_the_incident_that_it_first_seemed() {
        let broken = (0..500).map(|n| (format!("test_{n}"), News::Of(Kind::Broken), n));
        let queued = queued([("test_0".to_owned(), News::Incident, 0)].into_iter().chain(broken));
        let bursts = bursts(&queued);
        assert_eq!((bursts.len(), bursts[0].notices.len(), bursts[0].letters().len()), (1, 500, 501));
        assert_eq!(bursts[0].due_at(None), Time(NOW.0 + 499) + BURST_LULL);
        assert_eq!(bursts[0].due_at(Some(MINUTE)), Time(NOW.0 + 499) + MINUTE);

        let mut story = Story::default();
        assert_eq!([story.add(&bursts[0]), story.add(&bursts[0])], [true, false]);
        assert_eq!((story.letters.len(), story.shown.len()), (500, SHOWN));
    }

    #[test]
    fn a_trickle_is_not_held_for_ever() {
        let queued = queued((0..100).map(|n| (format!("test_{n}"), News::Of(Kind::Proposed), n * 1000)));
        assert_eq!(bursts(&queued)[0].due_at(None), NOW + BURST_LULL * MOST_LULLS);
    }

    #[test]
    fn every_notice_is_told_once_and_each_tests_in_order() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..50 {
            let kinds = [Kind::Quarantined, Kind::Expired, Kind::Broken, Kind::Fixed];
            let queued =
                queued((0..20).map(|n| (rng.u8(..4).to_string(), News::Of(kinds[rng.usize(..4)]), n)));
            let bursts = bursts(&queued);
            let told: Vec<_> = bursts.iter().flat_map(|burst| &burst.notices).collect();
            assert_eq!(told.len(), queued.len());
            for (_, notice) in &queued {
                assert!(
                    told.iter().filter(|it| it.1.test == notice.test).map(|it| it.0.position).is_sorted()
                );
            }
        }
    }
}
