//! A progress bar on a terminal, and plain lines in a log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use adsl_engine::{Phase, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use tracing::info;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Shows each fit of a run in turn.
pub fn show_progress() -> impl Fn(&Progress) + Sync {
    let current = Mutex::new(None);
    move |progress| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        current.get_or_insert_with(ProgressDisplay::new).show(progress);
        current.take_if(|_| progress.has_ended);
    }
}

struct ProgressDisplay {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    last_line: Instant,
}

impl ProgressDisplay {
    fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {elapsed} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: ProgressBar::no_length().with_style(style), last_line: Instant::now() }
    }

    fn show(&mut self, progress: &Progress) {
        if progress.has_ended {
            self.bar.finish_and_clear();
            if progress.phase == Phase::Finish || !self.bar.is_hidden() {
                info!("{progress}");
            }
        } else if self.bar.is_hidden() {
            let is_tenth =
                progress.epoch.is_multiple_of(progress.epochs.div_ceil(10)) || progress.epoch == progress.epochs;
            if progress.ends_epoch() && is_tenth || self.last_line.elapsed() > BETWEEN_LINES {
                info!("{progress}");
                self.last_line = Instant::now();
            }
        } else {
            self.bar.set_length(progress.total);
            self.bar.set_position(progress.done);
            self.bar.set_message(progress.to_string());
        }
    }
}
