//! Adds what the checkout knows to a reading: files, owners and links.

use std::path::Path;

use flakeline_core::Text;
use flakeline_core::upload::{Attachment, Evidence, TestResult};
use flakeline_reports::{Reading, Runner};
use foldhash::HashMap;

use super::ReadFlags;
use crate::checkout::sources::Sources;
use crate::checkout::{Checkout, CodeOwners};
use crate::env::Env;

pub fn prepare(reading: &mut Reading, flags: &ReadFlags, checkout: &Checkout, env: &Env) {
    let mut sources = Sources::new(checkout);
    for source in &reading.sources {
        let results = &mut reading.results[source.results.clone()];
        sources.locate(&source.path, source.runner == Runner::Go, results);
        for attachment in results.iter_mut().flat_map(evidence_of).flat_map(|it| &mut it.attachments) {
            place(attachment, &source.path, flags.artifact_url.as_deref(), checkout);
        }
    }
    if let Some(owners) = checkout.code_owners(env) {
        assign(&owners, &mut reading.results);
    }
}

pub fn evidence_of(result: &mut TestResult) -> impl Iterator<Item = &mut Evidence> {
    result.attempts.iter_mut().filter_map(|attempt| attempt.evidence.as_deref_mut())
}

fn assign(owners: &CodeOwners, results: &mut [TestResult]) {
    let mut known: HashMap<Text, Option<Text>> = HashMap::default();
    for neighbours in results.chunk_by_mut(|a, b| a.file == b.file) {
        let Some(file) = neighbours[0].file.clone() else { continue };
        let owner = known.entry(file).or_insert_with_key(|file| owners.of(file));
        if owner.is_some() {
            neighbours.iter_mut().for_each(|result| result.owner.clone_from(owner));
        }
    }
}

/// Makes an attachment's path repository-relative, and links it.
fn place(attachment: &mut Attachment, report: &Path, artifact_url: Option<&str>, checkout: &Checkout) {
    if attachment.path.is_empty() || attachment.path.contains("://") {
        return;
    }
    let given = Path::new(&attachment.path);
    let beside_report = report.with_file_name("").join(given);
    let Some(path) = checkout.relative(if beside_report.exists() { &beside_report } else { given }) else {
        return;
    };
    if let Some(base) = artifact_url.filter(|base| !base.is_empty() && attachment.url.is_empty()) {
        attachment.url = link(base, &path);
    }
    attachment.path = path;
}

fn link(base: &str, path: &str) -> String {
    let encoded: String = url::form_urlencoded::byte_serialize(path.as_bytes()).collect();
    let encoded = encoded.replace('+', "%20").replace("%2F", "/");
    if base.contains("{path}") {
        base.replace("{path}", &encoded)
    } else {
        format!("{}/{encoded}", base.trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_spells_any_path() {
        assert_eq!(link("https://ci/a/", "out/a b+#1.png"), "https://ci/a/out/a%20b%2B%231.png");
        assert_eq!(link("https://ci/{path}?job=e2e", "out/a.png"), "https://ci/out/a.png?job=e2e");
    }
}
