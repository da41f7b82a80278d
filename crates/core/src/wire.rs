//! The compact body of `POST /v1/uploads`. A JSON body is packed into the same shape on arrival.

use serde::Serialize;

use crate::id::{SHARDS, shard_of};
use crate::lineup::Lineup;
use crate::section::{Code, Section};
use crate::suite::Suite;
use crate::upload::{Attempt, Evidence, TestResult, Upload};

pub const CONTENT_TYPE: &str = "application/vnd.flakeline.upload.v1";

/// The most bytes of a body, once decompressed. The client splits an upload well below it.
pub const MAX_BODY_BYTES: usize = 128 << 20;

/// Several times what the largest body needs.
const MAX_SECTIONS: usize = 1024;

/// A [`Suite`] is closed at about this size, failures included, so that sections can be cut between suites.
const SUITE_BYTES: usize = 256 << 10;
/// A [`Section`] is closed at this size, which leaves a message room for one more suite.
const SECTION_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The upload without its results.
    pub head: Upload,
    /// In the order of their shards; at least one.
    pub sections: Vec<Section>,
    /// The attempts of each case that has a failure, in the order of the cases.
    pub failing: Vec<Vec<Attempt>>,
}

/// The parts that grow new fields travel as JSON, so that clients and servers need not upgrade together.
#[derive(Serialize)]
struct Frame<'a> {
    head: &'a str,
    failing: &'a str,
    sections: &'a [Section],
}

/// A section that is being filled.
#[derive(Default)]
struct Draft {
    suites: Vec<Suite>,
    outcomes: Vec<u8>,
    durations: Vec<u8>,
    failing: Vec<Vec<Attempt>>,
    weight: usize,
}

/// Why a body is no upload. Names the field where there is one.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl Packed {
    pub fn new(upload: &Upload) -> Packed {
        Packed::of_results(upload, &upload.results)
    }

    /// Packs `results` in place of the upload's own: one part of an upload that is being split.
    pub fn of_results<'a>(upload: &Upload, results: impl IntoIterator<Item = &'a TestResult>) -> Packed {
        let head = Upload {
            run: upload.run.clone(),
            results: Vec::new(),
            errors: upload.errors.clone(),
            stopped_early: upload.stopped_early.clone(),
            whole: upload.whole,
        };
        let mut packed = Packed { head, sections: Vec::new(), failing: Vec::new() };
        let mut compressor = zstd::bulk::Compressor::new(1).expect("the level is valid");
        for Draft { suites, outcomes, durations, failing, .. } in drafts_of(results) {
            packed.sections.push(Section {
                lineup: Lineup::of(&suites, &mut compressor),
                outcomes,
                durations,
            });
            packed.failing.extend(failing);
        }
        packed
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = serde_json::to_string(&self.head).expect("an upload is valid JSON");
        let failing = serde_json::to_string(&self.failing).expect("attempts are valid JSON");
        postcard::to_vec(&Frame { head: &head, failing: &failing, sections: &self.sections })
            .expect("a vector grows as needed")
    }

    pub fn decode(body: &[u8]) -> Result<Packed, Malformed> {
        let damaged = |error| Malformed(format!("not {CONTENT_TYPE}: {error}"));
        let ((head, failing, count), mut rest): ((&str, &str, usize), _) =
            postcard::take_from_bytes(body).map_err(damaged)?;
        if !(1..=MAX_SECTIONS).contains(&count) {
            return Err(Malformed(format!("results: must be in 1 to {MAX_SECTIONS} sections")));
        }
        let mut sections = Vec::with_capacity(count);
        for _ in 0..count {
            let section;
            (section, rest) = postcard::take_from_bytes(rest).map_err(damaged)?;
            sections.push(section);
        }
        Ok(Packed { head: from_json(head.as_bytes())?, sections, failing: from_json(failing.as_bytes())? })
    }
}

/// In the order of their shards; at least one.
fn drafts_of<'a>(results: impl IntoIterator<Item = &'a TestResult>) -> Vec<Draft> {
    let mut shards: [Vec<Draft>; SHARDS as usize] = Default::default();
    let (mut shard, mut suite_bytes) = (0, 0);
    for result in results {
        let open = shards[shard].last().and_then(|draft| draft.suites.last());
        let opens_suite = suite_bytes > SUITE_BYTES || !open.is_some_and(|suite| suite.fits(result));
        if opens_suite {
            (shard, suite_bytes) = (usize::from(shard_of(&result.suite)), 0);
            if shards[shard].last().is_none_or(|draft| draft.weight > SECTION_BYTES) {
                shards[shard].push(Draft::default());
            }
        }
        let draft = shards[shard].last_mut().expect("one was pushed");
        if opens_suite {
            let suite = Suite::starting_with(result);
            draft.weight += suite.weight_of_labels();
            draft.suites.push(suite);
        }
        let (code, weight) = (Code::of(result), weight_of(result));
        draft.suites.last_mut().expect("one was pushed").push(result);
        draft.outcomes.push(code.0);
        draft.durations.extend(result.duration_ms().to_le_bytes());
        draft.failing.extend(code.has_failure().then(|| result.attempts.to_vec()));
        draft.weight += weight;
        suite_bytes += weight;
    }
    let drafts: Vec<_> = shards.into_iter().flatten().collect();
    if drafts.is_empty() { vec![Draft::default()] } else { drafts }
}

/// About how many bytes a result takes in a body or a message, its suite's name aside.
pub fn weight_of(result: &TestResult) -> usize {
    let evidence = result.attempts.iter().filter_map(|attempt| attempt.evidence.as_deref());
    let failure = if Code::of(result).has_failure() {
        256 + result.suite.len() + result.name.len() + result.attempts.len() * 32
    } else {
        0
    };
    result.name.len() + 10 + failure + evidence.map(Evidence::weight).sum::<usize>()
}

/// Reads JSON, and on failure reads it again to name the field: tracking the path slows every good body.
pub fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, Malformed> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    serde_json::from_slice(json).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
            Err(located) if located.path().iter().len() > 0 => Malformed(located.to_string()),
            _ => Malformed(error.to_string()),
        }
    })
}

impl Upload {
    /// Reads a line of a history file or a JSON body.
    pub fn from_json(json: &[u8]) -> Result<Upload, Malformed> {
        let upload: Upload = from_json(json)?;
        match upload.results.iter().position(|result| result.attempts.is_empty()) {
            Some(index) => Err(Malformed(format!("results[{index}].attempts: must not be empty"))),
            None => Ok(upload),
        }
    }
}
