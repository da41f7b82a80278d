//! History files: JSON Lines, plain or gzipped, one upload a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, anyhow, ensure};
use flakeline_core::upload::Upload;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;
use rayon::prelude::*;

use crate::{output, text_file};

const MAX_LINE_BYTES: u64 = 1 << 30;
/// Lines are parsed in parallel, about so many bytes of them at a time: several of a large job's uploads.
const CHUNK_BYTES: usize = 32 << 20;

pub struct Line<T = Upload> {
    /// From 1.
    pub number: u64,
    pub upload: T,
}

/// The uploads of a file, or of standard input for `-`, in their order and with a progress bar on a terminal.
/// They are read ahead, and converted, on other threads. An error names its line, and is the last item.
pub fn read<T: Send + 'static>(
    path: &Path,
    convert: fn(Upload) -> T,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Line<T>>> + use<T>> {
    let name = path.display().to_string();
    let (bytes, progress): (Box<dyn Read + Send>, _) = if name == "-" {
        (Box::new(std::io::stdin()), ProgressBar::hidden())
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let progress = output::progress(file.metadata()?.len());
        (Box::new(progress.wrap_read(file)), progress)
    };
    let (sender, chunks) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        if let Err(error) = parse(bytes, convert, |chunk| sender.send(Ok(chunk)).is_ok()) {
            sender.send(Err(error.context(name))).ok();
        }
        progress.finish_and_clear();
    });
    Ok(chunks.into_iter().flat_map(|chunk: anyhow::Result<Vec<Line<T>>>| {
        let (lines, error) = chunk.map_or_else(|error| (Vec::new(), Some(Err(error))), |lines| (lines, None));
        lines.into_iter().map(Ok).chain(error)
    }))
}

/// Hands over every line before a bad one. Stops when `take` says that no more are wanted.
fn parse<T: Send>(
    bytes: impl Read,
    convert: fn(Upload) -> T,
    mut take: impl FnMut(Vec<Line<T>>) -> bool,
) -> anyhow::Result<()> {
    let mut bytes = BufReader::new(bytes);
    let is_gzip = bytes.fill_buf()?.first() == Some(&0x1f);
    let plain: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let mut text = BufReader::with_capacity(256 << 10, text_file::decoded(plain));
    let mut number = 0;
    loop {
        let mut raw = Vec::new();
        let filled = fill(&mut text, &mut number, &mut raw);
        let parsed: Vec<_> = raw
            .into_par_iter()
            .map(|(number, json)| upload_on(number, &json).map(|it| Line { number, upload: convert(it) }))
            .collect();
        let mut lines = Vec::with_capacity(parsed.len());
        let all_good = parsed.into_iter().try_for_each(|line| line.map(|line| lines.push(line)));
        let is_wanted = take(lines);
        if !(all_good.and(filled)? && is_wanted) {
            return Ok(());
        }
    }
}

/// Whether there may be more.
fn fill(text: &mut impl BufRead, number: &mut u64, raw: &mut Vec<(u64, Vec<u8>)>) -> anyhow::Result<bool> {
    let mut bytes = 0;
    while bytes < CHUNK_BYTES {
        *number += 1;
        let mut json = Vec::new();
        let read = text.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut json);
        let length = read.with_context(|| format!("line {number} is cut off or damaged"))?;
        ensure!(length as u64 <= MAX_LINE_BYTES, "line {number} is longer than the limit of 1 GiB");
        if length == 0 {
            return Ok(false);
        }
        bytes += length;
        if !json.trim_ascii().is_empty() {
            raw.push((*number, json));
        }
    }
    Ok(true)
}

fn upload_on(number: u64, json: &[u8]) -> anyhow::Result<Upload> {
    Upload::from_json(json.trim_ascii_end()).map_err(|cause| {
        let is_spread = matches!(json.trim_ascii(), b"{" | [b'[', ..]);
        let hint = if is_spread { "; a history file has one whole upload on each line" } else { "" };
        anyhow!("line {number}: {}{hint}", cause.0.replace(" at line 1 column ", " at column "))
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const GOOD: &str = r#"{"run":{"repo":"a","branch":"main","commit":"c","id":1,"at":"2027-01-04T10:00:00Z"},"results":[]}"#;

    fn numbers(bytes: &[u8]) -> (Vec<u64>, String) {
        let mut numbers = Vec::new();
        let ended = parse(bytes, drop, |lines| {
            numbers.extend(lines.iter().map(|line| line.number));
            true
        });
        (numbers, ended.err().map(|error| format!("{error:#}")).unwrap_or_default())
    }

    fn gzipped(text: &str) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn however_it_was_saved_it_reads_the_same() {
        let text = format!("\u{feff}{GOOD}\r\n\r\n{GOOD}");
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let members = [gzipped(&format!("{GOOD}\n\n")), gzipped(GOOD)].concat();
        for bytes in [text.as_bytes(), &utf16, &gzipped(&text), &members] {
            assert_eq!(numbers(bytes), (vec![1, 3], String::new()));
        }
    }

    #[test]
    fn a_bad_line_is_named_after_those_before_it() {
        let (read, error) = numbers(format!("{GOOD}\n{}\n{GOOD}", GOOD.replace("2027", "soon")).as_bytes());
        assert_eq!(read, [1]);
        assert!(error.starts_with("line 2: run.at: "), "{error}");
        let whole = gzipped(&format!("{GOOD}\n"));
        assert!(numbers(&whole[..whole.len() - 4]).1.contains("is cut off"));
    }
}
