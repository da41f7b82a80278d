//! Turns a file into text, and recognises its format by its content.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Cause, MAX_FILE_BYTES};
use crate::paths::Paths;
use crate::report::Report;
use crate::text::next_line;
use crate::xml::Xml;
use crate::{Mask, bazel, document, go, json, junit, nunit, testng, trx, xunit};

const BUFFER_BYTES: usize = 64 * 1024;

enum Format {
    Empty,
    Binary,
    Xml,
    /// One JSON object, after so many bytes of a package manager's banner.
    Document(usize),
    BuildEvents,
    /// Anything else may be a log with `go test` somewhere in it.
    Log,
}

#[derive(Clone, Copy)]
enum Root {
    Junit,
    Trx,
    Nunit,
    Xunit,
    TestNg,
}

pub fn read_file(path: &Path, paths: &mut Paths, mask: &Mask) -> Result<Report, Cause> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(Cause::TooLarge);
    }
    // A pipe has no length to check beforehand.
    let mut limited = file.take(MAX_FILE_BYTES + 1);
    let report = read(&mut limited, paths, mask);
    if limited.limit() == 0 { Err(Cause::TooLarge) } else { report }
}

pub fn read(mut input: impl Read, paths: &mut Paths, mask: &Mask) -> Result<Report, Cause> {
    let (head, mut text) = decode(&mut input)?;
    let mut report = Report::new(mask);
    match format_of(&head) {
        Format::Empty => return Err(Cause::Empty),
        Format::Binary => {
            return Err(Cause::Foreign(
                "it is binary, compressed, or UTF-16 without a byte order mark".into(),
            ));
        }
        Format::Xml => read_xml(text, paths, &mut report)?,
        Format::Document(banner) => {
            text.read_exact(&mut vec![0; banner])?;
            document::read(text, banner > 0, paths, &mut report)?;
        }
        Format::BuildEvents => bazel::read(text, &mut report)?,
        Format::Log => go::read(text, &mut report)?,
    }
    paths.tell_apart(&mut report.results);
    Ok(report)
}

fn format_of(head: &str) -> Format {
    let text = head.trim_start();
    match text.as_bytes() {
        [] if head.len() < BUFFER_BYTES => Format::Empty,
        bytes if bytes.iter().take(16).any(|byte| *byte == 0) => Format::Binary,
        [b'<', ..] => Format::Xml,
        [b'{', ..] => match json::first_keys(text).0 {
            keys if keys.iter().any(|key| key == "Action") => Format::Log,
            keys if bazel::is_event(&keys) => Format::BuildEvents,
            _ => Format::Document(0),
        },
        _ => banner_length(head).map_or(Format::Log, Format::Document),
    }
}

/// `npm test -- --json > report.json` saves npm's own lines first.
fn banner_length(head: &str) -> Option<usize> {
    let mut starts = head.match_indices("\n{").map(|(at, _)| at + 1).take(8);
    let start =
        starts.find(|&start| document::is_report(&json::first_keys(&head[start..]).0, &head[start..]))?;
    (!head[..start].lines().any(go::is_sign)).then_some(start)
}

/// The beginning of the text, and a stream of all of it. A byte order mark wins over an XML declaration.
fn decode(input: &mut dyn Read) -> Result<(String, impl BufRead), Cause> {
    let raw = peek(input, 128)?;
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(declared_encoding(&raw).unwrap_or(UTF_8))).bom_override(true).strip_bom(true);
    let mut text = decoder.build_with_buffer(Cursor::new(raw).chain(input), vec![0; BUFFER_BYTES])?;
    let head = peek(&mut text, BUFFER_BYTES)?;
    let beginning = String::from_utf8_lossy(&head).into_owned();
    Ok((beginning, BufReader::with_capacity(BUFFER_BYTES, Cursor::new(head).chain(text))))
}

fn peek(input: &mut dyn Read, bytes: usize) -> Result<Vec<u8>, Cause> {
    let mut head = Vec::with_capacity(bytes);
    input.take(bytes as u64).read_to_end(&mut head)?;
    Ok(head)
}

fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    match quick_xml::Reader::from_reader(head).read_event() {
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        Ok(quick_xml::events::Event::Decl(declaration)) => {
            Encoding::for_label(declaration.encoding()?.ok()?.as_bytes()).map(Encoding::output_encoding)
        }
        _ => None,
    }
}

fn root_of<R: BufRead>(xml: &Xml<R>) -> Option<Root> {
    match xml.name() {
        "testsuites" | "testsuite" => Some(Root::Junit),
        "TestRun" => Some(Root::Trx),
        "test-run" | "test-suite" => Some(Root::Nunit),
        "assemblies" => Some(Root::Xunit),
        "assembly" if xml.head().is_ok_and(|head| xunit::is_assembly(&head)) => Some(Root::Xunit),
        "testng-results" => Some(Root::TestNg),
        _ => None,
    }
}

/// Reads every root element, so that reports joined with `cat` lose nothing.
fn read_xml(text: impl BufRead, paths: &mut Paths, report: &mut Report) -> Result<(), Cause> {
    let mut xml = Xml::new(text);
    if !xml.child()? {
        return Err(Cause::Truncated("before its first element".into()));
    }
    loop {
        let mut own = Report::new(&report.mask);
        match root_of(&xml) {
            Some(Root::Junit) => junit::read(&mut xml, paths, &mut own)?,
            Some(Root::Trx) => trx::read(&mut xml, &mut own)?,
            Some(Root::Nunit) => nunit::read(&mut xml, &mut own)?,
            Some(Root::Xunit) => xunit::read(&mut xml, &mut own)?,
            Some(Root::TestNg) => testng::read(&mut xml, &mut own)?,
            None => {
                let name = xml.name().escape_debug().to_string();
                return Err(Cause::Foreign(format!("its root element is <{name:.60}>")));
            }
        }
        report.absorb(own);
        if !xml.child()? {
            return Ok(());
        }
    }
}

/// False only for a file that plainly is something else. A damaged report must be read, so that it is refused.
pub fn may_be_report(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let structured = matches!(&*extension, "xml" | "trx" | "json" | "jsonl" | "ndjson");
    let Ok(mut file) = File::open(path) else { return structured };
    let Ok((head, mut text)) = decode(&mut file) else { return structured };
    match format_of(&head) {
        Format::Empty | Format::Binary => structured,
        Format::BuildEvents => true,
        Format::Xml => {
            let mut xml = Xml::new(text);
            if matches!(xml.child(), Ok(true)) { root_of(&xml).is_some() } else { structured }
        }
        Format::Document(banner) => {
            let (keys, is_cut) = json::first_keys(&head[banner..]);
            document::is_report(&keys, &head) || structured && is_cut && head.len() < BUFFER_BYTES
        }
        // Bazel keeps each log beside a report of the same tests.
        Format::Log if extension == "log" && path.with_extension("xml").exists() => false,
        // A runner that died may have left its last words where its report should be.
        Format::Log if structured => !head.trim_start().starts_with(['[', '/']),
        Format::Log if matches!(&*extension, "" | "log" | "txt" | "out") => {
            let mut buffer = Vec::new();
            let is_sign = |line: Cow<'_, str>| (!line.is_empty()).then(|| go::is_sign(&line));
            std::iter::from_fn(|| next_line(&mut text, &mut buffer).ok().and_then(is_sign)).any(|found| found)
        }
        Format::Log => false,
    }
}
