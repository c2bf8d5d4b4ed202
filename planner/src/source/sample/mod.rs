//! A sampled cross: the pairs that its source has, and a weighted sample of the others.
//!
//! Every process holds the sides' keys and the source's pairs as row numbers, so any can draw any part of the sample.

mod absent;
mod draws;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, cast, ident, lit};

use self::absent::AbsentPairs;
use super::failure::InTable;
use super::format::{Found, Fragment};
use super::sql::{collect_share, scan, views};
use super::stored::Stored;
use crate::codec::Cells;
use crate::error::{Error, Result};
use crate::job::{SAMPLE_WEIGHT, TableSpec};
use crate::keys::{KeyIndex, MISSING, plain, show_cells};
use crate::memory::MemoryBudget;
use crate::offenders::{Example, Offenders};
use crate::peers::Peers;

pub(super) struct Sampler<'a> {
    pub table: &'a str,
    pub sides: &'a [String; 2],
    /// For each row of the first side.
    pub draws: usize,
    pub seed: u64,
    pub peers: &'a Peers,
    pub budget: &'a MemoryBudget,
}

impl Sampler<'_> {
    /// `sides` have only their keys.
    pub async fn sampled_cross(&self, sides: [DataFrame; 2], source: DataFrame) -> Result<DataFrame> {
        let (table, first_key) = (self.table, sides[0].schema().fields().len());
        if source.schema().has_column_with_unqualified_name(SAMPLE_WEIGHT) {
            let clash =
                format!("`sample` adds a column, and the table has one named `{SAMPLE_WEIGHT}` already; rename it");
            return Err(Error::Invalid(clash)).in_table(table);
        }
        let key = Vec::from_iter(sides.iter().flat_map(|side| side.schema().fields().iter().cloned()));
        let names = Vec::from_iter(key.iter().map(|field| field.name().clone()));
        let indexes = [self.index(&sides[0]).await?, self.index(&sides[1]).await?];
        let given = self.given_pairs(&indexes, (&names, first_key), &source).await?;
        let absent = AbsentPairs::new(&indexes, given, self.draws, self.seed)?;

        let columns = names.iter().cloned().chain([SAMPLE_WEIGHT.to_owned()]).zip(absent.columns(0..0));
        let columns = columns.map(|(name, empty)| (name, Found::Typed(empty.data_type().clone()))).collect();
        let fragment =
            Fragment { name: "its sample".to_owned(), columns, constants: Vec::new(), rows: Box::new(absent) };
        let values = Vec::from_iter(source.schema().fields().iter().filter(|it| !names.contains(it.name())).cloned());
        let union = || {
            let typed_key = key.iter().map(|it| cast(ident(it.name()), it.data_type().clone()).alias(it.name()));
            let own = typed_key.chain(values.iter().map(|it| ident(it.name()))).chain([lit(1.0).alias(SAMPLE_WEIGHT)]);
            let given = source.clone().select(own)?;
            let mut fields = key.clone();
            fields.push(given.schema().field(key.len() + values.len()).clone());
            let stored = Stored::new(table, &TableSpec::default(), vec![fragment], 0);
            let absent = scan(given.clone().into_parts().0, stored.into(), Schema::new(fields).into())?;
            let mut columns = Vec::from_iter(names.iter().map(ident));
            for field in &values {
                columns.push(lit(ScalarValue::try_from(field.data_type())?).alias(field.name()));
            }
            given.union(absent.select(columns.into_iter().chain([ident(SAMPLE_WEIGHT)]))?)
        };
        union().in_table(table)
    }

    /// Those of all processes, as rows of the sides. The first side has so many of the key's columns.
    async fn given_pairs(
        &self,
        indexes: &[KeyIndex; 2],
        (key, first_key): (&[String], usize),
        source: &DataFrame,
    ) -> Result<Vec<[u32; 2]>> {
        let (mut pairs, mut unmatched) = (Vec::new(), <[Offenders<Example>; 2]>::default());
        for columns in self.read_keys(views::key_columns(source, key).in_table(self.table)?).await? {
            let rows = [indexes[0].find(&columns[..first_key]), indexes[1].find(&columns[first_key..])];
            for (rows, unmatched) in rows.iter().zip(&mut unmatched) {
                let strays = (0..rows.len()).filter(|&place| rows[place] == MISSING);
                unmatched.extend(strays.map(|place| show_cells(key, &columns, place).into()));
            }
            pairs.extend(rows[0].iter().zip(&rows[1]).map(|(&first, &second)| [first, second]));
        }
        for (side, own) in self.sides.iter().zip(unmatched) {
            let all = Offenders::merged(self.peers.gather(own)?);
            if let Some(rows) = all.describe("row") {
                let advice = format!("add those keys to {side}, or filter them out with `sql`");
                return Err(Error::Invalid(format!("it has {rows} with no match in {side}; {advice}")))
                    .in_table(self.table);
            }
        }
        Ok(self.peers.gather(pairs)?.concat())
    }

    async fn index(&self, side: &DataFrame) -> Result<KeyIndex> {
        let own = self.read_keys(side.clone()).await?.into_iter();
        let own = Vec::from_iter(own.map(|columns| Vec::from_iter(columns.into_iter().map(Cells))));
        let all = self.peers.gather(own)?.into_iter().flatten();
        let empty = side.schema().fields().iter().map(|field| plain(&new_empty_array(field.data_type()))).collect();
        let chunks = Vec::from_iter(all.map(|cells| Vec::from_iter(cells.into_iter().map(|it| it.0))).chain([empty]));
        KeyIndex::new(&Vec::from_iter(chunks.iter().map(Vec::as_slice)))
    }

    /// This process's share, in chunks. Loading reports the keys that are empty.
    async fn read_keys(&self, mut keys: DataFrame) -> Result<Vec<Vec<ArrayRef>>> {
        for column in keys.schema().columns() {
            keys = keys.filter(ident(column.name).is_not_null()).in_table(self.table)?;
        }
        let batches = collect_share(self.table, keys, self.peers, self.budget).await?;
        Ok(batches.iter().map(|batch| batch.columns().iter().map(plain).collect()).collect())
    }
}
