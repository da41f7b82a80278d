//! Serves HTTP. `axum::serve` would keep a connection that sends nothing for ever.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// For the next request's headers. Longer than the minute for which load balancers keep a connection idle.
const LONGEST_WAIT: Duration = Duration::from_secs(65);

/// Returns once it is stopped and the requests in flight have ended.
pub async fn serve(mut listener: TcpListener, router: Router, stopping: CancellationToken) {
    let (mut http, open) = (http1::Builder::new(), GracefulShutdown::new());
    http.timer(TokioTimer::new()).header_read_timeout(LONGEST_WAIT);
    while let Some((stream, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        _ = stream.set_nodelay(true);
        tokio::spawn(
            open.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))),
        );
    }
    drop(listener);
    open.shutdown().await;
}
