//! Hides a service's DataFusion state from the compiler's `Send` and `Sync` proofs.
//!
//! rustc cannot reuse such a proof between `async_trait` methods, and each takes seconds. The proof stops at a trait
//! object, so services hold their state as an [`Opaque`], and call it through functions that return boxed futures.

use std::ops::Deref;
use std::sync::Arc;

pub type Opaque<T> = Arc<dyn Deref<Target = T> + Send + Sync>;

pub fn opaque<T: Send + Sync + 'static>(state: T) -> Opaque<T> {
    Arc::new(Box::new(state))
}
