//! How the templates spell values.

use std::time::Duration;

use flakeline_core::api::TestSummary;
use flakeline_core::lease::Status;
pub use flakeline_core::origin::short_commit;
use flakeline_core::time::Time;
pub use flakeline_core::words::{brief, count, percent};

/// `in 3 days`, `2 hours ago`.
pub fn relative(time: &Time, now: &Time) -> String {
    let seconds = time.0.abs_diff(now.0) / 1000;
    let span = match seconds {
        0..60 => return "just now".to_owned(),
        60..3600 => count(seconds / 60, "minute"),
        3600..172_800 => count(seconds / 3600, "hour"),
        _ => count((seconds + 43_200) / 86_400, "day"),
    };
    if time > now { format!("in {span}") } else { format!("{span} ago") }
}

pub fn took(span: Duration) -> String {
    match span.as_secs_f64() {
        ..1.0 => format!("{} ms", span.as_millis()),
        seconds @ ..10.0 => format!("{seconds:.1} s"),
        seconds @ ..120.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn millis(millis: &u32) -> String {
    took(Duration::from_millis((*millis).into()))
}

pub fn seconds(seconds: &u32) -> String {
    took(Duration::from_secs((*seconds).into()))
}

pub fn share(share: &f64) -> String {
    percent(*share)
}

/// `likely_product_bug` as `likely product bug`.
pub fn spaced(name: &str) -> String {
    name.replace('_', " ")
}

/// An upload may give any text as an address, and only the web's are made links.
pub fn is_web(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
}

/// The actions that a test's lease allows, with their buttons' words. The first is the usual one.
pub fn actions(test: &TestSummary) -> &'static [(&'static str, &'static str)] {
    const REJECT: (&str, &str) = ("reject", "Reject test");
    let has_pending = test.quarantine.as_ref().is_some_and(|lease| !lease.pending.is_empty());
    match test.quarantine.as_ref().map(|lease| lease.status) {
        Some(Status::Active) if has_pending => {
            &[("approve", "Approve new error"), ("decline", "Decline"), ("release", "Release")]
        }
        Some(Status::Proposed) => &[("approve", "Approve"), ("decline", "Decline"), REJECT],
        Some(Status::Active) => &[("extend", "Extend"), ("release", "Release"), REJECT],
        Some(Status::Expired) => &[("add", "Lease again"), ("release", "Release"), REJECT],
        Some(Status::Rejected) => &[("restore", "Undo rejection")],
        _ if test.recovery.is_some() => &[("add", "Quarantine"), REJECT],
        _ => &[],
    }
}
