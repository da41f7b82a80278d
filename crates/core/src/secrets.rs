//! Masks secrets in text. The same text always masks the same way, and only the secret itself is replaced,
//! so that signatures stay steady and different errors stay different.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex, RegexBuilder};

const MASK: &str = "[masked]";

/// Credentials that are known by their look. Group 1, where it takes part, is kept.
const CERTAIN: &str = r"(?x)
    -----BEGIN[A-Z\x20]*PRIVATE\x20KEY[A-Z\x20]*-----
        (?:(?s:.*?)-----END[A-Z\x20]*-----|(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{16,})*)
  | (?<before>://[^\s/:@'\x22]*:)[^\s/'\x22]+(?<after>@)
  | (?<hook>hooks\.slack\.com/(?:services|workflows|triggers)/)[A-Za-z0-9/]{20,}
  | (?-u:\b)(?:
        (?:gh[pousr]_|github_pat_|npm_|hf_|[sr]k_(?:live|test)_|whsec_|bk[a-z]{1,3}_)[A-Za-z0-9]{16}[A-Za-z0-9_]*
      | (?:gl(?:pat|cbt|rt|dt|ptt)-|sk-(?:ant|proj)-|pypi-AgE|AIza)[A-Za-z0-9_-]{16,}
      | sk-[A-Za-z0-9]{32,}
      | x(?:ox[abeprs]|app)-[A-Za-z0-9-]{10,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)
      | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*
    )";

/// A value after a word that announces a secret. Prose has these words too, so the value is judged.
const LABELLED: &str = r#"(?x)
    (?<label>
        (?i-u:(?<header>authorization|x-api-key|x-auth-token|private-token)
             |(?<password>password|passwd|pwd|passphrase)
             |secret|token|credentials?|(?:api|access|secret|private|account)[_-]?key|signature|[?&]sig
             |session[_-]?id)
        \\?["']?(?<link>\x20*(?:=>|[:=])\x20*)\[?(?<quote>b?\\?["'])?
        (?i-u:(?:bearer|basic|token|negotiate|api-?key)\x20+)?
      | (?-u:\b)Bearer\x20+
    )
    (?<value>[^\s"'\\,;&<>(){}\[\]=:][^\s"'\\,;&<>(){}\[\]]*)"#;

const COOKIES: &str = r#"(?i-u:cookie)["']?\x20*:\x20*["']?[A-Za-z0-9_.-]+=[^\r\n"']*"#;

/// What people put in a secret's place, and what services in CI are commonly given as a password.
const ORDINARY: [&str; 24] = [
    "none",
    "null",
    "nil",
    "true",
    "false",
    "undefined",
    "required",
    "missing",
    "password",
    "postgres",
    "postgresql",
    "changeme",
    "localhost",
    "disabled",
    "rabbitmq",
    "clickhouse",
    "elasticsearch",
    "minioadmin",
    "development",
    "production",
    "placeholder",
    "anonymous",
    "optional",
    "testpassword",
];

static CERTAIN_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(CERTAIN));
static LABELLED_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(LABELLED));
static COOKIE_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(COOKIES));

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).size_limit(usize::MAX).build().expect("patterns are constant or escaped")
}

/// The default knows no environment, and so only the secrets that show by their look.
#[derive(Default)]
pub struct Masker {
    /// Each secret value in the environment, in each spelling, with what replaces it.
    values: BTreeMap<String, String>,
    any_value: OnceLock<Regex>,
}

impl Masker {
    pub fn new<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in variables {
            for spelling in secrets_in(name, value.trim()).into_iter().flat_map(spellings) {
                values.entry(spelling).or_insert_with(|| format!("[masked:{name}]"));
            }
        }
        Masker { values, any_value: OnceLock::new() }
    }

    /// For messages, traces and output.
    pub fn mask(&self, text: &mut String) {
        if let Some(masked) = self.masked_name(text) {
            *text = masked;
        }
        if let Cow::Owned(masked) = COOKIE_PATTERN.replace_all(text, mask_cookies) {
            *text = masked;
        }
        if let Cow::Owned(masked) = LABELLED_PATTERN.replace_all(text, mask_labelled) {
            *text = masked;
        }
    }

    /// For names, or `None` where nothing changes. Only certain secrets go: tests that mask alike become one.
    pub fn masked_name(&self, name: &str) -> Option<String> {
        let known = self.without_known_values(name);
        if CERTAIN_PATTERN.is_match(&known) {
            let replacement = format!("${{before}}${{hook}}{MASK}${{after}}");
            return Some(CERTAIN_PATTERN.replace_all(&known, replacement).into_owned());
        }
        if let Cow::Owned(masked) = known { Some(masked) } else { None }
    }

    fn without_known_values<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.values.is_empty() {
            return Cow::Borrowed(text);
        }
        let any_value = self.any_value.get_or_init(|| {
            // In reverse order a value comes before any value that it starts with.
            compile(&self.values.keys().rev().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|"))
        });
        if !any_value.is_match(text) {
            return Cow::Borrowed(text);
        }
        any_value.replace_all(text, |found: &Captures| self.values[&found[0]].as_str())
    }
}

fn mask_labelled(found: &Captures) -> String {
    let value = found["value"].trim_end_matches(['.', ':']);
    let assigned =
        found.name("quote").is_some() || found.name("link").is_some_and(|link| link.as_str() == "=");
    let has_scheme = found["label"].trim_end().ends_with(char::is_alphabetic);
    let secret = if found.name("header").is_some() {
        assigned || has_scheme || is_random(value, 6)
    } else if found.name("password").is_some() {
        (assigned || is_random(value, 6)) && !is_path(value)
    } else {
        is_random(value, 12) || (assigned && (is_random(value, 8) || value.len() >= 16))
    };
    let is_masked = found["label"].ends_with('[') && value.starts_with("masked");
    if secret && !is_ordinary(value) && !is_masked {
        format!("{}{MASK}{}", &found["label"], &found["value"][value.len()..])
    } else {
        found[0].to_owned()
    }
}

fn mask_cookies(found: &Captures) -> String {
    let mask_one = |cookie: &str| match cookie.split_once('=') {
        Some((name, value)) if value.len() >= 8 && !value.starts_with("[masked") => format!("{name}={MASK}"),
        _ => cookie.to_owned(),
    };
    found[0].split(';').map(mask_one).collect::<Vec<_>>().join(";")
}

/// The parts of a variable's value that must not leave the job.
fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let worth_masking =
        |text: &&str| (text.len() >= 8 || is_random(text, 6)) && !is_ordinary(text) && !is_path(text);
    if is_secret_name(name, value) {
        // Runners indent and wrap, so each line of a key is looked for by itself too.
        let lines = value.lines().map(str::trim).filter(|line| is_random(line, 16));
        return std::iter::once(value).chain(lines).filter(worth_masking).collect();
    }
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let password = authority.and_then(|authority| authority.rsplit_once('@')?.0.split_once(':'));
    password.map(|(_, password)| password).filter(worth_masking).into_iter().collect()
}

fn is_secret_name(name: &str, value: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["TOKEN", "TOKENS", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIALS"];
    const WORDS: [&str; 9] = ["PASS", "PSW", "PAT", "AUTH", "CREDENTIAL", "CREDS", "DSN", "COOKIE", "JWT"];
    const KINDS_OF_KEY: [&str; 8] =
        ["API", "ACCESS", "PRIVATE", "SIGNING", "ENCRYPTION", "MASTER", "LICENSE", "SSH"];
    const ABOUT_A_SECRET: [&str; 16] = [
        "FILE", "PATH", "DIR", "SOCK", "URL", "URI", "ENDPOINT", "HOST", "NAME", "USER", "USERNAME", "USR",
        "TYPE", "MODE", "METHOD", "PROVIDER",
    ];
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(['_', '-', '.']).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    if has(&["WEBHOOK"]) && value.contains("://") {
        return true;
    }
    let secret_key =
        has(&KINDS_OF_KEY) || (is_random(value, 16) && !has(&["STEP", "GROUP", "CACHE", "PUBLIC"]));
    !words.last().is_some_and(|last| ABOUT_A_SECRET.contains(last))
        && (words.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)))
            || has(&WORDS)
            || name.ends_with("_PWD")
            || (has(&["KEY"]) && secret_key))
}

/// As it is, in a JSON string and in a URL.
fn spellings(secret: &str) -> [String; 3] {
    let json = serde_json::Value::from(secret).to_string();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [secret.to_owned(), json[1..json.len() - 1].to_owned(), in_url]
}

fn is_random(text: &str, min_len: usize) -> bool {
    text.len() >= min_len
        && text.contains(|c: char| c.is_ascii_digit())
        && text.contains(|c: char| c.is_ascii_alphabetic())
}

fn is_ordinary(text: &str) -> bool {
    ORDINARY.iter().any(|word| text.eq_ignore_ascii_case(word))
        || ["bearer", "basic", "token"].iter().any(|scheme| text.eq_ignore_ascii_case(scheme))
        || text.bytes().all(|byte| byte == b'*')
}

/// Base64 can start with a slash too, but has capitals and no dots.
fn is_path(text: &str) -> bool {
    text.starts_with('/') && (text.contains('.') || !text.contains(char::is_uppercase))
}

#[cfg(test)]
mod tests {

    use super::*;

    fn masked(env: &[(&str, &str)], text: &str) -> String {
        let mut text = text.to_owned();
        Masker::new(env.iter().copied()).mask(&mut text);
        text
    }

    #[test]
    fn credentials_go_and_their_surroundings_stay() {
        let token = format!("ghp_{}", "a1".repeat(18));
        let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEAxxxxxxxx";
        for (text, expected) in [
            (&*format!("clone with {token} failed"), "clone with [masked] failed"),
            ("postgres://app:p@ss@db:5432/shop refused", "postgres://app:[masked]@db:5432/shop refused"),
            ("redis://:hunter2@cache", "redis://:[masked]@cache"),
            ("Authorization: Bearer abc.def got 401", "Authorization: Bearer [masked] got 401"),
            ("{'authorization': 'Basic dXNlcjpwdw=='}", "{'authorization': 'Basic [masked]'}"),
            ("sent Bearer a1b2c3d4e5f6a7b8", "sent Bearer [masked]"),
            ("GET /x?access_token=a1b2c3d4e5&page=2", "GET /x?access_token=[masked]&page=2"),
            (r#"{"password": "swordfish", "n": 1}"#, r#"{"password": "[masked]", "n": 1}"#),
            ("Server=db;Password=swordfish;Port=1", "Server=db;Password=[masked];Port=1"),
            ("Cookie: sid=0123456789abcdef; lang=en", "Cookie: sid=[masked]; lang=en"),
            (&format!("bad {key}\n-----END RSA PRIVATE KEY----- here"), "bad [masked] here"),
            (&format!("cut {key}\nat load"), "cut [masked]\nat load"),
        ] {
            assert_eq!(masked(&[], text), expected);
            assert_eq!(masked(&[], expected), expected);
        }
    }

    #[test]
    fn ordinary_errors_are_left_alone() {
        let env = [
            ("POSTGRES_PASSWORD", "postgres"),
            ("DB_PASS", "test"),
            ("USE_TOKEN", "true"),
            ("PWD", "/home/ci/shop"),
            ("SSH_AUTH_SOCK", "/tmp/agent.1"),
            ("GIT_AUTHOR_NAME", "payments-bot"),
            ("BUILDKITE_STEP_KEY", "integration-tests-2"),
            ("TOKENIZERS_MODEL", "bert-base-uncased"),
        ];
        for text in [
            "postgres test true /home/ci/shop /tmp/agent.1 payments-bot integration-tests-2 bert-base-uncased",
            "SyntaxError: Unexpected token: RBRACE",
            "Invalid password: too short",
            "assert token == 'expired'",
            "expected Token(token='IDENT') with password=None",
            "at auth::token::parse_version_2 (secret.rs:12)",
            "Authorization: denied",
            "GET http://localhost:8080/users/@me",
            "task_sk_live_check and disk-usage-is-over-the-limit-on-this-runner",
        ] {
            assert_eq!(masked(&env, text), text);
        }
    }

    #[test]
    fn the_environments_secrets_are_named_in_each_spelling() {
        let env = [
            ("API_KEY", "k3y/with+\"signs"),
            ("NPM_TOKEN", "k3y/with+\"signs-longer"),
            ("DATABASE_URL", "mysql://app:s3cretpw@db/shop"),
        ];
        let text = r#"k3y/with+"signs-longer k3y%2Fwith%2B%22signs k3y/with+\"signs s3cretpw"#;
        let expected = "[masked:NPM_TOKEN] [masked:API_KEY] [masked:API_KEY] [masked:DATABASE_URL]";
        assert_eq!(masked(&env, text), expected);
    }

    #[test]
    fn a_secret_variable_never_survives() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut text =
            |lengths| (0..random.usize(lengths)).map(|_| random.char('!'..='~')).collect::<String>();
        for _ in 0..64 {
            let secret = format!("Z{}9", text(8..30));
            let around = format!("{}{secret}{}", text(0..20), text(0..20));
            assert!(!masked(&[("DEPLOY_SECRET", &secret)], &around).contains(&secret), "{around}");
        }
    }
}
