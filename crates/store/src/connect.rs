//! The HTTP client under every query.

use std::time::Duration;

use clickhouse::{Client, Compression};
use flakeline_settings::ClickHouse;
use hyper_timeout::TimeoutConnector;
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use native_tls::{Certificate, TlsConnector};
use secrecy::ExposeSecret;
use url::{Host, Url};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under the 3 seconds after which the least patient servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Without these, a read from one replica could miss what was just written to another.
const READ_AFTER_WRITE: [(&str, &str); 3] =
    [("insert_quorum", "auto"), ("insert_quorum_parallel", "0"), ("select_sequential_consistency", "1")];

pub fn client(settings: &ClickHouse) -> Result<Client> {
    let url = settings.url.as_deref().and_then(|url| Url::parse(url).ok());
    let url = url.ok_or_else(|| Error::Settings("clickhouse.url is not set".to_owned()))?;
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector(settings, &url)?);
    let mut client = Client::with_http_client(http)
        .with_url(url.as_str())
        .with_database(&settings.database)
        .with_user(&settings.user)
        .with_compression(if is_loopback(&url) { Compression::None } else { Compression::Lz4 })
        // Writes are batched already, and the server's own batching would only delay them.
        .with_setting("async_insert", "0")
        .with_setting("cancel_http_readonly_queries_on_client_close", "1");
    if let Some(password) = &settings.password {
        client = client.with_password(password.expose_secret());
    }
    if settings.cluster.is_some() {
        client =
            READ_AFTER_WRITE.iter().fold(client, |client, &(name, value)| client.with_setting(name, value));
    }
    Ok(client)
}

/// Timeouts live here, so that no query can forget one.
fn connector(settings: &ClickHouse, url: &Url) -> Result<TimeoutConnector<HttpsConnector<HttpConnector>>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // An insert is several small writes, and Nagle's algorithm would hold the last for 40 ms.
    tcp.set_nodelay(true);
    let tls =
        tls(settings.ca.as_deref()).map_err(|error| Error::Settings(format!("clickhouse.ca: {error}")))?;
    let mut https = HttpsConnector::from((tcp, tls.into()));
    https.https_only(url.scheme() == "https");
    let silence = Some(Duration::from_secs(settings.timeout_seconds.into()));
    let mut connector = TimeoutConnector::new(https);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_read_timeout(silence);
    connector.set_write_timeout(silence);
    connector.set_reset_reader_on_write(true);
    Ok(connector)
}

fn tls(ca: Option<&str>) -> native_tls::Result<TlsConnector> {
    let mut builder = TlsConnector::builder();
    for certificate in ca.map_or(Ok(Vec::new()), |pem| Certificate::stack_from_pem(pem.as_bytes()))? {
        builder.add_root_certificate(certificate);
    }
    builder.build()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
