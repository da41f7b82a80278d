use flakeline_core::policy::Mode;
use secrecy::ExposeSecret;

use super::*;

fn load(toml: &str, variables: &[(&str, &str)]) -> Result<Settings, Error> {
    Settings::from_sources(toml, variables.iter().map(|&(name, value)| (name.into(), value.into())))
}

fn refusal(toml: &str, variables: &[(&str, &str)]) -> String {
    let message = load(toml, variables).unwrap_err().to_string();
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

fn token(settings: &Settings) -> &str {
    settings.auth.admin_token.as_ref().unwrap().expose_secret()
}

#[test]
fn with_nothing_set_everything_is_embedded_on_loopback() {
    let settings = load("", &[]).unwrap();
    assert_eq!(settings.http.listen, "127.0.0.1:7680");
    assert!(settings.kafka.brokers.is_empty() && settings.clickhouse.url.is_none());
    assert_eq!(settings.policies.of("any").quarantine.mode, Mode::Propose);
}

#[test]
fn variables_override_the_file_and_keep_its_other_keys() {
    let toml = "[quarantine]\nmode = 'auto'\ndays = 3\n[[repos]]\nname = 'Acme/Shop'\ndays = 5.0";
    let variables = [("FLAKELINE_QUARANTINE__DAYS", "9"), ("FLAKELINE_DATA_DIR", "/srv/x")];
    let settings = load(toml, &variables).unwrap();
    assert_eq!(settings.data_dir, Path::new("/srv/x"));
    assert_eq!(settings.policies.of("other").quarantine.days, 9);
    assert_eq!(settings.policies.of("Acme/Shop").quarantine.days, 5);
    assert_eq!(settings.policies.of("Acme/Shop").quarantine.mode, Mode::Auto);
}

#[test]
fn other_variables_and_empty_ones_are_not_configuration() {
    let variables = [
        ("FLAKELINE_URL", "http://x"),
        ("FLAKELINE_PORT_7680_TCP", "tcp://x:7680"),
        ("FLAKELINE_HTTP", "x"),
        ("FLAKELINE_HTTP__LISTEN", ""),
        ("OTHER__THING", "1"),
    ];
    assert_eq!(load("", &variables).unwrap().http.listen, "127.0.0.1:7680");
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    for text in ["007", "1e5", "true", "a,b", "[1]", "123456789012345678901234567890"] {
        assert_eq!(token(&load("", &[("FLAKELINE_AUTH__ADMIN_TOKEN", text)]).unwrap()), text);
    }
}

#[test]
fn lists_come_from_variables() {
    let variables = [
        ("FLAKELINE_KAFKA__BROKERS", "a:9092, b:9092"),
        ("FLAKELINE_TRUNK__BRANCHES", r#"["release/{1,2}", "dev"]"#),
    ];
    let settings = load("", &variables).unwrap();
    assert_eq!(settings.kafka.brokers, ["a:9092", "b:9092"]);
    let branches = &settings.policies.of("any").trunk.branches;
    assert!(branches.matches("release/2") && branches.matches("dev") && !branches.matches("main"));
}

#[test]
fn a_refusal_names_the_key() {
    for (toml, named) in [
        ("[quarantine]\nmdoe = 'auto'", "quarantine.mdoe: unknown key"),
        ("[quarantin]\nmode = 'auto'", "quarantin: unknown key"),
        ("[[repos]]\nname = 'a'\ndais = 1", "repos[0].dais: unknown key"),
        ("[[repos]]\nname = 'a'\n[[repos]]\nname = 'a'", "a is listed twice"),
        ("policies = 1", "policies: unknown key"),
        ("quarantine.mode = 'on'", "quarantine.mode: unknown variant `on`, expected `propose` or `auto`"),
        ("quarantine.days = 1.5", "quarantine.days: invalid type"),
        ("quarantine.days = -1", "quarantine.days: invalid value"),
        ("quarantine.max_share = 2", "quarantine.max_share must be from 0 to 1"),
        ("http.listen = '7680'", "http.listen: expected a host and a port"),
        ("auth.admin_token = ''", "auth.admin_token"),
        ("clickhouse.url = 'db:8123'", "clickhouse.url: expected a URL"),
        ("clickhouse.password = 'x'", "clickhouse.url: it must be set"),
        ("clickhouse.database = 'a`b'", "clickhouse.database"),
    ] {
        let message = refusal(toml, &[]);
        assert!(message.contains(named), "{toml}: {message}");
    }
    assert!(refusal("", &[("FLAKELINE_HTTP__LISEN", "x")]).contains("http.lisen: unknown key"));
    assert!(refusal("", &[("FLAKELINE_QUARANTINE__DAYS", "soon")]).contains("quarantine.days"));
}

#[test]
fn secrets_reach_neither_errors_nor_debug_output() {
    for toml in [
        "[auth]\nadmin_token = hunter2",
        "auth = 'hunter2'",
        "auth.admin_tokn = 'hunter2'",
        "auth.admin_token = 'hunter2 x'",
        "clickhouse.url = 'http://me:hunter2@db:8123'",
    ] {
        assert!(!refusal(toml, &[]).contains("hunter2"), "{toml}");
    }
    assert!(refusal("[auth]\nadmin_token = hunter2", &[]).contains("line 2"));
    let toml =
        "auth.admin_token = 'hunter2'\n[kafka]\nbrokers = 'k:1'\nproperties.ssl.key.password = 'hunter2'";
    assert!(!format!("{:?}", load(toml, &[]).unwrap()).contains("hunter2"));
}

#[test]
fn a_key_comes_from_a_file_in_either_layer() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secret, "from-file\r\n").unwrap();
    let path = secret.path().to_str().unwrap();
    let toml = format!("auth.admin_token_file = '{path}'");
    assert_eq!(token(&load(&toml, &[]).unwrap()), "from-file");
    assert_eq!(token(&load(&toml, &[("FLAKELINE_AUTH__ADMIN_TOKEN", "plain")]).unwrap()), "plain");
    let variable = [("FLAKELINE_AUTH__ADMIN_TOKEN_FILE", path)];
    assert_eq!(token(&load("auth.admin_token = 'plain'", &variable).unwrap()), "from-file");
    assert!(refusal(&format!("{toml}\nauth.admin_token = 'plain'"), &[]).contains("not both"));
}

#[test]
fn a_backtest_needs_no_secret_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}auth.admin_token_file = '/missing'\r\nquarantine.days = 2\r\n").unwrap();
    assert_eq!(Settings::load_policies(Some(file.path())).unwrap().of("any").quarantine.days, 2);
    let message = Settings::load(Some(file.path())).unwrap_err().to_string();
    assert!(message.contains("auth.admin_token_file: cannot read /missing"), "{message}");
}

#[test]
fn a_sasl_password_travels_over_tls_unless_told_otherwise() {
    let toml = "[kafka]\nbrokers = ['k:9093']\nsasl = { mechanism = 'PLAIN', username = 'u', password = 'p' }\n\
                [kafka.properties]\n'linger.ms' = 5\nclient.rack = 'a'\n'socket.nagle.disable' = true";
    let property = |variables: &[(&str, &str)], name: &str| {
        load(toml, variables).unwrap().kafka.client_properties()[name].expose_secret().to_owned()
    };
    assert_eq!(property(&[], "security.protocol"), "sasl_ssl");
    assert_eq!(
        property(&[("FLAKELINE_KAFKA__TLS__ENABLED", "false")], "security.protocol"),
        "sasl_plaintext"
    );
    assert_eq!(property(&[], "client.rack"), "a");
    assert_eq!(property(&[], "socket.nagle.disable"), "true");
    assert_eq!(property(&[], "linger.ms"), "5");
    assert_eq!(property(&[("FLAKELINE_KAFKA__PROPERTIES__LINGER_MS", "7")], "linger.ms"), "7");
}
