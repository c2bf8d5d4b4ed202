//! The Adsl model language, its differentiation, vector kernels and optimisers. No I/O happens here.

#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod suggest;
