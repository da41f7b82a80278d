//! Makes users' text safe to show: it can mention nobody and link nowhere.

/// Characters that reorder the text around them.
pub fn is_bidirectional(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, cut in the middle so that the widths of its characters add up to no more than `limit`.
pub fn fit(text: &str, limit: usize, width: impl Fn(char) -> usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || is_bidirectional(c));
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.chars().map(&width).sum::<usize>() <= limit {
        return line;
    }
    let bytes_of_half = |chars: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let fits = |&c: &char| {
            used += width(c);
            used <= (limit - 1) / 2
        };
        chars.take_while(fits).map(char::len_utf8).sum::<usize>()
    };
    let (head, tail) = (bytes_of_half(&mut line.chars()), bytes_of_half(&mut line.chars().rev()));
    format!("{}…{}", &line[..head], &line[line.len() - tail..])
}

/// For a place that reads no markup.
pub fn line(text: &str, limit: usize) -> String {
    fit(text, limit, char::len_utf16)
}

/// For Slack's markup, which has no escape for a backtick. `limit` holds after escaping, JSON's included.
pub fn slack(text: &str, limit: usize) -> String {
    let width = |c| match c {
        '&' | '<' | '>' => 5,
        '"' | '\\' => 2,
        _ => c.len_utf16(),
    };
    fit(text, limit, width).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'")
}

pub fn slack_code(text: &str, limit: usize) -> String {
    match slack(text, limit) {
        text if text.is_empty() => text,
        text => format!("`{text}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::hostile_text;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(line("tests.cart::test_total\n[eur]", 100), "tests.cart::test_total [eur]");
        assert_eq!(line("tests.cart::test_total", 11), "tests…total");
    }

    #[test]
    fn slack_is_given_no_markup_of_the_users() {
        assert_eq!(slack_code("<!channel> `a` & b", 100), "`&lt;!channel&gt; 'a' &amp; b`");
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let escaped = slack(&hostile_text(&mut rng, 60), 50);
            assert!(!escaped.contains(['<', '>', '`', '\n']), "{escaped}");
            assert!(serde_json::to_string(&escaped).unwrap().encode_utf16().count() <= 52, "{escaped}");
        }
    }
}
