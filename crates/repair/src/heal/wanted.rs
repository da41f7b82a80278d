//! What a locator that matches nothing was asking for, and how well an element answers to that alone.

use super::words::{Likeness, Words, split};
use crate::locator::{Pattern, Source, Step};
use crate::page::{self, Id, Page};
use crate::pattern;

/// Attributes that developers name elements by. Any `data-` attribute with `test`, `qa` or `cy` is one too.
const IDENTIFIERS: &[&str] = &["id", "name", "placeholder", "title", "alt", "aria-label", "href"];

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    words: Words,
    /// The words are what the element says, rather than what developers call it.
    pub by_text: bool,
    by_class: bool,
    /// The role that was asked for, or that the locator or the action implies.
    role: Option<String>,
    /// What a selector said of the element's ancestors.
    within: Vec<Words>,
    /// The test acts on it, rather than checking it.
    pub acted_on: bool,
}

impl Wanted {
    /// `steps` is a query, perhaps with a filter. `action` is None for a container of the element.
    pub fn of(steps: &[Step], action: Option<&str>) -> Wanted {
        let mut wanted = Wanted {
            acted_on: action.is_some_and(|it| {
                !matches!(it, "expect" | "waitFor" | "waitForSelector" | "textContent" | "innerText")
            }),
            ..Wanted::default()
        };
        for step in steps {
            match step {
                Step::TestId(id) => wanted.identify(&words_in(id)),
                Step::Role { role, name, .. } => {
                    wanted.role = Some(role.clone());
                    name.iter().for_each(|name| wanted.quote(&words_in(name)));
                }
                Step::By(source, text) => {
                    wanted.role = (*source == Source::Placeholder).then(|| "textbox".to_owned());
                    wanted.quote(&words_in(text));
                }
                Step::HasText(text) => wanted.quote(&words_in(text)),
                Step::Selector(selector) => wanted.read_selector(selector),
                _ => {}
            }
        }
        let implied = match action.unwrap_or_default() {
            "fill" | "type" | "pressSequentially" | "clear" => Some("textbox"),
            "selectOption" => Some("combobox"),
            "check" | "uncheck" | "setChecked" => Some("checkbox"),
            _ => None,
        };
        wanted.role = wanted.role.or(implied.map(str::to_owned));
        wanted
    }

    fn quote(&mut self, text: &str) {
        (self.words, self.by_text) = (Words::of(text), true);
    }

    fn identify(&mut self, identifier: &str) {
        self.words = Words::of(identifier);
        let implied =
            split(identifier).into_iter().find_map(|word| role_called(&word).filter(|_| word.len() > 1));
        self.role = self.role.take().or(implied.map(str::to_owned));
    }

    fn read_selector(&mut self, selector: &str) {
        // What stands at a position cannot be told from what stood there before.
        if pattern!(r":nth-|:(?:first|last)-|\[\d+\]|last\(\)|[+~] ").is_match(selector) {
            return;
        }
        if let Some(text) = selector.strip_prefix("text=") {
            return self.quote(text);
        }
        let compounds = pattern!(r#"(?:[^\s>/"'\[(]|"[^"]*"|'[^']*'|\[[^\]]*\]|\([^)]*\))+"#);
        let mut compounds: Vec<_> =
            compounds.find_iter(selector.trim_start_matches("xpath=")).map(|it| it.as_str()).collect();
        let Some(last) = compounds.pop() else { return };
        self.within = compounds
            .into_iter()
            .map(|it| Words::of(&identifiers_in(it)))
            .filter(|it| !it.is_empty())
            .collect();
        let tag = pattern!("^[a-z]+").find(last).map_or("", |tag| tag.as_str());
        self.role = role_called(tag).filter(|_| tag != "input").map(str::to_owned);
        match pattern!(r#"text(?:-is)?\(\)?\s*[=,]?\s*["']([^"']*)|(?:\.|space\(\))\s*[=,]\s*["']([^"']*)"#)
            .captures(last)
        {
            Some(found) => self.quote(found.get(1).or(found.get(2)).map_or("", |text| text.as_str())),
            None => {
                self.by_class = last.contains('.') || last.contains("class");
                self.identify(&identifiers_in(last));
            }
        }
    }

    /// Whether the locator said anything that an element could be known by.
    pub fn has_clues(&self) -> bool {
        !self.words.is_empty()
    }

    /// Whether the test could do with this element what it did with the wanted one.
    pub fn admits(&self, page: &Page, id: Id) -> bool {
        let node = &page[id];
        let is_usable = !(self.acted_on && node.is_disabled());
        !node.hidden && is_usable && self.role.as_deref().is_none_or(|role| is_same_family(role, &node.role))
    }

    /// How well the element answers to the locator's own words, from 0 for not at all to 80.
    pub fn score(&self, page: &Page, id: Id) -> u8 {
        let node = &page[id];
        let is_landmark = |id: Id| matches!(page[id].role.as_str(), "navigation" | "banner" | "contentinfo");
        // A site's menus repeat the words of buttons that do the work.
        let is_in_menu = node.role == "link" && page.ancestors(id).any(is_landmark);
        let is_other_role = self.role.as_ref().is_some_and(|role| *role != node.role);
        let is_inert = self.acted_on && !node.is_control() && node.attribute("onclick").is_none();
        // Of an element and a wrapper that shows the same, only the innermost or the control counts.
        let is_shown_by = |other: Id| page.text_of(other) == page.text_of(id);
        let is_echo = !node.is_control()
            && (page.children(id).any(is_shown_by) || node.parent.is_some_and(|it| page[it].is_control()));
        let label = Words::of(page.label_of(id));
        let names = identifiers_of(page, id, self.by_class).map(|(_, value)| Words::of(value));
        let names: Vec<_> = names.collect();
        if !self.has_clues() || is_in_menu && is_other_role || !self.is_within(page, id) {
            return 0;
        }
        let by_name = names.iter().map(|name| self.words.compare(name)).max().unwrap_or(Likeness::Unrelated);
        let speaks = !is_echo && !is_inert && (self.by_text || node.is_control());
        let by_label = if speaks { self.words.compare(&label) } else { Likeness::Unrelated };
        let is_contrary = by_label == Likeness::Contrary && self.by_text
            || speaks && self.words.has_verb() && label.does_other_than(&self.words);
        // What a checked element says is the very thing that the test checks.
        let must_say_it = self.by_text && !self.acted_on && !node.is_control();
        match (by_label, by_name) {
            _ if is_contrary || is_inert && (self.role.is_some() || self.by_text) => 0,
            (Likeness::Same, _) if is_in_menu && self.role.is_none() => 0,
            (Likeness::Same, _) => 80 - 10 * u8::from(is_other_role),
            _ if must_say_it || is_in_menu && self.role.is_none() => 0,
            (_, Likeness::Same) if !self.by_text || node.is_control() && !is_other_role => {
                75 - 20 * u8::from(is_inert)
            }
            _ if is_other_role && !page::is_filled(&node.role) || is_inert => 0,
            (Likeness::Wider, _) if self.by_text && !label.does_other_than(&self.words) => 60,
            // A longer identifier is the same element's only if the label does not have the further words too.
            (_, Likeness::Wider) if !self.by_text && by_label != Likeness::Wider && !self.by_class => 55,
            (Likeness::Narrower, _)
                if self.words.is_covered_by(&[context_of(page, id), names, vec![label]].concat()) =>
            {
                55
            }
            _ => 0,
        }
    }

    fn is_within(&self, page: &Page, id: Id) -> bool {
        self.within.iter().all(|wanted| {
            let mut names = page.ancestors(id).flat_map(|ancestor| identifiers_of(page, ancestor, true));
            names.any(|(_, name)| wanted.compare(&Words::of(name)) >= Likeness::Wider)
        })
    }
}

pub fn is_same_family(a: &str, b: &str) -> bool {
    a == b || [page::is_pressed, page::is_filled, page::is_chosen].iter().any(|is| is(a) && is(b))
}

pub fn identifiers_of(page: &Page, id: Id, with_classes: bool) -> impl Iterator<Item = (&str, &str)> {
    let all = page[id].attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let names = all.filter(move |(name, value)| {
        let is_for_tests = page.test_id_attribute.as_deref() == Some(name)
            || pattern!("^data-(?:test|qa|cy)").is_match(name);
        (IDENTIFIERS.contains(name) || is_for_tests) && !matches!(*value, "" | "#")
    });
    let classes = page[id].attribute("class").filter(|_| with_classes).unwrap_or_default().split_whitespace();
    names.chain(classes.map(|class| ("class", class)))
}

/// What stands right beside an element, when it has few neighbours: a field beside its button.
fn context_of(page: &Page, id: Id) -> Vec<Words> {
    let Some(parent) = page[id].parent.filter(|&parent| page[parent].end - parent <= 8) else {
        return Vec::new();
    };
    let around =
        (parent..page[parent].end).filter(|&other| other == parent || page::is_filled(&page[other].role));
    let texts = around.flat_map(|other| {
        identifiers_of(page, other, false).map(|(_, it)| it).chain([page[other].name.as_str()])
    });
    texts.map(Words::of).collect()
}

fn role_called(word: &str) -> Option<&'static str> {
    match word {
        "button" | "btn" => Some("button"),
        "a" | "link" => Some("link"),
        "input" | "textarea" => Some("textbox"),
        "checkbox" => Some("checkbox"),
        _ => None,
    }
}

fn words_in(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Regex { source, .. } => {
            pattern!(r"\\[a-zA-Z]|\{[0-9,]*\}").replace_all(source, " ").into_owned()
        }
        _ => pattern.text().to_owned(),
    }
}

/// The id, or else the attributes' values, or else the last class, of one part of a selector.
fn identifiers_in(compound: &str) -> String {
    let patterns = [
        pattern!(r"#([\w-]+)"),
        pattern!(
            r#"\b(?:data-[\w-]+|id|name|class|href|placeholder|title|alt|aria-label)\s*[*^$~|]?[=,]\s*["']?([^"'\]]+)"#
        ),
        pattern!(r"\.([\w-]+)"),
    ];
    let found = patterns.into_iter().find_map(|pattern| pattern.captures_iter(compound).last());
    found.map(|found| found[1].to_owned()).unwrap_or_default()
}
