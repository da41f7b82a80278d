//! Delivers one channel's notices.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_core::id::EventId;
use flakeline_core::time::Time;
use flakeline_store::Letter;
use serde::{Deserialize, Serialize};

use super::Slack;
use super::burst::{self, Burst, Story};
use super::client::Posted;
use super::digest::Digest;
use super::message::{Message, Telling, section};
use super::notice::Notice;
use super::routes::{self, Place};
use crate::lane::{Courier, Opened, Queue, report};
use crate::outside::{doubt_left, real_time};
use crate::trouble::Trouble;

/// A larger burst is told in parts.
const PAGE: usize = 20_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mail {
    Notice(Box<Notice>),
    Digest(Digest),
}

/// Noted before the bot posts, so that after a crash or a lost answer it can look whether it did.
#[derive(Serialize, Deserialize)]
struct Attempt {
    channel: String,
    letters: BTreeSet<EventId>,
    begun_at: Time,
}

impl Attempt {
    fn key(queue: &Queue) -> String {
        format!("attempt {}", queue.lane.partition)
    }

    fn block_id(&self) -> String {
        format!("flakeline-{}", self.letters.first().copied().unwrap_or_default())
    }
}

#[async_trait]
impl Courier for Arc<Slack> {
    async fn round(&mut self, queue: &Queue) -> Result<Option<Duration>, Trouble> {
        // Read first, so that a slow query is not taken for a lull.
        let now = real_time();
        let waiting: Vec<Opened<Mail>> = queue.waiting(PAGE).await?;
        if waiting.is_empty() {
            return Ok(None);
        }
        if let Some(delay) = self.settle_doubt(queue, &waiting).await? {
            return Ok(Some(delay));
        }
        let (mut next, mut held) = ((waiting.len() == PAGE).then_some(now), BTreeSet::new());
        for burst in burst::gather(&notices(&waiting)) {
            let tests = || burst.notices.iter().map(|(_, notice)| notice.test);
            let is_behind = tests().any(|test| held.contains(&test));
            let put_off = if is_behind { None } else { self.tell(queue, &burst, now).await? };
            if is_behind || put_off.is_some() {
                held.extend(tests().filter(|_| burst.is_awaited));
                next = next.into_iter().chain(put_off).min();
            }
        }
        // One in a round, so that many teams' digests hold up no alert.
        for opened in &waiting {
            let Mail::Digest(digest) = &opened.content else { continue };
            let place = routes::place_for(&self.settings.slack, &digest.repo, digest.owner.as_deref());
            match self.post(queue, place.map(|(_, place)| place), digest.message(), &[&opened.letter]).await {
                Ok(_) => queue.delivered(vec![&opened.letter]).await?,
                Err(Trouble::Refused(why)) => queue.refused(vec![&opened.letter], why).await?,
                Err(trouble) => return Err(trouble),
            }
            return Ok(Some(Duration::ZERO));
        }
        Ok(next.map(|at| at.since(real_time())))
    }
}

fn notices<'a>(waiting: impl IntoIterator<Item = &'a Opened<Mail>>) -> Vec<burst::Waiting<'a>> {
    let notice = |opened: &'a Opened<Mail>| match &opened.content {
        Mail::Notice(notice) => Some((&opened.letter, &**notice)),
        Mail::Digest(_) => None,
    };
    waiting.into_iter().filter_map(notice).collect()
}

async fn story_so_far(queue: &Queue, burst: &Burst<'_>) -> Result<Option<Story>, Trouble> {
    let Some(key) = burst.first().story() else { return Ok(None) };
    let story = queue.notes::<Story>(Some(&[key])).await?.pop();
    Ok(story.map(|(_, story)| story).filter(|story| story.goes_on_with(burst)))
}

async fn record(queue: &Queue, burst: &Burst<'_>, story: &Story) -> Result<(), Trouble> {
    if let Some(key) = burst.first().story() {
        queue.write_note(&key, story).await?;
    }
    queue.delivered(burst.letters()).await
}

impl Slack {
    /// Returns when the burst is due, if that is not yet.
    async fn tell(&self, queue: &Queue, burst: &Burst<'_>, now: Time) -> Result<Option<Time>, Trouble> {
        let put_off = |follow_up| Some(burst.due_at(follow_up)).filter(|&due| now < due);
        if let Some(due) = put_off(None) {
            return Ok(Some(due));
        }
        let earlier = story_so_far(queue, burst).await?;
        let is_follow_up = earlier.as_ref().is_some_and(|story| story.posted.is_none());
        let lull = Duration::from_secs(self.settings.slack.follow_up_seconds.into());
        if let Some(due) = put_off(is_follow_up.then_some(lull)) {
            return Ok(Some(due));
        }
        let mut story = earlier.unwrap_or_default();
        if story.add(burst) {
            let mut alone = Story::default();
            alone.add(burst);
            let Story { shown, letters, .. } = if is_follow_up { &alone } else { &story };
            let message =
                Telling { settings: &self.settings, shown, total: letters.len(), is_follow_up }.message();
            if !self.edit(queue, story.posted.as_ref(), &message).await? {
                let first = burst.first();
                let place = routes::place_for(&self.settings.slack, &first.repo, first.addressee.as_deref());
                match self.post(queue, place.map(|(_, place)| place), message, &burst.letters()).await {
                    Ok(posted) => story.posted = posted,
                    Err(Trouble::Refused(why)) => {
                        return queue.refused(burst.letters(), why).await.map(|()| None);
                    }
                    Err(trouble) => return Err(trouble),
                }
            }
        }
        record(queue, burst, &story).await.map(|()| None)
    }

    /// Returns false if there is no message to edit, as when someone has deleted it.
    async fn edit(&self, queue: &Queue, posted: Option<&Posted>, message: &Message) -> Result<bool, Trouble> {
        let Some(posted) = posted else { return Ok(false) };
        let _turn = queue.turn(self.pacer(&queue.lane.name)).await?;
        match self.client.update(posted, message).await {
            Err(Trouble::Refused(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// A message whose blocks are refused goes as its one line of text.
    async fn post(
        &self,
        queue: &Queue,
        place: Option<Place<'_>>,
        message: Message,
        letters: &[&Letter],
    ) -> Result<Option<Posted>, Trouble> {
        let place =
            place.ok_or_else(|| Trouble::Refused("no channel is set for it any longer".to_owned()))?;
        let brief = Message {
            text: message.text.clone(),
            blocks: vec![section(std::slice::from_ref(&message.text))],
        };
        match self.attempt(queue, place, message, letters).await {
            Err(refusal @ Trouble::Refused(_)) => {
                report(&queue.lane.destination, &queue.lane.name, &refusal);
                self.attempt(queue, place, brief, letters).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(
        &self,
        queue: &Queue,
        place: Place<'_>,
        mut message: Message,
        letters: &[&Letter],
    ) -> Result<Option<Posted>, Trouble> {
        let _turn = queue.turn(self.pacer(&queue.lane.name)).await?;
        let Place::Channel(channel) = place else { return self.client.post(place, &message).await };
        let letters = letters.iter().map(|letter| letter.id).collect();
        let attempt = Attempt { channel: channel.to_owned(), letters, begun_at: real_time() };
        message.blocks[0]["block_id"] = attempt.block_id().into();
        queue.write_note(&Attempt::key(queue), &attempt).await?;
        let outcome = self.client.post(place, &message).await;
        if outcome.as_ref().is_err_and(Trouble::is_certain) {
            queue.write_note(&Attempt::key(queue), &None::<Attempt>).await?;
        }
        outcome
    }

    /// Finishes with a post whose outcome was never recorded. Returns how soon to begin the round again.
    async fn settle_doubt(
        &self,
        queue: &Queue,
        waiting: &[Opened<Mail>],
    ) -> Result<Option<Duration>, Trouble> {
        if self.settings.slack.bot_token.is_none() {
            return Ok(None);
        }
        let noted = queue.notes::<Option<Attempt>>(Some(&[Attempt::key(queue)])).await?;
        let Some((_, Some(attempt))) = noted.first() else { return Ok(None) };
        let attempted: Vec<_> = waiting.iter().filter(|it| attempt.letters.contains(&it.letter.id)).collect();
        if attempted.is_empty() {
            return Ok(None);
        }
        let posted = match self.client.find(&attempt.channel, &attempt.block_id(), attempt.begun_at).await {
            Ok(Some(posted)) => posted,
            Ok(None) => return Ok(doubt_left(attempt.begun_at)),
            // Without the right to read the channel, telling twice is better than never.
            Err(Trouble::Misconfigured(_) | Trouble::Refused(_)) => return Ok(None),
            Err(trouble) => return Err(trouble),
        };
        match burst::gather(&notices(attempted.iter().copied())).first() {
            Some(burst) => {
                let mut story =
                    Story { posted: Some(posted), ..story_so_far(queue, burst).await?.unwrap_or_default() };
                story.add(burst);
                record(queue, burst, &story).await?;
            }
            None => queue.delivered(attempted.iter().map(|it| &it.letter).collect()).await?,
        }
        Ok(Some(Duration::ZERO))
    }
}
