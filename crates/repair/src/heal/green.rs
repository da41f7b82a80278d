//! Portrays the elements of a passing run, and knows them again on a changed page.

use flakeline_core::browser::Portrait;
use flakeline_core::id::hash_parts;
use foldhash::HashSet;

use super::wanted::{Wanted, identifiers_of, is_same_family};
use super::words::{Likeness, Words};
use crate::locator::{Locator, Step, spell};
use crate::page::{Id, Page, Scope};

/// The most labels and identifiers that are kept of the elements around one, nearest first.
const MAX_OTHERS: usize = 256;

fn hash(parts: &[&str]) -> u32 {
    hash_parts(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>()) as u32
}

pub fn portrait_of<'a>(green: &'a [Portrait], steps: &[Step]) -> Option<&'a Portrait> {
    let locator = hash(&[&spell(steps, '\'')]);
    green.iter().find(|portrait| portrait.locator == locator)
}

/// A portrait for the locator, and one for each container on its way. `target` is the element that Playwright
/// marked, which also serves for a locator that cannot be judged here.
pub fn portray(page: &Page, locator: &Locator, target: Option<Id>) -> Vec<Portrait> {
    let (mut portraits, mut scope) = (Vec::new(), Scope::whole_page());
    let steps = &locator.0;
    // A query and the filters after it name one element.
    let starts: Vec<_> =
        (0..steps.len()).filter(|&index| steps[index].is_query()).chain([steps.len()]).collect();
    for part in starts.windows(2) {
        let found = page.find(&scope, &steps[part[0]..part[1]]);
        let element = match found.as_ref().map(|found| found.found.as_slice()) {
            Some(&[only]) => Some(only),
            Some(several) => {
                several.iter().copied().find(|&id| target.is_some_and(|target| page.holds(id, target)))
            }
            None => target.filter(|_| part[1] == steps.len()),
        };
        portraits.extend(element.map(|id| draw(page, id, &page.inside(&scope), &steps[..part[1]])));
        scope = found.unwrap_or_else(Scope::whole_page);
    }
    portraits
}

fn draw(page: &Page, id: Id, scope: &[Id], steps: &[Step]) -> Portrait {
    let elsewhere = || page.ids().filter(|&other| other != id);
    let own_alone = |of: fn(&Page, Id) -> Vec<u32>| {
        let mut own = of(page, id);
        elsewhere().flat_map(|other| of(page, other)).for_each(|shared| own.retain(|mark| *mark != shared));
        own
    };
    let is_rival = |&other: &Id| other != id && !page[other].hidden && is_kin(page.kind_of(id), page, other);
    let mut rivals: Vec<_> = scope.iter().copied().filter(is_rival).collect();
    rivals.sort_by_key(|other| other.abs_diff(id));
    let mut seen = HashSet::default();
    let others =
        rivals.into_iter().flat_map(|other| marks(page, other).into_iter().chain(fingerprint(page, other)));
    Portrait {
        locator: hash(&[&spell(steps, '\'')]),
        kind: page.kind_of(id).to_owned(),
        label: page.label_of(id).to_owned(),
        marks: own_alone(marks),
        traits: own_alone(traits),
        place: place(page, id),
        others: others.filter(|other| seen.insert(*other)).take(MAX_OTHERS).collect(),
        has_twins: elsewhere().filter(is_rival).any(|other| page.label_of(other) == page.label_of(id)),
    }
}

fn is_kin(kind: &str, page: &Page, id: Id) -> bool {
    is_same_family(kind, page.kind_of(id))
}

fn fingerprint(page: &Page, id: Id) -> Option<u32> {
    Some(page.label_of(id)).filter(|label| !label.is_empty()).map(|label| hash(&[page.kind_of(id), label]))
}

fn marks(page: &Page, id: Id) -> Vec<u32> {
    // Frameworks number the ids that they generate, so those move on to the next element.
    let is_generated = |value: &str| crate::pattern!(r"^[:«_]r|[-_:]\d+$").is_match(value);
    let chosen =
        identifiers_of(page, id, false).filter(|&(name, value)| name != "id" || !is_generated(value));
    chosen.map(|(name, value)| hash(&["mark", name, value])).collect()
}

fn traits(page: &Page, id: Id) -> Vec<u32> {
    let attributes = ["class", "type", "autocomplete", "onclick", "form"].into_iter();
    attributes.filter_map(|name| Some(hash(&[name, page[id].attribute(name)?]))).collect()
}

fn place(page: &Page, id: Id) -> u32 {
    let Some(parent) = page[id].parent else { return 0 };
    let next = Some(page[id].end).filter(|&next| page.holds(parent, next));
    let kind = |id: Option<Id>| id.map_or("", |id| page.kind_of(id));
    let position = page.children(parent).take_while(|&sibling| sibling != id).take(64).count();
    hash(&[
        kind(page[parent].parent),
        page.kind_of(parent),
        kind(page[id].previous_sibling),
        kind(next),
        &position.to_string(),
    ])
}

/// Whether the element was already there beside the portrayed one, and so is not it.
pub fn was_another(portrait: &Portrait, page: &Page, id: Id) -> bool {
    let is_known = |hash: &u32| portrait.others.contains(hash);
    let keeps_a_mark = marks(page, id).iter().any(|mark| portrait.marks.contains(mark));
    !keeps_a_mark && fingerprint(page, id).iter().chain(&marks(page, id)).any(is_known)
}

/// How surely the element is the portrayed one, from 0 for not at all to 100.
pub fn score(portrait: &Portrait, wanted: &Wanted, page: &Page, id: Id) -> u8 {
    let shares = |own: Vec<u32>, kept: &[u32]| own.iter().any(|hash| kept.contains(hash));
    let (then, now) = (Words::of(&portrait.label), Words::of(page.label_of(id)));
    let likeness = then.compare(&now);
    // A value may differ from run to run, but words that the locator asked for are what the test means.
    let says_otherwise = wanted.by_text
        && if wanted.acted_on || page[id].is_control() {
            likeness == Likeness::Contrary || now.does_other_than(&then)
        } else {
            likeness < Likeness::Narrower
        };
    let does_otherwise = wanted.acted_on && now.does_other_than(&then);
    if !is_kin(&portrait.kind, page, id) || says_otherwise || does_otherwise {
        return 0;
    }
    let (in_place, has_trait) =
        (place(page, id) == portrait.place, shares(traits(page, id), &portrait.traits));
    let sureness = match likeness {
        _ if shares(marks(page, id), &portrait.marks) => 95,
        Likeness::Same => 85,
        Likeness::Wider | Likeness::Narrower if in_place || has_trait => 65,
        Likeness::Contrary if page[id].is_control() => return 0,
        _ if in_place && has_trait => 50,
        _ => return 0,
    };
    sureness
        + 2 * u8::from(in_place)
        + 2 * u8::from(has_trait)
        + u8::from(page.label_of(id) == portrait.label)
}
