//! The transport alone, over loopback, with requests that are not models.

use std::sync::atomic::{AtomicU32, Ordering};

use adsl_engine::protocol::{Attachments, Part};
use adsl_planner::peers::Peers;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor};
use tokio::task::JoinHandle;

use super::*;
use crate::net::ClientFlags;
use crate::wire::Call;
use crate::worker::{Handler, PortFlags, Worker};

struct Script<F>(Arc<F>);

#[async_trait]
impl<F: Fn(&Peers, &dyn Attachments) -> Result<Bytes> + Send + Sync + 'static> Handler for Script<F> {
    async fn handle(&self, request: &[u8], peers: Arc<Peers>, attachments: Arc<dyn Attachments>) -> Result<Reply> {
        assert_eq!(request, b"task");
        let script = self.0.clone();
        let run = move || Ok(Reply::of([(0, Part::Bytes(script(&peers, &*attachments)?))]));
        tokio::task::spawn_blocking(run).await.or_fault("the script panicked")?
    }

    async fn release(&self) -> Result<()> {
        Ok(())
    }
}

/// Each fetches the attachment of its rank, and replies with all of the team's.
fn share(peers: &Peers, attachments: &dyn Attachments) -> Result<Bytes> {
    let own = attachments.fetch(&[peers.rank()])?;
    Ok(peers.exchange(vec![own; peers.count()])?.concat().concat().into())
}

fn shared(members: usize) -> Result<Vec<Bytes>> {
    Ok(vec![Bytes::from(&"abc"[..members]); members])
}

fn token() -> Token {
    Token::new("sesame").unwrap()
}

impl Cluster {
    async fn on_loopback(patience_ms: u64) -> Self {
        let patience = Duration::from_millis(patience_ms);
        Self::listen("127.0.0.1:0", Options { server: ServerFlags::default(), token: token(), patience, memory: None })
            .await
            .unwrap()
    }

    fn spawn(
        &self,
        token: Token,
        port: PortFlags,
        script: impl Fn(&Peers, &dyn Attachments) -> Result<Bytes> + Send + Sync + 'static,
    ) -> JoinHandle<Error> {
        let (address, flags, handler) =
            (self.address.to_string(), ClientFlags::default(), Arc::new(Script(Arc::new(script))));
        let worker = Worker::new("test".into(), &address, &flags, port, token, 1, handler).unwrap();
        tokio::spawn(async move { worker.serve().await.unwrap_err() })
    }

    fn spawn_worker(
        &self,
        script: impl Fn(&Peers, &dyn Attachments) -> Result<Bytes> + Send + Sync + 'static,
    ) -> JoinHandle<Error> {
        self.spawn(token(), PortFlags::default(), script)
    }

    async fn run_task(&self, is_step: bool) -> Result<Vec<Bytes>> {
        let replies =
            self.submit(b"task".to_vec(), is_step, Arc::new(["a", "b", "c"].map(Bytes::from).to_vec())).await?;
        replies.into_iter().map(|mut reply| reply.parts.remove(0).1.into_bytes()).collect()
    }
}

#[tokio::test]
async fn a_team_exchanges_directly_or_through_the_coordinator_and_stays_together() {
    let cluster = Cluster::on_loopback(10_000).await;
    for no_listen in [false, false, true] {
        cluster.spawn(token(), PortFlags { no_listen, ..PortFlags::default() }, share);
    }
    cluster.wait_for(3).await.unwrap();
    assert_eq!(cluster.run_task(false).await, shared(3));
    let team = cluster.team().clone().unwrap();
    assert_eq!(team.members.iter().flat_map(|member| &member.address).count(), 2);
    for turn in 0..20 {
        assert_eq!(cluster.run_task(turn % 2 == 0).await, shared(3));
    }
    assert_eq!(cluster.team().as_ref().unwrap().id, team.id);
}

#[tokio::test]
async fn a_workers_port_takes_only_messages_for_it_that_bear_the_token() {
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(share);
    cluster.wait_for(1).await.unwrap();
    cluster.run_task(true).await.unwrap();
    let member = cluster.workers.ready().remove(0);
    let call = async |token, call: Call| {
        let connection = ClientFlags::default().connect(member.address.as_ref().unwrap(), token).unwrap();
        let answer = FlightServiceClient::new(connection).do_exchange(futures::stream::iter([call.message()])).await;
        answer.map_or_else(|status| status.code(), |_| tonic::Code::Ok)
    };
    let send = |to: &str| Call::Send { from: String::new(), to: to.to_owned() };
    assert_eq!(call(token(), send(&member.id)).await, tonic::Code::Ok);
    assert_eq!(call(Token::default(), send(&member.id)).await, tonic::Code::Unauthenticated);
    assert_eq!(call(token(), send("another")).await, tonic::Code::InvalidArgument);
}

#[tokio::test]
async fn bad_input_comes_back_unchanged_and_frees_those_who_waited_for_its_worker() {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(share);
    cluster.spawn_worker(|peers, attachments| match ATTEMPTS.fetch_add(1, Ordering::SeqCst) {
        0 => Err(Error::Invalid("\"price\" is null\nin 3 rows".into())),
        _ => share(peers, attachments),
    });
    cluster.wait_for(2).await.unwrap();
    assert_eq!(cluster.run_task(false).await, Err(Error::Invalid("\"price\" is null\nin 3 rows".into())));
    assert_eq!(cluster.run_task(false).await, shared(2));
    assert_eq!(ATTEMPTS.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_fault_is_retried_and_named_if_it_lasts() {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(|peers, attachments| match ATTEMPTS.fetch_add(1, Ordering::SeqCst) {
        0 => panic!("once"),
        1 => share(peers, attachments),
        _ => Err(Error::Fault("no space left".into())),
    });
    assert_eq!(cluster.run_task(true).await, shared(1));
    assert_eq!(cluster.run_task(false).await, Err(Error::Fault("worker test: no space left".into())));
}

#[tokio::test]
async fn when_a_member_is_lost_the_others_take_the_request_again() {
    let cluster = Cluster::on_loopback(10_000).await;
    let (began, mut beginning) = tokio::sync::mpsc::unbounded_channel();
    cluster.spawn_worker(share);
    let doomed = cluster.spawn_worker(move |_, _| {
        began.send(()).unwrap();
        Ok(Bytes::new())
    });
    cluster.wait_for(2).await.unwrap();
    let kill = async {
        beginning.recv().await;
        doomed.abort();
    };
    assert_eq!(tokio::join!(cluster.run_task(false), kill).0, shared(1));
}

#[tokio::test]
async fn a_newcomer_waits_until_the_team_is_formed_anew() {
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(share);
    assert_eq!(cluster.run_task(true).await, shared(1));
    cluster.spawn_worker(share);
    cluster.wait_for(2).await.unwrap();
    assert!(cluster.run_task(true).await == shared(1) && cluster.has_newcomers());
    cluster.regroup();
    assert!(cluster.run_task(true).await == shared(2) && !cluster.has_newcomers());
}

#[tokio::test]
async fn a_busy_worker_is_not_taken_for_lost() {
    let cluster = Cluster::on_loopback(10_000).await;
    cluster.spawn_worker(|peers, attachments| {
        std::thread::sleep(flight::SILENCE + Duration::from_millis(500));
        share(peers, attachments)
    });
    assert_eq!(cluster.run_task(false).await, shared(1));
    assert_eq!(cluster.workers.lost(), 0);
}

#[tokio::test]
async fn waiting_for_workers_has_a_deadline() {
    let cluster = Cluster::on_loopback(50).await;
    assert!(cluster.wait_for(2).await.unwrap_err().to_string().starts_with("only 0 of 2 workers joined"));
    assert!(cluster.run_task(false).await.unwrap_err().to_string().starts_with("all workers were lost"));
}

#[tokio::test]
async fn a_worker_with_another_token_is_told_so() {
    let cluster = Cluster::on_loopback(10_000).await;
    for token in [Token::new("barley").unwrap(), Token::default()] {
        assert!(cluster.spawn(token, PortFlags::default(), share).await.unwrap().to_string().contains("ADSL_TOKEN"));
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
