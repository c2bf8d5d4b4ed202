//! The interface between a worker's network and what it computes.

use std::sync::Arc;

use adsl_engine::executor::Executor;
use adsl_engine::protocol::{Attachments, Reply, Request};
use adsl_planner::error::Result;
use adsl_planner::peers::Peers;
use async_trait::async_trait;

#[async_trait]
pub trait Handler: Send + Sync {
    /// All of a team's requests come with the same `peers`.
    async fn handle(&self, request: &[u8], peers: Arc<Peers>, attachments: Arc<dyn Attachments>) -> Result<Reply>;

    /// Frees whatever was kept for further requests, as none is expected.
    async fn release(&self) -> Result<()>;
}

#[async_trait]
impl Handler for Executor {
    async fn handle(&self, request: &[u8], peers: Arc<Peers>, attachments: Arc<dyn Attachments>) -> Result<Reply> {
        self.execute(Request::decode(request)?, peers, attachments).await
    }

    async fn release(&self) -> Result<()> {
        self.clear().await
    }
}
