//! Ends a runtime without waiting for it.

use tokio::runtime::Runtime;

/// Tokio's `shutdown_background` detaches threads just as they end, and in glibc that can read a stack that is gone.
/// Here another thread joins them, and is itself never detached.
pub fn stop_in_background(runtime: Runtime) {
    std::mem::forget(std::thread::spawn(move || drop(runtime)));
}
