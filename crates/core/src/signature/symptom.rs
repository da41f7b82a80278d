//! Errors that are about the machines and networks around a test. A timeout is not one of them.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::mask::Masked;
use super::reading::{Plain, Reading};
use super::wording;
use crate::upload::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symptom {
    /// What went wrong, such as "connection refused".
    pub phrase: &'static str,
}

/// Each symptom, with how systems spell it, in lower case.
const SYMPTOMS: &[(&str, &[&str])] = &[
    ("connection refused", &["connection refused", "econnrefused", "connection_refused", "actively refused"]),
    ("connection reset", &["connection reset", "econnreset", "connection_reset", "socket hang up"]),
    (
        "no connection",
        &[
            "not connect to",
            "unable to connect",
            "failed to connect",
            "t establish",
            "link failure",
            "no route to host",
            "is unreachable",
        ],
    ),
    (
        "name not resolved",
        &[
            "enotfound ",
            "eai_again",
            "no such host",
            "unknownhost",
            "name_not_resolved",
            "name resolution",
            "service not known",
            "not resolve host",
        ],
    ),
    ("gateway error", &["bad gateway", "service unavailable", "gateway time"]),
    ("disk full", &["no space left", "enospc", "disk space", "disk quota"]),
    (
        "browser crashed",
        &[
            "browser has disconnected",
            "page crashed",
            "target crashed",
            "chrome not reachable",
            "tab crashed",
        ],
    ),
    ("runner lost", &["lost communication with", "received a shutdown signal", "oomkilled"]),
];

static FINDERS: LazyLock<Vec<(Finder<'static>, &'static str)>> = LazyLock::new(|| {
    let spellings = SYMPTOMS.iter().flat_map(|(phrase, all)| all.iter().map(move |one| (*one, *phrase)));
    spellings.map(|(spelling, phrase)| (Finder::new(spelling), phrase)).collect()
});

impl Symptom {
    pub fn of(evidence: &Evidence) -> Option<Symptom> {
        let plain = Plain::of(evidence);
        let mut text = Masked::new(wording::is_assertion_type(&evidence.error_type));
        text.push_error(&evidence.error_type, &Reading::of(&plain, &evidence.error_type));
        Symptom::in_text(text.as_bytes())
    }

    /// Whether broken code often shows this way too: a server that fails to start refuses connections.
    pub fn code_can_cause(self) -> bool {
        self.phrase.contains("connection") || self.phrase == "browser crashed"
    }

    /// `masked` keeps a number from 502 to 504 only where it is a status or a compared value.
    pub(super) fn in_text(masked: &[u8]) -> Option<Symptom> {
        let text = masked.to_ascii_lowercase();
        let spelled =
            FINDERS.iter().find(|(finder, _)| finder.find(&text).is_some()).map(|(_, phrase)| *phrase);
        spelled
            .or_else(|| has_gateway_status(&text).then_some("gateway error"))
            .map(|phrase| Symptom { phrase })
    }
}

fn has_gateway_status(text: &[u8]) -> bool {
    const ABOUT_HTTP: &[&str] = &["http", "https", "status", "response", "responded", "returned", "upstream"];
    text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'.')
        .any(|word| matches!(word.strip_suffix(b".").unwrap_or(word), b"502" | b"503" | b"504"))
        && wording::words(text).any(|word| wording::is_one_of(word, ABOUT_HTTP))
}
