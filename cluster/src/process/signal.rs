//! The request to stop, from a supervisor or a terminal, and the limit on a file's size.

use adsl_planner::error::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Resolves with the signal's name. From this call on, neither signal ends the process by itself.
pub fn stop_signal() -> Result<impl Future<Output = &'static str> + Send> {
    let [terminate, interrupt] = [SignalKind::terminate(), SignalKind::interrupt()].map(signal);
    let (mut terminate, mut interrupt) =
        terminate.and_then(|t| Ok((t, interrupt?))).or_fault("cannot catch signals")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

/// From this call on, a write past `ulimit -f` fails like one to a full disk, and does not end the process in silence.
pub fn catch_file_size_limit() -> Result<()> {
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop).or_fault("cannot catch signals")
}
