//! Both ends of Arrow Flight's `DoExchange`, for nothing but a cluster's [`Call`]s.

use std::future::poll_fn;
use std::sync::Arc;

use arrow_flight::FlightData;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, TE};
use axum::http::{Request, Response};
use axum::response::IntoResponse;
use axum::routing::post;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt, stream};
use tonic::Status;
use tonic::client::GrpcService;
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::service::Routes;
use tracing::warn;

use super::body::{self, Frames};
use super::calls::{Call, not_served};
use crate::net::Connection;

const DO_EXCHANGE: &str = "/arrow.flight.protocol.FlightService/DoExchange";
const OTHER_METHODS: &str = "/arrow.flight.protocol.FlightService/{method}";

pub type Answer = Result<Frames, Status>;

pub trait Calls: Send + Sync + 'static {
    /// `frames` are those that follow the call.
    fn answer(&self, call: Call, frames: Frames) -> BoxFuture<'_, Answer>;
}

pub fn routes(calls: Arc<dyn Calls>) -> Routes {
    let answer = async move |request: Body| {
        let mut frames = body::decode(request);
        let call = Call::receive(&mut frames).await.inspect_err(|refusal| warn!("refused: {}", refusal.message()))?;
        calls.answer(call, frames).await
    };
    let exchange = move |request: Body| async move { respond(answer(request).await) };
    let refuse = async || respond(Err(not_served()));
    Routes::default().into_axum_router().route(DO_EXCHANGE, post(exchange)).route(OTHER_METHODS, post(refuse)).into()
}

fn respond(answer: Answer) -> Response<Body> {
    let accept = |frames| ([(CONTENT_TYPE, GRPC_CONTENT_TYPE)], body::of_response(frames)).into_response();
    answer.map_or_else(Status::into_http, accept)
}

impl Call {
    /// `frames` follow it, for as long as they come.
    pub async fn make(self, mut to: Connection, frames: impl Stream<Item = FlightData> + Send + 'static) -> Answer {
        let request = Request::post(DO_EXCHANGE).header(CONTENT_TYPE, GRPC_CONTENT_TYPE).header(TE, "trailers");
        let request = request.body(body::of_request(stream::iter([self.message()]).chain(frames)));
        let send = async {
            poll_fn(|context| GrpcService::<tonic::body::Body>::poll_ready(&mut to, context)).await?;
            to.call(request.expect("the path and the headers are constants")).await
        };
        let response = send.await.map_err(|error| Status::from_error(error.into()))?;
        body::check_status(response.headers())?;
        if !response.status().is_success() {
            return Err(Status::unavailable(format!("it answers with HTTP {}", response.status())));
        }
        Ok(body::decode(response.into_body()))
    }
}
