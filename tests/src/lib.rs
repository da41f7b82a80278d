//! The harness of the end-to-end and fault tests, which run real processes against real servers.

mod binaries;
pub mod dashboards;
pub mod fakes;
pub mod faults;
pub mod kafka;
mod process;
pub mod runners;
pub mod shared;
mod stack;

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub use crate::binaries::{Output, client_binary, command, project_root, run, run_patiently, server_binary};
pub use crate::process::{Process, free_port, scratch, signal};
pub use crate::stack::{CLUSTER, Stack, clickhouse_variables, http_client, send};

/// Long enough for a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until `probe` finds something, and otherwise panics with `what`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(5));
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        sleep(pause).await;
        pause = (pause + pause / 4).min(Duration::from_millis(250));
    }
}
