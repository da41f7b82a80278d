//! The JSON formats that are one object. Their keys tell them apart, so one pass both recognises and reads.

use std::io::{BufReader, Read};

use flakeline_core::Text;
use serde::de::{DeserializeSeed, MapAccess};

use crate::ctrf::Ctrf;
use crate::error::Cause;
use crate::jest::Jest;
use crate::json::{Fields, Object};
use crate::paths::Paths;
use crate::playwright::Playwright;
use crate::report::Report;

struct Document {
    playwright: Playwright,
    jest: Jest,
    ctrf: Ctrf,
    /// The first few, to name in an error.
    keys: Vec<Text>,
}

impl Fields for Document {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        if self.keys.len() < 5 {
            self.keys.push(key.chars().take(40).collect());
        }
        Ok(self.playwright.field(key, map)? || self.jest.field(key, map)? || self.ctrf.field(key, map)?)
    }
}

/// Whether an object with these keys, whose text begins with `head`, looks like a report.
pub fn is_report(keys: &[Text], head: &str) -> bool {
    keys.iter().any(|key| match key.as_str() {
        "testResults" | "numFailedTestSuites" | "numTotalTestSuites" | "reportFormat" => true,
        "config" => head.contains("\"forbidOnly\""),
        "suites" => head.contains("\"specs\""),
        "results" => head.contains("\"tool\"") && head.contains("\"summary\""),
        _ => false,
    })
}

/// Reads every object, so that reports joined with `cat` lose nothing. A package manager that printed a
/// banner before the report also prints its own last words after it.
pub fn read(
    text: impl Read,
    after_banner: bool,
    paths: &mut Paths,
    report: &mut Report,
) -> Result<(), Cause> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut is_first = true;
    while is_first || json.end().is_err() {
        let mut document = Document {
            playwright: Playwright::new(Report::new(&report.mask)),
            jest: Jest::new(Report::new(&report.mask)),
            ctrf: Ctrf::new(Report::new(&report.mask)),
            keys: Vec::new(),
        };
        match Object(&mut document).deserialize(&mut json) {
            Err(error) if after_banner && document.keys.is_empty() && !error.is_eof() && !is_first => break,
            outcome => outcome?,
        }
        let Document { playwright, jest, ctrf, keys } = document;
        let mut found = [playwright.finish(paths), jest.finish(paths), ctrf.finish(paths)];
        if found.iter().all(Option::is_none) {
            return Err(Cause::Foreign(format!("it is JSON that begins with the keys {keys:?}")));
        }
        found.iter_mut().filter_map(Option::take).for_each(|own| report.absorb(own));
        is_first = false;
    }
    Ok(())
}
