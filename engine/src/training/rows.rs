//! The parameter rows that one executor holds, with their optimiser state and their part of the finish's vectors.

use std::sync::Arc;

use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{Finish, Merge, Outcome, Reduce, Row, Step, Steps, Sums, Task};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use adsl_planner::peers::Peers;
use bytes::Bytes;

use super::exchange::{Slowest, Summed};
use super::shards::Shards;
use crate::protocol::{Attachments, Saved};

pub(super) struct HeldRows<T> {
    pub shards: Arc<Shards>,
    rows: Vec<Row<T>>,
    finish: Option<Finish>,
}

/// The processes among which the finish's rows are divided.
struct Holders<'a>(&'a Peers);

impl Reduce for Holders<'_> {
    type Error = Error;

    fn sums(&self, terms: &[Vec<f64>]) -> Result<Vec<f64>> {
        self.0.sums(terms)
    }
}

impl<T: Steps> HeldRows<T>
where
    Row<T>: Merge,
{
    pub fn restore(shards: Arc<Shards>, saved: Saved, attachments: &dyn Attachments) -> Result<Self> {
        let mut held = Self { rows: vec![[T::ZERO; 4]; shards.residency.home_rows.end], shards, finish: None };
        if let Saved::Snapshot(_) = saved {
            return held.read_snapshot(attachments).map(|()| held);
        }
        let (Shards { fit, residency, .. }, rank) = (&*held.shards, held.shards.fit.bound.dataset.peers.rank());
        for (place, trained) in fit.objective.trained.iter().enumerate() {
            let warm = (saved == Saved::WarmStart).then(|| attachments.fetch(&[place])).transpose()?;
            let start = |row: usize| match &warm {
                Some(rows) => {
                    bytemuck::pod_read_unaligned(&rows[0][row * size_of::<Row<T>>()..][..size_of::<Row<T>>()])
                }
                None => [T::of(fit.start[trained.id.index()][row]), T::ZERO, T::ZERO, T::ZERO],
            };
            residency.for_each_row(rank, place, |row, own| held.rows[own] = start(row));
        }
        Ok(held)
    }

    pub fn take(&mut self, step: Step) -> Result<(Outcome, Slowest)> {
        let Shards { fit, residency, .. } = &*self.shards;
        if let Step::Round(round) = step {
            let (loss, slowest) = self.shards.run(Task::Round(round), &mut self.rows)?;
            return Ok((Outcome::Round { loss }, slowest));
        }
        let point = || self.rows.iter().map(|row| row[0].widen()).collect();
        let finish = self
            .finish
            .get_or_insert_with(|| Finish::new(point(), residency.segments.clone(), fit.objective.trained.len()));
        let (task, point) = finish.next_pass();
        let mut rows = Vec::from_iter(point.into_iter().map(|point| Summed { point, total: 0.0, reach: 0.0 }));
        let (objective, slowest) = self.shards.run(task, &mut rows)?;
        let (totals, counts) = rows.into_iter().map(|row| (row.total, row.reach)).unzip();
        let alone = Peers::alone();
        let holders = Holders(if residency.is_replicated { &alone } else { &fit.bound.dataset.peers });
        finish.absorb(Sums { objective, totals, counts }, &holders)?;
        Ok((Outcome::Pass { objective: finish.objective, has_converged: finish.has_converged() }, slowest))
    }

    /// Whether another executor gives the same rows as this one would.
    fn is_copy(&self) -> bool {
        self.shards.residency.is_replicated && self.shards.fit.bound.dataset.peers.rank() > 0
    }

    /// Part 0 is the finish without its vectors. Each other is a segment: its rows, and its part of each vector.
    pub fn snapshot(&mut self) -> Result<Vec<(usize, Bytes)>> {
        let (residency, mut parts) = (&self.shards.residency, Vec::new());
        if self.shards.fit.bound.dataset.peers.rank() == 0 {
            parts.push((0, encode(&self.finish)?));
        }
        for (segment, number) in
            residency.segments.iter().zip(&residency.segment_numbers).take(if self.is_copy() { 0 } else { usize::MAX })
        {
            let mut slices: Vec<&[u8]> = vec![bytemuck::cast_slice(&self.rows[segment.rows.clone()])];
            slices.extend(
                self.finish
                    .iter_mut()
                    .flat_map(Finish::vectors)
                    .map(|vector| bytemuck::cast_slice(&vector[segment.rows.clone()])),
            );
            parts.push((1 + number, slices.concat().into()));
        }
        Ok(parts)
    }

    fn read_snapshot(&mut self, attachments: &dyn Attachments) -> Result<()> {
        let residency = &self.shards.residency;
        let parts = attachments
            .fetch(&Vec::from_iter([0].into_iter().chain(residency.segment_numbers.iter().map(|number| 1 + number))))?;
        self.finish = decode(&parts[0])?;
        self.finish.iter_mut().for_each(|finish| finish.segments.clone_from(&residency.segments));
        for (segment, part) in residency.segments.iter().zip(&parts[1..]) {
            let mut rest = &part[..];
            let mut take = |bytes: usize| {
                rest.split_off(..bytes).ok_or_else(|| {
                    Error::Fault("the checkpoint does not fit the shards (--fresh ignores it)".to_owned())
                })
            };
            let rows = bytemuck::cast_slice_mut(&mut self.rows[segment.rows.clone()]);
            rows.copy_from_slice(take(rows.len())?);
            for vector in self.finish.iter_mut().flat_map(Finish::vectors) {
                vector.extend(raw::items::<f64>(take(segment.rows.len() * size_of::<f64>())?));
            }
        }
        Ok(())
    }

    pub fn conclude(mut self) -> Vec<Bytes> {
        if let Some(finish) = self.finish.take() {
            self.rows.iter_mut().zip(finish.point).for_each(|(row, best)| row[0] = T::of(best));
        }
        let (residency, rank) = (&self.shards.residency, self.shards.fit.bound.dataset.peers.rank());
        let select = |place: usize| {
            let count = residency
                .segments
                .iter()
                .filter(|segment| segment.place == place)
                .map(|segment| segment.rows.len())
                .sum();
            let (mut numbers, mut rows) = (Vec::with_capacity(count), Vec::with_capacity(count));
            residency.for_each_row(rank, place, |row, own| {
                numbers.push(row as u32);
                rows.push(self.rows[own]);
            });
            [into_bytes(numbers), into_bytes(rows)]
        };
        (0..if self.is_copy() { 0 } else { residency.places.len() }).flat_map(select).collect()
    }
}
