//! Flight's frames as the body of a gRPC call, byte for byte as tonic has them.
//!
//! Tonic copies each frame to send it, and again to receive it. Here a large `data_body` goes to the socket from where
//! it lies, and stays where HTTP/2 has read it.

use std::convert::Infallible;

use arrow_flight::FlightData;
use axum::BoxError;
use axum::http::HeaderMap;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use bytes_utils::SegmentedBuf;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, future};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::{Code, Status};

pub type Frames = BoxStream<'static, Result<FlightData, Status>>;

const LARGEST_FRAME: usize = 256 << 20;
/// A byte that says whether a frame is compressed, and its length.
const PREFIX_BYTES: usize = 5;
/// The number of `data_body` in `Flight.proto`. It is the last field, so that it can be sent like this.
const BODY_FIELD: u32 = 1000;
/// Smaller bodies are copied together, which saves each a system call.
const LARGE_BYTES: usize = 32 << 10;
const FRAMES_AT_ONCE: usize = 64;

pub(super) fn of_request(frames: impl Stream<Item = FlightData> + Send + 'static) -> tonic::body::Body {
    tonic::body::Body::new(StreamBody::new(encode(frames.map(Ok))))
}

/// It ends with the status of the first failure, if there is one.
pub(super) fn of_response(frames: Frames) -> axum::body::Body {
    axum::body::Body::new(StreamBody::new(encode(frames.chain(stream::once(future::err(Status::ok("")))))))
}

fn encode(
    frames: impl Stream<Item = Result<FlightData, Status>>,
) -> impl Stream<Item = Result<Frame<Bytes>, Infallible>> {
    let encode_ready = |frames: Vec<Result<FlightData, Status>>| {
        let (mut chunks, mut small) = (Vec::new(), BytesMut::new());
        let outcome = frames.into_iter().try_for_each(|frame| {
            let body = put_all_but_body(frame?, &mut small);
            if body.len() < LARGE_BYTES {
                small.put(body)
            } else {
                chunks.extend([small.split().freeze(), body])
            }
            Ok(())
        });
        chunks.extend((!small.is_empty()).then(|| small.freeze()));
        stream::iter(chunks.into_iter().map(Frame::data).chain(outcome.err().map(trailers)).map(Ok))
    };
    frames.ready_chunks(FRAMES_AT_ONCE).flat_map(encode_ready)
}

/// Returns the body, which must follow.
fn put_all_but_body(mut frame: FlightData, into: &mut BytesMut) -> Bytes {
    into.put_u8(0);
    into.put_u32(frame.encoded_len() as u32);
    let body = std::mem::take(&mut frame.data_body);
    frame.encode(into).expect("the buffer grows");
    if !body.is_empty() {
        encode_key(BODY_FIELD, WireType::LengthDelimited, into);
        encode_varint(body.len() as u64, into);
    }
    body
}

fn trailers(status: Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).expect("a status is escaped");
    Frame::trailers(trailers)
}

/// Fails if the status in some headers or trailers says so.
pub(super) fn check_status(headers: &HeaderMap) -> Result<(), Status> {
    Status::from_header_map(headers).filter(|status| status.code() != Code::Ok).map_or(Ok(()), Err)
}

pub(super) fn decode(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static) -> Frames {
    let decoder = Decoder { body, received: SegmentedBuf::new() };
    stream::try_unfold(decoder, |mut decoder| async { Ok(decoder.next().await?.map(|frame| (frame, decoder))) }).boxed()
}

struct Decoder<B> {
    body: B,
    received: SegmentedBuf<Bytes>,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Decoder<B> {
    async fn next(&mut self) -> Result<Option<FlightData>, Status> {
        let cut_short = || Status::data_loss("a frame was cut short");
        if !self.receive(PREFIX_BYTES).await? {
            return if self.received.has_remaining() { Err(cut_short()) } else { Ok(None) };
        }
        let (0, len @ ..=LARGEST_FRAME) = (self.received.get_u8(), self.received.get_u32() as usize) else {
            return Err(Status::invalid_argument("a frame is compressed, or too large"));
        };
        if !self.receive(len).await? {
            return Err(cut_short());
        }
        let frame = FlightData::decode((&mut self.received).take(len));
        frame.map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }

    /// Whether so many `bytes` are there before the body ends.
    async fn receive(&mut self, bytes: usize) -> Result<bool, Status> {
        while self.received.remaining() < bytes {
            let Some(chunk) = self.body.frame().await else { return Ok(false) };
            match chunk.map_err(|error| Status::from_error(error.into()))?.into_data() {
                Ok(data) => self.received.push(data),
                Err(end) => return end.trailers_ref().map_or(Ok(()), check_status).map(|()| false),
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use arrow_flight::FlightDescriptor;
    use futures::TryStreamExt;

    use super::*;

    fn samples() -> Vec<FlightData> {
        let body = |len: usize| FlightData::new().with_data_body(Vec::from_iter((0..len).map(|at| (at % 251) as u8)));
        let labelled = body(LARGE_BYTES).with_data_header("label").with_descriptor(FlightDescriptor::new_cmd("call"));
        vec![FlightData::new(), body(1), labelled, body(200).with_app_metadata("notes"), body(3 * LARGE_BYTES)]
    }

    async fn decode_in_chunks(bytes: &[u8], len: usize) -> Result<Vec<FlightData>, Status> {
        let chunks = bytes.chunks(len).map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk))));
        decode(StreamBody::new(stream::iter(Vec::from_iter(chunks)))).try_collect().await
    }

    #[tokio::test]
    async fn the_bytes_are_those_of_grpc_and_are_read_however_they_are_cut() {
        let bytes = of_request(stream::iter(samples())).collect().await.unwrap().to_bytes();
        let prefixed = |frame: FlightData| {
            [&[0][..], &(frame.encoded_len() as u32).to_be_bytes(), &frame.encode_to_vec()].concat()
        };
        assert!(bytes == Vec::from_iter(samples().into_iter().flat_map(prefixed)));
        for len in [1, 7, 4096, bytes.len()] {
            assert!(decode_in_chunks(&bytes, len).await.unwrap() == samples(), "{len} bytes at a time");
        }
        for (bytes, code) in [
            (&bytes[..3], Code::DataLoss),
            (&bytes[..bytes.len() - 1], Code::DataLoss),
            (&[1, 0, 0, 0, 0], Code::InvalidArgument),
            (&[0, 255, 0, 0, 0], Code::InvalidArgument),
            (&[0, 0, 0, 0, 2, 18, 9], Code::InvalidArgument),
        ] {
            assert_eq!(decode_in_chunks(bytes, 99).await.unwrap_err().code(), code);
        }
    }

    #[tokio::test]
    async fn a_large_body_is_never_copied_and_a_failure_comes_after_it() {
        let large = samples().pop().unwrap();
        let mut frames = decode(of_response(stream::iter([Ok(large.clone()), Err(Status::not_found("gône"))]).boxed()));
        assert_eq!(frames.try_next().await.unwrap().unwrap().data_body.as_ptr(), large.data_body.as_ptr());
        let failure = frames.try_next().await.unwrap_err();
        assert_eq!((failure.code(), failure.message()), (Code::NotFound, "gône"));
    }
}
