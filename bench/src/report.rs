//! Measures and prints.

use std::fmt::Display;
use std::time::{Duration, Instant};

pub fn figure(what: &str, value: impl Display) {
    println!("  {what:<62} {value}");
}

pub fn millions_a_second(results: u64, took: Duration) -> f64 {
    results as f64 / took.as_secs_f64() / 1e6
}

/// Prints a rate, and returns it.
pub fn rate(what: &str, results: u64, took: Duration) -> f64 {
    let rate = millions_a_second(results, took);
    figure(what, format!("{rate:.2} M results/s ({results} in {took:.1?})"));
    rate
}

pub fn ratio(what: &str, ratio: f64) {
    figure(what, format!("{ratio:.1}x"));
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (Duration, T) {
    let start = Instant::now();
    let outcome = work.await;
    (start.elapsed(), outcome)
}

#[derive(Default)]
pub struct Timings(pub Vec<Duration>);

impl Timings {
    /// Leaves out the first run, which warms the caches.
    pub async fn of(runs: usize, mut work: impl AsyncFnMut(usize)) -> Timings {
        let mut timings = Timings::default();
        for run in 0..=runs {
            let (took, ()) = timed(work(run)).await;
            timings.0.extend((run > 0).then_some(took));
        }
        timings
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }

    pub fn print(&self, what: &str, tail: usize) {
        let [median, worst] = [50, tail].map(|percent| self.percentile(percent).as_millis());
        figure(what, format!("median {median} ms, p{tail} {worst} ms ({} runs)", self.0.len()));
    }
}
