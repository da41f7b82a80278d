//! The buttons under a message, and what a press of one asks for.

use flakeline_core::api::Opinion;
use flakeline_core::lease::command::Action;
use flakeline_core::transition::Kind;
use serde_json::{Value, json};

use super::notice::{News, Notice};

/// Names both the block and the field in which a reason may be typed.
pub const REASON: &str = "reason";

/// What a button does, by the word that starts its value.
pub const ACTIONS: [(Action, &str); 5] = [
    (Action::Approve, "Approve"),
    (Action::Decline, "Decline"),
    (Action::Extend, "Extend"),
    (Action::Release, "Release"),
    (Action::Reject, "Reject"),
];

pub fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": text})
}

/// The likeliest first.
pub fn offered(notice: &Notice) -> Vec<Action> {
    let mut actions = match notice.news {
        News::Of(Kind::Proposed) => vec![Action::Approve, Action::Decline, Action::Reject],
        News::Of(Kind::Expiring | Kind::Escalated) => vec![Action::Extend, Action::Release, Action::Reject],
        News::Of(Kind::Expired | Kind::Overdue) => vec![Action::Reject],
        _ => Vec::new(),
    };
    actions.retain(|&action| action != Action::Extend || notice.may_extend);
    actions
}

/// Its value names the version of the lease that the message is about, so a stale button does nothing.
pub fn decision(action: Action, notice: &Notice) -> Value {
    let word = ACTIONS.iter().find(|(known, _)| *known == action).map_or("", |(_, word)| word);
    let value = format!("{word} {} {}", notice.test, notice.lease_version);
    let mut button =
        json!({"type": "button", "action_id": word.to_lowercase(), "text": plain(word), "value": value});
    match action {
        Action::Approve | Action::Extend => button["style"] = "primary".into(),
        Action::Reject => {
            button["style"] = "danger".into();
            button["confirm"] = json!({
                "title": plain("Reject this test?"),
                "text": plain("It goes on the skip list, and blocks if it still runs and fails."),
                "confirm": plain("Reject"),
                "deny": plain("Keep"),
            });
        }
        _ => {}
    }
    button
}

pub fn feedback(notice: &Notice) -> [Value; 3] {
    let choice = |opinion: Opinion, label| json!({"text": plain(label), "value": format!("{opinion} {} {}", notice.test, notice.event)});
    let button = |opinion: Opinion, label| {
        let mut button = choice(opinion, label);
        (button["type"], button["action_id"]) = ("button".into(), opinion.name().into());
        button
    };
    let others = [
        choice(Opinion::MissingEvidence, "Evidence is missing"),
        choice(Opinion::KnownIssue, "Known issue"),
        choice(Opinion::NeedsOwner, "Needs an owner"),
    ];
    let menu = json!({"type": "overflow", "action_id": "feedback", "options": others});
    [button(Opinion::Correct, "Right label"), button(Opinion::WrongLabel, "Wrong label"), menu]
}

pub fn reason_field() -> Value {
    let element = json!({"type": "plain_text_input", "action_id": REASON, "max_length": 500});
    json!({"type": "input", "block_id": REASON, "optional": true, "label": plain("Reason, for the audit trail"), "element": element})
}
