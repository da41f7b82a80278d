//! Which elements a locator matches, as Playwright would find them.

use simplecss::{AttributeOperator, PseudoClass};

use super::{Id, Node, Page};
use crate::locator::{Pattern, Source, Step};
use crate::pattern;

/// The elements that a locator has found so far, in document order.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub found: Vec<Id>,
    /// They are frames, and the next step looks into their documents.
    entered: bool,
}

impl Scope {
    pub fn whole_page() -> Scope {
        Scope::of(vec![0])
    }

    pub fn of(found: Vec<Id>) -> Scope {
        Scope { found, entered: false }
    }
}

impl Page {
    /// None when a step cannot be judged on this page.
    pub fn find(&self, scope: &Scope, steps: &[Step]) -> Option<Scope> {
        steps.iter().try_fold(scope.clone(), |scope, step| self.take_step(scope, step))
    }

    /// The elements that a query in `scope` looks at.
    pub fn inside(&self, scope: &Scope) -> Vec<Id> {
        let mut inside = Vec::new();
        for &root in scope.found.iter().filter(|&&root| scope.entered || self[root].tag != "iframe") {
            let mut id = root + 1;
            if inside.last().is_some_and(|&last| last >= root) {
                continue;
            }
            while id < self[root].end {
                inside.push(id);
                id = if self[id].tag == "iframe" { self[id].end } else { id + 1 };
            }
        }
        inside
    }

    fn take_step(&self, scope: Scope, step: &Step) -> Option<Scope> {
        let query =
            |wanted: &dyn Fn(Id) -> bool| self.inside(&scope).into_iter().filter(|&id| wanted(id)).collect();
        Some(Scope::of(match step {
            Step::TestId(pattern) => {
                let (attribute, matches) = (self.test_id_attribute.as_deref()?, pattern.matcher()?);
                query(&|id| self[id].attribute(attribute).is_some_and(&matches))
            }
            Step::Role { role, name, states } => {
                let matches = name.as_ref().unwrap_or(&Pattern::Part(String::new())).matcher()?;
                let level = match states.as_slice() {
                    [] => None,
                    [(state, level)] if state == "level" => Some(level.as_str()),
                    _ => return None,
                };
                query(&|id| {
                    let node = &self[id];
                    let is_level = level.is_none() || level == level_of(node);
                    node.role == *role && !node.hidden && is_level && matches(&node.name)
                })
            }
            Step::By(source, pattern) => {
                let matches = pattern.matcher()?;
                query(&|id| self.has_text(id, *source, &matches))
            }
            Step::Selector(selector) => return self.select(scope, selector),
            Step::HasText(pattern) => {
                let matches = pattern.matcher()?;
                scope.found.iter().copied().filter(|&id| matches(self.text_of(id))).collect()
            }
            Step::Nth(index) => {
                let from_start =
                    if *index < 0 { scope.found.len() as i64 + i64::from(*index) } else { i64::from(*index) };
                Vec::from_iter(
                    usize::try_from(from_start).ok().and_then(|index| scope.found.get(index).copied()),
                )
            }
            Step::ContentFrame => return Some(Scope { entered: true, ..scope }),
            Step::Other(_) => return None,
        }))
    }

    fn has_text(&self, id: Id, source: Source, matches: &dyn Fn(&str) -> bool) -> bool {
        let node = &self[id];
        // An accessibility snapshot only has the name that an attribute gave.
        let attribute =
            |name| node.attribute(name).or(self.test_id_attribute.is_none().then_some(&node.name));
        match source {
            Source::Text if node.tag == "input" => {
                node.role == "button" && node.attribute("value").is_some_and(matches)
            }
            Source::Text => {
                matches(self.text_of(id)) && !self.children(id).any(|child| matches(self.text_of(child)))
            }
            Source::Label => node.labels.iter().any(|label| matches(label)),
            Source::Placeholder => {
                super::is_filled(&node.role) && attribute("placeholder").is_some_and(matches)
            }
            Source::AltText => attribute("alt").is_some_and(matches),
            Source::Title => attribute("title").is_some_and(matches),
        }
    }

    /// Plain CSS, with Playwright's `text=` engine and a closing `:has-text()`.
    fn select(&self, scope: Scope, selector: &str) -> Option<Scope> {
        if let Some(text) =
            selector.strip_prefix("text=").filter(|text| !text.starts_with('/') && !text.contains(">>"))
        {
            let exact = text.strip_prefix(['"', '\'']).and_then(|text| text.strip_suffix(['"', '\'']));
            let pattern = exact.map_or(Pattern::Part(text.into()), |text| Pattern::Exact(text.into()));
            return self.take_step(scope, &Step::By(Source::Text, pattern));
        }
        if let Some(found) = pattern!(r#"^(.*\S):has-text\(["']([^"']*)["']\)$"#).captures(selector) {
            let steps = [Step::Selector(found[1].into()), Step::HasText(Pattern::Part(found[2].into()))];
            return self.find(&scope, &steps);
        }
        self.test_id_attribute.as_ref()?;
        // The parser stops at a comma without saying so.
        let css = Some(selector.strip_prefix("css=").unwrap_or(selector)).filter(|css| !css.contains(','))?;
        let css = simplecss::Selector::parse(css)?;
        Some(Scope::of(
            self.inside(&scope).into_iter().filter(|&id| css.matches(&Element(self, id))).collect(),
        ))
    }
}

fn level_of(node: &Node) -> Option<&str> {
    node.attribute("aria-level").or_else(|| node.tag.strip_prefix('h'))
}

struct Element<'a>(&'a Page, Id);

impl simplecss::Element for Element<'_> {
    fn parent_element(&self) -> Option<Self> {
        self.0[self.1].parent.map(|id| Element(self.0, id))
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.0[self.1].previous_sibling.map(|id| Element(self.0, id))
    }

    fn has_local_name(&self, name: &str) -> bool {
        self.0[self.1].tag.eq_ignore_ascii_case(name)
    }

    fn attribute_matches(&self, name: &str, operator: AttributeOperator<'_>) -> bool {
        self.0[self.1].attribute(name).is_some_and(|value| operator.matches(value))
    }

    fn pseudo_class_matches(&self, class: PseudoClass<'_>) -> bool {
        class == PseudoClass::FirstChild && self.0[self.1].previous_sibling.is_none()
    }
}
