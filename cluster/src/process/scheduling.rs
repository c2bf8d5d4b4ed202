//! Tells the system which threads only compute.

/// Where they must share cores, the caller and the threads that it starts take few long turns, and so seldom refill the
/// caches. Threads that talk still come first. It is a hint, of which Linux before 6.12 takes only the policy.
#[cfg(target_os = "linux")]
pub(super) fn prefer_long_turns() {
    /// The most that Linux grants.
    const NANOSECONDS: u64 = 100_000_000;
    const SIZE: u32 = size_of::<libc::sched_attr>() as u32;
    // SAFETY: zeros are valid attributes, and both calls are given their size and concern only this thread.
    unsafe {
        let mut own: libc::sched_attr = std::mem::zeroed();
        // Any other policy is the user's.
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, SIZE, 0) == 0
            && own.sched_policy == libc::SCHED_OTHER as u32
        {
            (own.sched_policy, own.sched_runtime) = (libc::SCHED_BATCH as u32, NANOSECONDS);
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn prefer_long_turns() {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_caller_becomes_a_batch_thread_and_it_keeps_its_niceness() {
        let niceness_and_policy = || {
            let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
            [16, 38]
                .map(|field| stat.rsplit_once(") ").unwrap().1.split(' ').nth(field).unwrap().parse::<i32>().unwrap())
        };
        let compute = move || {
            // SAFETY: it lowers the priority of this thread.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19) };
            prefer_long_turns();
            niceness_and_policy()
        };
        assert_eq!(std::thread::spawn(compute).join().unwrap(), [19, libc::SCHED_BATCH]);
        assert_eq!(niceness_and_policy()[1], libc::SCHED_OTHER);
    }
}
