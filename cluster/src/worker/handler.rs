//! The interface between a worker's network and what it computes.

use std::sync::Arc;

use adsl_engine::executor::Executor;
use adsl_engine::protocol::{ParameterSource, Reply, Request};
use adsl_planner::error::Result;
use async_trait::async_trait;

#[async_trait]
pub trait Handler: Send + Sync {
    /// Gives one reply for each shard. A worker's shards come together, so that one fetch can serve them all.
    async fn handle(
        &self,
        request: &[u8],
        shards: Vec<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>>;

    /// Frees whatever was kept for further requests, as none is expected.
    async fn release(&self) -> Result<()>;
}

#[async_trait]
impl Handler for Executor {
    async fn handle(
        &self,
        request: &[u8],
        shards: Vec<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>> {
        self.execute(Request::decode(request)?, shards, parameters).await
    }

    async fn release(&self) -> Result<()> {
        self.clear().await
    }
}
