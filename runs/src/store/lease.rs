//! The lock of a store on S3: an object that its holder keeps rewriting, each time on condition that nobody else has.
//!
//! No clocks are compared. A contender watches the object: if it changes the holder is alive, and if it stands still
//! for a whole term the holder is gone.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use adsl_planner::error::{Context, Error, Result};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::medium::{self, to_json};
use super::names;

const RENEWAL: Duration = Duration::from_secs(2);
const TERM: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Held until dropped.
#[derive(Debug)]
pub(super) struct Lease {
    /// Each request is for a renewal now. Closing the channel releases the lease.
    requests: Option<mpsc::UnboundedSender<oneshot::Sender<Result<()>>>>,
    thread: Option<JoinHandle<()>>,
}

impl Lease {
    /// The lease is kept by a thread and a connection of its own, so that a busy run cannot starve it.
    pub async fn acquire(url: &str) -> Result<Self> {
        let holder = LeaseHolder::new(url, medium::bucket(url)?);
        let (requests, inbox) = mpsc::unbounded_channel();
        let (acquired, outcome) = oneshot::channel();
        let inherit_logs = adsl_planner::threads::inherit_logs();
        let thread = std::thread::Builder::new().name("lease".to_owned()).spawn(move || {
            inherit_logs();
            match tokio::runtime::Builder::new_current_thread().enable_all().build().or_fault("cannot keep a lease") {
                Ok(runtime) => runtime.block_on(holder.keep(acquired, inbox)),
                Err(error) => drop(acquired.send(Err(error))),
            }
        });
        let thread = thread.or_fault("cannot keep a lease")?;
        outcome.await.or_fault("cannot keep a lease")??;
        Ok(Self { requests: Some(requests), thread: Some(thread) })
    }

    /// Proves that the lease is still ours, and starts a new term.
    pub async fn confirm(&self) -> Result<()> {
        let (request, outcome) = oneshot::channel();
        if let Some(requests) = &self.requests {
            // If this fails the request is dropped, which the wait below reports.
            let _ = requests.send(request);
        }
        outcome.await.or_fault("cannot renew the lease on the store")?
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// The contents of the object.
#[derive(Default, Serialize, Deserialize)]
struct Claim {
    /// `None` once released.
    holder: Option<String>,
    /// Makes every write differ, and with it the object's ETag.
    beat: String,
}

struct LeaseHolder {
    url: String,
    objects: Arc<dyn ObjectStore>,
    id: String,
    /// The condition on our next write.
    expected: PutMode,
}

impl LeaseHolder {
    fn new(url: &str, objects: Arc<dyn ObjectStore>) -> Self {
        Self { url: url.to_owned(), objects, id: uuid::Uuid::new_v4().to_string(), expected: PutMode::Create }
    }

    async fn keep(
        mut self,
        acquired: oneshot::Sender<Result<()>>,
        mut inbox: mpsc::UnboundedReceiver<oneshot::Sender<Result<()>>>,
    ) {
        if let Err(error) = self.acquire(TERM).await {
            return drop(acquired.send(Err(error)));
        }
        let _ = acquired.send(Ok(()));
        loop {
            match tokio::time::timeout(RENEWAL, inbox.recv()).await {
                Ok(Some(request)) => drop(request.send(self.renew().await)),
                // A failure that lasts is reported by the next request.
                Err(_) => drop(self.renew().await),
                Ok(None) => break,
            }
        }
        // An unreleased lease runs out by itself.
        let _ = tokio::time::timeout(RENEWAL, self.write(None)).await;
    }

    async fn acquire(&mut self, term: Duration) -> Result<()> {
        let mut watched: Option<(UpdateVersion, Instant)> = None;
        while let Some((claim, version)) = self.read().await? {
            self.expected = PutMode::Update(version.clone());
            if claim.holder.is_none() {
                break;
            }
            let (first, since) = watched.get_or_insert_with(|| {
                tracing::info!("the store is locked; waiting up to {term:?} to see if its holder is alive");
                (version.clone(), Instant::now())
            });
            if *first != version {
                return Err(held_by_another(&self.url));
            }
            if since.elapsed() >= term {
                tracing::warn!("taking over the lock of a run that has stopped");
                break;
            }
            tokio::time::sleep(POLL_INTERVAL.min(term)).await;
        }
        if self.claim().await? { Ok(()) } else { Err(held_by_another(&self.url)) }
    }

    async fn renew(&mut self) -> Result<()> {
        if self.claim().await? { Ok(()) } else { Err(lost(&self.url)) }
    }

    /// Writes our claim, and says whether it stands.
    async fn claim(&mut self) -> Result<bool> {
        while !self.write(Some(self.id.clone())).await? {
            // A write whose answer was lost is refused when it is retried, though it took effect.
            match self.read().await? {
                Some((claim, version)) if claim.holder.as_ref() == Some(&self.id) => {
                    let refused = std::mem::replace(&mut self.expected, PutMode::Update(version));
                    if refused == self.expected {
                        return Err(Error::Fault(format!("the store {} refuses conditional writes", self.url)));
                    }
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn write(&mut self, holder: Option<String>) -> Result<bool> {
        let claim = to_json(&Claim { holder, beat: uuid::Uuid::new_v4().to_string() })?;
        let written = put_if(&*self.objects, &names::lock(), claim, self.expected.clone()).await;
        let Some(version) = written.or_fault(format_args!("cannot lock the store {}", self.url))? else {
            return Ok(false);
        };
        self.expected = PutMode::Update(version);
        Ok(true)
    }

    async fn read(&self) -> Result<Option<(Claim, UpdateVersion)>> {
        let read = async {
            let object = self.objects.get(&names::lock()).await?;
            let version = UpdateVersion { e_tag: object.meta.e_tag.clone(), version: None };
            Ok((serde_json::from_slice(&object.bytes().await?).unwrap_or_default(), version))
        };
        match read.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).or_fault(format_args!("cannot lock the store {}", self.url)),
        }
    }
}

/// Writes an object and gives its new version, or `None` if it was not as `expected`.
pub(super) async fn put_if(
    objects: &dyn ObjectStore,
    path: &object_store::path::Path,
    contents: Vec<u8>,
    expected: PutMode,
) -> object_store::Result<Option<UpdateVersion>> {
    match objects.put_opts(path, contents.into(), expected.into()).await {
        Ok(written) => Ok(Some(UpdateVersion { e_tag: written.e_tag, version: None })),
        Err(object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn held_by_another(location: &str) -> Error {
    Error::Locked(format!("another run holds the store {location}; try again when it has ended"))
}

pub(super) fn lost(location: &str) -> Error {
    Error::Locked(format!("this run lost touch with the store {location} for so long that another took it over"))
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;

    use super::*;

    fn two_holders() -> [LeaseHolder; 2] {
        let objects: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
        [(); 2].map(|()| LeaseHolder::new("s3://bucket", objects.clone()))
    }

    #[tokio::test]
    async fn a_renewed_lease_keeps_others_out_until_it_is_released() {
        let [mut first, mut second] = two_holders();
        first.acquire(TERM).await.unwrap();
        let renewal = async {
            tokio::time::sleep(POLL_INTERVAL / 5).await;
            first.renew().await
        };
        let (refused, renewed) = tokio::join!(second.acquire(TERM), renewal);
        assert!(matches!(refused, Err(Error::Locked(_))));
        renewed.unwrap();
        assert!(first.write(None).await.unwrap());
        second.acquire(TERM).await.unwrap();
    }

    #[tokio::test]
    async fn a_stalled_holder_loses_its_lease_for_good() {
        let [mut first, mut second] = two_holders();
        first.acquire(TERM).await.unwrap();
        second.acquire(Duration::from_millis(20)).await.unwrap();
        assert!(matches!(first.renew().await, Err(Error::Locked(_))));
        assert!(!first.write(None).await.unwrap());
        assert!(second.write(None).await.unwrap());
        assert!(matches!(first.renew().await, Err(Error::Locked(_))));
    }

    #[tokio::test]
    async fn a_lost_answer_does_not_lose_the_lease() {
        let [mut holder, _] = two_holders();
        holder.acquire(TERM).await.unwrap();
        let before = holder.expected.clone();
        holder.renew().await.unwrap();
        holder.expected = before;
        holder.renew().await.unwrap();
    }
}
