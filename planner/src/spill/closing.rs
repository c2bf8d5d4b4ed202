//! Closes files that have no name on other threads. To give a gigabyte back to the disk can take half a second, in
//! which no write gets through. So they go one at a time, and the disk has as long again for other work.

use std::fs::File;
use std::sync::{Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

/// The last thread, which joins the one before.
static LAST: Mutex<Option<Closer>> = Mutex::new(None);

struct Closer {
    thread: JoinHandle<()>,
    process: u32,
}

impl Closer {
    fn join(self) {
        // A forked process has none of its parent's threads.
        if self.process == std::process::id() { drop(self.thread.join()) } else { std::mem::forget(self.thread) }
    }
}

/// If no thread can be started, it closes here.
pub(super) fn close_in_background(file: File) {
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let before = last.take();
    let close = move || {
        before.into_iter().for_each(Closer::join);
        let started = Instant::now();
        drop(file);
        std::thread::sleep(started.elapsed());
    };
    *last = Builder::new().spawn(close).ok().map(|thread| Closer { thread, process: std::process::id() });
}

pub(super) fn wait_until_closed() {
    LAST.lock().unwrap_or_else(PoisonError::into_inner).take().into_iter().for_each(Closer::join);
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn waiting_covers_every_file_so_far() {
        let folder = tempfile::tempdir().unwrap();
        let count_open = || {
            let targets = fs::read_dir("/proc/self/fd").unwrap().flat_map(|entry| fs::read_link(entry.unwrap().path()));
            targets.filter(|target| target.starts_with(folder.path().canonicalize().unwrap())).count()
        };
        let files = Vec::from_iter((0..20).map(|_| tempfile::tempfile_in(&folder).unwrap()));
        assert_eq!(count_open(), 20);
        files.into_iter().for_each(close_in_background);
        wait_until_closed();
        assert_eq!(count_open(), 0);
    }
}
