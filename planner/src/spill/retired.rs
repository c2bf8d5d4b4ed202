//! Files whose contents nobody needs any more. One stage's input goes as its output comes, and to overwrite a file is
//! cheaper than to give its pages and blocks back and get others. So each waits a while for a new use.
//!
//! The rest are closed on another thread. To give a gigabyte back to the disk can take half a second, in which no write
//! gets through. So they go one at a time, and the disk has as long again for other work.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, sleep};
use std::time::{Duration, Instant};

/// Those of the whole process.
pub(super) static RETIRED: Retired = Retired::new(Duration::from_secs(3));

pub(super) struct Retired {
    wait: Duration,
    state: Mutex<State>,
}

struct State {
    /// The oldest first, each with its bytes and the time to close it.
    files: VecDeque<(File, u64, Instant)>,
    /// Of those, and of one that is being closed.
    bytes: u64,
    has_closer: bool,
    process: u32,
}

impl State {
    const fn new(process: u32) -> Self {
        Self { files: VecDeque::new(), bytes: 0, has_closer: false, process }
    }
}

impl Retired {
    const fn new(wait: Duration) -> Self {
        Self { wait, state: Mutex::new(State::new(0)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        // A forked process has none of its parent's threads, and must not write to its files.
        if state.process != std::process::id() {
            *state = State::new(std::process::id());
        }
        state
    }

    /// If no thread can be started, it closes here.
    pub fn add(&'static self, file: File, bytes: u64) {
        let mut state = self.state();
        state.has_closer = state.has_closer || Builder::new().spawn(|| self.close_in_turn()).is_ok();
        if state.has_closer {
            state.files.push_back((file, bytes, Instant::now() + self.wait));
            state.bytes += bytes;
        }
    }

    /// The newest, whose pages are the likeliest to be in memory, with its bytes.
    pub fn take(&self) -> Option<(File, u64)> {
        let mut state = self.state();
        let (file, bytes, _) = state.files.pop_back()?;
        state.bytes -= bytes;
        Some((file, bytes))
    }

    /// For a disk that is full. Whoever else asks waits until they are closed.
    pub fn close_now(&self) {
        let mut state = self.state();
        state.bytes -= state.files.drain(..).map(|(_, bytes, _)| bytes).sum::<u64>();
    }

    pub fn bytes(&self) -> u64 {
        self.state().bytes
    }

    fn close_in_turn(&self) {
        loop {
            let (mut state, now) = (self.state(), Instant::now());
            let Some(&(_, bytes, due)) = state.files.front() else { return state.has_closer = false };
            let file = state.files.pop_front_if(|_| due <= now);
            drop(state);
            if file.map(drop).is_some() {
                self.state().bytes -= bytes;
            }
            sleep(due.saturating_duration_since(now).max(now.elapsed()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_can_be_taken_until_it_is_closed() {
        static PATIENT: Retired = Retired::new(Duration::from_secs(3600));
        static HASTY: Retired = Retired::new(Duration::ZERO);
        for (retired, bytes) in [(&PATIENT, 1), (&PATIENT, 2), (&HASTY, 4), (&HASTY, 8)] {
            retired.add(tempfile::tempfile().unwrap(), bytes);
        }
        while HASTY.state().has_closer {
            sleep(Duration::from_millis(1));
        }
        assert_eq!((HASTY.take().map(|(_, bytes)| bytes), HASTY.bytes()), (None, 0));
        assert_eq!((PATIENT.take().map(|(_, bytes)| bytes), PATIENT.bytes()), (Some(2), 1));
        PATIENT.close_now();
        assert_eq!((PATIENT.take().map(|(_, bytes)| bytes), PATIENT.bytes()), (None, 0));
    }

    #[test]
    fn the_files_of_another_process_are_not_taken() {
        static INHERITED: Retired = Retired::new(Duration::from_secs(3600));
        INHERITED.add(tempfile::tempfile().unwrap(), 1);
        INHERITED.state().process += 1;
        assert!(INHERITED.take().is_none() && INHERITED.bytes() == 0);
    }
}
