//! The transport alone, over loopback, with requests that are not models.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor};
use tokio::task::JoinHandle;

use super::*;
use crate::net::ClientFlags;
use crate::worker::{Handler, Worker};

pub(super) fn numbers(values: impl IntoIterator<Item = u32>) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(UInt32Array::from_iter_values(values)) as ArrayRef)]).unwrap()
}

pub(super) struct Echo;

impl ParameterSource for Echo {
    fn fetch(&self, request: RecordBatch) -> Result<Vec<RecordBatch>> {
        Ok(vec![request])
    }
}

struct Script<F>(Arc<F>);

#[async_trait]
impl<F: Fn(u32, &dyn ParameterSource) -> Result<Vec<RecordBatch>> + Send + Sync + 'static> Handler for Script<F> {
    async fn handle(
        &self,
        request: &[u8],
        shards: Vec<u32>,
        parameters: Arc<dyn ParameterSource>,
    ) -> Result<Vec<Reply>> {
        assert_eq!(request, b"task");
        let script = self.0.clone();
        let run = move || shards.iter().map(|&shard| Reply::timed(|| script(shard, &*parameters))).collect();
        tokio::task::spawn_blocking(run).await.or_fault("the script panicked")?
    }

    async fn release(&self) -> Result<()> {
        Ok(())
    }
}

fn echo_shard(shard: u32, coordinator: &dyn ParameterSource) -> Result<Vec<RecordBatch>> {
    coordinator.fetch(numbers([shard]))
}

fn echoes(shards: Range<u32>) -> Result<Vec<Vec<RecordBatch>>> {
    Ok(shards.map(|shard| vec![numbers([shard])]).collect())
}

fn token() -> Token {
    Token::new("sesame").unwrap()
}

impl Cluster {
    async fn on_loopback(patience_ms: u64) -> Self {
        let patience = Duration::from_millis(patience_ms);
        Self::listen("127.0.0.1:0", Options { server: ServerFlags::default(), token: token(), patience }).await.unwrap()
    }

    fn spawn_worker(
        &self,
        token: Token,
        script: impl Fn(u32, &dyn ParameterSource) -> Result<Vec<RecordBatch>> + Send + Sync + 'static,
    ) -> JoinHandle<Error> {
        let (address, flags, handler) =
            (self.address.to_string(), ClientFlags::default(), Arc::new(Script(Arc::new(script))));
        let worker = Worker::new("test".into(), &address, &flags, token, 1, handler).unwrap();
        tokio::spawn(async move { worker.serve().await.unwrap_err() })
    }

    async fn run_task(&self, shards: Range<u32>) -> Result<Vec<Vec<RecordBatch>>> {
        let replies = self.submit(Bytes::from_static(b"task"), shards, Arc::new(Echo)).await?;
        Ok(replies.into_iter().map(|reply| reply.batches).collect())
    }
}

#[tokio::test]
async fn each_shard_runs_once_a_job_and_stays_on_its_worker() {
    let cluster = Cluster::on_loopback(10_000).await;
    let seen = [(); 2].map(|()| Arc::new(Mutex::new(Vec::new())));
    for seen in seen.clone() {
        cluster.spawn_worker(token(), move |shard, coordinator| {
            seen.lock().unwrap().push(shard);
            echo_shard(shard, coordinator)
        });
    }
    cluster.wait_for(2).await.unwrap();
    for _ in 0..20 {
        assert_eq!(cluster.run_task(0..8).await, echoes(0..8));
    }
    let seen = seen.map(|seen| seen.lock().unwrap().clone());
    assert_eq!(seen[0].len() + seen[1].len(), 160);
    assert_eq!(seen.map(|shards| BTreeSet::from_iter(shards).len()), [4, 4]);
}

#[tokio::test]
async fn batches_keep_their_bounds_whatever_their_size() {
    let cluster = Cluster::on_loopback(10_000).await;
    let reply = |shard, large| match shard {
        0 => vec![],
        1 => vec![numbers([])],
        _ => vec![numbers([1]), numbers([]), large, numbers([2])],
    };
    let large = numbers(0..6_000_000);
    let expected = (0..3).map(|shard| reply(shard, large.clone())).collect();
    cluster
        .spawn_worker(token(), move |shard, coordinator| Ok(reply(shard, coordinator.fetch(large.clone())?.remove(0))));
    assert!(cluster.run_task(0..3).await == Ok(expected));
}

#[tokio::test]
async fn bad_input_comes_back_unchanged_and_is_not_retried() {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(token(), |shard, coordinator| match shard {
        0 => Err(Error::Invalid(format!("\"price\" is null\nattempt {}", ATTEMPTS.fetch_add(1, Ordering::SeqCst)))),
        _ => echo_shard(shard, coordinator),
    });
    assert_eq!(cluster.run_task(0..1).await, Err(Error::Invalid("\"price\" is null\nattempt 0".into())));
    assert_eq!(cluster.run_task(1..3).await, echoes(1..3));
    assert_eq!(ATTEMPTS.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_fault_is_retried_and_named_if_it_lasts() {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(token(), |shard, coordinator| match shard {
        1 if ATTEMPTS.fetch_add(1, Ordering::SeqCst) == 0 => panic!("once"),
        2 => Err(Error::Fault("no space left".into())),
        _ => echo_shard(shard, coordinator),
    });
    assert_eq!(cluster.run_task(0..2).await, echoes(0..2));
    assert_eq!(cluster.run_task(0..3).await, Err(Error::Fault("worker test: no space left".into())));
}

#[tokio::test]
async fn the_shards_of_a_lost_worker_go_to_the_next() {
    let cluster = Cluster::on_loopback(10_000).await;
    let (began, mut beginning) = tokio::sync::mpsc::unbounded_channel();
    let doomed = cluster.spawn_worker(token(), move |_, _| {
        began.send(()).unwrap();
        Err(Error::Fault("dying".into()))
    });
    let replace = async {
        beginning.recv().await;
        doomed.abort();
        cluster.workers.until(|members| members.is_empty()).await;
        cluster.spawn_worker(token(), echo_shard);
    };
    assert_eq!(tokio::join!(cluster.run_task(0..4), replace).0, echoes(0..4));
}

#[tokio::test]
async fn a_busy_worker_is_not_taken_for_lost() {
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(token(), |shard, coordinator| {
        std::thread::sleep(flight::SILENCE + Duration::from_millis(500));
        echo_shard(shard, coordinator)
    });
    assert_eq!(cluster.run_task(0..1).await, echoes(0..1));
    assert_eq!(cluster.workers.lost(), 0);
}

#[tokio::test]
async fn waiting_for_workers_has_a_deadline() {
    let cluster = Cluster::on_loopback(50).await;
    assert!(cluster.wait_for(2).await.unwrap_err().to_string().starts_with("only 0 of 2 workers joined"));
    assert!(cluster.run_task(0..1).await.unwrap_err().to_string().starts_with("all workers were lost"));
}

#[tokio::test]
async fn a_worker_with_another_token_is_told_so() {
    let cluster = Cluster::on_loopback(10_000).await;
    for token in [Token::new("barley").unwrap(), Token::default()] {
        assert!(cluster.spawn_worker(token, echo_shard).await.unwrap().to_string().contains("ADSL_TOKEN"));
    }
    assert_eq!(cluster.workers.count(), 0);
}

#[tokio::test]
async fn a_worker_of_another_version_is_told_so() {
    let cluster = Cluster::on_loopback(10_000).await;
    let connection = ClientFlags::default().connect(&cluster.address.to_string(), token()).unwrap();
    let join = FlightData::new().with_descriptor(FlightDescriptor::new_cmd(&b"\x050.0.1 and a call of its own"[..]));
    let refusal = FlightServiceClient::new(connection).do_exchange(futures::stream::iter([join])).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::FailedPrecondition);
    assert!(refusal.message().contains("0.0.1") && refusal.message().contains(VERSION), "{refusal}");
}
