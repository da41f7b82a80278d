//! Everything that the client prints goes through here, since names and messages are users' text.

mod table;

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use flakeline_core::api::TestSummary;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub use flakeline_core::markdown;
pub use flakeline_core::words::{brief, count, percent};
use flakeline_core::words::{is_unprintable, printable};

pub use self::table::Table;

/// Lines for standard output.
#[derive(Default)]
pub struct Screen(String);

impl Screen {
    /// Adds exactly one line, whatever `text` holds.
    pub fn line(&mut self, text: impl Display) {
        self.0.push_str(inert(&text.to_string()).trim_end());
        self.0.push('\n');
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    pub fn print(self) {
        print_raw(&self.0);
    }
}

impl Display for Screen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A reader that has gone away, as `head` does, must not change the exit code.
pub fn print_raw(text: &str) {
    std::io::stdout().write_all(text.as_bytes()).ok();
}

/// Progress, on standard error.
pub fn note(text: impl Display) {
    writeln!(std::io::stderr(), "flakeline: {}", inert(&text.to_string())).ok();
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// A bar for reading so many bytes, drawn only on a terminal.
pub fn progress(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(bytes).with_style(style.expect("a valid template"))
}

pub fn json(document: &impl Serialize) -> anyhow::Result<()> {
    print_raw(&inert_json(serde_json::to_string(document)?));
    print_raw("\n");
    Ok(())
}

/// The same document, with escapes for what JSON allows in a string but a terminal or CI log would act on.
fn inert_json(json: String) -> String {
    let json = if json.contains("##") { json.replace("##", r"#\u0023") } else { json };
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, c| {
        if is_unprintable(c) {
            write!(escaped, "\\u{:04x}", u32::from(c)).ok();
        } else {
            escaped.push(c);
        }
        escaped
    })
}

/// A printable line that no CI system takes for a command.
fn inert(text: &str) -> String {
    let mut line = printable(text);
    // GitHub Actions, Azure Pipelines and TeamCity look for these anywhere in a line.
    for command in ["##[", "##vso[", "##teamcity["] {
        if line.contains(command) {
            line = line.replace(command, &command.replace("##", "## "));
        }
    }
    // GitHub Actions and Buildkite look at its start.
    let indent = line.len() - line.trim_start().len();
    if ["::", "--- ", "+++ ", "~~~ ", "^^^ "].iter().any(|marker| line[indent..].starts_with(marker)) {
        line.insert(indent, '\\');
    }
    line
}

/// `suite::name [variant]`, which commands take as the name of a test.
pub fn test_title(suite: &str, name: &str, variant: Option<&str>) -> String {
    let title = if suite.is_empty() { name.to_owned() } else { format!("{suite}::{name}") };
    match variant.filter(|variant| !variant.is_empty()) {
        Some(variant) => format!("{title} [{variant}]"),
        None => title,
    }
}

pub fn title_of(test: &TestSummary) -> String {
    test_title(&test.suite, &test.name, test.variant.as_deref())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOSTILE: &str = r"(::|##|\[|vso|error|\x1b|\x1b\[31m|\n|\r|\x{9b}|\x{202e}|\x7f|\\| |é){0,12}";

    #[test]
    fn ordinary_names_print_as_they_are() {
        assert_eq!(inert("tests::cart › \x1b[31mtotal\x1b[0m[é-1]"), "tests::cart › total[é-1]");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_line_holds_a_control_character_or_command(text in HOSTILE) {
            let line = inert(&text);
            prop_assert!(!line.contains(is_unprintable) && !line.trim_start().starts_with("::"));
            prop_assert!(!line.contains("##[") && !line.contains("##vso["));
        }

        #[test]
        fn json_is_as_harmless_and_means_the_same(text in HOSTILE) {
            let json = inert_json(serde_json::to_string(&text).unwrap());
            prop_assert!(!json.contains(is_unprintable) && !json.contains("##"));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
