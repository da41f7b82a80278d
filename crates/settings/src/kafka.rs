use std::collections::BTreeMap;

use config::{Value, ValueKind};
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};

use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    /// `host:port` each. With none, the log is embedded.
    pub brokers: Vec<String>,
    /// Starts the name of every topic and consumer group.
    pub topic_prefix: String,
    /// Of the topics that Flakeline creates. Unset, 3 where there are that many brokers, else their default.
    pub replication: Option<u16>,
    pub tls: Tls,
    pub sasl: Option<Sasl>,
    /// Passed to librdkafka as they are, after everything else.
    #[serde(deserialize_with = "dotted")]
    pub properties: BTreeMap<String, SecretString>,
}

impl Default for Kafka {
    fn default() -> Self {
        Kafka {
            brokers: Vec::new(),
            topic_prefix: "flakeline".to_owned(),
            replication: None,
            tls: Tls::default(),
            sasl: None,
            properties: BTreeMap::new(),
        }
    }
}

/// Certificates and keys are PEM text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// Unset, TLS is on when there is a certificate here, or a SASL password to protect.
    pub enabled: Option<bool>,
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<SecretString>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: String,
    pub password: SecretString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Mechanism {
    #[serde(rename = "PLAIN", alias = "plain")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    ScramSha512,
}

impl Mechanism {
    fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

impl Kafka {
    /// TLS, SASL and the passed-through properties, as librdkafka names them.
    pub fn client_properties(&self) -> BTreeMap<String, SecretString> {
        let Tls { enabled, ca, certificate, key } = &self.tls;
        let tls = enabled.unwrap_or(ca.is_some() || certificate.is_some() || self.sasl.is_some());
        let protocol = match (tls, &self.sasl) {
            (false, None) => "plaintext",
            (true, None) => "ssl",
            (false, Some(_)) => "sasl_plaintext",
            (true, Some(_)) => "sasl_ssl",
        };
        let sasl = self.sasl.as_ref();
        let derived = [
            ("security.protocol", Some(protocol.into())),
            ("ssl.ca.pem", ca.as_deref().map(Into::into)),
            ("ssl.certificate.pem", certificate.as_deref().map(Into::into)),
            ("ssl.key.pem", key.clone()),
            ("sasl.mechanism", sasl.map(|sasl| sasl.mechanism.name().into())),
            ("sasl.username", sasl.map(|sasl| sasl.username.as_str().into())),
            ("sasl.password", sasl.map(|sasl| sasl.password.clone())),
        ];
        let derived = derived.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        derived.chain(self.properties.clone()).collect()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        require(
            (1..=200).contains(&self.topic_prefix.len()) && self.topic_prefix.chars().all(legal),
            "kafka.topic_prefix",
            "expected 1 to 200 letters, digits, dots, _ and -",
        )?;
        require(self.replication != Some(0), "kafka.replication", "expected at least 1")?;
        require(
            self.tls.certificate.is_some() == self.tls.key.is_some(),
            "kafka.tls",
            "certificate and key go together",
        )?;
        require(
            !self.brokers.is_empty() || (self.sasl.is_none() && self.properties.is_empty()),
            "kafka.brokers",
            "it must be set when kafka.sasl or kafka.properties is",
        )
    }
}

/// `"linger.ms"`, TOML's unquoted `linger.ms` and a variable's `LINGER_MS` all name one property.
fn dotted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, SecretString>, D::Error> {
    let mut properties = BTreeMap::new();
    // Taken from the end, where a variable's spelling sorts, and the first spelling seen wins.
    let mut pending: Vec<_> = BTreeMap::<String, Value>::deserialize(deserializer)?.into_iter().collect();
    while let Some((name, value)) = pending.pop() {
        if let ValueKind::Table(table) = value.kind {
            pending.extend(table.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)));
            continue;
        }
        let text = value.into_string().map_err(serde::de::Error::custom)?;
        // librdkafka's only text property with an underscore in its name.
        let name = if name == "log_level" { name } else { name.replace('_', ".") };
        properties.entry(name).or_insert(text.into());
    }
    Ok(properties)
}
