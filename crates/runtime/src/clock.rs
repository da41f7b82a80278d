use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use flakeline_core::time::Time;

/// Names a file that holds how many milliseconds the clock is ahead, so that a test can move the time of several
/// processes at once. Release builds ignore it.
pub const TEST_CLOCK_VARIABLE: &str = "FLAKELINE_TEST_CLOCK";

/// The system's time, unless it was stopped. Clones share one state.
#[derive(Clone, Default)]
pub struct Clock(Arc<State>);

#[derive(Default)]
struct State {
    stopped_at: RwLock<Option<Time>>,
    lead_file: Option<PathBuf>,
}

impl Clock {
    pub fn system() -> Self {
        let lead_file =
            env::var_os(TEST_CLOCK_VARIABLE).filter(|_| cfg!(debug_assertions)).map(PathBuf::from);
        Clock(Arc::new(State { lead_file, ..State::default() }))
    }

    pub fn stopped_at(time: Time) -> Self {
        let clock = Clock::default();
        clock.set(time);
        clock
    }

    pub fn now(&self) -> Time {
        let stopped_at = *self.0.stopped_at.read().unwrap_or_else(PoisonError::into_inner);
        stopped_at.unwrap_or_else(|| Time::from(SystemTime::now()) + self.lead().unwrap_or_default())
    }

    /// Stops the clock at `time`, for a replay in event time.
    pub fn set(&self, time: Time) {
        *self.0.stopped_at.write().unwrap_or_else(PoisonError::into_inner) = Some(time);
    }

    /// Follows the system's time again.
    pub fn resume(&self) {
        *self.0.stopped_at.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn lead(&self) -> Option<Duration> {
        fs::read_to_string(self.0.lead_file.as_ref()?).ok()?.parse().ok().map(Duration::from_millis)
    }
}
