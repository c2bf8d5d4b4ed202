//! A round that is on the device, and the message that takes a task to it and brings the result back.

use std::ops::Range;

use bytemuck::Pod;

use super::layout::{Layout, lay_out};
use super::program::DeviceProgram;
use super::records::{Head, Parameter, Round, Step};
use crate::kernel::Unsupported;
use crate::settings::Precision;
use crate::train::{Delta, Objective, Plan, ShardRound, ShardTask};

pub struct DeviceRound {
    layout: Layout,
    number_bytes: usize,
}

impl DeviceRound {
    /// A message must start at a multiple of so many bytes.
    pub const ALIGNMENT: usize = 16;

    /// Also gives the kernel's `words`.
    pub fn new(
        program: &DeviceProgram,
        shard: &ShardRound,
        objective: &Objective,
        plan: &Plan,
    ) -> Result<(Self, Vec<u32>), Unsupported> {
        let ((layout, words), number_bytes) = match plan.precision {
            Precision::F32 => (lay_out::<f32>(&program.kernel, shard, objective, plan)?, size_of::<f32>()),
            Precision::F64 => (lay_out::<f64>(&program.kernel, shard, objective, plan)?, size_of::<f64>()),
        };
        Ok((Self { layout, number_bytes }, words))
    }

    pub fn message_bytes(&self) -> usize {
        self.parts()[2].end.next_multiple_of(Self::ALIGNMENT)
    }

    pub fn scratch_bytes(&self) -> usize {
        let Round { state_rows, terms, work, .. } = self.layout.round;
        ((2 * state_rows as usize + (terms + work) as usize) * self.number_bytes).next_multiple_of(Self::ALIGNMENT)
    }

    /// How much of the chip's own memory it would use, of the `most` that a block may have.
    pub fn chip_bytes(&self, most: usize) -> usize {
        let Round { terms, work, .. } = self.layout.round;
        let wishes = [terms + work, terms].map(|numbers| numbers as usize * self.number_bytes);
        wishes.into_iter().find(|&bytes| bytes <= most).unwrap_or(0)
    }

    /// `start` has each parameter's rows, in the fit's precision.
    pub fn write<Row: Pod>(&self, task: &ShardTask, start: &[Vec<Row>], message: &mut [u8]) {
        let [state, steps, _] = self.parts();
        let head = Head { epoch: task.epoch() as f64, is_refused: 0 };
        message[..state.start].copy_from_slice(bytemuck::bytes_of(&head));
        let state: &mut [Row] = bytemuck::cast_slice_mut(&mut message[state]);
        for (parameter, start) in self.layout.parameters.iter().zip(start) {
            let (own, spare) = state[rows(parameter).start..].split_at_mut(parameter.rows as usize);
            own.copy_from_slice(start);
            spare[..parameter.width as usize].fill(Row::zeroed());
        }
        let mut first_loss = 0;
        for (place, step) in bytemuck::cast_slice_mut(&mut message[steps]).iter_mut().enumerate() {
            let (batch, rate_share) = (self.layout.batches[task.batches[place]], task.rate_share(place));
            *step = Step { rate_share, first_loss, first_word: batch.first_word, batch: batch.record };
            first_loss += u64::from(batch.tiles);
        }
    }

    /// `None` if a number is not finite, or the kernel met one that only the CPU can take.
    pub fn read<Row: Pod>(&self, message: &[u8]) -> Option<Delta<Row>> {
        let [state, _, losses] = self.parts();
        let head: &Head = bytemuck::from_bytes(&message[..state.start]);
        let state: &[Row] = bytemuck::cast_slice(&message[state]);
        let loss = bytemuck::cast_slice(&message[losses]).iter().fold(0.0, |sum: f64, loss: &f64| sum + loss);
        let rows = || self.layout.parameters.iter().map(|parameter| state[rows(parameter)].to_vec()).collect();
        (head.is_refused == 0 && loss.is_finite()).then(|| Delta { loss, rows: rows() })
    }

    /// The bytes of a message that have the state, the steps and the losses.
    fn parts(&self) -> [Range<usize>; 3] {
        let (Round { state_rows, batch_count, tile_count, .. }, mut end) = (self.layout.round, size_of::<Head>());
        let parts =
            [(state_rows, 4 * self.number_bytes), (batch_count, size_of::<Step>()), (tile_count, size_of::<f64>())];
        parts.map(|(count, bytes)| {
            let start = end;
            end += count as usize * bytes;
            start..end
        })
    }
}

fn rows(&Parameter { first_row, rows, .. }: &Parameter) -> Range<usize> {
    first_row as usize..(first_row + rows) as usize
}
