use std::time::Duration;

use flakeline_core::Text;
use flakeline_core::policy::Patterns;
use flakeline_core::time::{DAY, HOUR, MINUTE};
use secrecy::SecretString;
use serde::Deserialize;

use crate::http::{check_secret_url, check_token, check_url};
use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slack {
    /// An incoming webhook, for what no route takes.
    pub webhook_url: Option<SecretString>,
    /// `xoxb-…`, to post to channels and edit what was posted.
    pub bot_token: Option<SecretString>,
    /// Where the bot posts what no route takes.
    pub channel: Option<Text>,
    /// Turns on buttons by request URL.
    pub signing_secret: Option<SecretString>,
    /// `xapp-…`, which turns on buttons by Socket Mode.
    pub app_token: Option<SecretString>,
    /// The member ids of those who may press any button.
    pub approvers: Vec<Text>,
    pub routes: Vec<Route>,
    pub digest: Weekly,
    /// A webhook cannot edit its alert, so latecomers to a burst wait this long for others.
    pub follow_up_seconds: u32,
    pub api_url: String,
}

/// Where some owners hear of their tests. The first route that matches is taken.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// As CODEOWNERS spells them, in any case. Any owner when empty.
    #[serde(default)]
    pub owners: Vec<Text>,
    /// Any repository when absent.
    pub repos: Option<Patterns>,
    pub channel: Option<Text>,
    pub webhook_url: Option<SecretString>,
    /// The id of a member or user group to mention when a message asks for action.
    pub mention: Option<Text>,
    /// Who else may press the buttons of this route's tests.
    #[serde(default)]
    pub approvers: Vec<Text>,
}

impl Default for Slack {
    fn default() -> Self {
        Slack {
            webhook_url: None,
            bot_token: None,
            channel: None,
            signing_secret: None,
            app_token: None,
            approvers: Vec::new(),
            routes: Vec::new(),
            digest: Weekly(Some(HOUR * 9)),
            follow_up_seconds: 60,
            api_url: "https://slack.com/api".to_owned(),
        }
    }
}

impl Slack {
    pub(crate) fn check(&self) -> Result<(), Error> {
        check_url("slack.api_url", &self.api_url)?;
        check_token("slack.bot_token", self.bot_token.as_ref())?;
        check_token("slack.app_token", self.app_token.as_ref())?;
        check_token("slack.signing_secret", self.signing_secret.as_ref())?;
        self.check_place("slack", self.channel.as_ref(), self.webhook_url.as_ref(), &self.approvers)?;
        let has_place = self.channel.is_some() || self.webhook_url.is_some() || !self.routes.is_empty();
        require(
            has_place || self.bot_token.is_none(),
            "slack.channel",
            "the bot needs a channel to post to",
        )?;
        for (index, route) in self.routes.iter().enumerate() {
            let key = format!("slack.routes[{index}]");
            let (channel, webhook_url) = (route.channel.as_ref(), route.webhook_url.as_ref());
            require(channel.is_some() || webhook_url.is_some(), &key, "set channel or webhook_url")?;
            require(!route.owners.is_empty() || route.repos.is_some(), &key, "set owners, repos or both")?;
            require(
                route.mention.as_ref().is_none_or(|id| is_id(id, &['U', 'W', 'S'])),
                &format!("{key}.mention"),
                "expected the id of a member or user group, such as U012AB3CD or S012AB3CD",
            )?;
            self.check_place(&key, channel, webhook_url, &route.approvers)?;
        }
        Ok(())
    }

    fn check_place(
        &self,
        key: &str,
        channel: Option<&Text>,
        webhook_url: Option<&SecretString>,
        approvers: &[Text],
    ) -> Result<(), Error> {
        webhook_url.map_or(Ok(()), |url| check_secret_url(&format!("{key}.webhook_url"), url))?;
        require(channel.is_none() || webhook_url.is_none(), key, "set channel or webhook_url, not both")?;
        require(channel.is_none() || self.bot_token.is_some(), key, "a channel needs slack.bot_token")?;
        require(
            approvers.iter().all(|id| is_id(id, &['U', 'W'])),
            &format!("{key}.approvers"),
            "expected member ids such as U012AB3CD, since people can change their names",
        )
    }
}

fn is_id(text: &str, initials: &[char]) -> bool {
    text.starts_with(initials) && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

/// `mon 09:00` in UTC, as the time since Monday began; or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Weekly(pub Option<Duration>);

impl TryFrom<String> for Weekly {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const DAYS: [&str; 7] =
            ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
        let text = text.trim().to_lowercase();
        let moment = || {
            let (day, time) = text.split_once(' ')?;
            let day = DAYS.iter().position(|name| day.len() >= 3 && name.starts_with(day))?;
            let (hour, minute) = time.trim().split_once(':')?;
            let (hour, minute) = (hour.parse().ok()?, minute.parse().ok()?);
            (hour < 24 && minute < 60).then(|| DAY * day as u32 + HOUR * hour + MINUTE * minute)
        };
        match moment() {
            None if text != "off" => {
                Err("expected a day and a time in UTC, such as \"mon 09:00\", or \"off\"")
            }
            moment => Ok(Weekly(moment)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn reads_the_time_of_the_digest() {
        let read = |text: &str| Weekly::try_from(text.to_owned()).ok();
        assert_eq!(read("Friday 16:30"), Some(Weekly(Some(DAY * 4 + HOUR * 16 + MINUTE * 30))));
        assert_eq!(read("off"), Some(Weekly(None)));
        assert_eq!([read("t 09:00"), read("mon 24:00"), read("mon")], [None; 3]);
    }

    #[test]
    fn refuses_what_could_not_be_delivered_without_quoting_a_secret() {
        for (toml, problem) in [
            ("webhook_url = 'hooks.slack.com/s3cret'", "slack.webhook_url: expected a URL"),
            ("bot_token = 'xoxb-s3cret'", "needs a channel"),
            ("channel = '#ci'", "needs slack.bot_token"),
            ("approvers = ['@cart']", "slack.approvers: expected member ids"),
            ("routes = [{ owners = ['@cart'] }]", "slack.routes[0]: set channel or webhook_url"),
        ] {
            let error = Settings::parse(&format!("[slack]\n{toml}")).unwrap_err().to_string();
            assert!(error.contains(problem) && !error.contains("s3cret"), "{error}");
        }
    }
}
