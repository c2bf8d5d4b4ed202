//! Some rows of one table as they were read, with each column as small as it can be made at once.

use adsl_core::numbers::Numbers;
use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, partition, take_arrays};
use serde::{Deserialize, Serialize};

use crate::codec::{Cells, arrays};
use crate::error::{Context, Result};
use crate::kept::spill_by_serde;
use crate::keys::{KeyIndex, MISSING, PackedKeys, plain, show_cells};
use crate::offenders::{Example, Offenders};
use crate::tables::Values;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub rows: usize,
    /// One for each of its table's [`super::layout::Reference`]s.
    pub references: Vec<Referring>,
    pub values: Vec<Values>,
}

spill_by_serde!(Chunk);

/// The rows of some table that a chunk's rows name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Referring {
    Keys(KeyRuns),
    /// Only while the chunk waits: see [`Chunk::pack`].
    Packed(PackedKeys),
    /// Once that table is indexed.
    Rows(Numbers),
}

/// Key columns. Where rows come grouped by them, each key stands once for its run of rows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeyRuns {
    #[serde(with = "arrays")]
    pub columns: Vec<ArrayRef>,
    lengths: Option<Numbers>,
}

impl KeyRuns {
    /// With a key for each row.
    pub fn new(columns: Vec<ArrayRef>) -> Self {
        Self { columns, lengths: None }
    }

    pub fn of_runs(columns: Vec<ArrayRef>) -> Result<Self> {
        let runs = partition(&columns).or_fault("cannot compare keys")?;
        if 4 * runs.len() > columns[0].len() {
            return Ok(Self::new(columns));
        }
        let (firsts, lengths): (Vec<u32>, Vec<u32>) =
            runs.ranges().iter().map(|run| (run.start as u32, run.len() as u32)).unzip();
        Ok(Self { columns: take(&columns, &firsts)?, lengths: Some(Numbers::narrowest(&lengths)) })
    }

    /// How many rows each key stands for, unless that is one.
    pub fn lengths(&self) -> Option<Vec<u32>> {
        self.lengths.as_ref().map(Numbers::to_rows)
    }

    /// What each row has, given what each key has.
    pub fn spread(&self, by_key: Vec<u32>) -> Vec<u32> {
        let Some(lengths) = self.lengths() else { return by_key };
        let mut by_row = Vec::with_capacity(lengths.iter().sum::<u32>() as usize);
        by_key.into_iter().zip(lengths).for_each(|(item, length)| by_row.resize(by_row.len() + length as usize, item));
        by_row
    }

    /// Each row's match in `index`, and those that have none. `names` are the columns'.
    pub fn find(&self, index: &KeyIndex, names: &[String]) -> (Vec<u32>, Offenders<Example>) {
        let mut found = index.find(&self.columns);
        let mut unmatched = Offenders::default();
        if found.iter().fold(false, |any, &row| any | (row == MISSING)) {
            let keys = self.spread((0..found.len() as u32).collect()).into_iter().map(|key| key as usize);
            unmatched.extend(
                keys.filter(|&key| found[key] == MISSING).map(|key| show_cells(names, &self.columns, key).into()),
            );
            found.iter_mut().filter(|row| **row == MISSING).for_each(|row| *row = 0);
        }
        (self.spread(found), unmatched)
    }

    /// Some of the keys, and the rows that they stand for if those are not the same.
    pub fn select(&self, keys: &[u32]) -> Result<(Self, Option<Vec<u32>>)> {
        let rows = self.lengths().map(|lengths| {
            let starts =
                Vec::from_iter(lengths.iter().scan(0, |end, &length| Some(std::mem::replace(end, *end + length))));
            let mut rows = Vec::new();
            keys.iter()
                .for_each(|&key| rows.extend(starts[key as usize]..starts[key as usize] + lengths[key as usize]));
            rows
        });
        let lengths = self.lengths.as_ref().map(|lengths| lengths.select(keys));
        Ok((Self { columns: take(&self.columns, keys)?, lengths }, rows))
    }

    fn concat(parts: &[&Self]) -> Result<Self> {
        let column = |place: usize| concat(&Vec::from_iter(parts.iter().map(|part| part.columns[place].as_ref())));
        let columns = (0..parts[0].columns.len()).map(column).collect::<Result<_, _>>().or_fault("cannot join keys")?;
        let lengths = |part: &&Self| part.lengths().unwrap_or_else(|| vec![1; part.columns[0].len()]);
        let lengths =
            parts.iter().any(|part| part.lengths.is_some()).then(|| Vec::from_iter(parts.iter().flat_map(lengths)));
        Ok(Self { columns, lengths: lengths.as_deref().map(Numbers::narrowest) })
    }

    /// As it is best kept for long, and cut.
    pub fn into_plain(self) -> Self {
        Self { columns: self.columns.iter().map(plain).collect(), ..self }
    }
}

fn take(columns: &[ArrayRef], places: &[u32]) -> Result<Vec<ArrayRef>> {
    take_arrays(columns, &UInt32Array::from(places.to_vec()), None).or_fault("cannot select keys")
}

impl Referring {
    pub fn keys(&self) -> Option<&KeyRuns> {
        if let Self::Keys(keys) = self { Some(keys) } else { None }
    }

    pub fn rows(&self) -> Option<&Numbers> {
        if let Self::Rows(rows) = self { Some(rows) } else { None }
    }
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        let bytes = |referring: &Referring| match referring {
            Referring::Keys(keys) => keys.columns.iter().map(Cells::bytes).sum(),
            Referring::Packed(keys) => keys.bytes(),
            Referring::Rows(rows) => rows.bytes().len(),
        };
        self.references.iter().map(bytes).chain(self.values.iter().map(Values::bytes)).sum()
    }

    /// Makes its keys smaller, and unreadable until [`Self::unpack`].
    pub fn pack(mut self) -> Self {
        for referring in &mut self.references {
            if let Referring::Keys(KeyRuns { columns, lengths: None }) = referring
                && let Some(packed) = PackedKeys::new(columns)
            {
                *referring = Referring::Packed(packed);
            }
        }
        self
    }

    pub fn unpack(mut self) -> Self {
        for referring in &mut self.references {
            if let Referring::Packed(keys) = referring {
                *referring = Referring::Keys(KeyRuns::new(keys.unpack()));
            }
        }
        self
    }

    /// The keys of a reference to a table that is not yet indexed.
    pub fn keys(&self, reference: usize) -> &KeyRuns {
        self.references[reference].keys().expect("facts are indexed only in their partitions")
    }

    /// The rows of some of the keys of one reference, which alone may have runs.
    pub fn select(&self, reference: usize, keys: &[u32]) -> Result<Self> {
        let (selected, rows) = self.keys(reference).select(keys)?;
        let (rows, mut selected) = (rows.as_deref().unwrap_or(keys), Some(selected));
        let select =
            |(place, referring): (usize, &Referring)| match (selected.take_if(|_| place == reference), referring) {
                (Some(selected), _) => Ok(Referring::Keys(selected)),
                (_, Referring::Rows(all)) => Ok(Referring::Rows(all.select(rows))),
                _ => Ok(Referring::Keys(self.keys(place).select(rows)?.0)),
            };
        let references = self.references.iter().enumerate().map(select).collect::<Result<_>>()?;
        Ok(Self {
            rows: rows.len(),
            references,
            values: self.values.iter().map(|values| values.select(rows)).collect(),
        })
    }

    /// All must have the same tables indexed.
    pub fn concat(parts: &[Self]) -> Result<Self> {
        let reference = |place: usize| {
            let each = parts.iter().map(|part| &part.references[place]);
            match each.clone().map(Referring::rows).collect::<Option<Vec<_>>>() {
                Some(rows) => Ok(Referring::Rows(Numbers::concat(&rows))),
                None => KeyRuns::concat(&Vec::from_iter(each.filter_map(Referring::keys))).map(Referring::Keys),
            }
        };
        let values = |place: usize| Values::concat(&Vec::from_iter(parts.iter().map(|part| &part.values[place])));
        Ok(Self {
            rows: parts.iter().map(|part| part.rows).sum(),
            references: (0..parts[0].references.len()).map(reference).collect::<Result<_>>()?,
            values: (0..parts[0].values.len()).map(values).collect(),
        })
    }
}
