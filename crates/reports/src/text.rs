//! Cleaning of the text and numbers in reports.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use flakeline_core::Text;
use flakeline_core::upload::keep_both_ends;
use regex::Regex;

/// A regular expression that is compiled on first use, so that a report of passes pays for none.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// Colour codes and terminal links. XML cannot hold an escape character, so writers spell it in their own ways.
static TERMINAL_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let codes = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|(?:#x1B|&#27;|&amp#27;|\\u001[bB]|\\e|\x{FFFD}|␛)\[[0-9;]*m";
    Regex::new(codes).expect("a valid pattern")
});

pub fn without_colour(text: &str) -> Cow<'_, str> {
    let may_have_codes = text.contains('\x1b') || text.contains('[') && text.contains('m');
    if may_have_codes { TERMINAL_CODE.replace_all(text, "") } else { Cow::Borrowed(text) }
}

/// Without colour codes or surrounding space, and with one kind of line ending.
pub fn clean(text: &str) -> String {
    // A report saved on Windows may hold an escaped carriage return before each real one.
    static LINE_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\r+\n?").expect("a valid pattern"));
    LINE_END.replace_all(without_colour(text).trim(), "\n").into_owned()
}

/// Appends to text that is being gathered, keeping memory bounded however much a test prints.
pub fn append(gathered: &mut String, more: &str) {
    const KEPT: usize = 256 * 1024;
    gathered.push_str(more);
    if gathered.len() > 4 * KEPT {
        keep_both_ends(gathered, KEPT);
    }
}

/// The parts that are not empty, joined.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

pub fn millis(milliseconds: f64) -> u32 {
    (milliseconds + 0.5) as u32
}

/// A number as any locale writes it. What is not a number is zero.
pub fn decimal(text: &str) -> f64 {
    let localised = || {
        // The last mark is the decimal one; any before it group thousands.
        let text = text.trim_end_matches([' ', 's']);
        let (whole, fraction) = text.rsplit_once([',', '.']).unwrap_or((text, ""));
        let whole = whole.replace([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'], "");
        format!("{whole}.{fraction}").parse().unwrap_or(0.0)
    };
    if text.is_empty() { 0.0 } else { text.parse().unwrap_or_else(|_| localised()) }
}

/// Seconds, in milliseconds.
pub fn seconds(text: &str) -> u32 {
    millis(decimal(text) * 1000.0)
}

/// Lets neighbouring records share one copy of a name.
pub fn set_if_changed(kept: &mut Text, name: &str) {
    if kept != name {
        *kept = name.into();
    }
}

/// The next line with its ending. One that is longer than any event comes in pieces.
pub fn next_line<'a>(input: &mut impl BufRead, buffer: &'a mut Vec<u8>) -> io::Result<Cow<'a, str>> {
    const LONGEST: u64 = 16 << 20;
    buffer.clear();
    input.take(LONGEST).read_until(b'\n', buffer)?;
    Ok(str::from_utf8(buffer).map_or_else(|_| String::from_utf8_lossy(buffer), Cow::Borrowed))
}

/// A count in a header. One that is missing or not a number claims nothing.
pub fn count(text: &str) -> usize {
    text.trim().parse::<u32>().unwrap_or(0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_are_read_in_any_locale() {
        for text in ["1234.5", "1234,5", "1,234.500", "1.234,5", "1 234,5", " 1234.5 ", "1.2345e3", "1234.5s"]
        {
            assert_eq!(seconds(text), 1_234_500, "{text}");
        }
        for text in ["", "NaN", "-1", "soon"] {
            assert_eq!(seconds(text), 0, "{text}");
        }
    }

    #[test]
    fn colour_codes_go_however_they_are_spelled() {
        assert_eq!(clean("\x1b[31mred\x1b[0m #x1B[1mbold#x1B[0m items[0m]\r\n"), "red bold items[0m]");
    }
}
