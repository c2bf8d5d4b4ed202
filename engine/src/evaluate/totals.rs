//! The mean and the quantiles of a model's totals, which are summed path by path over all series.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use adsl_core::model::Total;
use adsl_core::star::TableId;
use adsl_planner::bound::{BoundModel, Piece};
use adsl_planner::codec::{decode, encode};
use adsl_planner::error::{Context, Result};
use adsl_planner::kept::Keeper;
use adsl_planner::shuffle::{Block, Bucket, Shuffle, map_buckets};
use adsl_planner::star_scan::State;
use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use bytes::Bytes;

use super::forecasts::path_levels;
use super::paths::{PATHS, Paths, add_paths, quantiles};
use super::tables::key_pieces;

const ASSEMBLING: &str = "cannot assemble the totals";

/// For some rows of a table, each total on each path.
type Sums = BTreeMap<u32, Vec<f64>>;
/// For some rows, each total's mean and then its quantiles.
type Summaries = Vec<(u32, Vec<f64>)>;

/// This process's part of the totals of a table, as runs of rows, each with a number that puts it in order. A row that
/// nothing is forecast for is left out.
pub(super) fn totals(bound: &BoundModel, table: Option<TableId>, state: &State) -> Result<Vec<(usize, RecordBatch)>> {
    let (paths, levels) = (Paths::new(bound).expect("a model with totals has paths"), path_levels(&bound.model));
    let totals = Vec::from_iter(paths.simulation.totals.iter().enumerate().filter(|(_, total)| total.table == table));
    let statistics = || ["mean"].into_iter().chain(levels.iter().map(|(name, _)| name.as_str()));
    let names =
        totals.iter().flat_map(|(_, total)| statistics().map(move |statistic| format!("{}_{statistic}", total.name)));
    let (names, summaries) = (Vec::from_iter(names), summarize_all(bound, (&paths, state), &totals, &levels)?);

    let batch = |keys: Vec<(String, ArrayRef)>, rows: &[(u32, Vec<f64>)]| {
        let column = |(place, name): (usize, &String)| {
            (name.clone(), Arc::new(Float64Array::from_iter_values(rows.iter().map(|(_, row)| row[place]))) as ArrayRef)
        };
        let columns = keys.into_iter().chain(names.iter().enumerate().map(column));
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
            .or_fault(ASSEMBLING)
    };
    if table.is_none() {
        let is_leader = bound.dataset.peers.rank() == 0;
        return is_leader.then(|| Ok((0, batch(Vec::new(), &summaries)?))).into_iter().collect();
    }
    let run = |(first, keys): (usize, RecordBatch)| {
        let [start, end] =
            [0, keys.num_rows()].map(|at| summaries.partition_point(|(row, _)| (*row as usize) < first + at));
        let places = UInt32Array::from_iter_values(summaries[start..end].iter().map(|(row, _)| row - first as u32));
        let names = keys.schema_ref().fields().iter().map(|field| field.name().clone());
        let keys =
            names.zip(keys.columns()).map(|(name, key)| Ok((name, take(key, &places, None).or_fault(ASSEMBLING)?)));
        Ok((first, batch(keys.collect::<Result<_>>()?, &summaries[start..end])?))
    };
    key_pieces(bound, table)?.into_iter().map(run).collect()
}

/// In order, in all processes. `totals` are those of one table, each with its place among all.
fn summarize_all(
    bound: &BoundModel,
    (paths, state): (&Paths, &State),
    totals: &[(usize, &Total)],
    levels: &[(String, f64)],
) -> Result<Summaries> {
    let (root, peers, budget) = (bound.observations(), &*bound.dataset.peers, &bound.dataset.budget);
    let (&Total { table, row, .. }, finished) = (totals[0].1, Mutex::new(Summaries::new()));
    // The paths of a series' own rows need not be kept, as no other series adds to them.
    let is_own = table.is_some_and(|table| bound.model.star.is_per_observation(table));
    let sum_piece = |piece: &Piece| {
        let mut sums = Sums::new();
        paths.draw((piece, state), f64::INFINITY, &[row], |future| {
            for (at, &row) in future.column(0).iter().enumerate() {
                let sums = sums.entry(row as u32).or_insert_with(|| vec![0.0; totals.len() * PATHS]).as_chunks_mut().0;
                sums.iter_mut()
                    .zip(totals)
                    .for_each(|(sums, (place, _))| add_paths(sums, &future.results[1 + place][at]));
            }
            if is_own {
                finished
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .extend(summarize(std::mem::take(&mut sums), levels));
            }
        })?;
        Ok(sums)
    };

    let owners = Vec::from_iter((0..bound.pieces(&root)).map(|bucket| peers.turn(bucket)));
    let split = |tag: usize| {
        let mut buckets = BTreeMap::<usize, Sums>::new();
        for (row, sums) in bound.with_piece(&root, tag, sum_piece)? {
            buckets.entry(row as usize % owners.len()).or_default().insert(row, sums);
        }
        buckets.into_iter().map(|(bucket, sums)| Ok(Block { bucket, tag, rows: encode(&sums)? })).collect()
    };
    let keeper = Keeper::new(budget, "sample paths");
    let buckets = Shuffle { peers, budget, owners: &owners, keeper }.run(bound.own_pieces(&root), split)?;
    let mut own =
        map_buckets(buckets, peers, budget.threads(), |_, bucket| Ok(summarize(merge(bucket)?, levels)))?.concat();
    own.append(&mut finished.lock().unwrap_or_else(PoisonError::into_inner));
    let mut all = peers.gather(own)?.concat();
    all.sort_unstable_by_key(|(row, _)| *row);
    Ok(all)
}

/// Blocks come in the order of their pieces, so the sums do not depend on who has which.
fn merge(bucket: Bucket<Bytes>) -> Result<Sums> {
    let mut all = Sums::new();
    for block in bucket.drain() {
        for (row, terms) in decode::<Sums>(&block?.1)? {
            let sums = all.entry(row).or_insert_with(|| vec![0.0; terms.len()]);
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }
    Ok(all)
}

fn summarize(sums: Sums, levels: &[(String, f64)]) -> Summaries {
    let of_total =
        |&paths: &[f64; PATHS]| [paths.iter().sum::<f64>() / PATHS as f64].into_iter().chain(quantiles(paths, levels));
    sums.into_iter().map(|(row, sums)| (row, sums.as_chunks().0.iter().flat_map(of_total).collect())).collect()
}
