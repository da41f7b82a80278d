//! Sorts the lines of a message and a trace into what was said, the stack, and noise.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memmem};

use super::frame::{Frame, location, project_of};
use super::wording;
use crate::upload::Evidence;

/// A failure's texts without terminal colours.
pub(super) struct Plain<'a> {
    message: Cow<'a, str>,
    trace: Cow<'a, str>,
}

impl<'a> Plain<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        Plain { message: without_colours(&evidence.message), trace: without_colours(&evidence.trace) }
    }
}

pub(super) fn without_colours(text: &str) -> Cow<'_, str> {
    if memchr(0x1b, text.as_bytes()).is_none() {
        return Cow::Borrowed(text);
    }
    let mut pieces = text.split('\x1b');
    let first = pieces.next();
    let after_code = pieces.map(|piece| match piece.strip_prefix('[') {
        Some(code) => code.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest),
        None => piece,
    });
    Cow::Owned(first.into_iter().chain(after_code).collect())
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// Most frames are never looked at, so they are parsed on demand.
#[derive(Clone, Copy)]
enum Entry<'a> {
    Line { line: &'a str, before: &'a str },
    Parsed(Frame<'a>),
}

impl<'a> Entry<'a> {
    fn frame(&self) -> Option<Frame<'a>> {
        match *self {
            Entry::Line { line, before } => Frame::parse(line, before),
            Entry::Parsed(frame) => Some(frame),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Text,
    /// A browser's log of waiting. Its first entry names what was awaited; the rest depends on timing.
    CallLog,
    /// Attachments, page dumps and the like, until the next error.
    Appendix,
    /// Other threads' stacks. The error's own stack comes after them.
    ThreadDump,
    /// Goroutines after the one that failed.
    Finished,
}

#[derive(Default)]
pub(super) struct Reading<'a> {
    /// What the error and its causes say.
    pub lines: Vec<&'a str>,
    /// Where in `lines` the root cause starts.
    pub root: Option<usize>,
    /// The source line that failed, where the runner quotes it.
    pub statement: Option<&'a str>,
    /// Innermost first.
    stack: Vec<Entry<'a>>,
    /// Where in `stack` the first cause and the root cause start.
    causes: Option<(usize, usize)>,
    mode: Mode,
    error_type: &'a str,
}

impl<'a> Reading<'a> {
    pub fn of(plain: &'a Plain<'_>, error_type: &'a str) -> Self {
        let mut reading =
            Reading { stack: Vec::with_capacity(64), error_type: error_type.trim(), ..Reading::default() };
        let message = plain.message.trim();
        if memmem::find(plain.trace.as_bytes(), message.as_bytes()).is_none() || is_python(&plain.trace) {
            reading.read(message);
            reading.mode = Mode::Text;
        }
        reading.read(&plain.trace);
        reading
    }

    /// The top `limit` frames in the project's code, of the root cause and then of the error itself.
    pub fn own_frames(&self, suite: &str, limit: usize) -> Vec<Frame<'a>> {
        let (first_cause, root) = self.causes.unwrap_or((self.stack.len(), self.stack.len()));
        let project = project_of(suite);
        let pick = |is_own: &dyn Fn(&Frame) -> bool| {
            let mut frames = Vec::new();
            for stack in [&self.stack[root..], &self.stack[..first_cause]] {
                let mut last = None;
                let own = stack.iter().filter_map(Entry::frame).filter(|frame| is_own(frame));
                frames.extend(own.filter(|frame| last.replace(*frame) != Some(*frame)).take(limit));
            }
            frames
        };
        let in_project = if project.is_empty() { Vec::new() } else { pick(&|frame| frame.is_in(project)) };
        if in_project.is_empty() { pick(&|frame| !frame.is_library()) } else { in_project }
    }

    pub fn first_frame(&self) -> Option<Frame<'a>> {
        self.stack.first().and_then(Entry::frame)
    }

    fn read(&mut self, text: &'a str) {
        if is_python(text) {
            return self.read_python(text);
        }
        let (mut before, mut indent_before, mut goroutines) = ("", "", 0);
        for raw in lines(text) {
            let unindented = raw.trim_ascii_start();
            let (indent, line) = (&raw[..raw.len() - unindented.len()], unindented.trim_ascii_end());
            if is_frame(line) {
                if self.mode == Mode::ThreadDump && indent != indent_before {
                    self.stack.truncate(self.causes.map_or(0, |(_, root)| root));
                }
                self.push_frame(line, before);
                indent_before = indent;
            } else if line.starts_with("goroutine ") && line.ends_with("]:") {
                goroutines += 1;
                self.mode = if goroutines == 1 { Mode::Appendix } else { Mode::Finished };
            } else if !line.is_empty() {
                self.read_line(line);
            }
            before = line;
        }
    }

    fn push_frame(&mut self, line: &'a str, before: &'a str) {
        if self.mode == Mode::Finished {
            return;
        }
        // Go's line before the location is the call, with arguments that change on every run.
        if !line.starts_with("at ") && line.contains(" +0x") && self.lines.last() == Some(&before) {
            self.lines.pop();
        }
        self.stack.push(Entry::Line { line, before });
    }

    fn read_line(&mut self, line: &'a str) {
        if let Some(cause) = wording::cause_in(line) {
            let here = self.stack.len();
            self.causes = Some((self.causes.map_or(here, |(first, _)| first), here));
            (self.root, self.mode) = (Some(self.lines.len()), Mode::Text);
            return self.say(cause);
        }
        if wording::starts_thread(line) {
            self.stack.truncate(self.causes.map_or(0, |(_, root)| root));
            self.mode = Mode::ThreadDump;
        } else if let Some((marked, code)) = quoted_source(line) {
            self.statement = self.statement.or(marked.then_some(code));
        } else if self.mode == Mode::CallLog {
            self.say(line);
            self.mode = Mode::Appendix;
        } else if self.mode == Mode::Text || (self.mode == Mode::Appendix && wording::starts_error(line)) {
            self.mode = Mode::Text;
            self.read_text(line);
        }
    }

    fn read_text(&mut self, line: &'a str) {
        if line == "Call log:" {
            self.mode = Mode::CallLog;
        } else if wording::starts_appendix(line) {
            self.mode = Mode::Appendix;
        } else if let Some((_, panic)) =
            line.strip_prefix("thread '").and_then(|_| line.split_once("panicked at "))
        {
            // Before Rust 1.73 the message came first: `panicked at 'boom', src/lib.rs:2:5`.
            let (message, place) = panic.rsplit_once("', ").unwrap_or(("", panic));
            self.say(message);
            self.read_located(place);
        } else if !wording::is_noise(line) {
            self.read_located(line.strip_prefix("Error Trace:").map_or(line, str::trim_start));
        }
    }

    /// Text that may start with the place that reported it.
    fn read_located(&mut self, line: &'a str) {
        match location(line) {
            Some((file, rest)) => {
                self.stack.push(Entry::Parsed(Frame::at("", file)));
                self.say(rest);
            }
            None => self.say(line),
        }
    }

    fn say(&mut self, line: &'a str) {
        let after_type = line.strip_prefix(self.error_type).filter(|_| self.lines.len() < 2);
        let line = match after_type {
            Some(rest) if rest.is_empty() || rest.starts_with(':') => rest.trim_start_matches([':', ' ']),
            _ => line,
        };
        if !line.is_empty() && self.lines.last() != Some(&line) {
            self.lines.push(line);
        }
    }

    /// Python prints the outermost call first, and a root cause before the error that it led to.
    fn read_python(&mut self, text: &'a str) {
        let from_pytest = lines(text).any(|line| pytest_error(line).is_some());
        let (first_frame, mut frame_indent, mut in_own_frame) = (self.stack.len(), None, false);
        let mut marked = None;
        for raw in lines(text) {
            let line = raw.trim_ascii();
            let indent = raw.len() - raw.trim_ascii_start().len();
            if let Some(frame) = python_frame(line) {
                in_own_frame = !frame.is_library();
                // pytest's long form quotes the source first and names the place after it.
                if let Some(statement) = marked.take().filter(|_| in_own_frame) {
                    self.statement = Some(statement);
                }
                in_own_frame &= frame.is_named();
                frame_indent = Some(indent);
                self.stack.push(Entry::Parsed(frame));
            } else if let Some(error) = pytest_error(line) {
                self.read_python_error(error);
            } else if let Some(statement) = line.strip_prefix("> ") {
                marked = Some(statement.trim_start());
            } else if frame_indent.is_some_and(|frame_indent| indent > frame_indent) {
                if std::mem::take(&mut in_own_frame) {
                    self.statement = Some(line);
                }
            } else if !from_pytest {
                frame_indent = None;
                self.read_python_error(line);
            }
        }
        self.stack[first_frame..].reverse();
    }

    fn read_python_error(&mut self, line: &'a str) {
        if line == "Call log:" || wording::starts_appendix(line) {
            self.read_text(line);
        } else if !line.is_empty() && !wording::is_noise(line) {
            match self.mode {
                Mode::Text => self.say(line),
                _ => self.read_line(line),
            }
        }
    }
}

fn is_frame(line: &str) -> bool {
    match line.strip_prefix("at ").or_else(|| line.strip_prefix("❯ ")) {
        // Prose can start with "at" too: "at least 3 items", "at index 2 diff: 1 != 2".
        Some(rest) => {
            rest.ends_with(')') && (rest.contains('.') || rest.contains([':', '<']))
                || rest.contains(":line ")
                || rest.ends_with([']', '{'])
                || rest
                    .rsplit(' ')
                    .next()
                    .is_some_and(|place| place.contains(':') && place.contains(['.', '/']))
        }
        None => location(line).is_some_and(|(_, rest)| rest.starts_with("+0x") || rest.starts_with("in ")),
    }
}

fn is_python(text: &str) -> bool {
    memmem::find(text.as_bytes(), b".py").is_some()
        && lines(text).any(|line| python_frame(line.trim_ascii()).is_some())
}

/// `File "cart.py", line 3, in total`, or pytest's `cart.py:3: in total` and `cart.py:3: KeyError`.
fn python_frame(line: &str) -> Option<Frame<'_>> {
    if let Some(rest) = line.strip_prefix("File \"") {
        let (file, rest) = rest.split_once("\", line ")?;
        return Some(Frame::at(rest.split_once(", in ").map_or("", |(_, function)| function), file));
    }
    let (file, rest) = location(line).filter(|(file, _)| file.ends_with(".py"))?;
    let function = rest.strip_prefix("in ");
    (function.is_some() || !rest.contains(' ')).then(|| Frame::at(function.unwrap_or_default(), file))
}

fn pytest_error(line: &str) -> Option<&str> {
    line.trim_ascii_start().strip_prefix("E ").map(str::trim_ascii)
}

/// A line of a code excerpt, `> 12 | expect(total)`: whether it is the marked one, and its code.
fn quoted_source(line: &str) -> Option<(bool, &str)> {
    let unmarked = line.strip_prefix('>');
    let numbered = unmarked.unwrap_or(line).trim_ascii_start();
    let code =
        numbered.trim_start_matches(|c: char| c.is_ascii_digit()).trim_ascii_start().strip_prefix('|')?;
    let code = code.trim_ascii();
    // Without a number it is a table or a diagram of values, unless it only points at a column.
    (!numbered.starts_with('|') || code == "^").then_some((unmarked.is_some(), code))
}
