//! Moves the rows of one stage of a divided query to the processes whose next stage needs them.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, ident};
use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use super::provider::{Contents, Provider};
use super::received::Received;
use super::reproducible::execute;
use crate::codec::{Cells, encode};
use crate::error::{Context, Error, Result};
use crate::kept::{Keeper, Kept};
use crate::keys::KeyCodec;
use crate::memory::MemoryBudget;
use crate::peers::Peers;
use crate::shuffle::{Block, Shuffle, by_bucket};
use crate::source::failure::InTable;

const CONTENTS: &str = "the rows of a query";

pub(super) enum Routing {
    /// Rows that are equal in these go to one process.
    ByKeys(Vec<Expr>),
    ToAll,
}

pub(in crate::source) struct Exchange {
    /// This process's rows, and after their columns those of the keys.
    outgoing: LogicalPlan,
    received: Arc<Received>,
}

/// Some rows that wait for their processes, which are given by rank.
struct Outgoing {
    to: Vec<usize>,
    rows: usize,
    columns: Kept<Bytes>,
}

impl Exchange {
    /// Also gives the plan that stands for the received rows, which has the columns of `part`.
    pub(super) fn new(part: LogicalPlan, routing: Routing) -> Result<(Self, LogicalPlan), DataFusionError> {
        let columns = part.schema().clone();
        let keys = if let Routing::ByKeys(keys) = routing { keys } else { Vec::new() };
        let sent = columns.iter().map(Expr::from).chain(keys).enumerate();
        let sent = sent.map(|(place, column)| column.unalias().alias(place.to_string()));
        let outgoing = LogicalPlanBuilder::from(part).project(sent)?.build()?;

        let fields = columns.fields().iter().enumerate();
        let fields = fields.map(|(place, field)| Field::new(place.to_string(), field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let received = Arc::new(Received { schema: schema.clone(), blocks: OnceLock::new() });
        let source = provider_as_source(Arc::new(Provider { schema, contents: Contents::Received(received.clone()) }));
        let named = columns.iter().enumerate();
        let named =
            named.map(|(place, (table, field))| ident(place.to_string()).alias_qualified(table.cloned(), field.name()));
        Ok((Self { outgoing, received }, LogicalPlanBuilder::scan("received", source, None)?.project(named)?.build()?))
    }

    /// All processes must run it together. `table` is the one whose query this is.
    pub async fn run(self, table: &str, state: &SessionState, peers: &Peers, budget: &MemoryBudget) -> Result<()> {
        let columns = self.received.schema.fields().len();
        let keys = self.outgoing.schema().fields()[columns..].iter().map(|key| key.data_type().clone());
        let splitter = Arc::new(Splitter {
            columns,
            codec: KeyCodec::of_columns(&Vec::from_iter(keys))?,
            ranks: (0..peers.threads()).map(|thread| peers.turn(thread) as u32).collect(),
            processes: peers.count(),
            keeper: Keeper::new(budget, CONTENTS),
        });
        let split = |batches: SendableRecordBatchStream| {
            let (splitter, table) = (splitter.clone(), table.to_owned());
            batches.map(move |batch| splitter.split(&batch.in_table(&table)?)).try_collect::<Vec<_>>()
        };
        let streams = execute(DataFrame::new(state.clone(), self.outgoing)).await.in_table(table)?;
        let (mut tasks, mut batches) = (JoinSet::from_iter(streams.into_iter().map(split)), Vec::new());
        while let Some(drained) = tasks.join_next().await {
            batches.extend(drained.or_fault("a thread of SQL has stopped")??);
        }

        let blocks = |batch: Vec<Outgoing>| {
            let mut blocks = Vec::new();
            for Outgoing { to, rows, columns } in batch {
                let bytes = columns.into_inner()?;
                blocks.extend(to.into_iter().map(|bucket| Block { bucket, tag: rows, rows: bytes.clone() }));
            }
            Ok(blocks)
        };
        let shuffle =
            Shuffle { peers, budget, owners: &Vec::from_iter(0..peers.count()), keeper: Keeper::new(budget, CONTENTS) };
        let own = shuffle.run(batches, blocks)?.into_iter().flat_map(|(_, bucket)| bucket.into_blocks());
        self.received.blocks.set(own.collect()).map_err(|_| Error::Fault("an exchange ran twice".to_owned()))
    }
}

struct Splitter {
    /// Any further ones are keys.
    columns: usize,
    codec: KeyCodec,
    /// The process of each thread.
    ranks: Vec<u32>,
    processes: usize,
    keeper: Arc<Keeper>,
}

impl Splitter {
    fn split(&self, batch: &RecordBatch) -> Result<Vec<Outgoing>> {
        let (columns, keys) = batch.columns().split_at(self.columns);
        let keep = |to, rows, columns: &[ArrayRef]| {
            let columns = encode(&Vec::from_iter(columns.iter().map(compact).map(Cells)))?;
            Ok(Outgoing { to, rows, columns: self.keeper.keep(columns)? })
        };
        if keys.is_empty() {
            return Ok(vec![keep((0..self.processes).collect(), batch.num_rows(), columns)?]);
        }
        let rank = |hash: u64| self.ranks[(hash >> 32) as usize % self.ranks.len()];
        let select = |(rank, rows): (usize, Vec<u32>)| {
            let rows = UInt32Array::from(rows);
            keep(vec![rank], rows.len(), &take_arrays(columns, &rows, None).or_fault("cannot select rows")?)
        };
        by_bucket(&Vec::from_iter(self.codec.encode(keys)?.hashes().into_iter().map(rank)))
            .into_iter()
            .map(select)
            .collect()
    }
}

/// Views of text would take along all the text that they were selected from.
fn compact(column: &ArrayRef) -> ArrayRef {
    column.as_string_view_opt().map_or_else(|| column.clone(), |texts| Arc::new(texts.gc()))
}
