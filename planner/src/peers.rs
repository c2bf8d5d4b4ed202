//! The processes that share a job. One machine is the case of a single process.
//!
//! All run the same code on their own part of the data, and meet in collective calls: each must make the same calls in
//! the same order. Results never depend on how many they are.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::raw;
use bytemuck::Pod;
use bytes::Bytes;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::codec::{decode, encode};
use crate::error::{Error, Result};
use crate::total::Total;

/// Some runs of bytes that keep their bounds on the way.
pub type Message = Vec<Bytes>;

/// Carries messages between processes, which it knows by rank. Those from one to another keep their order.
pub trait Network: Send + Sync {
    /// Does not wait for the message to arrive.
    fn send(&self, to: usize, message: Message) -> Result<()>;
    fn receive(&self, from: usize) -> Result<Message>;
}

pub struct Peers {
    rank: usize,
    /// By rank.
    threads: Vec<u32>,
    network: Option<Arc<dyn Network>>,
    exchanged: AtomicU64,
    abandoned: Mutex<CancellationToken>,
}

impl Peers {
    pub fn alone() -> Self {
        let (exchanged, abandoned) = Default::default();
        Self { rank: 0, threads: vec![1], network: None, exchanged, abandoned }
    }

    pub fn new(rank: usize, threads: Vec<u32>, network: Arc<dyn Network>) -> Self {
        Self { rank, threads, network: Some(network), ..Self::alone() }
    }

    /// This process's number among them.
    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Of all processes.
    pub fn threads(&self) -> usize {
        self.threads.iter().sum::<u32>() as usize
    }

    /// How many bytes this process has sent to the others and received from them.
    pub fn bytes_exchanged(&self) -> u64 {
        self.exchanged.load(Ordering::Relaxed)
    }

    /// Counts bytes that went to the coordinator, or came from it.
    pub fn count_exchanged(&self, bytes: usize) {
        self.exchanged.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// A process's part of some items, as a range in proportion to its threads.
    pub fn share(&self, rank: usize, items: usize) -> Range<usize> {
        let before = |rank: usize| self.threads[..rank].iter().sum::<u32>() as usize;
        let edge = |rank: usize| (items * before(rank)).div_ceil(before(self.count()));
        edge(rank)..edge(rank + 1)
    }

    /// Whose turn an item is, when they are dealt out in proportion to the threads.
    pub fn turn(&self, item: usize) -> usize {
        let mut left = item % self.threads();
        let mut passes = 0..;
        loop {
            let pass = passes.next().unwrap_or_default();
            let takers = (0..self.count()).filter(|&rank| self.threads[rank] > pass);
            match takers.clone().nth(left) {
                Some(rank) => return rank,
                None => left -= takers.count(),
            }
        }
    }

    /// Names the token that tells when nobody waits for the work that is about to begin.
    pub fn work_until(&self, abandoned: CancellationToken) {
        *self.abandoned.lock().unwrap_or_else(PoisonError::into_inner) = abandoned;
    }

    pub fn abandoned(&self) -> CancellationToken {
        self.abandoned.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Fails if nobody waits for the work under way.
    pub fn proceed(&self) -> Result<()> {
        if self.abandoned().is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Works through `items` from the front, on up to `threads` of this process's. None is begun after a failure, and
    /// the error is that of the first item which has one.
    pub fn map<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        threads: usize,
        work: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let threads = threads.clamp(1, items.len().max(1));
        let queue = Mutex::new(items.into_iter().enumerate());
        let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let drain = |_| {
            let outcomes = std::iter::from_fn(|| queue().next());
            let outcomes = outcomes.map(|(place, item)| (place, self.proceed().and_then(|()| work(item))));
            outcomes.inspect(|(_, outcome)| _ = outcome.as_ref().inspect_err(|_| queue().by_ref().for_each(drop)))
        };
        let mut outcomes: Vec<_> = (0..threads).into_par_iter().with_max_len(1).flat_map_iter(drain).collect();
        outcomes.sort_by_key(|(place, _)| *place);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Sends each process its message, and returns the one from each.
    pub fn exchange(&self, mut outgoing: Vec<Message>) -> Result<Vec<Message>> {
        let Some(network) = &self.network else { return Ok(outgoing) };
        let count = |message: &Message| self.count_exchanged(message.iter().map(Bytes::len).sum());
        // Each begins with its neighbour, so that not all turn to the same one at once.
        let others = || (1..self.count()).map(|distance| (self.rank + distance) % self.count());
        for to in others() {
            count(&outgoing[to]);
            network.send(to, std::mem::take(&mut outgoing[to]))?;
        }
        for from in others().rev() {
            outgoing[from] = network.receive(from).inspect(count)?;
        }
        Ok(outgoing)
    }

    /// Every process's `own`, by rank.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        if self.count() == 1 {
            return Ok(vec![own]);
        }
        self.exchange_values(vec![vec![encode(&own)?]; self.count()], Some(own))
    }

    /// Gives each process its item, and returns the one from each.
    pub fn scatter<T: Serialize + DeserializeOwned>(&self, items: Vec<T>) -> Result<Vec<T>> {
        let mut items = Vec::from_iter(items.into_iter().map(Some));
        let own = items[self.rank].take();
        self.exchange_values(
            items.into_iter().map(|item| item.iter().map(encode).collect()).collect::<Result<_>>()?,
            own,
        )
    }

    fn exchange_values<T: DeserializeOwned>(&self, outgoing: Vec<Message>, mut own: Option<T>) -> Result<Vec<T>> {
        let open = |(rank, message): (usize, Message)| {
            own.take_if(|_| rank == self.rank).map_or_else(|| decode(&message[0]), Ok)
        };
        self.exchange(outgoing)?.into_iter().enumerate().map(open).collect()
    }

    /// Every process's items, in the order of their numbers.
    pub fn gather_in_order<T: Serialize + DeserializeOwned>(&self, own: Vec<(usize, T)>) -> Result<Vec<T>> {
        let mut all: Vec<_> = self.gather(own)?.into_iter().flatten().collect();
        all.sort_by_key(|(number, _)| *number);
        Ok(all.into_iter().map(|(_, item)| item).collect())
    }

    pub fn any(&self, own: bool) -> Result<bool> {
        Ok(self.gather(own)?.contains(&true))
    }

    /// Adds up each list with its like in every process, to the same bits for terms in any order.
    pub fn sums(&self, terms: &[Vec<f64>]) -> Result<Vec<f64>> {
        let mut totals = Vec::from_iter(terms.iter().map(|terms| Total::of(terms)));
        self.combine(&mut totals, |total, other| total.merge(&other))?;
        Ok(totals.iter().map(Total::sum).collect())
    }

    /// Adds up each count with its like in every process. Where all are small, they travel so.
    pub fn add_counts(&self, counts: &mut [u64]) -> Result<()> {
        if self.count() == 1 {
            return Ok(());
        }
        let bound = self.gather(counts.iter().fold(0, |bits, count| bits | count))?.into_iter().sum::<u64>();
        if bound > u16::MAX.into() {
            return self.combine(counts, |count, other| *count += other);
        }
        let mut narrow = Vec::from_iter(counts.iter().map(|&count| count as u16));
        self.combine(&mut narrow, |count, other| *count += other)?;
        counts.iter_mut().zip(narrow).for_each(|(count, narrow)| *count = narrow.into());
        Ok(())
    }

    /// Combines each item with its like in every process, and leaves all with the result. `combine` must give the same
    /// in any order.
    pub fn combine<T: Pod>(&self, items: &mut [T], combine: impl Fn(&mut T, T)) -> Result<()> {
        /// Up to this size, sending everything to everyone is quicker than two exchanges.
        const SMALL: usize = 1 << 14;
        /// Bounds what is in flight.
        const AT_ONCE: usize = 16 << 20;
        if self.count() == 1 {
            return Ok(());
        }
        let pack = |items: &[T]| vec![Bytes::copy_from_slice(bytemuck::cast_slice(items))];
        let fold = |own: &mut [T], messages: Vec<Message>| {
            for (_, message) in messages.iter().enumerate().filter(|(rank, _)| *rank != self.rank) {
                own.iter_mut().zip(raw::items(&message[0])).for_each(|(own, other)| combine(own, other));
            }
        };
        if size_of_val(items) <= SMALL {
            return self.exchange(vec![pack(items); self.count()]).map(|messages| fold(items, messages));
        }
        for items in items.chunks_mut(AT_ONCE / size_of::<T>()) {
            let shares = Vec::from_iter((0..self.count()).map(|rank| self.share(rank, items.len())));
            let messages = self.exchange(shares.iter().map(|share| pack(&items[share.clone()])).collect())?;
            let own = &mut items[shares[self.rank].clone()];
            fold(own, messages);
            for (share, message) in shares.iter().zip(self.exchange(vec![pack(own); self.count()])?) {
                bytemuck::cast_slice_mut(&mut items[share.clone()]).copy_from_slice(&message[0]);
            }
        }
        Ok(())
    }
}
