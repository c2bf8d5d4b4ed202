//! What a dispatcher asks of an executor, and what it gets back. It is the same in one process as in a cluster.

mod exchange;
mod request;

pub use self::exchange::ParameterSource;
pub(crate) use self::exchange::{
    ParameterServer, column, decode_answer, decode_delta, encode_answer, encode_delta, fetch, fetch_for_shards,
};
pub(crate) use self::request::{Assignment, Digest, Operation, different_data};
pub use self::request::{FitSummary, Reply, Request};
