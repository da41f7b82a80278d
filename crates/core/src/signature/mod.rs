//! Signatures: what makes two failures the same failure.
//!
//! In doubt a detail is kept. A signature that is too fine blocks a flake; one that is too coarse hides a bug.

mod frame;
mod mask;
mod reading;
mod symptom;
#[cfg(test)]
mod tests;
mod volatile;
mod wording;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::mask::Masked;
use self::reading::{Plain, Reading};
pub use self::symptom::Symptom;
use crate::Text;
use crate::id::SignatureId;
use crate::upload::Evidence;

/// Seeds every hash. Raise it with any change that moves a pinned signature: old leases then cover nothing.
pub const VERSION: u64 = 1;

/// How many of the project's frames count, for the error and again for its root cause.
const TOP_FRAMES: usize = 3;
const MAX_OWN_FILES: usize = 12;
const MAX_SUMMARY_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// Error type, normalised message and the top frames in the project's own code. Leases cover these.
    pub id: SignatureId,
    /// Error type and normalised message alone, which unrelated tests share in an outage.
    pub cause: SignatureId,
    pub strength: Strength,
}

/// How much a signature tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// Nothing that tells one failure from another, so no proof can cover it.
    Blank,
    /// Tells one test's failures apart, but says nothing about another test's.
    Local,
    /// Means the same in any test.
    Specific,
}

impl Signature {
    /// `suite` hints at which frames are the project's own.
    pub fn of(evidence: &Evidence, suite: &str) -> Signature {
        let plain = Plain::of(evidence);
        let reading = Reading::of(&plain, &evidence.error_type);
        let mut text = Masked::new(wording::is_assertion_type(&evidence.error_type));
        let root_from = text.push_error(&evidence.error_type, &reading);
        let said = wording::Said::in_text(text.as_bytes());

        let mut frames = reading.own_frames(suite, TOP_FRAMES);
        let located = reading.statement.is_some() || frames.iter().any(frame::Frame::is_named);
        // An exit code only says that some other program failed; how it failed is in the output.
        let explained = (said.exit_code || (said.nothing && !located)) && text.push_context(evidence);
        let cause = match Symptom::in_text(text.as_bytes()) {
            Some(symptom) => hash(symptom.phrase.as_bytes()),
            None => hash(&text.as_bytes()[root_from..]),
        };

        let strength = if said.nothing && !located && !explained {
            Strength::Blank
        } else if frames.iter().any(frame::Frame::is_named) || (said.distinctive && !text.compared()) {
            Strength::Specific
        } else {
            Strength::Local
        };
        if frames.is_empty() {
            frames.extend(reading.first_frame());
        }
        for frame in &frames {
            text.push_frame(frame);
        }
        text.push_statement(reading.statement.unwrap_or_default());
        Signature { id: hash(text.as_bytes()), cause, strength }
    }
}

fn hash(text: &[u8]) -> SignatureId {
    SignatureId(xxh3_64_with_seed(text, VERSION))
}

/// The project's own files in the stack, innermost first, with forward slashes.
///
/// They are as the trace spells them: absolute, relative, or for the JVM from the package root.
pub fn own_files(evidence: &Evidence, suite: &str) -> Vec<Text> {
    let plain = Plain::of(evidence);
    let frames = Reading::of(&plain, &evidence.error_type).own_frames(suite, MAX_OWN_FILES);
    let mut files = Vec::new();
    for path in frames.iter().filter_map(frame::Frame::path) {
        if !files.contains(&path) {
            files.push(path);
        }
    }
    files.truncate(MAX_OWN_FILES);
    files
}

/// Whether the report says where in the code it failed.
pub fn has_stack(evidence: &Evidence) -> bool {
    Reading::of(&Plain::of(evidence), &evidence.error_type).first_frame().is_some()
}

/// The error on one line, for people. Empty when the report says nothing.
pub fn summary(evidence: &Evidence) -> String {
    let plain = Plain::of(evidence);
    let reading = Reading::of(&plain, &evidence.error_type);
    let kind = evidence.error_type.trim();
    let short_kind = if wording::is_error_name(kind) { kind.rsplit('.').next().unwrap_or(kind) } else { "" };

    let telling = |line: &&str| !wording::Said::in_text(line.as_bytes()).nothing;
    let start = reading.lines.iter().position(telling).unwrap_or_default();
    let mut lines = reading.lines[start..].iter().copied();
    let first = lines.next().unwrap_or(if short_kind.is_empty() { kind } else { "" });
    let root = reading.root.filter(|&root| root > start).and_then(|root| reading.lines.get(root));
    let details = lines.take(4).filter(|line| wording::names_a_value(line));

    let mut parts = vec![first.to_owned()];
    if !first.starts_with(short_kind) {
        parts[0] = if first.is_empty() { short_kind.to_owned() } else { format!("{short_kind}: {first}") };
    }
    parts.extend(details.map(str::to_owned));
    parts.extend(root.filter(|root| !first.contains(**root)).map(|root| format!("caused by {root}")));
    one_line(&parts.join("; "))
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_SUMMARY_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}
