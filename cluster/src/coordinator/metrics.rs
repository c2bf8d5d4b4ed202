//! What Prometheus can scrape from a coordinator.

use std::sync::LazyLock;
use std::time::Duration;

use adsl_engine::protocol::Reply;
use prometheus::{
    Gauge, Histogram, IntCounter, IntGauge, exponential_buckets, register_gauge, register_histogram,
    register_int_counter, register_int_gauge,
};

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::register().expect("the names are unique"));

pub(super) struct Metrics {
    round_seconds: Histogram,
    rows: IntCounter,
    rows_per_second: Gauge,
    slowest_shard: IntGauge,
    slowest_shard_seconds: Gauge,
    pub sent_bytes: IntCounter,
    pub received_bytes: IntCounter,
    pub retries: IntCounter,
    pub ignored_replies: IntCounter,
    pub workers: IntGauge,
    pub workers_lost: IntCounter,
}

/// Notes a round, or a pass of the finish, that visited `rows` observations.
pub fn record_round(time: Duration, rows: usize) {
    METRICS.round_seconds.observe(time.as_secs_f64());
    METRICS.rows.inc_by(rows as u64);
    METRICS.rows_per_second.set(rows as f64 / time.as_secs_f64());
}

pub(super) fn record_slowest_shard(replies: &[Reply]) {
    if let Some((shard, seconds)) = replies.iter().find_map(|reply| reply.slowest) {
        METRICS.slowest_shard.set(shard.into());
        METRICS.slowest_shard_seconds.set(seconds);
    }
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let buckets = exponential_buckets(0.001, 2.0, 20)?;
        Ok(Self {
            round_seconds: register_histogram!(
                "adsl_round_seconds",
                "Time from a round's start to its last reply",
                buckets
            )?,
            rows: register_int_counter!("adsl_rows_total", "Observations visited")?,
            rows_per_second: register_gauge!("adsl_rows_per_second", "Observations per second in the last round")?,
            slowest_shard: register_int_gauge!("adsl_slowest_shard", "The slowest shard of the last round")?,
            slowest_shard_seconds: register_gauge!("adsl_slowest_shard_seconds", "The time that it took")?,
            sent_bytes: register_int_counter!(
                "adsl_sent_bytes_total",
                "Tasks, parameters and relayed messages sent to workers"
            )?,
            received_bytes: register_int_counter!(
                "adsl_received_bytes_total",
                "Replies and relayed messages received from workers"
            )?,
            retries: register_int_counter!("adsl_retries_total", "Requests sent again after a fault or a lost worker")?,
            ignored_replies: register_int_counter!("adsl_ignored_replies_total", "Replies that came twice or late")?,
            workers: register_int_gauge!("adsl_workers", "Workers in the cluster")?,
            workers_lost: register_int_counter!("adsl_workers_lost_total", "Workers that left or fell silent")?,
        })
    }
}
