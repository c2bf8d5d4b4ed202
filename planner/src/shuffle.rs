//! Routes blocks of rows to numbered buckets, each of which belongs to one process.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use crate::codec::{decode, encode};
use crate::error::Result;
use crate::kept::{Keeper, Kept, Spill, Turn};
use crate::memory::MemoryBudget;
use crate::peers::{Message, Peers};

pub struct Block<T> {
    pub bucket: usize,
    /// A bucket's blocks come in the order of their tags.
    pub tag: usize,
    pub rows: T,
}

/// The blocks that came to one bucket, each with its tag.
pub struct Bucket<T>(Vec<(usize, Kept<T>)>);

pub struct Shuffle<'a> {
    pub peers: &'a Peers,
    pub budget: &'a MemoryBudget,
    /// The rank that has each bucket.
    pub owners: &'a [usize],
    pub keeper: Arc<Keeper>,
}

impl<T: Spill + Clone> Bucket<T> {
    /// Adds a block that had no need to travel.
    pub fn push(&mut self, tag: usize, block: Kept<T>) {
        self.0.push((tag, block));
    }

    /// Moves the blocks that have one tag to a bucket of their own.
    pub fn take(&mut self, tag: usize) -> Self {
        Self(self.0.extract_if(.., |(own, _)| *own == tag).collect())
    }

    /// In no set order.
    pub fn into_blocks(self) -> Vec<(usize, Kept<T>)> {
        self.0
    }

    /// The blocks that have one tag. They stay where they are.
    pub fn read(&self, tag: usize) -> impl Iterator<Item = Result<Arc<T>>> {
        self.0.iter().filter(move |(own, _)| *own == tag).map(|(_, block)| block.get())
    }

    /// A block's memory is given back as it is read.
    pub fn drain(mut self) -> impl Iterator<Item = Result<(usize, T)>> {
        self.0.sort_by_key(|(tag, _)| *tag);
        self.0.into_iter().map(|(tag, block)| Ok((tag, block.into_inner()?)))
    }

    /// For a bucket that will soon be drained.
    pub(crate) fn read_ahead(&self) {
        self.0.iter().for_each(|(_, block)| block.read_ahead());
    }
}

/// What `work` makes of each bucket, on so many `threads`. Meanwhile the disk reads the buckets that come next.
pub fn map_buckets<T: Spill + Clone + Send + Sync, U: Send>(
    buckets: Vec<(usize, Bucket<T>)>,
    peers: &Peers,
    threads: usize,
    work: impl Fn(usize, Bucket<T>) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    buckets.iter().take(threads).for_each(|(_, bucket)| bucket.read_ahead());
    let waiting = Vec::from_iter(buckets.into_iter().map(Mutex::new));
    let lock = |place: usize| waiting[place].lock().unwrap_or_else(PoisonError::into_inner);
    peers.map(Vec::from_iter(0..waiting.len()), threads, |place| {
        if place + threads < waiting.len() {
            lock(place + threads).1.read_ahead();
        }
        let (number, bucket) = std::mem::replace(&mut *lock(place), (0, Bucket(Vec::new())));
        work(number, bucket)
    })
}

impl Shuffle<'_> {
    /// Has `split` cut each of this process's inputs into blocks, and returns its own buckets, each with its number.
    ///
    /// The processes go in waves of one input for each thread, so that little is in flight at once.
    pub fn run<I: Send, T: Spill + Send + Sync>(
        &self,
        inputs: Vec<I>,
        split: impl Fn(I) -> Result<Vec<Block<T>>> + Sync,
    ) -> Result<Vec<(usize, Bucket<T>)>> {
        self.run_prepared(inputs, |_| Ok(()), split)
    }

    /// As [`Self::run`], after all processes together `prepare` each wave.
    pub fn run_prepared<I: Send, T: Spill + Send + Sync>(
        &self,
        inputs: Vec<I>,
        prepare: impl Fn(&mut [I]) -> Result<()>,
        split: impl Fn(I) -> Result<Vec<Block<T>>> + Sync,
    ) -> Result<Vec<(usize, Bucket<T>)>> {
        let Self { peers, owners, .. } = *self;
        let (keeper, threads) = (&self.keeper, self.budget.threads());
        let buckets = Mutex::new(Vec::from_iter(owners.iter().map(|_| Bucket(Vec::new()))));
        let own = Vec::from_iter((0..owners.len()).filter(|&bucket| owners[bucket] == peers.rank()));
        let keep = |Block { bucket, tag, rows }| {
            let turn = Turn { number: own.partition_point(|&other| other < bucket), count: own.len() };
            let kept = keeper.keep_until(Some(turn), rows)?;
            buckets.lock().unwrap_or_else(PoisonError::into_inner)[bucket].0.push((tag, kept));
            Ok(())
        };
        let split_and_keep = |input| {
            let (own, others): (Vec<_>, Vec<_>) =
                split(input)?.into_iter().partition(|block| owners[block.bucket] == peers.rank());
            own.into_iter().try_for_each(keep)?;
            let encode = |Block { bucket, tag, rows }: Block<T>| Ok(Block { bucket, tag, rows: rows.to_bytes()? });
            others.into_iter().map(encode).collect::<Result<Vec<_>>>()
        };
        let keep_message = |message| {
            unpack(message)?
                .try_for_each(|Block { bucket, tag, rows }| keep(Block { bucket, tag, rows: T::from_bytes(rows)? }))
        };

        let wave = if peers.count() == 1 { inputs.len().max(1) } else { threads };
        let waves = peers.gather(inputs.len().div_ceil(wave))?.into_iter().max().unwrap_or(0);
        let mut inputs = inputs.into_iter();
        for _ in 0..waves {
            let mut outgoing = Vec::from_iter((0..peers.count()).map(|_| Vec::new()));
            let mut inputs = Vec::from_iter(inputs.by_ref().take(wave));
            prepare(&mut inputs)?;
            for block in peers.map(inputs, threads, split_and_keep)?.into_iter().flatten() {
                outgoing[owners[block.bucket]].push(block);
            }
            let incoming = peers.exchange(outgoing.into_iter().map(pack).collect::<Result<_>>()?)?;
            peers.map(incoming, threads, keep_message)?;
        }
        let buckets = buckets.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().enumerate();
        Ok(buckets.filter(|(number, _)| owners[*number] == peers.rank()).collect())
    }
}

fn pack(blocks: Vec<Block<Bytes>>) -> Result<Message> {
    let labels = encode(&Vec::from_iter(blocks.iter().map(|block| (block.bucket, block.tag))))?;
    Ok([labels].into_iter().chain(blocks.into_iter().map(|block| block.rows)).collect())
}

fn unpack(mut message: Message) -> Result<impl Iterator<Item = Block<Bytes>>> {
    let labels: Vec<(usize, usize)> = decode(&message.remove(0))?;
    Ok(labels.into_iter().zip(message).map(|((bucket, tag), rows)| Block { bucket, tag, rows }))
}

/// The places of the items that go to each bucket, in order, for the buckets that get any.
pub fn by_bucket(buckets: &[u32]) -> Vec<(usize, Vec<u32>)> {
    let mut counts = vec![0; buckets.iter().max().map_or(0, |&last| last as usize + 1)];
    buckets.iter().for_each(|&bucket| counts[bucket as usize] += 1);
    let mut places: Vec<Vec<u32>> = counts.into_iter().map(Vec::with_capacity).collect();
    buckets.iter().zip(0..).for_each(|(&bucket, place)| places[bucket as usize].push(place));
    places.into_iter().enumerate().filter(|(_, places)| !places.is_empty()).collect()
}
