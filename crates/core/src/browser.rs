//! What a browser test's trace shows, in brief. It informs triage and people, and is no part of a signature.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::TestId;
use crate::upload::{Run, keep_both_ends};

/// The most items that are kept of each list, and the most bytes of each text.
pub const MAX_ITEMS: usize = 10;
pub const MAX_TEXT_BYTES: usize = 400;
pub const MAX_REPLACEMENTS: usize = 3;

/// A field that is not known is empty. Headers, cookies, bodies and typed values have no place here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceSummary {
    /// The path of the file that this was read from.
    pub artifact: String,
    /// Of the page, when the test failed.
    pub url: String,
    /// Oldest first, ending with the one that failed.
    pub actions: Vec<String>,
    /// The assertion or action that failed.
    pub failed: String,
    /// What it was looking for, as the test spells it.
    pub locator: String,
    pub element: ElementState,
    /// For a renamed element, locators that each match it alone, the most stable first.
    pub replacements: Vec<String>,
    pub console_errors: Vec<String>,
    /// Exceptions that the page did not catch.
    pub page_errors: Vec<String>,
    pub requests: Vec<FailedRequest>,
}

/// What became of the element that the failed locator asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ElementState {
    /// There was no locator, or no snapshot to judge it by.
    #[default]
    Unknown,
    /// The locator found it, so the failure is about its state or content.
    Found,
    /// It came only after the test had stopped waiting.
    Late,
    /// The locator matched several.
    Ambiguous,
    /// It is on the page under another name.
    Renamed,
    /// Nothing on the page is like it.
    Gone,
    /// It is not there, and the page was still waiting for something.
    Loading,
}

crate::named!(ElementState {
    Unknown = "unknown",
    Found = "found",
    Late = "late",
    Ambiguous = "ambiguous",
    Renamed = "renamed",
    Gone = "gone",
    Loading = "loading",
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FailedRequest {
    pub method: String,
    pub url: String,
    /// Zero when no answer came.
    pub status: u32,
    /// Why no answer came; empty when it was still awaited.
    pub failure: String,
    /// Whether the page's or the test's code made it, or it loaded code. An image or a font is not.
    pub essential: bool,
}

impl FailedRequest {
    pub fn is_unanswered(&self) -> bool {
        self.status == 0 && self.failure.is_empty()
    }
}

impl std::fmt::Display for FailedRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: ", self.method, self.url)?;
        match (self.status, self.failure.as_str()) {
            (0, "") => f.write_str("no answer yet"),
            (0, failure) => f.write_str(failure),
            (status, _) => write!(f, "{status}"),
        }
    }
}

impl TraceSummary {
    /// Whether the page needed this from its own site. Other sites' scripts fail on many a working page.
    pub fn depends_on(&self, request: &FailedRequest) -> bool {
        request.essential && (self.url.is_empty() || site_of(&request.url) == site_of(&self.url))
    }

    /// A request that shows the backend to have been down or out of reach.
    pub fn outage(&self) -> Option<&FailedRequest> {
        const UNREACHED: [&str; 5] =
            ["CONNECT", "EMPTY_RESPONSE", "RESOLVE", "UNREACHABLE", "NETWORK_CHANGED"];
        self.requests.iter().filter(|request| self.depends_on(request)).find(|request| {
            let failure = request.failure.to_ascii_uppercase();
            matches!(request.status, 502..=504) || UNREACHED.iter().any(|word| failure.contains(word))
        })
    }

    /// Every text, for masking and measuring.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists =
            [&mut self.actions, &mut self.replacements, &mut self.console_errors, &mut self.page_errors];
        let requests = self.requests.iter_mut().flat_map(|it| [&mut it.method, &mut it.url, &mut it.failure]);
        [&mut self.artifact, &mut self.url, &mut self.failed, &mut self.locator]
            .into_iter()
            .chain(lists.into_iter().flatten())
            .chain(requests)
    }

    /// Cuts each list and text to its limit.
    pub fn shorten(&mut self) {
        for list in [&mut self.actions, &mut self.console_errors, &mut self.page_errors] {
            list.drain(..list.len().saturating_sub(MAX_ITEMS));
        }
        self.requests.truncate(MAX_ITEMS);
        self.replacements.truncate(MAX_REPLACEMENTS);
        self.texts_mut().for_each(|text| keep_both_ends(text, MAX_TEXT_BYTES));
    }

    /// How many bytes of text it holds.
    pub fn weight(&self) -> usize {
        self.clone().texts_mut().map(|text| text.len() + 8).sum()
    }

    /// What to show of it, as headings with their lines. Empty sections are left out.
    pub fn sections(&self) -> Vec<(&'static str, Vec<String>)> {
        let one = |text: &str| Vec::from_iter((!text.is_empty()).then(|| text.to_owned()));
        let element = match self.element {
            ElementState::Unknown => "",
            ElementState::Found => "found",
            ElementState::Late => "appeared after the test had stopped waiting",
            ElementState::Ambiguous => "several match",
            ElementState::Renamed => "on the page under another name",
            ElementState::Gone => "gone from the page",
            ElementState::Loading => "not there yet: the page was still loading",
        };
        let mut sections = vec![
            ("Failed", one(&self.failed)),
            ("Locator", one(&self.locator)),
            ("Element", one(element)),
            ("Replacements", self.replacements.clone()),
            ("URL", one(&self.url)),
            ("Last actions", self.actions.clone()),
            ("Failed requests", self.requests.iter().map(FailedRequest::to_string).collect()),
            ("Page errors", self.page_errors.clone()),
            ("Console errors", self.console_errors.clone()),
            ("Artifact", one(&self.artifact)),
        ];
        sections.retain(|(_, lines)| !lines.is_empty());
        sections
    }
}

/// The last two labels of a URL's host. Services on this machine or its network, which have one, are all alike.
fn site_of(url: &str) -> &str {
    let host =
        url.split_once("://").map_or("", |(_, rest)| rest.split(['/', ':', '?', '#']).next().unwrap_or(rest));
    if !host.contains('.') || host.ends_with(|last: char| last.is_ascii_digit()) {
        return "";
    }
    host.rmatch_indices('.').nth(1).map_or(host, |(dot, _)| &host[dot + 1..])
}

/// An element as a passing run saw it, to know it again once its locator stops matching. Only its role and
/// label are kept as text; the rest are hashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Portrait {
    /// The locator that found it.
    pub locator: u32,
    /// Its role, or without one its tag.
    pub kind: String,
    pub label: String,
    /// Identifiers that it alone had, such as its test id.
    pub marks: Vec<u32>,
    /// Lesser things that it alone had, such as its classes.
    pub traits: Vec<u32>,
    /// Its parent and its neighbours.
    pub place: u32,
    /// The labels and identifiers of the elements around it, none of which can be it under a new name.
    pub others: Vec<u32>,
    /// Whether another element of its kind, anywhere on the page, had its label.
    pub has_twins: bool,
}

/// The elements that a test used in its newest pass on trunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GreenSnapshot {
    pub test: TestId,
    pub portraits: Vec<Portrait>,
}

/// In one request.
pub const MAX_SNAPSHOTS: usize = 500;

/// The body of `POST /v1/snapshots`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GreenRun {
    pub run: Run,
    pub snapshots: Vec<GreenSnapshot>,
}

/// The body of `POST /v1/snapshots/find`, which answers the snapshots of those tests that have one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotQuery {
    pub repo: crate::Text,
    pub tests: Vec<TestId>,
}
