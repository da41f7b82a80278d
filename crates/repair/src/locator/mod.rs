//! A Playwright locator, as JavaScript spells it in tests and in error messages.

mod parse;

use std::fmt;

pub use parse::{parse, parse_spelled, string_at};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Locator(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    TestId(Pattern),
    /// `states` are the other options, such as `level: 2`.
    Role {
        role: String,
        name: Option<Pattern>,
        states: Vec<(String, String)>,
    },
    By(Source, Pattern),
    /// CSS, XPath or one of Playwright's other engines.
    Selector(String),
    HasText(Pattern),
    /// Negative from the end.
    Nth(i32),
    ContentFrame,
    /// A call that is not modelled, such as `or(..)`, as it was spelled.
    Other(String),
}

/// Where a `getBy…` call looks for its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Text,
    Label,
    Placeholder,
    AltText,
    Title,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// Anywhere in the text, in any case.
    Part(String),
    Exact(String),
    Regex {
        source: String,
        flags: String,
    },
}

impl Pattern {
    pub fn text(&self) -> &str {
        let (Pattern::Part(text) | Pattern::Exact(text) | Pattern::Regex { source: text, .. }) = self;
        text
    }

    /// None for a regular expression that only JavaScript can run.
    pub fn matcher(&self) -> Option<impl Fn(&str) -> bool + use<>> {
        let source = match self {
            Pattern::Part(text) => format!("(?i){}", regex::escape(&crate::squeeze(text))),
            Pattern::Exact(text) => format!("^{}$", regex::escape(&crate::squeeze(text))),
            Pattern::Regex { source, flags } if flags.contains('i') => format!("(?i){source}"),
            Pattern::Regex { source, .. } => source.clone(),
        };
        let regex = regex::Regex::new(&source).ok()?;
        Some(move |text: &str| regex.is_match(text.trim()))
    }

    fn spell(&self, quote: char) -> String {
        match self {
            Pattern::Regex { source, flags } => format!("/{source}/{flags}"),
            _ => quoted(self.text(), quote),
        }
    }
}

impl Step {
    /// Whether it looks for elements inside those found so far, rather than narrowing those.
    pub fn is_query(&self) -> bool {
        matches!(self, Step::TestId(_) | Step::Role { .. } | Step::By(..) | Step::Selector(_))
    }

    /// As a JavaScript call.
    pub fn spell(&self, quote: char) -> String {
        let call = |method: &str, first: String, options: Vec<String>| match options.is_empty() {
            true => format!("{method}({first})"),
            false => format!("{method}({first}, {{ {} }})", options.join(", ")),
        };
        let exact =
            |pattern: &Pattern| matches!(pattern, Pattern::Exact(_)).then(|| "exact: true".to_owned());
        match self {
            Step::TestId(id) => call("getByTestId", id.spell(quote), Vec::new()),
            Step::Role { role, name, states } => {
                let named = name.iter().map(|name| format!("name: {}", name.spell(quote)));
                let states = states.iter().map(|(state, value)| format!("{state}: {value}"));
                let options = named.chain(name.as_ref().and_then(exact)).chain(states);
                call("getByRole", quoted(role, quote), options.collect())
            }
            Step::By(source, text) => {
                call(&format!("getBy{source:?}"), text.spell(quote), Vec::from_iter(exact(text)))
            }
            Step::Selector(selector) => call("locator", quoted(selector, quote), Vec::new()),
            Step::HasText(text) => format!("filter({{ hasText: {} }})", text.spell(quote)),
            Step::Nth(0) => "first()".to_owned(),
            Step::Nth(-1) => "last()".to_owned(),
            Step::Nth(index) => format!("nth({index})"),
            Step::ContentFrame => "contentFrame()".to_owned(),
            Step::Other(call) => call.clone(),
        }
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell(&self.0, '\''))
    }
}

pub fn spell(steps: &[Step], quote: char) -> String {
    steps.iter().map(|step| step.spell(quote)).collect::<Vec<_>>().join(".")
}

/// A page's text ends up in source code through this, so nothing in it can close the string or the line.
pub fn quoted(text: &str, quote: char) -> String {
    let mut quoted = String::from(quote);
    for letter in text.chars() {
        match letter {
            _ if letter == quote || letter == '\\' => quoted.extend(['\\', letter]),
            _ if letter.is_control()
                || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                quoted += &format!("\\u{:04x}", u32::from(letter));
            }
            _ => quoted.push(letter),
        }
    }
    quoted.push(quote);
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_locator_read_alike() {
        for (typed, printed) in [
            (
                "getByRole(\"button\", {\n  exact: true,\n  name: `Pay`,\n})",
                "getByRole('button', { name: 'Pay', exact: true })",
            ),
            ("getByText('it\\'s', { exact: false })", "getByText('it\\'s')"),
            (
                "locator('li', { hasText: /a[/]b/i })\n  .nth(0).click()",
                "locator('li').filter({ hasText: /a[/]b/i }).first()",
            ),
            ("frameLocator('#pay').getByLabel('Card')", "locator('#pay').contentFrame().getByLabel('Card')"),
            (
                "getByRole('heading', { level: 2, 'name': 'A' }) to be visible",
                "getByRole('heading', { name: 'A', level: 2 })",
            ),
            ("getByTestId('a').describe('b').or(getByText(')'))", "getByTestId('a').or(getByText(')'))"),
        ] {
            assert_eq!(parse(typed).unwrap().to_string(), printed);
            assert_eq!(parse(typed), parse(printed));
        }
    }

    #[test]
    fn what_is_computed_is_no_locator() {
        for code in
            ["getByText(name)", "getByText(`a ${b}`)", "getByText('a' + b)", "click()", "getByText('a"]
        {
            assert_eq!(parse(code), None, "{code}");
        }
    }

    #[test]
    fn any_text_survives_being_spelled() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<char> = "ab '\"`\\${}()/\n\r\u{2028}\u{1b}é😀".chars().collect();
        for _ in 0..500 {
            let text: String =
                (0..random.usize(..12)).map(|_| letters[random.usize(..letters.len())]).collect();
            let step = Step::By(Source::Text, Pattern::Exact(text.clone()));
            let spelled = step.spell(if random.bool() { '"' } else { '\'' });
            assert!(!spelled.contains(['\n', '\r', '\u{2028}']));
            assert_eq!(parse(&spelled), Some(Locator(vec![step])));
            parse(&format!("getByRole({text}"));
        }
    }
}
