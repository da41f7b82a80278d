//! A trace's DOM snapshots. Each is a tree of `[tag, attributes, children…]`, text, and `[[back, node]]`, which
//! stands for a node of an earlier snapshot of the same frame, numbered children first.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::page::{Id, MAX_DEPTH, Page};

const TARGET: &str = "__playwright_target__";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    call_id: String,
    /// From format 9. Before that, the name starts with it.
    #[serde(alias = "snapshotName")]
    phase: Option<String>,
    frame_id: String,
    pub frame_url: String,
    #[serde(default)]
    is_main_frame: bool,
    html: Box<RawValue>,
    /// Most snapshots are never looked at, so they are parsed when needed.
    #[serde(skip)]
    parts: OnceCell<Option<Vec<Part>>>,
}

/// A node in the order in which references count them.
enum Part {
    Text(String),
    Element { tag: String, attributes: Vec<(String, String)>, children: Vec<Child> },
}

#[derive(Clone, Copy)]
struct Child {
    back: usize,
    part: usize,
}

impl Snapshot {
    pub fn is_after(&self) -> bool {
        self.phase.as_deref().is_some_and(|phase| phase.starts_with("after"))
    }

    /// Ends with one more part, whose only child is the root.
    fn parts(&self) -> Option<&[Part]> {
        let parse = || {
            let mut parts = Vec::new();
            let root = flatten(serde_json::from_str(self.html.get()).ok()?, &mut parts)?;
            parts.push(Part::Element { tag: String::new(), attributes: Vec::new(), children: vec![root] });
            Some(parts)
        };
        self.parts.get_or_init(parse).as_deref()
    }
}

fn flatten(node: Value, parts: &mut Vec<Part>) -> Option<Child> {
    let part = match node {
        Value::String(text) => Part::Text(text),
        Value::Array(items) => {
            let mut items = items.into_iter();
            let tag = match items.next()? {
                Value::String(tag) => tag,
                reference => {
                    return serde_json::from_value(reference).ok().map(|(back, part)| Child { back, part });
                }
            };
            let attributes = match items.next() {
                Some(Value::Object(all)) => all
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value.as_str()?.to_owned())))
                    .collect(),
                _ => Vec::new(),
            };
            let children = items.map(|child| flatten(child, parts)).collect::<Option<_>>()?;
            Part::Element { tag, attributes, children }
        }
        _ => return None,
    };
    parts.push(part);
    Some(Child { back: 0, part: parts.len() - 1 })
}

/// A frame, and a place among its snapshots.
pub type Moment = (usize, usize);

#[derive(Default)]
pub struct Snapshots {
    frames: Vec<Vec<Snapshot>>,
    frame_numbers: HashMap<String, usize>,
    /// Each call's snapshots, oldest first.
    of_call: HashMap<String, Vec<Moment>>,
}

impl std::ops::Index<Moment> for Snapshots {
    type Output = Snapshot;

    fn index(&self, (frame, index): Moment) -> &Snapshot {
        &self.frames[frame][index]
    }
}

impl Snapshots {
    pub fn add(&mut self, snapshot: Snapshot) {
        let frame = *self.frame_numbers.entry(snapshot.frame_id.clone()).or_insert(self.frames.len());
        if frame == self.frames.len() {
            self.frames.push(Vec::new());
        }
        self.of_call.entry(snapshot.call_id.clone()).or_default().push((frame, self.frames[frame].len()));
        self.frames[frame].push(snapshot);
    }

    /// The main frame's snapshots during a call, oldest first.
    pub fn during(&self, call: &str) -> impl DoubleEndedIterator<Item = Moment> {
        self.of_call.get(call).into_iter().flatten().copied().filter(|&moment| self[moment].is_main_frame)
    }

    /// The page with its frames' documents in place, and the element that the call acted on.
    /// None when it is damaged or past the limits.
    pub fn page(&self, moment: Moment, test_id_attribute: &str) -> Option<(Page, Option<Id>)> {
        let mut page = Page::default();
        page.test_id_attribute = Some(test_id_attribute.to_owned());
        page.open("", Vec::new())?;
        self.add_document(&mut page, moment, 0)?;
        page.close();
        page.name_elements();
        // Before format 9, marks of earlier calls stay on, each with its call's id.
        let is_target = |&id: &Id| {
            page[id].attribute(TARGET).is_some_and(|call| call.is_empty() || call == self[moment].call_id)
        };
        let target = page.ids().find(is_target);
        Some((page, target))
    }

    fn add_document(&self, page: &mut Page, moment: Moment, depth: usize) -> Option<()> {
        let Part::Element { children, .. } = self[moment].parts()?.last()? else { return None };
        self.add_node(page, moment, moment.1, children[0], depth)
    }

    fn add_node(
        &self,
        page: &mut Page,
        moment: Moment,
        from: usize,
        child: Child,
        depth: usize,
    ) -> Option<()> {
        let from = from.checked_sub(child.back).filter(|_| depth < MAX_DEPTH)?;
        let (tag, attributes, children) = match self[(moment.0, from)].parts()?.get(child.part)? {
            Part::Text(text) => return page.write(text),
            Part::Element { tag, attributes, children } => (tag.to_ascii_lowercase(), attributes, children),
        };
        let attribute =
            |wanted: &str| attributes.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        // Playwright looks through open shadow roots, and never into these.
        let is_shadow = attribute("__playwright_shadow_root_").is_some();
        if !is_shadow && matches!(tag.as_str(), "head" | "style" | "script" | "noscript" | "template") {
            return Some(());
        }
        if !is_shadow {
            page.open(&tag, attributes.clone())?;
        }
        children.iter().try_for_each(|&child| self.add_node(page, moment, from, child, depth + 1))?;
        if let Some(inner) =
            attribute("src").filter(|_| tag == "iframe").and_then(|src| self.framed(moment, src))
        {
            self.add_document(page, inner, depth + 1)?;
        }
        if !is_shadow {
            page.close();
        }
        Some(())
    }

    /// The snapshot of the frame that `src` names, taken with `moment`.
    fn framed(&self, moment: Moment, src: &str) -> Option<Moment> {
        let frame = *self.frame_numbers.get(src.strip_prefix("/snapshot/")?)?;
        let taken_with = |other: &Moment| other.0 == frame && self[*other].phase == self[moment].phase;
        self.of_call.get(&self[moment].call_id)?.iter().copied().find(taken_with)
    }
}
