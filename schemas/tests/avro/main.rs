//! Keeps the Rust types, the schemas in `avro` and the encodings in `fixtures` in step.
//!
//! After changing an event, `REFRESH_SCHEMAS=1 cargo test -p flakeline-schemas` rewrites its schema and fixture.
//! To keep a released version readable, first copy both files to `NAME.N.avsc` and `NAME.N.jsonl`, list the
//! schema in `src/events.rs`, and give each new field `#[serde(default)]`.

mod sample;
mod shape;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use apache_avro::{GenericSingleObjectReader, GenericSingleObjectWriter, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use flakeline_core::event::{Findings, Input, TriageEvent};
use flakeline_schemas::{DeadLetter, Event};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::sample::sample;
use crate::shape::Shape;

const ADVICE: &str = "run `REFRESH_SCHEMAS=1 cargo test -p flakeline-schemas` and commit what changes";
const SAMPLES: u64 = 300;
const FIXTURES: usize = 4;

#[test]
fn input() {
    check::<Input>("input");
}

#[test]
fn findings() {
    check::<Findings>("findings");
}

#[test]
fn triage_event() {
    check::<TriageEvent>("triage_event");
}

#[test]
fn dead_letter() {
    check::<DeadLetter>("dead_letter");
}

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn check<E: Event + Serialize + DeserializeOwned + PartialEq + Debug>(name: &str) {
    let mut shape = Shape::default();
    let samples: Vec<E> = (0..SAMPLES).map(|seed| sample(seed, &mut shape)).collect();
    let (schema, path) = (shape.to_schema(), folder("avro").join(format!("{name}.avsc")));
    if std::env::var_os("REFRESH_SCHEMAS").is_some() {
        fs::write(path, &schema).unwrap();
        return write_fixture(name, &schema, &samples[..FIXTURES]);
    }
    let stored = fs::read_to_string(path).unwrap();
    let difference = schema.lines().zip(stored.lines()).find(|(wanted, found)| wanted != found);
    assert!(schema == stored, "{name}.avsc differs from its type at {difference:#?}\n{ADVICE}");

    for event in &samples {
        assert_eq!(E::decode(&event.encode()).as_ref(), Ok(event));
    }
    check_against_the_generic_reader(&schema, &samples[..20]);
    check_damage(&samples[..20]);
    check_fixtures::<E>(name);
}

/// Other programs read the log with nothing but the schema.
fn check_against_the_generic_reader<E: Event>(schema: &str, samples: &[E]) {
    let schema = Schema::parse_str(schema).unwrap();
    let reader = GenericSingleObjectReader::builder().schema(schema.clone()).build().unwrap();
    let mut writer = GenericSingleObjectWriter::new_with_capacity(&schema, 1024).unwrap();
    for bytes in samples.iter().map(E::encode) {
        let mut again = Vec::new();
        writer.write_value(reader.read_value(&mut bytes.as_slice()).unwrap(), &mut again).unwrap();
        assert_eq!(again.len(), bytes.len());
    }
}

/// A cut is always noticed. A changed byte may not be, but it never panics.
fn check_damage<E: Event>(samples: &[E]) {
    let mut random = fastrand::Rng::with_seed(1);
    for mut bytes in samples.iter().map(E::encode) {
        for _ in 0..20 {
            assert!(E::decode(&bytes[..random.usize(..bytes.len())]).is_err());
        }
        for _ in 0..20 {
            let index = random.usize(10..bytes.len());
            bytes[index] = random.u8(..);
            let _ = E::decode(&bytes);
        }
    }
}

fn check_fixtures<E: Event + Serialize>(name: &str) {
    let paths = fs::read_dir(folder("fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let mut checked = 0;
    for path in paths.filter(|path| path.file_prefix().is_some_and(|prefix| prefix == name)) {
        for line in fs::read_to_string(&path).unwrap().lines() {
            let fixture: Value = serde_json::from_str(line).unwrap();
            let bytes = BASE64_STANDARD.decode(fixture["avro"].as_str().unwrap()).unwrap();
            let event = E::decode(&bytes).unwrap_or_else(|error| panic!("{path:?}: {error}\n{ADVICE}"));
            assert!(
                says_all_of(&json!(event), &fixture["event"]),
                "{path:?} now decodes to {}",
                json!(event)
            );
            checked += 1;
        }
    }
    assert!(checked >= FIXTURES, "{name} lacks fixtures; {ADVICE}");
}

/// Equal, apart from fields that were added since.
fn says_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, then)| says_all_of(&now[key], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| says_all_of(now, then))
        }
        _ => now == then,
    }
}

/// The schema that is compiled in may be out of date here, so this encodes without it.
fn write_fixture<E: Serialize>(name: &str, schema: &str, samples: &[E]) {
    let schema = Schema::parse_str(schema).unwrap();
    let header = apache_avro::headers::RabinFingerprintHeader::from_schema(&schema);
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&schema).human_readable(false);
    let writer = writer.build().unwrap();
    let line = |event: &E| {
        let mut bytes = apache_avro::headers::HeaderBuilder::build_header(&header);
        writer.write_ser(&mut bytes, event).unwrap();
        format!("{}\n", json!({ "avro": BASE64_STANDARD.encode(bytes), "event": event }))
    };
    let lines: String = samples.iter().map(line).collect();
    fs::write(folder("fixtures").join(format!("{name}.jsonl")), lines).unwrap();
}
