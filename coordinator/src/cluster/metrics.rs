//! What Prometheus can scrape from a coordinator.

use std::sync::LazyLock;

use prometheus::{
    Gauge, Histogram, IntCounter, IntGauge, exponential_buckets, register_gauge, register_histogram,
    register_int_counter, register_int_gauge,
};

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::register().expect("the names are unique"));

pub(super) struct Metrics {
    pub job_seconds: Histogram,
    pub slowest_shard: IntGauge,
    pub slowest_shard_seconds: Gauge,
    pub sent_bytes: IntCounter,
    pub received_bytes: IntCounter,
    pub retries: IntCounter,
    pub ignored_replies: IntCounter,
    pub workers: IntGauge,
    pub workers_lost: IntCounter,
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let buckets = exponential_buckets(0.001, 2.0, 20)?;
        Ok(Self {
            job_seconds: register_histogram!(
                "adsl_round_seconds",
                "Time from a round's start to its last reply",
                buckets
            )?,
            slowest_shard: register_int_gauge!("adsl_slowest_shard", "The slowest shard of the last round")?,
            slowest_shard_seconds: register_gauge!("adsl_slowest_shard_seconds", "The time that it took")?,
            sent_bytes: register_int_counter!("adsl_sent_bytes_total", "Tasks and parameters sent to workers")?,
            received_bytes: register_int_counter!("adsl_received_bytes_total", "Record batches received from workers")?,
            retries: register_int_counter!("adsl_retries_total", "Shards run again after a fault or a lost worker")?,
            ignored_replies: register_int_counter!("adsl_ignored_replies_total", "Replies that came twice or late")?,
            workers: register_int_gauge!("adsl_workers", "Workers in the cluster")?,
            workers_lost: register_int_counter!("adsl_workers_lost_total", "Workers that left or fell silent")?,
        })
    }
}
