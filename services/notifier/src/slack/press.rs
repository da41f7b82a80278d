//! Acts on the press of a button, however it arrived.

use flakeline_core::Text;
use flakeline_core::api::{Decision, Feedback, Opinion};
use flakeline_core::id::TestId;
use flakeline_core::lease::command::Action;
use flakeline_runtime::Context;
use serde_json::{Value, json};

use super::button::{ACTIONS, REASON};
use super::{Slack, routes};
use crate::lane::report;
use crate::text::{line, slack, slack_code};

impl Slack {
    /// Answers in the channel what was done, or to the presser alone why it was not.
    pub async fn press(&self, context: &Context, payload: &Value) {
        let action = &payload["actions"][0];
        let Some(value) = action["value"].as_str().or(action["selected_option"]["value"].as_str()) else {
            return;
        };
        let (text, kind) = match act(context, payload, value).await {
            Ok(done) => (done, "in_channel"),
            Err(why) => (format!("Nothing was changed: {}.", slack(&why.to_string(), 500)), "ephemeral"),
        };
        let reply = json!({"text": text, "response_type": kind, "replace_original": false});
        if let Some(url) = payload["response_url"].as_str()
            && let Err(trouble) = self.client.reply(url, &reply).await
        {
            report("slack", "buttons", &trouble);
        }
    }
}

async fn act(context: &Context, payload: &Value, value: &str) -> anyhow::Result<String> {
    let [word, test, subject] = value.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("the button is unknown")
    };
    let test = context.store.test(test.parse::<TestId>()?).await.map_err(unavailable)?;
    let test = test.ok_or_else(|| anyhow::anyhow!("the test is unknown"))?;
    let state = context.store.state(&test).await.map_err(unavailable)?;
    let (settings, user) = (&context.settings.slack, payload["user"]["id"].as_str().unwrap_or_default());
    let policy = &context.settings.policies.of(&test.repo).quarantine;
    let owner = state.and_then(|state| state.lease?.owner).or_else(|| policy.owner_of(&test));
    let owners = [owner.as_deref()].into_iter().chain(policy.fallback_owner.as_deref().map(Some));
    let routed = owners
        .filter_map(|owner| routes::route(settings, &test.repo, owner))
        .flat_map(|route| &route.approvers);
    anyhow::ensure!(
        routed.chain(&settings.approvers).any(|id| id == user),
        "you are not among this test's approvers in Flakeline"
    );

    let by = Text::from(format!(
        "{} (Slack {user})",
        line(payload["user"]["username"].as_str().unwrap_or_default(), 100)
    ));
    let typed = payload["state"]["values"][REASON][REASON]["value"].as_str().map(str::to_owned);
    let name = slack_code(&test.to_string(), 300);
    if let Some(&(action, _)) = ACTIONS.iter().find(|(_, known)| *known == word) {
        let is_blank = typed.as_deref().is_none_or(|reason| reason.trim().is_empty());
        anyhow::ensure!(
            action != Action::Extend || !is_blank,
            "type a reason in the field under the message, then press Extend"
        );
        let decision =
            Decision { reason: typed, lease_version: Some(subject.parse()?), ..Decision::new(action) };
        let transition =
            flakeline_actions::decide(context, &test, &decision, by).await.map_err(|error| match error {
                flakeline_actions::Error::Store(error) => unavailable(error),
                error => error.into(),
            })?;
        return Ok(format!("{name}: {} by <@{user}>.", transition.kind));
    }
    let feedback = Feedback {
        opinion: word.parse::<Opinion>()?,
        event: Some(subject.parse()?),
        label: None,
        note: typed,
        by: None,
    };
    let event =
        context.store.write_feedback(&test, &feedback, by, context.clock.now()).await.map_err(unavailable)?;
    anyhow::ensure!(event.is_some(), "that verdict is no longer stored");
    Ok(format!("{name}: <@{user}> says \"{}\".", word.replace('_', " ")))
}

/// What ClickHouse said is for the operator.
fn unavailable(error: flakeline_store::Error) -> anyhow::Error {
    tracing::warn!("a button in Slack could not be acted on: {error}");
    anyhow::anyhow!("ClickHouse did not answer; try again")
}
