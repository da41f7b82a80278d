use std::sync::LazyLock;

use prometheus::{IntCounterVec, IntGaugeVec, register_int_counter_vec, register_int_gauge_vec};

pub static DELIVERED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Events that reached a destination";
    register_int_counter_vec!("flakeline_notifications_delivered_total", help, &["destination"]).unwrap()
});

pub static FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Attempts at delivery that failed";
    register_int_counter_vec!("flakeline_notification_failures_total", help, &["destination", "reason"])
        .unwrap()
});

pub static BACKLOG: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "Events in the outbox that are waiting or were refused";
    register_int_gauge_vec!("flakeline_notifications_undelivered", help, &["destination", "status"]).unwrap()
});

pub static OLDEST: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "How long the oldest event in the outbox has waited";
    register_int_gauge_vec!("flakeline_notifications_oldest_seconds", help, &["destination"]).unwrap()
});
