//! Takes out of a summary's text what only a trace can show to be secret.

use foldhash::HashSet;
use regex::Captures;

use crate::pattern;

const MASK: &str = "[masked]";
/// Shorter values, such as a cookie that says `true`, are parts of ordinary words.
const MIN_SECRET_BYTES: usize = 6;

pub fn redact(text: &mut String, secrets: &HashSet<String>) {
    let mut present: Vec<_> =
        secrets.iter().filter(|it| it.len() >= MIN_SECRET_BYTES && text.contains(*it)).collect();
    // The longest first, since one may hold another.
    present.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), *secret));
    for secret in present {
        *text = text.replace(secret, MASK);
    }
    let urls = pattern!(r#"(?:[a-z]+://|\B/)[^\s'"<>]+"#);
    *text = urls.replace_all(text, |url: &Captures| plain_url(&url[0])).into_owned();
}

/// A URL without its credentials, its parameters' values, and parts of its path that look like tokens.
fn plain_url(url: &str) -> String {
    let url = pattern!(r"://[^/?#]*@").replace(url, "://");
    let url = pattern!(r"([?&#;][^=?&#;/]*=)[^&#]+").replace_all(&url, "${1}…");
    let mask_token = |part: &Captures| {
        let digit_runs = pattern!("[0-9]+").find_iter(&part[0]).count();
        if digit_runs >= 3 { MASK.to_owned() } else { part[0].to_owned() }
    };
    pattern!("[A-Za-z0-9_-]{20,}").replace_all(&url, mask_token).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_known_values_lose_their_secrets() {
        let secrets = ["hunter22", "hunter22-and-more", "true"].map(String::from).into_iter().collect();
        for (text, redacted) in [
            (
                "https://me:p@ss@shop.test/a?code=1&b=2#access_token=3",
                "https://shop.test/a?code=…&b=…#access_token=…",
            ),
            ("GET /reset/9f2c41d07be84a6c93e1f0a7 failed", "GET /reset/[masked] failed"),
            (
                "http://shop.test/#/recently-viewed-products/42",
                "http://shop.test/#/recently-viewed-products/42",
            ),
            ("sent hunter22-and-more, which is true", "sent [masked], which is true"),
        ] {
            let mut text = text.to_owned();
            redact(&mut text, &secrets);
            assert_eq!(text, redacted);
        }
    }
}
