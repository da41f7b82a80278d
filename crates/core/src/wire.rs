//! The compact body of `POST /v1/uploads`. A JSON body is packed into the same shape on arrival.

use serde::Serialize;

use crate::Text;
use crate::suite::{Code, Suite};
use crate::upload::{Attempt, Evidence, TestResult, Upload};

pub const CONTENT_TYPE: &str = "application/vnd.flakeline.upload.v1";

/// The most bytes of a body, once decompressed. The client splits an upload well below it.
pub const MAX_BODY_BYTES: usize = 128 << 20;

/// The most that one may take in a body, and all of them in memory: an empty one is 9 bytes, and unpacks to 200.
const MAX_SUITE_BYTES: usize = 4 << 20;
const MAX_UNPACKED_BYTES: usize = 2 * MAX_BODY_BYTES;

/// A [`Suite`] is closed at about this size, failures included, so that messages can be cut between suites.
const SUITE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The upload without its results.
    pub head: Upload,
    pub suites: Vec<Suite>,
    /// The attempts of each case that has a failure, in the order of the cases.
    pub failing: Vec<Vec<Attempt>>,
}

/// The parts that grow new fields travel as JSON, so that clients and servers need not upgrade together.
#[derive(Serialize)]
struct Frame<'a> {
    head: &'a str,
    failing: &'a str,
    suites: &'a [Suite],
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
        let mut packed = Packed { head, suites: Vec::new(), failing: Vec::new() };
        let mut open_bytes = 0;
        for result in results {
            if open_bytes > SUITE_BYTES || !packed.suites.last().is_some_and(|suite| suite.fits(result)) {
                packed.suites.push(Suite::starting_with(result));
                open_bytes = 0;
            }
            let code = Code::of(result);
            packed.suites.last_mut().expect("one was just pushed").push(result, code);
            open_bytes += weight_of(result);
            if code.has_failure() {
                packed.failing.push(result.attempts.to_vec());
            }
        }
        packed
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = serde_json::to_string(&self.head).expect("an upload is valid JSON");
        let failing = serde_json::to_string(&self.failing).expect("attempts are valid JSON");
        postcard::to_vec(&Frame { head: &head, failing: &failing, suites: &self.suites })
            .expect("a vector grows as needed")
    }

    pub fn decode(body: &[u8]) -> Result<Packed, Malformed> {
        let damaged = |error| Malformed(format!("not {CONTENT_TYPE}: {error}"));
        let ((head, failing, count), mut rest): ((&str, &str, usize), _) =
            postcard::take_from_bytes(body).map_err(damaged)?;
        let (mut suites, mut unpacked) = (Vec::new(), 0);
        for _ in 0..count {
            let window = &rest[..rest.len().min(MAX_SUITE_BYTES)];
            let (suite, after): (Suite, _) = postcard::take_from_bytes(window).map_err(damaged)?;
            rest = &rest[window.len() - after.len()..];
            unpacked += size_of::<Suite>() + suite.tags.len() * size_of::<Text>();
            if unpacked > MAX_UNPACKED_BYTES {
                return Err(Malformed("results: too many suites or tags; send them in parts".into()));
            }
            suites.push(suite);
        }
        Ok(Packed { head: from_json(head.as_bytes())?, suites, failing: from_json(failing.as_bytes())? })
    }
}

/// About how many bytes a result takes in a body or a message, its suite's name aside.
pub fn weight_of(result: &TestResult) -> usize {
    let evidence = result.attempts.iter().filter_map(|attempt| attempt.evidence.as_deref());
    let failure =
        if Code::of(result).has_failure() { 256 + result.suite.len() + result.name.len() } else { 0 };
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
