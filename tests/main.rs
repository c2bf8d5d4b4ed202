//! End-to-end tests, with real processes, servers and clients. One binary, so that DataFusion is linked once.

mod init;
mod query;
mod serve;
mod store;
mod support;
