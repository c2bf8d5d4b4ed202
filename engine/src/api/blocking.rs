//! Waits for the engine's futures, which need no runtime.

/// It may be nested, as by a progress callback. Inside a Tokio task the task's budget would run out and
/// never be renewed, so it is switched off.
pub(super) fn wait<T>(work: impl Future<Output = T>) -> T {
    pollster::block_on(tokio::task::coop::unconstrained(work))
}
