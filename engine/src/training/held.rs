//! A parameter row as each kind of task has it.

use adsl_core::kernel::Simd;
use adsl_core::train::{Change, Delta, Merge, NotFinite, PassOrder, Row, ShardTask, Start, Steps, Trained};

/// What a task made of its rows.
pub(super) type Visited<V> = Result<Delta<V>, NotFinite>;

/// A parameter row as a kind of task has it at home.
pub(super) trait Held: Send + Sync {
    /// What goes to a shard, and what comes back.
    type Sent: Merge;
    /// What a task needs to be told beside its rows.
    type Order<'a>: Copy + Sync;

    fn read(&self) -> Self::Sent;
    fn run(task: &ShardTask, order: Self::Order<'_>, start: Start<Self::Sent>) -> Visited<Self::Sent>;
    /// Takes in the result of the one shard that reaches it.
    fn write(&mut self, result: Self::Sent);
    /// Takes in those of all that do.
    fn apply(&mut self, change: Change<Self::Sent>, trained: &Trained);
}

/// In a round.
impl<T: Steps> Held for Row<T>
where
    Self: Merge,
{
    type Sent = Self;
    type Order<'a> = ();

    fn read(&self) -> Self {
        *self
    }

    fn run(task: &ShardTask, (): (), start: Start<Self>) -> Visited<Self> {
        T::step(task, start, Simd::chosen())
    }

    fn write(&mut self, result: Self) {
        *self = result;
    }

    fn apply(&mut self, change: Change<Self>, trained: &Trained) {
        *self = trained.settle(change.apply(*self));
    }
}

/// In a pass of the finish.
pub(super) struct Summed {
    /// The value and the direction.
    pub given: [f64; 2],
    pub sums: [f64; 2],
}

impl Held for Summed {
    type Sent = [f64; 2];
    type Order<'a> = PassOrder<'a>;

    fn read(&self) -> [f64; 2] {
        self.given
    }

    fn run(task: &ShardTask, order: PassOrder, start: Start<[f64; 2]>) -> Visited<[f64; 2]> {
        task.pass(order, &start(), Simd::chosen())
    }

    fn write(&mut self, result: [f64; 2]) {
        self.sums = [self.sums[0] + result[0], self.sums[1] + result[1]];
    }

    fn apply(&mut self, change: Change<[f64; 2]>, _: &Trained) {
        self.write(change.sum);
    }
}
