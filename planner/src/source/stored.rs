//! A table whose rows are kept in files: their columns matched by name, and read as one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, UInt32Array, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::cells::{Profile, Spelling, Surroundings, TIMESTAMP};
use super::column::{Evidence, TEXT, offsets};
use super::convert::convert;
use super::failure::{carry, within};
use super::format::{Found, Fragment, is_text};
use crate::error::{Context, Result};
use crate::job::TableSpec;
use crate::peers::Peers;

pub(super) struct Stored {
    pub name: String,
    spec: TableSpec,
    fragments: Vec<Fragment>,
    /// Every file's columns, in order of first appearance.
    pub columns: Vec<Column>,
    /// How many chunks the tables before it have. Each is dealt out from there, so that the odd ones spread.
    dealt: usize,
}

pub(super) struct Column {
    pub name: String,
    pub evidence: Evidence,
    /// Where it stands in each fragment that has it.
    positions: Vec<Option<usize>>,
    around: Surroundings,
}

/// Where one fragment's values for a column come from.
enum Supply {
    /// The column at this position in the fragment.
    Read(usize, Spelling),
    /// One value for all rows.
    Constant(ArrayRef),
}

impl Stored {
    pub fn new(table: &str, spec: &TableSpec, fragments: Vec<Fragment>, dealt: usize) -> Self {
        let mut names = Vec::new();
        let mut positions: HashMap<&String, Vec<Option<usize>>> = HashMap::new();
        let mut proven = Vec::new();
        for (index, fragment) in fragments.iter().enumerate() {
            for (position, (name, found)) in fragment.columns.iter().enumerate() {
                let in_fragments = positions.entry(name).or_insert_with(|| {
                    names.push(name);
                    vec![None; fragments.len()]
                });
                in_fragments[index] = Some(position);
                proven.extend(found.profile().and_then(Profile::proven_mark).filter(|mark| !proven.contains(mark)));
            }
        }
        let column = |name: &String| {
            let positions = positions[name].clone();
            let found =
                || fragments.iter().zip(&positions).filter_map(|(fragment, at)| Some(&fragment.columns[(*at)?].1));
            let mut common = Profile::default().open;
            common.retain(|notation| found().filter_map(Found::profile).all(|profile| profile.open.contains(notation)));
            let evidence = spec.time_zone.iter().fold(Evidence::of_files(found()), |it, zone| it.in_zone(zone));
            if evidence.as_value == TIMESTAMP && evidence.zone.is_none() && offsets(found()).are_written() {
                tracing::warn!(
                    "table {table}: the offsets in `{name}` are not those of one time zone, so its days and hours are \
                     those of UTC; set the table's `time_zone` to choose one"
                );
            }
            Column { name: name.clone(), evidence, positions, around: Surroundings { common, proven: proven.clone() } }
        };
        let columns = names.into_iter().map(column).collect();
        Self { name: table.to_owned(), spec: spec.clone(), fragments, columns, dealt }
    }

    fn found<'a>(&'a self, column: &'a str) -> impl Iterator<Item = (&'a Fragment, &'a Found)> {
        let positions = self.columns.iter().filter(move |own| own.name == column).flat_map(|own| &own.positions);
        self.fragments.iter().zip(positions).filter_map(|(fragment, at)| Some((fragment, &fragment.columns[(*at)?].1)))
    }

    /// `schema` with the text that files hold as such made dictionaries, where that is how Parquet keeps it.
    pub fn with_dictionaries(&self, schema: &Schema) -> SchemaRef {
        let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
        let fields = schema.fields().iter().zip(&self.columns).map(|(field, column)| {
            let places = || self.fragments.iter().zip(&column.positions).filter_map(|(it, at)| Some((it, (*at)?)));
            let is_packed = *field.data_type() == TEXT
                && places().all(|(fragment, at)| matches!(&fragment.columns[at].1, Found::Typed(own) if is_text(own)))
                && places().any(|(fragment, at)| fragment.rows.repeats(at));
            Field::new(field.name(), if is_packed { &dictionary } else { field.data_type() }.clone(), true)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub fn row_count(&self) -> usize {
        self.fragments.iter().flat_map(|fragment| fragment.rows.chunks()).sum()
    }

    /// Spaces are part of a text key, which surprises those who cannot see them.
    pub fn warn_if_padded(&self, key: &str) {
        let padded =
            self.found(key).find_map(|(fragment, found)| Some((&fragment.name, found.profile()?.padded.as_ref()?)));
        if let (Some((file, cell)), None) = (padded, self.spec.trim) {
            tracing::warn!(
                "table {}: in {file}, the key `{key}` has spaces around {cell}; \
                 set the table's trim = true to drop them, or false to keep them",
                self.name
            );
        }
    }

    pub fn why_text(&self, column: &str) -> Option<String> {
        let (fragment, cell) =
            self.found(column).find_map(|(fragment, found)| Some((fragment, found.profile()?.stranger.as_ref()?)))?;
        Some(format!(
            "`{column}` is text because {} has {cell}; correct that cell, or set the table's `missing`, `decimal`, \
             `date_format` or `types`",
            fragment.name
        ))
    }

    /// Every chunk that has rows, with its fragment.
    pub fn chunks(&self) -> Vec<(usize, usize)> {
        let of_fragment = |(number, fragment): (usize, &Fragment)| {
            let chunks = fragment.rows.chunks().into_iter().enumerate();
            chunks.filter(|(_, rows)| *rows > 0).map(move |(chunk, _)| (number, chunk))
        };
        self.fragments.iter().enumerate().flat_map(of_fragment).collect()
    }

    /// The chunks that this process reads, when all read the table together.
    pub fn share(&self, peers: &Peers) -> Vec<(usize, usize)> {
        let reader = |place: usize, fragment: usize| {
            self.fragments[fragment].rows.holder().unwrap_or_else(|| peers.turn(self.dealt + place))
        };
        let chunks = self.chunks().into_iter().enumerate();
        chunks
            .filter(|&(place, (fragment, _))| reader(place, fragment) == peers.rank())
            .map(|(_, chunk)| chunk)
            .collect()
    }

    /// One of `count` streams that between them give the rows of `chunks`, with the columns and types of `schema`.
    pub fn stream(
        self: &Arc<Self>,
        chunks: &[(usize, usize)],
        schema: SchemaRef,
        (index, count): (usize, usize),
    ) -> SendableRecordBatchStream {
        let chunks = Vec::from_iter(chunks.iter().copied().skip(index).step_by(count));
        let (table, wanted) = (self.clone(), schema.clone());
        let batches = stream::iter(0..chunks.len()).flat_map(move |place| {
            let (fragment, chunk) = chunks[place];
            if let Some(&(fragment, chunk)) = chunks.get(place + 1) {
                let columns = table.columns.iter().filter(|column| wanted.fields().find(&column.name).is_some());
                let positions = Vec::from_iter(columns.filter_map(|column| column.positions[fragment]));
                table.fragments[fragment].rows.read_ahead(chunk, &positions);
            }
            let (batches, table) = (table.read(fragment, chunk, wanted.clone()), table.clone());
            let batches = stream::iter([batches]).try_flatten();
            batches.map_err(move |error| carry(&table.name, within(&table.fragments[fragment].name, error)))
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }

    fn read(
        &self,
        fragment: usize,
        chunk: usize,
        schema: SchemaRef,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let supplies = schema.fields().iter().map(|field| self.supply(fragment, field).map_err(in_column(field)));
        let supplies = supplies.collect::<Result<Vec<_>>>()?;
        let mut wanted = Vec::new();
        for (supply, field) in supplies.iter().zip(schema.fields()) {
            if let Supply::Read(position, _) = supply {
                wanted.push((*position, field.data_type().clone()));
            }
        }
        wanted.sort();
        wanted.dedup();
        let batches = self.fragments[fragment].rows.read(chunk, &wanted)?.map(move |batch| {
            let batch = batch?;
            let arrays = supplies.iter().zip(schema.fields()).map(|(supply, field)| match supply {
                Supply::Read(position, spelling) => {
                    let array = batch.column(wanted.partition_point(|(other, _)| other < position));
                    convert(array, field.data_type(), spelling).map_err(in_column(field))
                }
                Supply::Constant(value) => {
                    arrow::compute::take(value, &UInt32Array::from_value(0, batch.num_rows()), None)
                        .or_fault("cannot repeat a value")
                }
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), arrays.collect::<Result<_>>()?, &options)
                .or_fault("cannot assemble its rows")
        });
        Ok(batches.boxed())
    }

    fn supply(&self, fragment: usize, field: &Field) -> Result<Supply> {
        let to = field.data_type();
        let column = self.columns.iter().find(|column| column.name == *field.name());
        let Some((column, position)) = column.and_then(|column| Some((column, column.positions[fragment]?))) else {
            return Ok(Supply::Constant(new_null_array(to, 1)));
        };
        let Fragment { columns, constants, .. } = &self.fragments[fragment];
        let spelling = match &columns[position].1 {
            Found::Cells(profile) => Spelling::settle(profile, to, &column.around, &self.spec)?,
            Found::Typed(_) => Spelling::stated(&self.spec),
        };
        let Some(constant) = position.checked_sub(columns.len() - constants.len()) else {
            return Ok(Supply::Read(position, spelling));
        };
        let value = Some(constants[constant].as_str()).filter(|value| !value.is_empty());
        convert(&(Arc::new(StringArray::from(vec![value])) as _), to, &spelling).map(Supply::Constant)
    }
}

fn in_column(field: &Field) -> impl Fn(crate::error::Error) -> crate::error::Error {
    move |error| within(format_args!("column `{}`", field.name()), error)
}
