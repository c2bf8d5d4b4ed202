//! The parameter rows that one executor holds, with their optimiser state and their part of the finish's vectors.

use std::sync::Arc;

use adsl_core::raw::{self, into_bytes};
use adsl_core::train::{Finish, Merge, Outcome, Row, Status, Step, Steps, Task};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Error, Result};
use bytes::Bytes;

use super::exchange::Slowest;
use super::shards::Shards;
use crate::protocol::{Attachments, ErrorNotes, RowFindings, Saved};

pub(super) struct HeldRows<T> {
    pub shards: Arc<Shards>,
    rows: Vec<Row<T>>,
    finish: Option<Finish>,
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
        if held.is_guarded() {
            held.finish = Some(Finish::new(held.values()));
        }
        Ok(held)
    }

    /// Whether the epochs are our choice. They then count only if they help.
    fn is_guarded(&self) -> bool {
        self.shards.fit.plan.finish > 0 && self.shards.fit.bound.dataset.job.train.epochs.is_none()
    }

    fn values(&self) -> Vec<f64> {
        self.rows.iter().map(|row| row[0].widen()).collect()
    }

    /// `follows_epochs` says whether any round came before.
    pub fn take(&mut self, step: Step, follows_epochs: bool) -> Result<(Outcome, Slowest)> {
        if let Step::Round(round) = step {
            return self.round(round);
        }
        let mut finish = self.finish.take().unwrap_or_else(|| Finish::new(self.values()));
        if !finish.has_begun() && self.is_guarded() && follows_epochs {
            finish.propose(self.values());
        }
        let outcome = self.shards.for_finish(|problem, passes| finish.iterate(problem, passes));
        self.finish = Some(finish);
        outcome
    }

    fn round(&mut self, round: u64) -> Result<(Outcome, Slowest)> {
        let ran = self.shards.run(Task::Round(round), (), &mut self.rows)?;
        if let Some(finish) = self.finish.as_ref().filter(|_| ran.is_err()) {
            self.rows = finish.point().iter().map(|&start| [T::of(start), T::ZERO, T::ZERO, T::ZERO]).collect();
            return Ok((Outcome::Diverged, None));
        }
        self.shards.explain(ran).map(|(loss, slowest)| (Outcome::Round { loss }, slowest))
    }

    /// Whether another executor gives the same rows as this one would.
    fn is_copy(&self) -> bool {
        self.shards.residency.is_replicated && self.shards.fit.bound.dataset.peers.rank() > 0
    }

    /// Part 0 is the finish without its vectors. Each other is a segment: its rows, and its part of the finish.
    pub fn snapshot(&mut self) -> Result<Vec<(usize, Bytes)>> {
        let (residency, mut parts) = (&self.shards.residency, Vec::new());
        if self.shards.fit.bound.dataset.peers.rank() == 0 {
            parts.push((0, encode(&self.finish)?));
        }
        for segment in residency.segments.iter().take(if self.is_copy() { 0 } else { usize::MAX }) {
            let statuses =
                self.finish.as_ref().map(|finish| encode(&&finish.statuses[segment.rows.clone()])).transpose()?;
            let mut slices: Vec<&[u8]> = vec![bytemuck::cast_slice(&self.rows[segment.rows.clone()])];
            slices.extend(
                self.finish
                    .iter_mut()
                    .flat_map(Finish::vectors)
                    .map(|vector| bytemuck::cast_slice(&vector[segment.rows.clone()])),
            );
            slices.extend(statuses.as_deref());
            parts.push((1 + segment.number, slices.concat().into()));
        }
        Ok(parts)
    }

    fn read_snapshot(&mut self, attachments: &dyn Attachments) -> Result<()> {
        let residency = &self.shards.residency;
        let parts = attachments.fetch(&Vec::from_iter(
            [0].into_iter().chain(residency.segments.iter().map(|segment| 1 + segment.number)),
        ))?;
        self.finish = decode(&parts[0])?;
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
            if let Some(finish) = &mut self.finish {
                finish.statuses.extend(decode::<Vec<Status>>(&part.slice_ref(rest))?);
            }
        }
        Ok(())
    }

    pub fn conclude(mut self) -> Result<(ErrorNotes, Vec<Bytes>)> {
        let (mut statuses, mut errors) = (Vec::new(), None);
        if let Some(finish) = self.finish.take() {
            self.rows.iter_mut().zip(finish.point()).for_each(|(row, &best)| row[0] = T::of(best));
            errors = self.shards.for_finish(|problem, passes| finish.errors(problem, passes))?.0;
            statuses = finish.statuses;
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
            let mut findings = RowFindings::default();
            residency.for_each_row(rank, place, |row, own| {
                numbers.push(row as u32);
                rows.push(self.rows[own]);
                findings
                    .statuses
                    .extend(statuses.get(own).filter(|it| **it != Status::Fitted).map(|&it| (it, row as u32)));
                findings.errors.extend(errors.as_ref().map(|errors| errors.rows[own]));
            });
            Ok([into_bytes(numbers), into_bytes(rows), encode(&findings)?])
        };
        let parts =
            (0..if self.is_copy() { 0 } else { residency.places.len() }).map(select).collect::<Result<Vec<_>>>()?;
        Ok((errors.map(|errors| (errors.noise, errors.is_on_kink)), parts.into_flattened()))
    }
}
