//! An Arrow Flight service that takes nothing but a cluster's [`Call`]s.

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tracing::warn;

use super::calls::{Call, not_served};
use super::frames::LARGEST_FRAME;

type Reply<T> = Result<Response<T>, Status>;
type Messages<T> = BoxStream<'static, Result<T, Status>>;
pub type Answer = Result<Messages<FlightData>, Status>;

pub trait Calls: Send + Sync + 'static {
    /// `frames` are those that follow the call.
    fn answer(&self, call: Call, frames: Streaming<FlightData>) -> BoxFuture<'_, Answer>;
}

pub struct Port(pub Box<dyn Calls>);

impl Port {
    pub fn into_routes(self) -> Routes {
        Routes::new(FlightServiceServer::new(self).max_decoding_message_size(LARGEST_FRAME))
    }
}

#[tonic::async_trait]
impl FlightService for Port {
    type DoExchangeStream = Messages<FlightData>;
    type DoPutStream = Messages<PutResult>;
    type DoGetStream = Messages<FlightData>;
    type DoActionStream = Messages<arrow_flight::Result>;
    type HandshakeStream = Messages<HandshakeResponse>;
    type ListActionsStream = Messages<ActionType>;
    type ListFlightsStream = Messages<FlightInfo>;

    async fn do_exchange(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        let mut frames = request.into_inner();
        let call = Call::receive(&mut frames).await.inspect_err(|refusal| warn!("refused: {}", refusal.message()))?;
        self.0.answer(call, frames).await.map(Response::new)
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        Err(not_served())
    }

    async fn do_get(&self, _: Request<Ticket>) -> Reply<Self::DoGetStream> {
        Err(not_served())
    }

    async fn do_action(&self, _: Request<Action>) -> Reply<Self::DoActionStream> {
        Err(not_served())
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        Err(not_served())
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        Err(not_served())
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Err(not_served())
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        Err(not_served())
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(not_served())
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        Err(not_served())
    }
}
