//! Recognises ids, addresses, times, paths and numbers in one line of text.

use super::frame::is_source_extension;
use super::wording::{is_one_of, words};

/// Which plain numbers stay. Ids, addresses, timestamps and line numbers never do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    /// Only status, exit and error codes.
    Codes,
    /// Also those of up to three digits, which in an assertion's remark are usually counts.
    Short,
    /// All, as they are what an assertion compared.
    Values,
}

#[rustfmt::skip]
const BEFORE_ID: &[&str] = &[
    "port", "pid", "tid", "line", "column", "col", "char", "offset", "position", "thread", "goroutine", "worker",
    "attempt", "seed", "localhost",
];
#[rustfmt::skip]
const BEFORE_CODE: &[&str] = &[
    "status", "statuscode", "status_code", "code", "exitcode", "exit", "exited", "errno", "error", "signal", "http",
    "sqlstate", "ora", "returned", "responded",
];
const BEFORE_DURATION: &[&str] =
    &["after", "in", "within", "took", "elapsed", "timeout", "out", "for", "waited"];
#[rustfmt::skip]
const TIME_UNITS: &[&str] = &[
    "ns", "us", "µs", "ms", "s", "m", "h", "sec", "secs", "second", "seconds", "millis", "millisecond",
    "milliseconds", "min", "minute", "minutes",
];
/// Words that may stand between a label and its number: "status of 503", "exited with 2".
const LINKS: &[&str] = &["of", "is", "was", "with"];
const ABOUT_HTTP: &[&str] = &["http", "https", "status", "response", "request", "server", "got", "received"];
#[rustfmt::skip]
const FILE_ROOTS: &[&str] = &[
    "home", "tmp", "var", "private", "opt", "usr", "mnt", "root", "srv", "build", "builds", "workspace", "github",
    "runner", "__w", "agent", "jenkins",
];

/// Appends `line` to `out`, masked and with single spaces.
pub(super) fn mask(line: &str, numbers: Numbers, out: &mut Vec<u8>) {
    let mut scan = Scan { line: line.as_bytes(), at: 0, label: b"", numbers, about_http: None, out };
    while let Some(&byte) = scan.line.get(scan.at) {
        if let Some(length) = scan.path() {
            scan.push_path(length);
        } else if is_word(byte) {
            scan.push_word();
        } else {
            let space = byte.is_ascii_whitespace();
            if !space || scan.out.last() != Some(&b' ') {
                scan.out.push(if space { b' ' } else { byte });
            }
            scan.at += 1;
        }
    }
}

struct Scan<'a> {
    line: &'a [u8],
    at: usize,
    /// The word before this one.
    label: &'a [u8],
    numbers: Numbers,
    about_http: Option<bool>,
    out: &'a mut Vec<u8>,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn run(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len())
}

fn digits(text: &[u8]) -> usize {
    run(text, |byte| byte.is_ascii_digit())
}

/// Whether `text` starts with `shape`, in which `9` is a digit and `f` a hexadecimal one.
fn has_shape(text: &[u8], shape: &[u8]) -> bool {
    text.len() >= shape.len()
        && shape.iter().zip(text).all(|(&wanted, byte)| match wanted {
            b'9' => byte.is_ascii_digit(),
            b'f' => byte.is_ascii_hexdigit(),
            _ => wanted == *byte,
        })
}

impl<'a> Scan<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.line[self.at..]
    }

    fn before(&self) -> &'a [u8] {
        &self.line[..self.at]
    }

    fn hide(&mut self, length: usize) {
        self.out.push(b'#');
        self.at += length;
        self.label = b"";
    }

    fn keep(&mut self, length: usize) {
        self.out.extend_from_slice(&self.rest()[..length]);
        self.at += length;
    }

    fn push_word(&mut self) {
        let rest = self.rest();
        let word = &rest[..run(rest, is_word)];
        if let Some(length) = uuid(rest).or_else(|| timestamp(rest)).or_else(|| ip_address(rest)) {
            self.hide(length);
        } else if self.is_id(word) {
            self.hide(word.len());
        } else if word[0].is_ascii_digit() {
            self.push_number();
        } else {
            self.push_name(word);
        }
    }

    fn is_id(&self, word: &[u8]) -> bool {
        let hexadecimal = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit);
        if let Some(address) = word.strip_prefix(b"0x") {
            return hexadecimal(address) && (address.len() > 8 || self.numbers != Numbers::Values);
        }
        if self.before().ends_with(b"@") && word.len() >= 5 && hexadecimal(word) {
            return true;
        }
        if digits(word) == word.len() {
            // Seconds, milliseconds, microseconds or nanoseconds since 1970, from 2014 to 2036. Ten digits
            // may as well be a size or a sum that was compared.
            let has_length =
                matches!(word.len(), 13 | 16 | 19) || word.len() == 10 && self.numbers != Numbers::Values;
            return has_length && (&b"14"[..]..&b"21"[..]).contains(&&word[..2]);
        }
        let changes = word.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        let short_id = if self.numbers == Numbers::Values { 7 } else { 6 };
        (word.len() >= short_id && hexadecimal(word) && (word.len() >= 8 || changes.clone().count() > 0))
            || (word.len() >= 8 && changes.count() >= 4)
    }

    /// A word that starts with a letter: `user42` loses its number, and an error code like `TS2304` does not.
    fn push_name(&mut self, word: &'a [u8]) {
        let letters = run(word, |byte| byte.is_ascii_uppercase());
        let is_code = (1..=3).contains(&letters) && letters + digits(&word[letters..]) == word.len();
        if self.numbers == Numbers::Values
            || (is_code && word.len() <= 7)
            || !word.iter().any(u8::is_ascii_digit)
        {
            self.keep(word.len());
        } else {
            for part in word.split_inclusive(|&byte| byte == b'_') {
                self.push_name_part(part);
            }
        }
        if !is_one_of(word, LINKS) {
            self.label = word;
        }
    }

    fn push_name_part(&mut self, part: &[u8]) {
        let stem = part.strip_suffix(b"_").unwrap_or(part);
        if stem.len() >= 6 && stem.iter().all(u8::is_ascii_hexdigit) {
            self.hide(stem.len());
            return self.keep(part.len() - stem.len());
        }
        for piece in part.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let short = self.numbers == Numbers::Short && piece.len() <= 3;
            if piece[0].is_ascii_digit() && !short { self.hide(piece.len()) } else { self.keep(piece.len()) }
        }
    }

    fn push_number(&mut self) {
        let rest = self.rest();
        let mut length = digits(rest);
        while has_shape(&rest[length..], b".9")
            || (has_shape(&rest[length..], b",999") && digits(&rest[length + 1..]) == 3)
        {
            length += 1 + digits(&rest[length + 1..]);
        }
        let duration = duration(rest, length);
        let is_value = self.numbers == Numbers::Values;
        if self.label.eq_ignore_ascii_case(b"http") && self.before().ends_with(b"/") && length <= 3 {
            return self.keep(length);
        }
        match duration {
            Some(whole) if !is_value || is_one_of(self.label, BEFORE_DURATION) => self.hide(whole),
            _ if self.is_position(length) => self.hide(length),
            _ if is_value || self.is_code(length) => self.keep(length),
            _ if self.numbers == Numbers::Short && length <= 3 => self.keep(length),
            _ => self.hide(length),
        }
        self.label = b"";
    }

    /// A port, a line or a column.
    fn is_position(&self, length: usize) -> bool {
        let Some(host) = self.before().strip_suffix(b":") else { return is_one_of(self.label, BEFORE_ID) };
        let in_source = std::str::from_utf8(self.label).is_ok_and(is_source_extension)
            && host.len().checked_sub(self.label.len() + 1).is_some_and(|dot| host[dot] == b'.');
        let after_host = host.last().is_some_and(|&byte| is_word(byte) || byte == b']')
            && !is_one_of(self.label, &["expected", "actual", "was", "got", "want", "left", "right"]);
        let in_url = host
            .rsplit(|&byte| byte == b' ')
            .take(1)
            .any(|word| word.ends_with(b"]") || word.contains(&b'/'));
        in_source
            || self.out.ends_with(b"#:")
            || is_one_of(self.label, BEFORE_ID)
            || (after_host && (4..=5).contains(&length) && (in_url || self.numbers != Numbers::Values))
    }

    fn is_code(&mut self, length: usize) -> bool {
        let (number, after) = self.rest().split_at(length);
        if length <= 5 && is_one_of(self.label, BEFORE_CODE) {
            return true;
        }
        let is_status = matches!(number, [b'4', b'0'..=b'2', _] | [b'5', b'0', _]);
        let stands_alone = !matches!(self.before().last(), Some(b'/' | b'-' | b'#' | b'='))
            && !after.first().is_some_and(|&byte| is_word(byte));
        let line = self.line;
        is_status
            && stands_alone
            && (matches!(after, [b' ', b'A'..=b'Z', ..] | [b' ', b'(', b'A'..=b'Z', ..])
                || *self
                    .about_http
                    .get_or_insert_with(|| words(line).any(|word| is_one_of(word, ABOUT_HTTP))))
    }

    /// The length of the absolute file path that starts here. The path of a URL or a route is not one.
    fn path(&self) -> Option<usize> {
        let rest = self.rest();
        let from_root = match rest {
            [b'/', next, ..] => is_word(*next),
            [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic() => false,
            _ => return None,
        };
        let starts_word = self.before().ends_with(b"file://")
            || self.before().last().is_none_or(|byte| b" \t'\"`([<=,".contains(byte));
        if !starts_word || (rest[0] == b'/' && !from_root) {
            return None;
        }
        let length = 2 + run(&rest[2..], |byte| !b" \t'\"`()[]<>,;:".contains(&byte));
        let mut folders = rest[..length].split(|&byte| byte == b'/').skip(1);
        let (first, last) = (folders.next().unwrap_or_default(), folders.last());
        let is_file = last.is_some_and(|name| {
            is_one_of(first, FILE_ROOTS)
                || first == b"Users"
                || (self.numbers != Numbers::Values && name.contains(&b'.') && !name.ends_with(b"."))
        });
        (!from_root || is_file).then_some(length)
    }

    /// Checkouts and temporary folders move, so only the file's name stays, unless it too was made up.
    fn push_path(&mut self, length: usize) {
        let path = &self.rest()[..length];
        let is_temporary = |name: &[u8]| is_one_of(name, &["tmp", "temp", "t"]);
        let mut parts = path.rsplit(|byte| matches!(byte, b'/' | b'\\'));
        let name = parts.next().unwrap_or_default();
        let made_up = parts.next().is_some_and(is_temporary)
            || name.starts_with(b"tmp")
            || name.starts_with(b".tmp")
            || name.ends_with(b".tmp");
        let kept = if made_up {
            name.iter().rev().position(|&byte| byte == b'.').filter(|&n| n <= 4).map_or(0, |n| n + 1)
        } else {
            name.len()
        };
        self.hide(length - kept);
    }
}

fn uuid(text: &[u8]) -> Option<usize> {
    const SHAPE: &[u8] = b"ffffffff-ffff-ffff-ffff-ffffffffffff";
    (text.get(8) == Some(&b'-') && has_shape(text, SHAPE)).then_some(SHAPE.len())
}

/// A time of day, with the date before it and the fraction and offset after it.
fn timestamp(text: &[u8]) -> Option<usize> {
    if !text[0].is_ascii_digit() {
        return None;
    }
    let dated = has_shape(text, b"9999-99-99") || has_shape(text, b"9999/99/99");
    let mut end = if dated { 11 } else { 0 };
    if !has_shape(text.get(end..)?, b"99:99:99") {
        return None;
    }
    end += 8;
    if has_shape(&text[end..], b".9") || has_shape(&text[end..], b",9") {
        end += 1 + digits(&text[end + 1..]);
    }
    let offset = [&b"Z"[..], b"+99:99", b"-99:99"].into_iter().find(|shape| has_shape(&text[end..], shape));
    Some(end + offset.map_or(0, <[u8]>::len))
}

fn ip_address(text: &[u8]) -> Option<usize> {
    let mut end = 0;
    for octet in 0..4 {
        let length = digits(&text[end..]);
        if !(1..=3).contains(&length) || (octet < 3 && text.get(end + length) != Some(&b'.')) {
            return None;
        }
        end += length + usize::from(octet < 3);
    }
    Some(end)
}

/// The whole length of `30 s` or `1m30.5s`, whose first number is `number` bytes long.
fn duration(text: &[u8], number: usize) -> Option<usize> {
    let unit_at = number + usize::from(text.get(number) == Some(&b' '));
    let unit = run(&text[unit_at..], |byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
    let end = unit_at + unit;
    let more = run(&text[end..], |byte| byte.is_ascii_digit() || b".ms".contains(&byte));
    let compound = digits(&text[end..]) > 0;
    is_one_of(&text[unit_at..end], TIME_UNITS).then_some(if compound { end + more } else { end })
}
