//! The saved progress of an unfinished run. Each checkpoint is a new numbered file.

use adsl_engine::fit::CheckpointStore;
use adsl_planner::error::Result;
use async_trait::async_trait;
use bytes::Bytes;
use object_store::PutPayload;
use object_store::path::Path;

use super::lock::LockedStore;
use super::names;
use super::seal::{seal, unseal};

const EXTENSION: &str = ".checkpoint";

#[async_trait]
impl CheckpointStore for LockedStore {
    /// The checkpoint before this one is kept, in case this is damaged.
    async fn save_checkpoint(&self, state: Vec<Bytes>) -> Result<()> {
        self.confirm().await?;
        let earlier = self.checkpoints().await?;
        let number = earlier.first().map_or(0, |newest| newest + 1);
        self.medium
            .replace(&path(number), PutPayload::from_iter([seal(&state).into()].into_iter().chain::<Vec<Bytes>>(state)))
            .await?;
        self.remove_checkpoints(earlier.into_iter().skip(1)).await
    }

    /// The state in the newest intact checkpoint. Newer ones are removed, with a warning.
    async fn load_checkpoint(&self) -> Result<Option<Bytes>> {
        let mut numbers = self.checkpoints().await?.into_iter().peekable();
        while let Some(number) = numbers.next() {
            let Some(file) = self.medium.read(&path(number)).await? else { continue };
            match unseal(&file) {
                Ok(state) => return Ok(Some(file.slice_ref(state))),
                Err(flaw) => {
                    let next = numbers.peek().map_or("there is no earlier one", |_| "falling back to the one before");
                    tracing::warn!("the checkpoint {} is {flaw}; {next}", self.medium.show(&path(number)));
                    self.remove_checkpoints([number]).await?;
                }
            }
        }
        Ok(None)
    }

    async fn clear_checkpoints(&self) -> Result<()> {
        self.confirm().await?;
        // Oldest first, so that a crash on the way never sets a run further back.
        self.remove_checkpoints(self.checkpoints().await?.into_iter().rev()).await
    }
}

impl LockedStore {
    /// The checkpoints' numbers, newest first.
    async fn checkpoints(&self) -> Result<Vec<u64>> {
        let files = self.medium.list(&names::checkpoints()).await?;
        let number = |path: &Path| path.filename()?.strip_suffix(EXTENSION)?.parse().ok();
        let mut numbers: Vec<u64> = files.iter().filter_map(|file| number(&file.location)).collect();
        numbers.sort_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    async fn remove_checkpoints(&self, numbers: impl IntoIterator<Item = u64>) -> Result<()> {
        for number in numbers {
            self.medium.remove(&path(number)).await?;
        }
        Ok(())
    }
}

fn path(number: u64) -> Path {
    names::checkpoints().join(format!("{number:08}{EXTENSION}"))
}
