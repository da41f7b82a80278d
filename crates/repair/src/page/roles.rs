//! Works out roles, accessible names and visibility from tags and attributes, after the W3C's HTML mappings.

use foldhash::HashMap;

use super::{Id, MAX_LABEL_BYTES, Node, Page};
use crate::{pattern, squeeze};

const NAMED_BY_CONTENT: &[&str] = &[
    "button",
    "cell",
    "checkbox",
    "columnheader",
    "gridcell",
    "heading",
    "link",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
    "option",
    "radio",
    "row",
    "rowheader",
    "switch",
    "tab",
    "tooltip",
    "treeitem",
];
const INLINE: &[&str] = &[
    "a", "abbr", "b", "code", "em", "i", "img", "kbd", "label", "mark", "s", "small", "span", "strong",
    "sub", "sup", "svg", "time", "u",
];

/// Elements by id, and labels by the id that they are for.
#[derive(Default)]
struct Links {
    by_id: HashMap<String, Id>,
    labels: HashMap<String, Vec<Id>>,
}

impl Page {
    /// Completes a page that was built from a DOM snapshot.
    pub fn name_elements(&mut self) {
        let mut links = Links::default();
        for id in self.ids() {
            let node = &self[id];
            if let Some(own) = node.attribute("id") {
                links.by_id.entry(own.to_owned()).or_insert(id);
            }
            if let Some(target) = node.attribute("for").filter(|_| node.tag == "label") {
                links.labels.entry(target.to_owned()).or_default().push(id);
            }
            let folded = |parent: &Node| parent.tag == "details" && parent.attribute("open").is_none();
            let parent = node.parent.map(|parent| &self[parent]);
            let hidden = hides_itself(node)
                || parent.is_some_and(|it| it.hidden || folded(it) && node.tag != "summary");
            (self.nodes[id].role, self.nodes[id].hidden) = (role_of(node), hidden);
        }
        for id in self.ids() {
            let labels = self.labels_of(id, &links);
            self.nodes[id].name =
                if self[id].role.is_empty() { String::new() } else { self.name_of(id, &labels) };
            self.nodes[id].labels = labels;
        }
    }

    fn labels_of(&self, id: Id, links: &Links) -> Vec<String> {
        let node = &self[id];
        let referred = node.attribute("aria-labelledby").unwrap_or_default().split_whitespace();
        let mut labels: Vec<Id> = referred.filter_map(|other| links.by_id.get(other).copied()).collect();
        if labels.is_empty() {
            if let Some(label) = node.attribute("aria-label").filter(|label| !label.trim().is_empty()) {
                return vec![squeeze(label)];
            }
            if matches!(node.tag.as_str(), "input" | "select" | "textarea" | "button") {
                labels
                    .extend(node.attribute("id").and_then(|own| links.labels.get(own)).into_iter().flatten());
                let wraps =
                    |&outer: &Id| self[outer].tag == "label" && self[outer].attribute("for").is_none();
                labels.extend(self.ancestors(id).find(wraps));
            }
        }
        labels.into_iter().take(8).map(|label| self.content_of(label, id)).collect()
    }

    fn name_of(&self, id: Id, labels: &[String]) -> String {
        let node = &self[id];
        let attribute = |name| node.attribute(name).map(squeeze);
        let caption =
            || self.children(id).find(|&child| matches!(self[child].tag.as_str(), "legend" | "caption"));
        let own = || match (node.tag.as_str(), node.role.as_str()) {
            ("input", "button") => {
                attribute("value").or_else(|| attribute("alt")).or_else(|| match node.attribute("type") {
                    Some("submit") => Some("Submit".to_owned()),
                    Some("reset") => Some("Reset".to_owned()),
                    _ => None,
                })
            }
            ("img", _) => attribute("alt"),
            ("fieldset" | "table", _) => caption().map(|caption| self.content_of(caption, id)),
            (_, role) => NAMED_BY_CONTENT.contains(&role).then(|| self.content_of(id, id)),
        };
        let given = |name: &String| !name.is_empty();
        let name = Some(labels.join(" ")).filter(given).or_else(|| own().filter(given));
        name.or_else(|| attribute("title")).or_else(|| attribute("placeholder")).unwrap_or_default()
    }

    /// The text of `id` as it is read aloud, leaving out the control that it labels.
    fn content_of(&self, id: Id, labelled: Id) -> String {
        let mut content = String::new();
        self.read_aloud(id, labelled, &mut content);
        squeeze(&content)
    }

    fn read_aloud(&self, id: Id, labelled: Id, content: &mut String) {
        let mut from = self[id].text.start;
        let is_full = |content: &String| content.len() > 8 * MAX_LABEL_BYTES;
        for child in self.children(id) {
            if is_full(content) {
                return;
            }
            let node = &self[child];
            content.extend(self.text[from..node.text.start].chars().take(8 * MAX_LABEL_BYTES));
            from = node.text.end;
            if child == labelled || node.hidden && !self[id].hidden {
                continue;
            }
            let gap = if INLINE.contains(&node.tag.as_str()) { "" } else { " " };
            *content += gap;
            match node.attribute("aria-label").or(node.attribute("alt")) {
                Some(label) => *content += label,
                None => self.read_aloud(child, labelled, content),
            }
            *content += gap;
        }
        content.extend(self.text[from..self[id].text.end].chars().take(8 * MAX_LABEL_BYTES));
    }
}

fn hides_itself(node: &Node) -> bool {
    let style = node.attribute("style").unwrap_or_default();
    node.attribute("hidden").is_some()
        || node.attribute("aria-hidden") == Some("true")
        || node.tag == "input" && node.attribute("type") == Some("hidden")
        || node.tag == "dialog" && node.attribute("open").is_none()
        || !style.is_empty() && pattern!(r"display\s*:\s*none|visibility\s*:\s*hidden").is_match(style)
}

fn role_of(node: &Node) -> String {
    let has = |name| node.attribute(name).is_some();
    let is_named = has("aria-label") || has("aria-labelledby");
    let implicit = match node.tag.as_str() {
        "a" | "area" if has("href") => "link",
        "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => "heading",
        "input" => match node.attribute("type").unwrap_or_default().to_ascii_lowercase().as_str() {
            "button" | "submit" | "reset" | "image" | "file" => "button",
            "checkbox" => "checkbox",
            "radio" => "radio",
            "range" => "slider",
            "number" => "spinbutton",
            "hidden" => "",
            _ if has("list") => "combobox",
            "search" => "searchbox",
            _ => "textbox",
        },
        "select" if has("multiple") => "listbox",
        "select" => "combobox",
        "textarea" => "textbox",
        "img" if node.attribute("alt") != Some("") => "img",
        "form" if is_named => "form",
        "section" if is_named => "region",
        "th" if node.attribute("scope") == Some("row") => "rowheader",
        "th" => "columnheader",
        "td" => "cell",
        "tr" => "row",
        "ul" | "ol" | "menu" => "list",
        "li" => "listitem",
        "p" => "paragraph",
        "nav" => "navigation",
        "header" => "banner",
        "footer" => "contentinfo",
        "aside" => "complementary",
        "fieldset" | "details" => "group",
        "output" => "status",
        "progress" => "progressbar",
        tag @ ("article" | "button" | "dialog" | "figure" | "main" | "option" | "search" | "table") => tag,
        _ => "",
    };
    match node.attribute("role").and_then(|roles| roles.split_whitespace().next()) {
        Some("none" | "presentation") => String::new(),
        explicit => explicit.unwrap_or(implicit).to_owned(),
    }
}
