//! A page at one moment, from a trace's DOM snapshot or from an accessibility snapshot.

mod aria;
mod query;
mod roles;

use std::ops::Range;

pub use query::Scope;

/// The most elements, and the deepest nesting, of a page that is looked into.
pub const MAX_NODES: usize = 200_000;
pub const MAX_DEPTH: usize = 256;
const MAX_TEXT_BYTES: usize = 16 << 20;
/// Longer text is no element's label.
const MAX_LABEL_BYTES: usize = 160;

/// An element's place in document order.
pub type Id = usize;

#[derive(Clone, Debug, Default)]
pub struct Page {
    nodes: Vec<Node>,
    /// All of the page's text, with white space squeezed.
    text: String,
    open: Vec<Id>,
    /// None for an accessibility snapshot, which has no tags or attributes to match.
    pub test_id_attribute: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub tag: String,
    pub attributes: Vec<(String, String)>,
    pub parent: Option<Id>,
    pub previous_sibling: Option<Id>,
    last_child: Option<Id>,
    /// One past its last descendant.
    pub end: Id,
    text: Range<usize>,
    pub role: String,
    /// Its accessible name.
    pub name: String,
    /// What `getByLabel` knows it by.
    pub labels: Vec<String>,
    pub hidden: bool,
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn is_disabled(&self) -> bool {
        self.attribute("disabled").is_some() || self.attribute("aria-disabled") == Some("true")
    }

    pub fn is_control(&self) -> bool {
        is_pressed(&self.role) || is_filled(&self.role) || is_chosen(&self.role)
    }
}

pub fn is_pressed(role: &str) -> bool {
    matches!(role, "button" | "link" | "menuitem" | "tab" | "option" | "treeitem")
}

pub fn is_filled(role: &str) -> bool {
    matches!(role, "textbox" | "searchbox" | "spinbutton" | "combobox" | "listbox" | "slider")
}

pub fn is_chosen(role: &str) -> bool {
    matches!(role, "checkbox" | "radio" | "switch" | "menuitemcheckbox" | "menuitemradio")
}

impl std::ops::Index<Id> for Page {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Page {
    /// Starts an element inside the open one. None past the limits.
    pub fn open(&mut self, tag: &str, attributes: Vec<(String, String)>) -> Option<Id> {
        let (id, parent) = (self.nodes.len(), self.open.last().copied());
        if id == MAX_NODES || self.open.len() == MAX_DEPTH {
            return None;
        }
        let previous_sibling = parent.and_then(|parent| self.nodes[parent].last_child.replace(id));
        let (tag, text) = (tag.to_ascii_lowercase(), self.text.len()..self.text.len());
        self.nodes.push(Node { tag, attributes, parent, previous_sibling, text, ..Node::default() });
        self.open.push(id);
        Some(id)
    }

    pub fn write(&mut self, text: &str) -> Option<()> {
        for letter in text.chars() {
            if !letter.is_whitespace() {
                self.text.push(letter);
            } else if !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        }
        (self.text.len() <= MAX_TEXT_BYTES).then_some(())
    }

    pub fn close(&mut self) {
        let Some(id) = self.open.pop() else { return };
        self.nodes[id].end = self.nodes.len();
        self.nodes[id].text.end = self.text.len();
    }

    pub fn ids(&self) -> Range<Id> {
        0..self.nodes.len()
    }

    pub fn text_of(&self, id: Id) -> &str {
        self.text[self[id].text.clone()].trim()
    }

    /// What a person would call it: its name, or else its text when that is short.
    pub fn label_of(&self, id: Id) -> &str {
        let label = if self[id].name.is_empty() && !self[id].is_control() {
            self.text_of(id)
        } else {
            &self[id].name
        };
        if label.len() <= MAX_LABEL_BYTES { label } else { "" }
    }

    /// Its role, or without one its tag.
    pub fn kind_of(&self, id: Id) -> &str {
        if self[id].role.is_empty() { &self[id].tag } else { &self[id].role }
    }

    pub fn test_id_of(&self, id: Id) -> Option<&str> {
        self[id].attribute(self.test_id_attribute.as_deref()?)
    }

    pub fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self[id].parent, |&id| self[id].parent)
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        let inside = move |child: &Id| *child < self[id].end;
        std::iter::successors(Some(id + 1).filter(inside), move |&child| Some(self[child].end).filter(inside))
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn holds(&self, outer: Id, inner: Id) -> bool {
        (outer..self[outer].end).contains(&inner)
    }

    /// Whether the page says that it has not finished loading.
    pub fn is_loading(&self) -> bool {
        let says_so =
            crate::pattern!(r"(?i)^(?:(?:loading|fetching|please wait)\b.{0,40}|\w+ing(?:…|\.\.\.))$");
        self.ids()
            .filter(|&id| !self[id].hidden)
            .any(|id| self[id].attribute("aria-busy") == Some("true") || says_so.is_match(self.label_of(id)))
    }

    /// A DOM snapshot has no computed styles, so `seen` tells which controls a style sheet hides.
    pub fn hide_unseen(&mut self, seen: &Page) {
        let shown: foldhash::HashSet<_> = seen.nodes.iter().map(|node| (&node.role, &node.name)).collect();
        let mut surplus = foldhash::HashMap::<String, isize>::default();
        for (page, sign) in [(&*self, 1), (seen, -1)] {
            for node in page.nodes.iter().filter(|node| node.is_control() && !node.hidden) {
                *surplus.entry(node.role.clone()).or_default() += sign;
            }
        }
        for id in self.ids().filter(|&id| self[id].is_control()).collect::<Vec<_>>() {
            let in_frame = self.ancestors(id).any(|ancestor| self[ancestor].tag == "iframe");
            let node = &mut self.nodes[id];
            let is_extra = surplus.get(&node.role).is_some_and(|&surplus| surplus > 0);
            node.hidden |= is_extra && !in_frame && !shown.contains(&(&node.role, &node.name));
        }
    }

    /// Whether `later` shows controls that this page has no room for.
    pub fn lags(&self, later: &Page) -> bool {
        let controls =
            |page: &Page| page.nodes.iter().filter(|node| node.is_control() && !node.hidden).count();
        controls(self) < controls(later)
    }
}
