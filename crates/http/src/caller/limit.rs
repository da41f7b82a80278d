//! Keeps one token's flood from crowding out the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use flakeline_core::Text;
use flakeline_settings::Auth;

use crate::{Rejection, Result};

/// A token that has been quiet may use this much of its allowance at once.
const BURST: Duration = Duration::from_secs(1);

/// By the names of known callers, so a stranger adds nothing.
#[derive(Default)]
pub struct Limits(Mutex<HashMap<Text, Usage>>);

struct Usage {
    /// When its requests so far would be over, had they come at exactly the highest rate.
    paid_until: Instant,
    /// Each open request holds a clone.
    turns: Turn,
}

pub type Turn = Arc<()>;

impl Limits {
    pub fn admit(&self, name: &Text, auth: &Auth) -> Result<Turn> {
        self.admit_at(name, auth, Instant::now())
    }

    fn admit_at(&self, name: &Text, auth: &Auth, now: Instant) -> Result<Turn> {
        let mut usages = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let usage =
            usages.entry(name.clone()).or_insert_with(|| Usage { paid_until: now, turns: Turn::default() });
        let paid_until = usage.paid_until.max(now) + BURST / auth.max_rate;
        let excess = if Arc::strong_count(&usage.turns) > auth.max_in_flight as usize {
            format!("has {} requests open", auth.max_in_flight)
        } else if paid_until > now + BURST {
            format!("makes over {} requests a second", auth.max_rate)
        } else {
            usage.paid_until = paid_until;
            return Ok(usage.turns.clone());
        };
        Err(Rejection::new(StatusCode::TOO_MANY_REQUESTS, format!("this token {excess}; try again")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_held_to_the_rate_and_others_carry_on() {
        let (limits, auth, start) =
            (Limits::default(), Auth { max_rate: 10, ..Auth::default() }, Instant::now());
        let admitted = |name: &str, millis| {
            let now = start + Duration::from_millis(millis);
            (0..100).filter(|_| limits.admit_at(&name.into(), &auth, now).is_ok()).count()
        };
        assert_eq!(
            [admitted("a", 0), admitted("b", 0), admitted("a", 300), admitted("a", 60_000)],
            [10, 10, 3, 10]
        );
    }

    #[test]
    fn a_request_that_ends_makes_room() {
        let (limits, auth) = (Limits::default(), Auth { max_in_flight: 2, ..Auth::default() });
        let admit = |name: &str| limits.admit(&name.into(), &auth);
        let (first, _second) = (admit("a").unwrap(), admit("a").unwrap());
        assert_eq!(admit("a").unwrap_err().status, StatusCode::TOO_MANY_REQUESTS);
        assert!(admit("b").is_ok());
        drop(first);
        assert!(admit("a").is_ok());
    }
}
