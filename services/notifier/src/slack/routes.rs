//! Which channel hears of a test, and who may act on it there.

use flakeline_core::Text;
use flakeline_settings::{Route, Slack};
use secrecy::{ExposeSecret, SecretString};

#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    Channel(&'a str),
    Webhook(&'a SecretString),
}

impl<'a> Place<'a> {
    fn new(channel: &'a Option<Text>, webhook_url: &'a Option<SecretString>) -> Option<Self> {
        channel.as_deref().map(Place::Channel).or(webhook_url.as_ref().map(Place::Webhook))
    }

    fn address(self) -> &'a str {
        match self {
            Place::Channel(channel) => channel,
            Place::Webhook(url) => url.expose_secret(),
        }
    }
}

/// `owners` are separated by spaces, as in CODEOWNERS.
pub fn route<'a>(slack: &'a Slack, repo: &str, owners: Option<&str>) -> Option<&'a Route> {
    let owners = owners.unwrap_or_default();
    let is_owner = |listed: &Text| {
        let is_listed =
            |owner: &str| owner.trim_start_matches('@').eq_ignore_ascii_case(listed.trim_start_matches('@'));
        is_listed(owners) || owners.split_whitespace().any(is_listed)
    };
    slack.routes.iter().find(|route| {
        route.repos.as_ref().is_none_or(|repos| repos.matches(repo))
            && (route.owners.is_empty() || route.owners.iter().any(is_owner))
    })
}

/// Each place once, with the name of its lane. That shows in logs, so a webhook goes by its key in the settings.
pub fn places(slack: &Slack) -> Vec<(Text, Place<'_>)> {
    let default = Place::new(&slack.channel, &slack.webhook_url).map(|place| ("slack".to_owned(), place));
    let routed = slack.routes.iter().enumerate().filter_map(|(index, route)| {
        Some((format!("slack.routes[{index}]"), Place::new(&route.channel, &route.webhook_url)?))
    });
    let mut places: Vec<(Text, Place<'_>)> = Vec::new();
    for (key, place) in default.into_iter().chain(routed) {
        let lane = match place {
            Place::Channel(channel) => channel.into(),
            Place::Webhook(_) => format!("{key}.webhook_url").into(),
        };
        if places.iter().all(|(_, known)| known.address() != place.address()) {
            places.push((lane, place));
        }
    }
    places
}

pub fn place_for<'a>(slack: &'a Slack, repo: &str, owners: Option<&str>) -> Option<(Text, Place<'a>)> {
    let place = match route(slack, repo, owners) {
        Some(route) => Place::new(&route.channel, &route.webhook_url),
        None => Place::new(&slack.channel, &slack.webhook_url),
    }?;
    places(slack).into_iter().find(|(_, known)| known.address() == place.address())
}

#[cfg(test)]
mod tests {
    use flakeline_settings::Settings;

    use super::*;

    #[test]
    fn the_first_route_that_matches_is_taken_and_no_lane_is_named_by_a_secret() {
        let toml = r##"
            [slack]
            webhook_url = "https://hooks.example/secret"
            bot_token = "xoxb-1"
            routes = [
                { owners = ["@Acme/Cart"], channel = "#cart" },
                { owners = ["qa"], webhook_url = "https://hooks.example/secret" },
                { repos = ["acme/ios*"], webhook_url = "https://hooks.example/other" },
            ]"##;
        let slack = Settings::parse(toml).unwrap().slack;
        let lane = |repo, owners| place_for(&slack, repo, owners).unwrap().0;
        assert_eq!(lane("acme/ios", Some("@acme/web @acme/cart")), "#cart");
        assert_eq!(lane("acme/ios", None), "slack.routes[2].webhook_url");
        assert_eq!(
            [lane("acme/shop", Some("@qa")), lane("acme/shop", Some("@other"))],
            ["slack.webhook_url"; 2]
        );
    }
}
