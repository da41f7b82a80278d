//! Some services in this process, from start to clean shutdown.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use flakeline_runtime::{Clock, Context};
use flakeline_settings::Settings;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::backends::{Backends, any_embedded};
use crate::service::{self, Service};

/// For requests in flight, and then as long again for the workers. Both fit Kubernetes' usual 30 seconds.
const GRACE: Duration = Duration::from_secs(12);

pub const NO_CREDENTIALS: &str = "no credentials are configured; set auth.admin_token (FLAKELINE_AUTH__ADMIN_TOKEN) \
                                  to a secret, such as the output of `openssl rand -hex 32`";

pub struct Server {
    pub context: Context,
    /// Where this machine reaches it.
    pub url: String,
    /// Cancelled by SIGINT and SIGTERM. Cancel it to stop the server from within.
    pub stopping: CancellationToken,
    backends: Backends,
    http: JoinHandle<()>,
    workers: JoinSet<Result<()>>,
}

impl Server {
    /// Returns once it takes requests.
    pub async fn start(mut settings: Settings, services: &[Service], clock: Clock) -> Result<Self> {
        if let [alone] = services {
            ensure!(
                !any_embedded(&settings),
                "{alone} runs alone only on shared servers; set kafka.brokers and clickhouse.url, or run `all`"
            );
        }
        let needs_token =
            settings.auth.admin_token.is_none() && services.iter().any(|service| service.takes_requests());
        ensure!(!needs_token || any_embedded(&settings), NO_CREDENTIALS);
        let listener = listen(&settings.http.listen).await?;
        let address = listener.local_addr()?;
        let url = local_url(address);
        let backends = Backends::open(&settings).await?;
        if let Some(data_dir) = backends.data_dir.as_ref().filter(|_| needs_token) {
            settings.auth.admin_token = Some(data_dir.admin_token()?);
            data_dir.announce(&url)?;
        }
        if services.contains(&Service::Api) && address.ip().is_loopback() {
            settings.http.public_url.get_or_insert_with(|| url.clone());
        }

        let context = Context::new(settings, backends.log.clone(), backends.store.clone(), clock);
        let stopping = context.shutdown.child_token();
        watch_signals(stopping.clone())?;
        let mut workers = JoinSet::new();
        for &service in services {
            if let Some(work) = service.work(context.clone()) {
                workers.spawn(async move { work.await.with_context(|| format!("the {service} failed")) });
            }
        }
        let http = tokio::spawn(crate::connections::serve(
            listener,
            service::router(services, &context)?,
            stopping.clone(),
        ));
        tracing::info!("listening on http://{address}");
        Ok(Server { context, url, stopping, backends, http, workers })
    }

    /// Serves until it is stopped or a worker fails. Requests end first, as some wait on the workers.
    pub async fn run(mut self) -> Result<()> {
        let outcome = tokio::select! {
            () = self.stopping.cancelled() => Ok(()),
            error = first_failure(&mut self.workers) => Err(error),
        };
        self.stopping.cancel();
        if timeout(GRACE, &mut self.http).await.is_err() {
            tracing::warn!("gave up waiting for requests to end");
        }
        self.context.shutdown.cancel();
        let all_ended = async { while self.workers.join_next().await.is_some() {} };
        if timeout(GRACE, all_ended).await.is_err() {
            tracing::warn!("gave up waiting for the workers; their messages will be delivered again");
        }
        self.backends.close().await;
        tracing::info!("stopped serving {}", self.url);
        outcome
    }
}

async fn first_failure(workers: &mut JoinSet<Result<()>>) -> anyhow::Error {
    while let Some(ended) = workers.join_next().await {
        if let Err(error) = ended.unwrap_or_else(|panic| Err(panic.into())) {
            return error;
        }
    }
    std::future::pending().await
}

async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!(
                "{address} is taken; stop what listens there, or set http.listen (FLAKELINE_HTTP__LISTEN)"
            )
        }
        _ => anyhow!("cannot listen on {address} ({error}); set http.listen (FLAKELINE_HTTP__LISTEN)"),
    })
}

fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

/// The first signal begins a clean shutdown. A second one ends the process, which loses nothing either.
fn watch_signals(stopping: CancellationToken) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if stopping.is_cancelled() {
                std::process::exit(130);
            }
            tracing::info!("stopping");
            stopping.cancel();
        }
    });
    Ok(())
}
