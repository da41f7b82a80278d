//! What Slack requires of a message's blocks.

use std::collections::HashSet;

use serde_json::Value;

use super::server::text;

/// Slack refuses blocks of about so many characters in all.
const MAX_CHARS: usize = 13_000;

type Checked = Result<(), String>;

fn require(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn fits(value: &Value, limit: usize, what: &str) -> Checked {
    let length = text(value).encode_utf16().count();
    require((1..=limit).contains(&length), &format!("{what} must have 1 to {limit} characters, not {length}"))
}

fn plain(object: &Value, limit: usize, what: &str) -> Checked {
    require(object["type"] == "plain_text", &format!("{what} must be plain text"))?;
    fits(&object["text"], limit, what)
}

fn are_unique<'a>(values: impl Iterator<Item = &'a Value>, key: &str) -> Checked {
    let mut seen = HashSet::new();
    let mut ids = values.filter_map(|value| value[key].as_str());
    require(ids.all(|id| id.len() <= 255 && seen.insert(id)), &format!("a {key} is repeated or too long"))
}

pub fn check(blocks: &Value) -> Checked {
    require(list(blocks).len() <= 50, "no more than 50 blocks")?;
    require(blocks.to_string().chars().count() <= MAX_CHARS, "the blocks are too long")?;
    are_unique(list(blocks).iter(), "block_id")?;
    list(blocks).iter().try_for_each(check_block)
}

fn check_block(block: &Value) -> Checked {
    let elements = list(&block["elements"]);
    match text(&block["type"]) {
        "divider" => Ok(()),
        "header" => plain(&block["text"], 150, "a header"),
        "section" => {
            let fields = list(&block["fields"]);
            require(fields.len() <= 10, "no more than 10 fields")?;
            fields.iter().try_for_each(|field| fits(&field["text"], 2000, "a field"))?;
            if fields.is_empty() || block["text"].is_object() {
                fits(&block["text"]["text"], 3000, "a section")?;
            }
            block.get("accessory").map_or(Ok(()), check_element)
        }
        "context" => {
            require((1..=10).contains(&elements.len()), "a context has 1 to 10 elements")?;
            elements.iter().try_for_each(|element| fits(&element["text"], 3000, "a context"))
        }
        "actions" => {
            require((1..=25).contains(&elements.len()), "an actions block has 1 to 25 elements")?;
            are_unique(elements.iter(), "action_id")?;
            elements.iter().try_for_each(check_element)
        }
        "input" => plain(&block["label"], 2000, "a label").and_then(|()| check_element(&block["element"])),
        other => Err(format!("unknown block {other}")),
    }
}

fn check_element(element: &Value) -> Checked {
    if let Some(confirm) = element.get("confirm") {
        plain(&confirm["title"], 100, "a dialog's title")?;
        fits(&confirm["text"]["text"], 300, "a dialog's text")?;
        plain(&confirm["confirm"], 30, "a dialog's button")?;
        plain(&confirm["deny"], 30, "a dialog's button")?;
    }
    match text(&element["type"]) {
        "button" => {
            plain(&element["text"], 75, "a button").and_then(|()| fits(&element["value"], 2000, "a value"))
        }
        "overflow" => {
            let options = list(&element["options"]);
            require((1..=5).contains(&options.len()), "an overflow menu has 1 to 5 options")?;
            are_unique(options.iter(), "value")?;
            options.iter().try_for_each(|option| {
                plain(&option["text"], 75, "an option").and_then(|()| fits(&option["value"], 150, "a value"))
            })
        }
        "plain_text_input" => element.get("placeholder").map_or(Ok(()), |it| plain(it, 150, "a placeholder")),
        other => Err(format!("unknown element {other}")),
    }
}

/// Every object in `value`, itself included, outermost first.
pub fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        Value::Object(fields) => [value].into_iter().chain(fields.values().flat_map(objects)).collect(),
        _ => Vec::new(),
    }
}
