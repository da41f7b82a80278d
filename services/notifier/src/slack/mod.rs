//! Slack: messages by incoming webhook or bot token, and the buttons under them.

mod burst;
mod button;
mod client;
mod courier;
pub mod digest;
mod message;
mod notice;
mod press;
pub mod request_url;
mod routes;
mod socket;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_settings::Settings;

use self::client::Client;
use self::courier::Mail;
use self::message::{Message, section};
use self::notice::{News, Notice};
use crate::destination::{Destination, Draft};
use crate::lane::{Courier, to_json};
use crate::outside::Pacer;
use crate::trouble::Trouble;

pub const NAME: Text = Text::new_static("slack");

pub struct Slack {
    settings: Arc<Settings>,
    client: Client,
    /// By lane, whatever the partition.
    pacers: HashMap<Text, Pacer>,
    /// For lanes that are left from other settings.
    spare_pacer: Pacer,
}

impl Slack {
    /// None if the settings name no place to post to.
    pub fn new(settings: &Arc<Settings>) -> reqwest::Result<Option<Self>> {
        let lanes = routes::places(&settings.slack).into_iter().map(|(lane, _)| (lane, Pacer::default()));
        let pacers: HashMap<_, _> = lanes.collect();
        if pacers.is_empty() {
            return Ok(None);
        }
        let client = Client::new(&settings.slack)?;
        Ok(Some(Slack { settings: Arc::clone(settings), client, pacers, spare_pacer: Pacer::default() }))
    }

    /// Posts to every place, and says how each answered.
    pub async fn greet(&self, text: &str) -> Vec<(String, Result<(), Trouble>)> {
        let (message, mut outcomes) =
            (Message { text: text.to_owned(), blocks: vec![section(&[text.to_owned()])] }, Vec::new());
        for (lane, place) in routes::places(&self.settings.slack) {
            outcomes.push((format!("slack {lane}"), self.client.post(place, &message).await.map(drop)));
        }
        outcomes
    }

    fn pacer(&self, lane: &str) -> &Pacer {
        self.pacers.get(lane).unwrap_or(&self.spare_pacer)
    }
}

impl Destination for Slack {
    fn name(&self) -> Text {
        NAME
    }

    fn drafts(&self, events: &[&TriageEvent]) -> Vec<(usize, Draft)> {
        let mut seen = HashSet::new();
        let mut draft = |event: &TriageEvent| {
            let (news, id) = News::of(event).filter(|&(_, id)| seen.insert(id))?;
            let notice =
                Notice::new(news, event, &self.settings.policies.of(&event.state.test.repo).quarantine);
            let (lane, _) =
                routes::place_for(&self.settings.slack, &notice.repo, notice.addressee.as_deref())?;
            Some(Draft { id, lane, payload: to_json(&Mail::Notice(Box::new(notice))) })
        };
        events.iter().enumerate().filter_map(|(index, event)| Some((index, draft(event)?))).collect()
    }

    fn courier(self: Arc<Self>) -> Box<dyn Courier> {
        Box::new(self)
    }
}
