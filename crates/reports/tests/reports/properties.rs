//! What holds of every format.

use flakeline_core::upload::{MAX_MESSAGE_BYTES, MAX_OUTPUT_BYTES, MAX_TRACE_BYTES, Outcome};
use flakeline_reports::{MAX_DEPTH, Mask, Options, Reading, Summary, read_bytes};
use regex::Regex;

use crate::{assert_whole, edited, evidence, fixture, read, read_with, refusal};

fn is_red(reading: &Reading) -> bool {
    let summary = Summary::of(&reading.tests());
    summary.failed > 0 || summary.tests == 0 || !reading.errors.is_empty() || !reading.unreadable.is_empty()
}

#[test]
fn every_format_gives_the_same_story() {
    for text in fixture::ALL {
        let reading = read(text);
        assert_whole(&reading);
        assert_eq!(reading.warnings, [""; 0]);
        let (first, last) = (&reading.results[0], reading.results.last().unwrap());
        assert_eq!((first.outcome(), first.duration_ms()), (Outcome::Passed, 12), "{text}");
        assert_eq!((last.outcome(), last.duration_ms()), (Outcome::Failed, 31), "{text}");
        assert!(evidence(last).message.ends_with("expected 42\nbut was 41"), "{last:?}");
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let fraction = Regex::new(r#"((?:time|uration)="[\d:]+|\(\d+)\.(\d+)"#).unwrap();
    for text in fixture::ALL {
        let clean = read(text).results;
        for (crlf, comma) in [(false, false), (false, true), (true, false), (true, true)] {
            let text = if comma { fraction.replace_all(text, "$1,$2").into_owned() } else { text.to_owned() };
            let marked = format!("\u{feff}{}", if crlf { text.replace('\n', "\r\n") } else { text });
            let encodings: [Vec<u8>; 4] = [
                marked.as_bytes()[3..].into(),
                marked.as_bytes().into(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ];
            for bytes in encodings {
                let reading = read_bytes("report", &bytes, &Options::default());
                assert_eq!(reading.results, clean, "{:?}", reading.unreadable);
                assert_whole(&reading);
            }
        }
    }
}

#[test]
fn a_declared_encoding_is_followed() {
    let latin =
        b"<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase name='caf\xe9'/></testsuite>";
    assert_eq!(read_bytes("report", latin, &Options::default()).results[0].name, "café");
}

#[test]
fn a_file_cut_at_any_byte_is_never_green() {
    for text in fixture::ALL {
        for length in 0..text.trim_end().len() {
            let reading = read_bytes("report", &text.as_bytes()[..length], &Options::default());
            assert!(is_red(&reading), "{}", String::from_utf8_lossy(&text.as_bytes()[..length]));
            // Only Go's lines make sense without those that follow.
            if ![fixture::GO_JSON, fixture::GO_TEXT].contains(&text) {
                assert_eq!(reading.unreadable.len(), 1);
            }
        }
    }
}

#[test]
fn seeded_damage_leaves_a_refusal_or_sound_records() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..3000 {
        let mut bytes = random.choice(fixture::ALL).unwrap().as_bytes().to_vec();
        let (at, from) = (random.usize(..bytes.len() - 40), random.usize(..bytes.len() - 40));
        let piece = bytes[from..from + random.usize(..40)].to_vec();
        bytes.splice(at..at + random.usize(..20), piece);
        let reading = read_bytes("report", &bytes, &Options::default());
        assert_eq!(reading.sources.len() + reading.unreadable.len(), 1);
        assert!(reading.results.iter().all(|result| !result.attempts.is_empty()));
    }
}

#[test]
fn reports_joined_with_cat_lose_nothing() {
    for text in fixture::ALL.into_iter().filter(|text| *text != fixture::GO_JSON) {
        assert_eq!(read(&text.repeat(2)).results.len(), 2 * read(text).results.len(), "{text}");
    }
}

#[test]
fn secrets_are_masked_before_text_is_cut() {
    let mask = Mask::new(|text| *text = text.replace("hunter2hunter2", "***"));
    let options = Options { mask, ..Options::default() };
    // Wherever a cut falls, it falls in a secret or just beside one.
    let long = format!("start {}end", "hunter2hunter2 ".repeat(8000));
    for text in fixture::ALL {
        let reading = read_with(&edited(text, "but was 41", &long).replace("summing", &long), &options);
        let kept = evidence(reading.results.last().unwrap());
        assert!(!format!("{kept:?}").contains("nter"), "{text}");
        assert!(kept.message.contains("start ***") && kept.message.ends_with("*** end"), "{text}");
        assert!(kept.message.len() <= MAX_MESSAGE_BYTES && kept.trace.len() <= MAX_TRACE_BYTES);
        assert!(kept.output.len() <= MAX_OUTPUT_BYTES);
    }
    let outside = read_with(&format!("<testsuite><error message='{long}'/></testsuite>"), &options);
    assert!(outside.errors[0].ends_with("*** end") && !outside.errors[0].contains("nter"));
}

#[test]
fn bad_input_is_named_with_its_cause() {
    let deep = "<testsuite>".repeat(MAX_DEPTH + 1);
    let nested = format!(r#"{{"suites": {}"#, r#"[{"suites": "#.repeat(200));
    let cases: [(&[u8], &str); 12] = [
        (b" \n", "the file is empty"),
        (b"<project/>", "its root element is <project>"),
        (b"<assembly><id>dist</id></assembly>", "its root element is <assembly>"),
        (br#"{"name": "shop", "version": "1"}"#, r#"the keys ["name", "version"]"#),
        (b"Build succeeded\n", "no output of go test"),
        (b"\x1f\x8b\x08\0\0\0", "compressed"),
        (b"<testsuite><testcase", "cut off"),
        (br#"{"testResults": ["#, "cut off"),
        (b"<testsuite></testcase>", "malformed XML"),
        (b"<!DOCTYPE a [<!ENTITY b SYSTEM 'secret'>]><testsuite name='&b;'/>", "entities"),
        (deep.as_bytes(), "deeper than the limit"),
        (nested.as_bytes(), "recursion limit"),
    ];
    for (bytes, cause) in cases {
        let message = refusal(bytes);
        assert!(message.starts_with("report: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn names_that_change_on_every_run_are_warned_of() {
    let warns =
        |name| !read(&format!("<testsuite><testcase name='{name}'/></testsuite>")).warnings.is_empty();
    for name in ["a[Cart at 0x7f3a2c1d9e50]", "b(Card@1b6d3586)", "c 2027-01-04T10:00:00", "d_1799085966368"]
    {
        assert!(warns(name), "{name}");
    }
    for name in ["parses 0xff", "sends to a@example.com 2 times", "reads v1/users", "adds 12345 and 67890"] {
        assert!(!warns(name), "{name}");
    }
}
