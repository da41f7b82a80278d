//! Reads a chain of locator calls whose arguments are all literals.

use std::ops::Range;

use super::{Locator, Pattern, Source, Step};
use crate::pattern;

/// The locator that `code` starts with. What follows it is ignored.
pub fn parse(code: &str) -> Option<Locator> {
    let steps: Vec<_> = parse_spelled(code).into_iter().map(|(step, _)| step).collect();
    steps.first().is_some_and(Step::is_query).then_some(Locator(steps))
}

/// Each step with the bytes of its call. One call may give two steps.
pub fn parse_spelled(code: &str) -> Vec<(Step, Range<usize>)> {
    let (mut cursor, mut steps) = (Cursor(code), Vec::new());
    loop {
        let start = code.len() - cursor.0.trim_start().len();
        let Some(called) = cursor.call() else { return steps };
        steps.extend(called.into_iter().map(|step| (step, start..code.len() - cursor.0.len())));
        if cursor.eat('.').is_none() {
            return steps;
        }
    }
}

/// The string literal that `code` starts with, and its length as spelled.
pub fn string_at(code: &str) -> Option<(String, usize)> {
    let mut cursor = Cursor(code);
    cursor.string().map(|text| (text, code.len() - cursor.0.len()))
}

type Options = Vec<(String, Literal)>;

enum Literal {
    Text(Pattern),
    /// A number or a boolean.
    Word(String),
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, mark: char) -> Option<()> {
        self.0.trim_start().strip_prefix(mark).map(|rest| self.0 = rest)
    }

    fn take(&mut self, pattern: &regex::Regex) -> Option<&'a str> {
        let rest = self.0.trim_start();
        let found = pattern.find(rest)?;
        self.0 = &rest[found.end()..];
        Some(found.as_str())
    }

    fn word(&mut self) -> Option<&'a str> {
        self.take(pattern!(r"^[A-Za-z_][A-Za-z0-9_]*"))
    }

    fn string(&mut self) -> Option<String> {
        let spelled =
            self.take(pattern!(r#"^(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|`(?:[^`\\]|\\.)*`)"#))?;
        if spelled.starts_with('`') && spelled.contains("${") {
            return None;
        }
        let escape = pattern!(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|.)");
        let text = escape.replace_all(&spelled[1..spelled.len() - 1], |found: &regex::Captures| {
            match (found.get(1).or(found.get(2)), &found[0][1..]) {
                (Some(hex), _) => {
                    u32::from_str_radix(hex.as_str(), 16).ok().and_then(char::from_u32).into_iter().collect()
                }
                (_, "n") => "\n".to_owned(),
                (_, "r") => "\r".to_owned(),
                (_, "t") => "\t".to_owned(),
                (_, letter) => letter.to_owned(),
            }
        });
        Some(text.into_owned())
    }

    fn literal(&mut self) -> Option<Literal> {
        if let Some(regex) = self.take(pattern!(r"^/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/[a-z]*")) {
            let (source, flags) = regex[1..].rsplit_once('/')?;
            return Some(Literal::Text(Pattern::Regex { source: source.into(), flags: flags.into() }));
        }
        if let Some(word) = self.take(pattern!(r"^(?:true|false|-?[0-9]+)")) {
            return Some(Literal::Word(word.into()));
        }
        self.string().map(|text| Literal::Text(Pattern::Part(text)))
    }

    /// An optional literal, then optional options, then the closing bracket.
    fn arguments(&mut self) -> Option<(Option<Literal>, Options)> {
        let (first, mut options) = (self.literal(), Vec::new());
        self.eat(',');
        if self.eat('{').is_some() {
            while self.eat('}').is_none() {
                let key = self.word().map(str::to_owned).or_else(|| self.string())?;
                self.eat(':')?;
                options.push((key, self.literal()?));
                self.eat(',');
            }
            self.eat(',');
        }
        self.eat(')').map(|()| (first, options))
    }

    fn skip_arguments(&mut self) -> Option<()> {
        let mut depth = 1;
        while depth > 0 {
            if self.literal().is_none() {
                let letter = self.0.chars().next()?;
                depth += i32::from(letter == '(') - i32::from(letter == ')');
                self.0 = &self.0[letter.len_utf8()..];
            }
        }
        Some(())
    }

    fn call(&mut self) -> Option<Vec<Step>> {
        let start = self.0.trim_start();
        let method = self.word()?;
        self.eat('(')?;
        let opened = *self;
        if let Some(steps) = self.arguments().and_then(|(first, options)| steps_of(method, first, options)) {
            return Some(steps);
        }
        *self = opened;
        matches!(method, "filter" | "and" | "or" | "visible" | "owner" | "locator")
            .then(|| self.skip_arguments())??;
        Some(vec![Step::Other(start[..start.len() - self.0.len()].to_owned())])
    }
}

fn steps_of(method: &str, first: Option<Literal>, options: Options) -> Option<Vec<Step>> {
    let (mut exact, mut name, mut has_text, mut states) = (false, None, None, Vec::new());
    for (key, value) in options {
        match (key.as_str(), value) {
            ("exact", Literal::Word(word)) => exact = word == "true",
            ("name", Literal::Text(text)) => name = Some(text),
            ("hasText", Literal::Text(text)) => has_text = Some(Step::HasText(text)),
            (_, Literal::Word(word)) if method == "getByRole" => states.push((key, word)),
            _ => return None,
        }
    }
    states.sort();
    let tighten = |pattern| match pattern {
        Pattern::Part(text) if exact || method == "getByTestId" => Pattern::Exact(text),
        pattern => pattern,
    };
    let text = match (method, first) {
        ("first", None) => return Some(vec![Step::Nth(0)]),
        ("last", None) => return Some(vec![Step::Nth(-1)]),
        ("nth", Some(Literal::Word(index))) => return Some(vec![Step::Nth(index.parse().ok()?)]),
        ("contentFrame", None) => return Some(vec![Step::ContentFrame]),
        ("filter", None) => return Some(vec![has_text?]),
        (_, Some(Literal::Text(text))) => tighten(text),
        _ => return None,
    };
    Some(match method {
        "describe" => Vec::new(),
        "getByTestId" => vec![Step::TestId(text)],
        "getByRole" => vec![Step::Role { role: text.text().into(), name: name.map(tighten), states }],
        "getByText" => vec![Step::By(Source::Text, text)],
        "getByLabel" => vec![Step::By(Source::Label, text)],
        "getByPlaceholder" => vec![Step::By(Source::Placeholder, text)],
        "getByAltText" => vec![Step::By(Source::AltText, text)],
        "getByTitle" => vec![Step::By(Source::Title, text)],
        "locator" => std::iter::once(Step::Selector(text.text().into())).chain(has_text).collect(),
        "frameLocator" => vec![Step::Selector(text.text().into()), Step::ContentFrame],
        _ => return None,
    })
}
