//! What Slack messages say. Every limit on a text below keeps the whole within Slack's 13,000 characters.

use std::collections::BTreeSet;

use flakeline_core::id::TestId;
use flakeline_core::lease::command::Action;
use flakeline_core::transition::Kind;
use flakeline_core::words::count;
use flakeline_settings::Settings;
use serde_json::{Value, json};

use super::notice::{News, Notice};
use super::{button, routes};
use crate::text::{slack, slack_code};

/// Up to so many tests are each shown in full, and more are listed.
const IN_FULL: usize = 3;

#[derive(Clone, Debug)]
pub struct Message {
    /// For notifications, and for clients that show no blocks.
    pub text: String,
    pub blocks: Vec<Value>,
}

/// `verbatim` stops Slack from making links and mentions of bare words.
fn markup(text: &str) -> Value {
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

/// Leaves out empty lines.
pub fn section(lines: &[String]) -> Value {
    json!({"type": "section", "text": markup(&joined(lines, "\n"))})
}

fn context(parts: &[String]) -> Option<Value> {
    let text = joined(parts, "  ·  ");
    (!text.is_empty()).then(|| json!({"type": "context", "elements": [markup(&text)]}))
}

fn joined(parts: &[String], separator: &str) -> String {
    parts.iter().map(String::as_str).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// Nothing, if there is nothing to put after the prefix.
fn after(prefix: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{prefix}{text}") }
}

pub fn link(settings: &Settings, path: &str, label: &str) -> String {
    settings.http.link(path).map(|url| format!("<{url}|{label}>")).unwrap_or_default()
}

/// A test's name, and a link to its page.
pub fn named(settings: &Settings, test: TestId, name: &str) -> String {
    slack_code(name, 160) + &after(" ", link(settings, &format!("/tests/{test}"), "view"))
}

fn headline(news: News) -> &'static str {
    let News::Of(kind) = news else { return "Incident" };
    match kind {
        Kind::Flaky => "Flaky",
        Kind::Broken => "Broken on trunk",
        Kind::Fixed => "Fixed on trunk",
        Kind::Recovered => "Recovered",
        Kind::Proposed => "Quarantine proposed",
        Kind::Quarantined => "Quarantined",
        Kind::Pinned => "Quarantined in an emergency",
        Kind::Declined => "Quarantine declined",
        Kind::Extended => "Quarantine extended",
        Kind::Reassigned => "Quarantine changed",
        Kind::Released => "Released from quarantine",
        Kind::Expiring => "Quarantine expiring",
        Kind::Escalated => "Escalated, quarantine expiring",
        Kind::Expired => "Quarantine expired",
        Kind::Overdue => "Overdue and still flaky",
        Kind::Rejected => "Rejected",
        Kind::Restored => "No longer rejected",
        Kind::Gone => "Gone",
        Kind::Renamed => "Renamed",
    }
}

/// Notices of one kind in one repository, to be told in one message.
pub struct Telling<'a> {
    pub settings: &'a Settings,
    /// The first of them; never none.
    pub shown: &'a [Notice],
    pub total: usize,
    /// An earlier message, which cannot be edited, told of others.
    pub is_follow_up: bool,
}

impl Telling<'_> {
    pub fn message(&self) -> Message {
        let first = &self.shown[0];
        let (headline, extent) = (headline(first.news), self.extent());
        let title = format!("*{headline}*{extent} in {}{}", slack_code(&first.repo, 100), self.mentions());
        let mut blocks = vec![section(&[title])];
        match first.news {
            News::Incident => blocks.extend(self.incident()),
            _ if self.total <= IN_FULL => {
                blocks.extend(self.shown.iter().flat_map(|notice| self.card(notice)))
            }
            _ => blocks.extend(self.list()),
        }
        let takes_reason = |notice: &Notice| button::offered(notice).contains(&Action::Extend);
        if self.has_buttons() && self.shown.iter().any(takes_reason) {
            blocks.push(button::reason_field());
        }
        let subject = if first.news == News::Incident { &first.error } else { &first.name };
        let others = if self.total > 1 && first.news != News::Incident { " and others" } else { "" };
        let text = format!(
            "{headline}{extent} in {}: {}{others}",
            slack(&first.repo, 100),
            slack_code(subject, 300)
        );
        Message { text, blocks }
    }

    fn extent(&self) -> String {
        let (first, more) = (&self.shown[0], if self.is_follow_up { "more " } else { "" });
        let number = match first.news {
            News::Incident if self.total == 1 && !self.is_follow_up => {
                format!(": {} tests failed alike", first.reach)
            }
            News::Incident => {
                format!(": tests failed alike in {}", count(self.total, &format!("{more}job run")))
            }
            _ if self.total == 1 && !self.is_follow_up => String::new(),
            _ => format!(": {}", count(self.total, &format!("{more}test"))),
        };
        number + &after(" since ", slack_code(first.commit.as_deref().unwrap_or_default(), 50))
    }

    fn mentions(&self) -> String {
        use Kind::{Broken, Escalated, Expired, Expiring, Overdue, Proposed};
        let asks = |it: &&Notice| {
            matches!(
                it.news,
                News::Incident | News::Of(Proposed | Broken | Expiring | Escalated | Expired | Overdue)
            )
        };
        let route = |it: &Notice| routes::route(&self.settings.slack, &it.repo, it.addressee.as_deref());
        let ids: BTreeSet<_> =
            self.shown.iter().filter(asks).filter_map(|it| route(it)?.mention.as_ref()).collect();
        ids.iter()
            .map(|id| if id.starts_with('S') { format!(" <!subteam^{id}>") } else { format!(" <@{id}>") })
            .collect()
    }

    fn has_buttons(&self) -> bool {
        self.settings.slack.signing_secret.is_some() || self.settings.slack.app_token.is_some()
    }

    fn run_link(&self, notice: &Notice) -> String {
        notice
            .run
            .as_ref()
            .map(|(id, _)| link(self.settings, &format!("/runs/{id}"), "Run"))
            .unwrap_or_default()
    }

    fn card(&self, notice: &Notice) -> Vec<Value> {
        let mut lines = vec![slack_code(&notice.name, 300)];
        lines.extend(verdict(notice, true));
        let by = after("by ", slack_code(notice.by.as_deref().unwrap_or_default(), 100));
        let test_link = link(self.settings, &format!("/tests/{}", notice.test), "Test");
        let mut blocks = vec![section(&lines)];
        blocks.extend(context(&[slack(&notice.reason, 200), by, test_link, self.run_link(notice)]));
        if self.has_buttons() {
            let decisions =
                button::offered(notice).into_iter().map(|action| button::decision(action, notice));
            let is_verdict =
                matches!(notice.news, News::Of(Kind::Proposed | Kind::Quarantined | Kind::Broken));
            let elements: Vec<_> =
                decisions.chain(button::feedback(notice).into_iter().filter(|_| is_verdict)).collect();
            blocks.extend((!elements.is_empty()).then(|| json!({"type": "actions", "elements": elements})));
        }
        blocks
    }

    fn list(&self) -> Vec<Value> {
        let row = |notice: &Notice| {
            let until = notice.until.map(|until| until.format(", until %Y-%m-%d")).unwrap_or_default();
            let owner = after("  ·  ", slack_code(notice.owner.as_deref().unwrap_or_default(), 60));
            let mut row =
                section(&[format!("{}{owner}{until}", named(self.settings, notice.test, &notice.name))]);
            let likeliest =
                button::offered(notice).into_iter().find(|it| matches!(it, Action::Approve | Action::Extend));
            if let Some(action) = likeliest.filter(|_| self.has_buttons()) {
                row["accessory"] = button::decision(action, notice);
            }
            row
        };
        let first = &self.shown[0];
        let mut blocks: Vec<_> = first.story().map(|_| section(&verdict(first, false))).into_iter().collect();
        blocks.extend(self.shown.iter().map(row));
        let others = self.total - self.shown.len();
        let others = if others == 0 { String::new() } else { format!("and {others} more") };
        blocks.extend(context(&[others, self.run_link(first), link(self.settings, "/", "Flakeline")]));
        blocks
    }

    fn incident(&self) -> Vec<Value> {
        let run = |notice: &Notice| {
            let cited = slack_code(notice.run.as_ref().map_or("", |(_, cited)| cited), 100);
            format!("{} in {cited} {}", count(notice.reach, "test"), self.run_link(notice))
        };
        let runs: Vec<_> = self.shown.iter().take(5).map(run).collect();
        let mut blocks = vec![section(&verdict(&self.shown[0], false)), section(&runs)];
        blocks
            .extend(context(&["None of these failures counts as a flake, and none is excused.".to_owned()]));
        if self.has_buttons() {
            blocks.push(json!({"type": "actions", "elements": button::feedback(&self.shown[0])}));
        }
        blocks
    }
}

/// The error, label, evidence and next action, and for a test on its own also its owner and lease.
fn verdict(notice: &Notice, is_of_test: bool) -> Vec<String> {
    let mut facts = vec![format!("*{}*, {}% sure", notice.label.name().replace('_', " "), notice.confidence)];
    if is_of_test {
        let owner = notice.owner.as_deref().map(|owner| format!("Owner {}", slack_code(owner, 100)));
        facts.push(owner.unwrap_or_else(|| "No owner".to_owned()));
        facts.extend(notice.until.map(|until| format!("Lease ends {}", until.to_minute())));
    }
    let mut lines = vec![slack_code(&notice.error, 220), facts.join("  ·  ")];
    lines.extend(notice.evidence.iter().map(|evidence| after("• ", slack(evidence, 200))));
    lines.push(after("*Next:* ", slack(&notice.next_action, 260)));
    lines
}

#[cfg(test)]
mod tests {
    use flakeline_core::health::Health;
    use flakeline_core::id::SignatureId;
    use flakeline_core::lease::Status;

    use super::super::burst::SHOWN;
    use super::*;
    use crate::samples::{event, hostile_text, state};

    fn settings() -> Settings {
        let toml = r#"
            http.public_url = "https://flakeline.ci.internal.some-large-company.example"
            slack.signing_secret = "secret"
            slack.routes = [{ owners = ["@acme/cart"], webhook_url = "https://hooks.example/1", mention = "S1" }]"#;
        Settings::parse(toml).unwrap()
    }

    fn notice(news: News, settings: &Settings) -> Notice {
        let mut state = state("test_total", Health::Flaky, Some(Status::Active));
        state.lease.as_mut().unwrap().signatures.push(SignatureId(1));
        let kind = if let News::Of(kind) = news { Some(kind) } else { None };
        Notice::new(news, &event(state, kind), &settings.policies.of("").quarantine)
    }

    #[test]
    fn a_reminder_says_whose_it_is_and_what_to_do() {
        let settings = &settings();
        let shown = &[notice(News::Of(Kind::Expiring), settings)];
        let message = Telling { settings, shown, total: 1, is_follow_up: false }.message();
        assert_eq!(message.text, "Quarantine expiring in acme/shop: `tests.cart::test_total`");
        let blocks = json!(message.blocks).to_string();
        let page = format!("example/tests/{}|Test>", shown[0].test);
        for expected in
            ["<!subteam^S1>", "Owner `@acme/cart`", "Lease ends 2027-01-04", "*Next:* Fix", "Extend", &page]
        {
            assert!(blocks.contains(expected), "{expected} is not in {blocks}");
        }
    }

    #[test]
    fn any_text_stays_text_and_within_the_limits() {
        let (settings, mut rng) = (&settings(), fastrand::Rng::with_seed(4));
        let mut text = || hostile_text(&mut rng, 50) + &"x".repeat(400) + &hostile_text(&mut rng, 50);
        for news in
            [Kind::Proposed, Kind::Expiring, Kind::Broken].map(News::Of).into_iter().chain([News::Incident])
        {
            for total in [1, IN_FULL, SHOWN, 50_000] {
                let mut one = notice(news, settings);
                (one.name, one.reason, one.error, one.next_action) = (text(), text(), text(), text());
                (one.repo, one.owner, one.by) = (text().into(), Some(text().into()), Some(text().into()));
                (one.evidence, one.commit) = (vec![text(); 3], Some(text().into()));
                one.run.as_mut().unwrap().1 = text();
                let shown = &vec![one; total.min(SHOWN)];
                let Message { text, blocks } =
                    Telling { settings, shown, total, is_follow_up: false }.message();
                let all = json!(blocks).to_string();
                assert!(
                    blocks.len() <= 50 && all.chars().count() <= 12_900,
                    "{news:?} of {total}: {}",
                    all.len()
                );
                assert!(
                    blocks
                        .iter()
                        .filter_map(|it| it["text"]["text"].as_str())
                        .all(|it| it.chars().count() <= 3000)
                );
                let ours = |rest: &str| {
                    rest.starts_with("https://flakeline.ci.") || rest.starts_with("!subteam^S1>")
                };
                assert!(
                    all.split('<').skip(1).all(ours) && !text.contains('<') && !all.contains("``"),
                    "{all}"
                );
            }
        }
    }
}
