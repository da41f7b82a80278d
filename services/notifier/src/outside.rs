//! What every call to an outside service shares.

use std::time::{Duration, SystemTime};

use flakeline_core::time::Time;
use reqwest::redirect::Policy;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(15);

/// How long after it was sent a request may still take effect. GitHub ends each after 10 seconds.
const DOUBT: Duration = Duration::from_secs(10);

/// Outside services keep the real time, whatever clock the leases run on.
pub fn real_time() -> Time {
    SystemTime::now().into()
}

/// How much longer a write that was begun at this time, and has left no trace, may yet appear.
pub fn doubt_left(begun_at: Time) -> Option<Duration> {
    Some(DOUBT.saturating_sub(real_time().since(begun_at))).filter(|left| !left.is_zero())
}

pub fn client(redirects: Policy) -> reqwest::Result<reqwest::Client> {
    let name = concat!("flakeline/", env!("CARGO_PKG_VERSION"));
    reqwest::Client::builder().user_agent(name).timeout(TIMEOUT).redirect(redirects).build()
}

/// Lets one write go at a time, and one a second, as both Slack and GitHub ask.
#[derive(Default)]
pub struct Pacer(Mutex<Option<Instant>>);

/// The right to make one write.
pub struct Turn<'a> {
    _held: MutexGuard<'a, Option<Instant>>,
}

impl Pacer {
    pub async fn turn(&self) -> Turn<'_> {
        let mut last = self.0.lock().await;
        if let Some(last) = *last {
            tokio::time::sleep_until(last + Duration::from_secs(1)).await;
        }
        *last = Some(Instant::now());
        Turn { _held: last }
    }
}
