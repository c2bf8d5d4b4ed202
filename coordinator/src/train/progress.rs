//! A progress bar on a terminal, and plain lines in a log.

use std::time::{Duration, Instant};

use adsl_core::train::Plan;
use indicatif::{ProgressBar, ProgressStyle};
use tracing::info;

use super::descent::Descent;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    plan: Plan,
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub fn new(plan: Plan) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {elapsed} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { plan, bar: ProgressBar::no_length().with_style(style), last_line: Instant::now() }
    }

    pub fn show(&mut self, descent: &Descent) {
        let Plan { epochs, rounds, finish: most_passes, .. } = self.plan;
        if self.bar.is_hidden() {
            let ends_epoch = descent.finish.is_none() && descent.rounds_done.is_multiple_of(rounds.into());
            let is_tenth = descent.losses.len().is_multiple_of(epochs.div_ceil(10) as usize)
                || descent.losses.len() == epochs as usize;
            if ends_epoch && is_tenth || self.last_line.elapsed() > BETWEEN_LINES {
                info!("{}", self.status(descent));
                self.last_line = Instant::now();
            }
            return;
        }
        let (done, all) = match &descent.finish {
            Some(finish) => (finish.passes.into(), most_passes.into()),
            None => (descent.rounds_done, u64::from(epochs) * u64::from(rounds)),
        };
        self.bar.set_length(all);
        self.bar.set_position(done);
        self.bar.set_message(self.status(descent));
    }

    pub fn end(self, descent: &Descent) {
        self.bar.finish_and_clear();
        if descent.finish.is_some() || !self.bar.is_hidden() {
            info!("{}", self.status(descent));
        }
    }

    fn status(&self, descent: &Descent) -> String {
        let epoch = format!("epoch {} of {}", descent.losses.len(), self.plan.epochs);
        match (&descent.finish, descent.losses.last()) {
            (Some(finish), _) => format!("finish, pass {}: objective {:.9e}", finish.passes, finish.objective),
            (None, Some(loss)) => format!("{epoch}: loss {loss:.6}"),
            (None, None) => epoch,
        }
    }
}
