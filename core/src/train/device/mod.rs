//! A shard's whole round as one CUDA kernel: the gather, the adjoint, the ordered sums and the optimiser.
//!
//! One block of threads takes the round's batches in turn. Atomic additions have no order, so each row's gradient is
//! summed from a list, in the order that the CPU's scatter has. This makes the text and the lists; the engine runs them.

mod layout;
mod program;
mod records;
mod round;
mod terms;

pub use self::program::DeviceProgram;
pub use self::round::DeviceRound;
