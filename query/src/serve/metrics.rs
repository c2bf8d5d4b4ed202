//! What Prometheus is told about the calls that plan or run a query.

use std::sync::LazyLock;
use std::time::Instant;

use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, exponential_buckets, register_histogram, register_int_counter,
    register_int_counter_vec, register_int_gauge,
};
use tonic::{Code, Status};

pub(super) struct Metrics {
    calls: IntCounterVec,
    running: IntGauge,
    seconds: Histogram,
    pub bytes_sent: IntCounter,
}

pub(super) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid, and registered once"));

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let buckets = exponential_buckets(0.001, 4.0, 10)?;
        Ok(Self {
            calls: register_int_counter_vec!("adsl_serve_calls_total", "Calls that have ended, by status", &["code"])?,
            running: register_int_gauge!("adsl_serve_calls_running", "Calls that are being worked on")?,
            seconds: register_histogram!("adsl_serve_call_seconds", "How long calls took", buckets)?,
            bytes_sent: register_int_counter!("adsl_serve_sent_bytes_total", "Bytes of record batches sent")?,
        })
    }
}

/// Counts a call when it is dropped: as cancelled, unless it has ended.
pub(super) struct Call {
    start: Instant,
    code: Code,
}

impl Call {
    pub fn start() -> Self {
        METRICS.running.inc();
        Self { start: Instant::now(), code: Code::Cancelled }
    }

    pub fn end<T>(mut self, outcome: &Result<T, Status>) {
        self.code = outcome.as_ref().map_or_else(Status::code, |_| Code::Ok);
        if let (Code::Internal, Err(status)) = (self.code, outcome) {
            tracing::error!("a query failed: {}", status.message());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        METRICS.running.dec();
        METRICS.calls.with_label_values(&[format!("{:?}", self.code)]).inc();
        METRICS.seconds.observe(self.start.elapsed().as_secs_f64());
    }
}
