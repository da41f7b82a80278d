//! Turns a file into text, and recognises its format by its content.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Cause, MAX_FILE_BYTES};
use crate::junit;
use crate::paths::Paths;
use crate::report::Report;
use crate::xml::Xml;

const BUFFER_BYTES: usize = 64 * 1024;

pub fn read_file(path: &Path, paths: &mut Paths) -> Result<Report, Cause> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(Cause::TooLarge);
    }
    // A pipe has no length to check beforehand.
    let mut limited = file.take(MAX_FILE_BYTES + 1);
    let report = read(&mut limited, paths);
    if limited.limit() == 0 { Err(Cause::TooLarge) } else { report }
}

pub fn read(mut input: impl Read, paths: &mut Paths) -> Result<Report, Cause> {
    let (head, text) = decode(&mut input)?;
    match head.trim_start().as_bytes() {
        [] if head.len() < BUFFER_BYTES => Err(Cause::Empty),
        [b'<', ..] => read_xml(text, paths),
        _ => Err(Cause::Foreign("it is not XML".into())),
    }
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

type XmlReader<R> = fn(&mut Xml<R>, &mut Paths, &mut Report) -> Result<(), Cause>;

fn reader_of<R: BufRead>(root: &str) -> Option<XmlReader<R>> {
    match root {
        "testsuites" | "testsuite" => Some(junit::read),
        _ => None,
    }
}

/// Reads every root element, so that reports joined with `cat` lose nothing.
fn read_xml(text: impl BufRead, paths: &mut Paths) -> Result<Report, Cause> {
    let (mut xml, mut report) = (Xml::new(text), Report::default());
    if !xml.child()? {
        return Err(Cause::Truncated("before its first element".into()));
    }
    loop {
        let foreign =
            || Cause::Foreign(format!("its root element is <{:.60}>", xml.name().escape_debug().to_string()));
        reader_of(xml.name()).ok_or_else(foreign)?(&mut xml, paths, &mut report)?;
        if !xml.child()? {
            return Ok(report);
        }
    }
}

/// False only for a file that plainly is something else. A damaged report must be read, so that it is refused.
pub fn may_be_report(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let structured = matches!(&*extension, "xml" | "trx" | "json" | "jsonl" | "ndjson");
    let Ok(mut file) = File::open(path) else { return structured };
    let Ok((head, text)) = decode(&mut file) else { return structured };
    match head.trim_start().as_bytes() {
        [b'<', ..] => {
            let mut xml = Xml::new(text);
            if matches!(xml.child(), Ok(true)) {
                reader_of::<&[u8]>(xml.name()).is_some()
            } else {
                structured
            }
        }
        _ => structured,
    }
}
