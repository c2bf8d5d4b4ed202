//! Sets how long mimalloc keeps freed pages.

use std::ffi::c_long;
use std::time::Duration;

use libmimalloc_sys::{mi_collect, mi_option_get, mi_option_set, mi_option_t};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// The bindings have no name for `mi_option_purge_delay`.
const PURGE_DELAY: mi_option_t = 15;
const DEFAULT_MILLISECONDS: c_long = 1000;
const LONG_MILLISECONDS: c_long = 60_000;
/// Below this limit, freed pages must go back as it nears.
const AMPLE_BYTES: usize = 8 << 30;
/// Below this one, there may be no room even for what one second frees.
const TIGHT_BYTES: usize = 1 << 30;

/// A process that waits a second for its peers, or begins another stage, would otherwise give its buffers back, and
/// then fault them in again.
pub(super) fn keep_freed_pages(limit: usize) {
    if limit < AMPLE_BYTES {
        let margin = limit / if limit < TIGHT_BYTES { 8 } else { 16 };
        std::thread::spawn(move || give_pages_back_above(limit - margin));
    }
    // Any other delay is the user's.
    if limit >= TIGHT_BYTES && purge_delay() == DEFAULT_MILLISECONDS {
        // SAFETY: it stores a number, which only delays the allocator's housekeeping.
        unsafe { mi_option_set(PURGE_DELAY, LONG_MILLISECONDS) };
    }
}

/// To give all freed pages back at once would nearly double the time of a job that has room for them.
fn give_pages_back_above(bytes: usize) {
    const POLL: Duration = Duration::from_millis(10);
    /// What the program needs however small its limit.
    const LEAST_BYTES: usize = 384 << 20;
    let (mut system, own) = (System::new(), Pid::from_u32(std::process::id()));
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    loop {
        std::thread::sleep(POLL);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
        if system.process(own).is_some_and(|process| process.memory() > bytes.max(LEAST_BYTES) as u64) {
            // SAFETY: any thread may call it, and it touches only memory that is free.
            unsafe { mi_collect(true) };
        }
    }
}

fn purge_delay() -> c_long {
    // SAFETY: it reads a number.
    unsafe { mi_option_get(PURGE_DELAY) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tight_limit_keeps_the_short_delay() {
        keep_freed_pages(TIGHT_BYTES - 1);
        assert_eq!(purge_delay(), DEFAULT_MILLISECONDS, "mimalloc has another default, or has renumbered its options");
        keep_freed_pages(TIGHT_BYTES);
        assert_eq!(purge_delay(), LONG_MILLISECONDS);
    }
}
