//! Decides what became of the element that a locator no longer matches.
//!
//! A wrong replacement turns a product bug into a passing test, so an element is proposed only when it is the
//! single best answer to what the locator asked for, or to what a passing run saw.

mod green;
#[cfg(test)]
mod tests;
mod wanted;
mod words;

use std::ops::Range;

use flakeline_core::browser::{ElementState, MAX_REPLACEMENTS, Portrait};

pub use self::green::portray;
use self::wanted::Wanted;
use crate::complaint::{Complaint, Found};
use crate::locator::{Locator, Pattern, Source, Step, spell};
use crate::page::{Id, Page, Scope};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// As the test spells it. Empty when the failure is not about one.
    pub locator: String,
    pub state: ElementState,
    pub repair: Option<Repair>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    pub(crate) locator: Locator,
    /// The steps that give way.
    pub(crate) broken: Range<usize>,
    /// What may take their place, the most stable first. Never empty.
    pub(crate) options: Vec<Step>,
    /// The element that they find, such as `button "Pay"`.
    pub element: String,
    /// Whether a passing run's snapshot was there to compare with.
    pub used_green: bool,
}

impl Diagnosis {
    /// Whole locators, the most stable first.
    pub fn replacements(&self) -> Vec<String> {
        let Some(repair) = &self.repair else { return Vec::new() };
        repair
            .options
            .iter()
            .map(|option| spell(&replace(&repair.locator, &repair.broken, option), '\''))
            .collect()
    }
}

fn replace(locator: &Locator, broken: &Range<usize>, option: &Step) -> Vec<Step> {
    [&locator.0[..broken.start], std::slice::from_ref(option), &locator.0[broken.end..]].concat()
}

pub(crate) fn diagnose(
    page: &Page,
    locator: &Locator,
    complaint: &Complaint,
    green: &[Portrait],
) -> Diagnosis {
    let search = Search { page, locator, action: &complaint.action, green };
    let (state, repair) = match complaint.found {
        Found::TooMany => (ElementState::Ambiguous, search.among_several()),
        _ => match search.for_missing().or_else(|state| search.elsewhere().ok_or(state)) {
            Ok(repair) => (ElementState::Renamed, Some(repair)),
            Err(state) => (state, None),
        },
    };
    Diagnosis { locator: locator.to_string(), state, repair }
}

struct Search<'a> {
    page: &'a Page,
    locator: &'a Locator,
    action: &'a str,
    green: &'a [Portrait],
}

impl Search<'_> {
    /// The first step that matches nothing or cannot be judged, and whether that is certain.
    fn broken_step(&self) -> Result<(usize, bool), ElementState> {
        let mut scope = Scope::whole_page();
        for (index, step) in self.locator.0.iter().enumerate() {
            match self.page.find(&scope, std::slice::from_ref(step)) {
                Some(found) if found.found.is_empty() => return Ok((index, true)),
                Some(found) => scope = found,
                None if self.locator.0[index + 1..].iter().any(Step::is_query) => break,
                None => return Ok((index, false)),
            }
        }
        Err(ElementState::Unknown)
    }

    fn for_missing(&self) -> Result<Repair, ElementState> {
        let (page, steps) = (self.page, self.locator.0.as_slice());
        let (index, is_certain) = self.broken_step()?;
        let find = |steps: &[Step]| page.find(&Scope::whole_page(), steps).ok_or(ElementState::Unknown);
        let is_on_controls = |scope: Scope| scope.found.iter().all(|&id| page[id].is_control());
        let broken = match &steps[index] {
            step if step.is_query() => index..index + 1,
            Step::HasText(_) if steps[index - 1].is_query() && is_on_controls(find(&steps[..index])?) => {
                index - 1..index + 1
            }
            // A row or an item that is missing from a list is data, not a name.
            _ => return Err(if is_certain { ElementState::Gone } else { ElementState::Unknown }),
        };
        let next_query = (broken.end..steps.len()).find(|&index| steps[index].is_query());
        let wanted = Wanted::of(&steps[broken.clone()], next_query.is_none().then_some(self.action));
        let portrait = green::portrait_of(self.green, &steps[..next_query.unwrap_or(steps.len())]);
        let inside = page.inside(&find(&steps[..broken.start])?);
        let best = best_of(inside.into_iter().filter(|&id| wanted.admits(page, id)), |id| match portrait {
            Some(portrait) if green::was_another(portrait, page, id) => 0,
            Some(portrait) => green::score(portrait, &wanted, page, id).max(wanted.score(page, id)),
            None => wanted.score(page, id),
        });
        if best.is_empty() {
            let can_see = page.test_id_attribute.is_some() || is_certain;
            let can_tell = can_see
                && (portrait.is_some()
                    || wanted.has_clues()
                    || is_certain && matches!(steps[index], Step::Role { .. }));
            return Err(if can_tell { ElementState::Gone } else { ElementState::Unknown });
        }
        self.repair(broken, &best, portrait.is_some()).ok_or(ElementState::Unknown)
    }

    /// An element that a passing run saw may have left its container, or lost it.
    fn elsewhere(&self) -> Option<Repair> {
        let (page, steps) = (self.page, self.locator.0.as_slice());
        let last_query = steps.iter().rposition(Step::is_query).filter(|&last| last > 0)?;
        let portrait = green::portrait_of(self.green, steps).filter(|portrait| !portrait.has_twins)?;
        // A container that was picked by its content is what the test is about.
        if !steps
            .iter()
            .all(|step| matches!(step, Step::TestId(_) | Step::Selector(_)) || *step == steps[last_query])
        {
            return None;
        }
        let wanted = Wanted::of(&steps[last_query..], Some(self.action));
        let is_it =
            |&id: &Id| page.label_of(id) == portrait.label && green::score(portrait, &wanted, page, id) > 0;
        let found =
            page.inside(&Scope::whole_page()).into_iter().filter(|&id| wanted.admits(page, id)).filter(is_it);
        self.repair(0..steps.len(), &found.collect::<Vec<_>>(), true)
    }

    /// Of several matches, the one that a passing run saw, or the only one that says just what was asked for.
    fn among_several(&self) -> Option<Repair> {
        let (page, steps) = (self.page, self.locator.0.as_slice());
        let last = steps.len() - 1;
        let (wanted, portrait) =
            (Wanted::of(&steps[last..], Some(self.action)), green::portrait_of(self.green, steps));
        let asked = match &steps[last] {
            Step::Role { name: Some(text), .. } | Step::By(_, text) => text.text(),
            _ => "",
        };
        let best = best_of(page.find(&Scope::whole_page(), steps)?.found.into_iter(), |id| match portrait {
            Some(portrait) => green::score(portrait, &wanted, page, id),
            None => u8::from(!asked.is_empty() && page.label_of(id).eq_ignore_ascii_case(asked)),
        });
        // The same element twice is likelier a bug than a change of design.
        let is_doubled = |&id: &Id| {
            page.ids()
                .filter(|&it| {
                    !page[it].hidden
                        && page.kind_of(it) == page.kind_of(id)
                        && page.label_of(it) == page.label_of(id)
                })
                .count()
                > 1
        };
        let is_clear = steps[last].is_query() && best.len() == 1 && !best.iter().any(is_doubled);
        is_clear.then(|| self.repair(last..last + 1, &best, portrait.is_some()))?
    }

    /// `elements` are one, or equals of which the rest of the locator picks one.
    fn repair(&self, broken: Range<usize>, elements: &[Id], used_green: bool) -> Option<Repair> {
        let (page, first) = (self.page, *elements.first()?);
        let finds_one = |option: &Step| {
            let steps = replace(self.locator, &broken, option);
            let find = |steps: &[Step]| {
                page.find(&Scope::whole_page(), steps).map(|it| it.found).unwrap_or_default()
            };
            let matched = find(&steps[..=broken.start]);
            // Text may lie in a child of the element, which takes a click as well.
            let is_each = matched.len() == elements.len()
                && elements.iter().zip(&matched).all(|(&a, &b)| page.holds(a, b));
            is_each && find(&steps).len() == 1
        };
        let options =
            options_for(page, first).into_iter().filter_map(|ways| ways.into_iter().find(finds_one));
        let options: Vec<_> = options.take(MAX_REPLACEMENTS).collect();
        let element = format!("{} {:?}", page.kind_of(first), page.label_of(first)).replace(" \"\"", "");
        (!options.is_empty()).then(|| Repair {
            locator: self.locator.clone(),
            broken,
            options,
            element,
            used_green,
        })
    }
}

/// The candidates with the highest score above zero.
fn best_of(candidates: impl Iterator<Item = Id>, score: impl Fn(Id) -> u8) -> Vec<Id> {
    let scored: Vec<_> = candidates.map(|id| (score(id), id)).filter(|(score, _)| *score > 0).collect();
    let best = scored.iter().map(|(score, _)| *score).max();
    scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, id)| id).collect()
}

/// Each kind of locator for an element, the most stable first, with its ways of spelling, the loosest first.
fn options_for(page: &Page, id: Id) -> Vec<Vec<Step>> {
    let node = &page[id];
    let ways = |text: Option<&str>, step: &dyn Fn(Pattern) -> Step| {
        let text = text.filter(|text| (1..=80).contains(&text.len()));
        text.into_iter()
            .flat_map(|text| [step(Pattern::Part(text.into())), step(Pattern::Exact(text.into()))])
            .collect()
    };
    let by = |source, text| ways(text, &|pattern| Step::By(source, pattern));
    let by_role = |name| Step::Role { role: node.role.clone(), name, states: Vec::new() };
    let own_id = node.attribute("id").filter(|id| crate::pattern!("^[A-Za-z][A-Za-z_-]*$").is_match(id));
    let is_landmark =
        matches!(node.role.as_str(), "alert" | "dialog" | "main" | "navigation" | "status" | "table");
    vec![
        Vec::from_iter(page.test_id_of(id).map(|id| Step::TestId(Pattern::Exact(id.into())))),
        ways((!node.role.is_empty()).then_some(node.name.as_str()), &|name| by_role(Some(name))),
        Vec::from_iter((is_landmark && node.name.is_empty()).then(|| by_role(None))),
        by(Source::Label, node.labels.first().map(String::as_str)),
        by(Source::Placeholder, node.attribute("placeholder")),
        by(Source::AltText, node.attribute("alt")),
        by(Source::Text, (!crate::page::is_filled(&node.role)).then(|| page.text_of(id))),
        Vec::from_iter(own_id.map(|id| Step::Selector(format!("#{id}")))),
    ]
}
