//! Cuts a message of any size into Flight's frames, and puts it together again.

use std::collections::VecDeque;

use adsl_engine::chunks::Chunks;
use adsl_planner::error::{Context, Result};
use adsl_planner::peers::Message;
use arrow_flight::FlightData;
use bytes::Bytes;
use futures::TryStreamExt;

use super::body::Frames;
use super::calls::encode;
use crate::net::FRAME;

/// As much as HTTP/2 sends at a time. A part that fits one frame then arrives without a copy, and a larger one with one.
const FRAME_BYTES: usize = FRAME as usize;

const RECEIVING: &str = "cannot receive a message";

/// The first has the lengths of the parts, by which a message that was cut short shows. All carry `label`.
pub fn frames(label: Bytes, message: Message) -> impl Iterator<Item = FlightData> {
    let opening = FlightData::new().with_app_metadata(encode(&Vec::from_iter(message.iter().map(Bytes::len))));
    let cut = |mut part: Bytes| {
        std::iter::from_fn(move || (!part.is_empty()).then(|| part.split_to(FRAME_BYTES.min(part.len()))))
    };
    let bodies = message.into_iter().flat_map(cut).map(|body| FlightData::new().with_data_body(body));
    [opening].into_iter().chain(bodies).map(move |frame| frame.with_data_header(label.clone()))
}

#[derive(Default)]
pub struct Assembler {
    /// Of the parts that are still to come, if a message has begun.
    lengths: Option<VecDeque<usize>>,
    parts: Message,
    /// The beginning of a part of several frames.
    partial: Vec<u8>,
}

impl Assembler {
    /// Gives the message that a frame completes.
    pub fn push(&mut self, frame: FlightData) -> Result<Option<Message>> {
        let lengths = match &mut self.lengths {
            None => self.lengths.insert(part_lengths(&frame)?),
            Some(lengths) if lengths[0] == frame.data_body.len() => {
                self.parts.push(frame.data_body);
                lengths.pop_front();
                lengths
            }
            Some(lengths) => {
                self.partial.reserve_exact(lengths[0].saturating_sub(self.partial.len()));
                self.partial.extend_from_slice(&frame.data_body);
                if lengths.pop_front_if(|length| *length == self.partial.len()).is_some() {
                    self.parts.push(std::mem::take(&mut self.partial).into());
                }
                lengths
            }
        };
        while lengths.pop_front_if(|length| *length == 0).is_some() {
            self.parts.push(Bytes::new());
        }
        Ok(self.lengths.take_if(|lengths| lengths.is_empty()).map(|_| std::mem::take(&mut self.parts)))
    }
}

pub async fn receive_message(mut frames: Frames) -> Result<Message> {
    let mut assembler = Assembler::default();
    loop {
        if let Some(message) = assembler.push(next_frame(&mut frames).await?)? {
            return Ok(message);
        }
    }
}

/// As [`receive_message`], but no part is put together.
pub async fn receive_chunks(mut frames: Frames) -> Result<Vec<Chunks>> {
    let lengths = part_lengths(&next_frame(&mut frames).await?)?;
    let mut parts = vec![Chunks::default(); lengths.len()];
    for (Chunks(chunks), mut left) in parts.iter_mut().zip(lengths) {
        while left > 0 {
            let chunk = next_frame(&mut frames).await?.data_body;
            left = left.checked_sub(chunk.len()).ok_or("a part is too long").or_fault(RECEIVING)?;
            chunks.push(chunk);
        }
    }
    Ok(parts)
}

/// Those that a message's first frame announces.
fn part_lengths(first: &FlightData) -> Result<VecDeque<usize>> {
    postcard::from_bytes(&first.app_metadata).or_fault(RECEIVING)
}

async fn next_frame(frames: &mut Frames) -> Result<FlightData> {
    frames.try_next().await.or_fault(RECEIVING)?.ok_or("it was cut short").or_fault(RECEIVING)
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn parts_keep_their_bounds_whatever_their_size() {
        let part = |len: usize| Bytes::from_iter((0..len).map(|at| (at % 251) as u8));
        let messages = [vec![], vec![0], vec![0, 3, 0, 0, FRAME_BYTES + 1, 1, 0]]
            .map(|lengths| Vec::from_iter(lengths.into_iter().map(part)));
        let (mut assembler, sent) =
            (Assembler::default(), messages.iter().flat_map(|message| frames(Bytes::new(), message.clone())));
        assert!(sent.filter_map(|frame| assembler.push(frame).unwrap()).eq(messages.clone()));
        for message in messages {
            let first = |count| stream::iter(frames(Bytes::new(), message.clone()).take(count)).map(Ok).boxed();
            let count = frames(Bytes::new(), message.clone()).count();
            assert!(receive_chunks(first(count)).await.unwrap().into_iter().map(Chunks::join).eq(message.clone()));
            assert!(
                receive_chunks(first(count - 1)).await.is_err() && receive_message(first(count - 1)).await.is_err()
            );
        }
    }
}
