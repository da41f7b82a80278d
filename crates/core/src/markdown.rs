//! Users' text inside Markdown, where it can add no markup, link or mention.

use crate::words::{brief, printable};

const WIDTH: usize = 400;

/// A code span whose fence is longer than any run of backticks in it. Not for table cells.
pub fn code(text: &str) -> String {
    let text = brief(text, WIDTH);
    let fence = "`".repeat(longest_fence(&text) + 1);
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A code block, likewise fenced.
pub fn block(text: &str) -> String {
    let text = text.lines().map(|line| printable(&line.replace('\t', "    "))).collect::<Vec<_>>().join("\n");
    let fence = "`".repeat(longest_fence(&text).max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", text.trim_end())
}

fn longest_fence(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// A sentence that may quote users' text.
pub fn prose(text: &str) -> String {
    let word = |word: &str| {
        let plain = word.trim_end_matches(['.', ',', ':', ';', ')']).trim_start_matches('(');
        // Escapes do not stop a host from linking addresses, mentions and issue numbers; a code span does.
        if plain.chars().all(|c| c.is_alphanumeric() || "%'\"".contains(c)) {
            word.to_owned()
        } else {
            code(word)
        }
    };
    brief(text, WIDTH).split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// A link, if `address` is a web address.
pub fn link(label: &'static str, address: &str) -> Option<String> {
    let url = url::Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    Some(format!("[{label}](<{}>)", url.as_str().replace('\\', "%5C").replace('`', "%60")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_breaks_out() {
        assert_eq!(code("a``b\n# <img>`"), "``` a``b # <img>` ```");
        assert_eq!(
            prose("ask @acme/pay, see [x](http://e) (5%)."),
            "ask `@acme/pay,` see `[x](http://e)` (5%)."
        );
        assert_eq!(link("run", "https://ci/a>) b").unwrap(), "[run](<https://ci/a%3E)%20b>)");
        assert_eq!(link("run", "javascript:alert(1)"), None);
    }
}
