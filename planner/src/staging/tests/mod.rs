//! Shards and rounds, against the contract worked out by hand.

mod curvature;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use adsl_core::kernel::Simd;
use adsl_core::train::{Change, Merge, ShardRound, ShardTask, StagedColumn, Steps, Task};
use bytes::Bytes;

use super::StagedRound;
use crate::dataset::Dataset;
use crate::job::Job;
use crate::kept::Spill;
use crate::memory::MemoryBudget;
use crate::peers::Peers;
use crate::planning::PlannedFit;

const SALES: u32 = 200;
const SHOPS: u32 = 40;

/// Shop 0 has a third of the sales, and the last shops have none.
fn shop_of(sale: u32) -> u32 {
    if sale.is_multiple_of(3) { 0 } else { sale * 7 % 31 }
}

fn units_of(sale: u32) -> f64 {
    f64::from(sale % 5)
}

/// A shop's size is its number.
fn fit(model: &str) -> PlannedFit {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    let lines = |header: &str, rows: u32, line: &dyn Fn(u32) -> String| {
        (0..rows).fold(header.to_owned(), |text, row| text + "\n" + &line(row))
    };
    let sale = |sale: u32| format!("{sale},{},{},{}", shop_of(sale), sale % 23, units_of(sale));
    write("sales.csv", lines("id,shop,kind,units", SALES, &sale));
    write("shops.csv", lines("shop,size", SHOPS, &|shop| format!("{shop},{shop}")));
    let job = r#"
        model = "model.adsl"
        tables.Sales = { path = "sales.csv", key = ["id"] }
        tables.Shop = { path = "shops.csv", key = ["shop"] }
        tables.Kind = { by = "Sales", key = ["kind"] }
        tables.Factor = { sql = "select value as factor from range(3)", key = ["factor"] }
        train = { shards = 4, rounds = 1, epochs = 1, batch = 8, shuffle = false, optimizer = "sgd", schedule = "constant", precision = "f64" }
    "#;
    fit_in(folder.path(), job, model)
}

fn fit_in(folder: &Path, job: &str, model: &str) -> PlannedFit {
    std::fs::write(folder.join("job.toml"), job).unwrap();
    let job = Job::load(&folder.join("job.toml"), &[]).unwrap();
    let dataset = Dataset::load(job, model.to_owned(), &[], Arc::new(Peers::alone()), &MemoryBudget::unlimited());
    PlannedFit::new(Arc::new(dataset.unwrap()), None).unwrap()
}

/// Each has one round.
fn shards(fit: &PlannedFit) -> Vec<StagedRound> {
    fit.stage(0..fit.plan.shards, Ok).unwrap().into_iter().map(|mut shard| shard.rounds.remove(0).unwrap()).collect()
}

/// In the order of its batches.
fn sales(fit: &PlannedFit, shard: &StagedRound) -> Vec<u32> {
    let members = fit.members(shard.round.shard, |_, members| members.to_vec()).unwrap().concat();
    shard.order.iter().map(|&place| members[place as usize]).collect()
}

/// Runs `task` on each shard from `state`, and merges the results. The parameters' rows are numbered end to end.
fn merged<V: Merge>(
    shards: &[StagedRound],
    state: &[Vec<V>],
    task: impl Fn(&ShardRound, &[Vec<V>]) -> Vec<Vec<V>>,
) -> Vec<Change<V>> {
    let visit = |StagedRound { round, rows, .. }: &StagedRound| {
        let start = rows.iter().zip(state).map(|(rows, all)| rows.rows().map(|row| all[row as usize]).collect());
        let (mut changes, mut first) = (Vec::new(), 0);
        for ((rows, all), results) in rows.iter().zip(state).zip(task(round, &Vec::from_iter(start))) {
            let change = |((row, reach), result)| Change::of_task(first + row, reach, all[row as usize], result);
            changes.extend(rows.rows().zip(rows.row_reach()).zip(results).map(change));
            first += all.len() as u32;
        }
        changes
    };
    let lists = Vec::from_iter(shards.iter().map(visit));
    V::merge(&Vec::from_iter((0..).zip(lists.iter().map(Vec::as_slice)))).into_owned()
}

#[test]
fn a_shard_holds_the_upstream_rows_that_it_reaches_and_no_others() {
    let fit = fit("observe Sales\nparam Shop.level = 0\nminimize (Shop.level * Shop.size - Sales.units)^2");
    let shards = shards(&fit);
    let mut shards_of_shop = vec![0; SHOPS as usize];
    for shard in &shards {
        let reached = Vec::from_iter(sales(&fit, shard).into_iter().map(shop_of).collect::<BTreeSet<_>>());
        assert_eq!(shard.rows[0].starts, reached);
        let sizes =
            shard.round.columns.iter().find_map(|(_, column)| {
                if let StagedColumn::Blocks { values, .. } = column { Some(values) } else { None }
            });
        let spare = 0.0;
        assert_eq!(*sizes.unwrap(), Vec::from_iter(reached.iter().map(|&shop| f64::from(shop)).chain([spare])));
        assert!(shard.order.len().abs_diff(SALES as usize / 4) <= 5, "{}", shard.order.len());
        reached.iter().for_each(|&shop| shards_of_shop[shop as usize] += 1);
    }
    assert_eq!(shards_of_shop, [vec![4], vec![1; 30], vec![0; 9]].concat(), "only the heavy shop is split");
    let mut all = Vec::from_iter(shards.iter().flat_map(|shard| sales(&fit, shard)));
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..SALES));
}

#[test]
fn a_round_of_several_shards_follows_the_contract() {
    let fit = fit("observe Sales\nparam Shop.level = 1\nparam base = 1\nminimize (Shop.level + base - Sales.units)^2");
    let (shards, start) = (shards(&fit), [SHOPS as usize, 1].map(|rows| vec![[1.0, 0.0, 0.0, 0.0]; rows]));
    let changes = merged(&shards, &start, |shard, start| {
        f64::step(&ShardTask::new(shard, &fit.objective, &fit.plan, Task::Round(0)), &|| start.to_vec(), Simd::chosen())
            .unwrap()
            .rows
    });

    // The shops' levels, and then the base.
    const ROWS: usize = SHOPS as usize + 1;
    let (mut moved, mut reach) = ([0.0; ROWS], [0.0; ROWS]);
    for shard in &shards {
        let (mut values, mut seen) = ([1.0; ROWS], [0.0; ROWS]);
        for batch in sales(&fit, shard).chunks(8) {
            let (mut sums, mut counts) = ([0.0; ROWS], [0.0; ROWS]);
            for &sale in batch {
                let rows = [shop_of(sale) as usize, ROWS - 1];
                let slope = 2.0 * (values[rows[0]] + values[rows[1]] - units_of(sale));
                rows.into_iter().for_each(|row| (sums[row], counts[row]) = (sums[row] + slope, counts[row] + 1.0));
            }
            for row in (0..ROWS).filter(|&row| counts[row] > 0.0) {
                values[row] -= 0.05 * sums[row] / counts[row];
                seen[row] += counts[row];
            }
        }
        (0..ROWS).for_each(|row| {
            (moved[row], reach[row]) = (moved[row] + seen[row] * (values[row] - 1.0), reach[row] + seen[row])
        });
    }
    assert_eq!(changes.len(), reach.iter().filter(|&&reach| reach > 0.0).count());
    for change in changes {
        let (row, [value, ..]) = (change.row, change.apply(start[0][0]));
        let expected = 1.0 + moved[row as usize] / reach[row as usize];
        assert!((value - expected).abs() < 1e-12, "row {row}: {value}, not {expected}");
    }
}

#[test]
fn inlining_a_lookup_changes_no_step() {
    let model = "observe Shop\nparam Kind.level = 0.5\nminimize (sum(Kind.level * Sales.units) / 100 - 1)^2";
    let steps = |fit: &PlannedFit| {
        let start = [vec![[0.5, 0.0, 0.0, 0.0]; 23]];
        let changes = merged(&shards(fit), &start, |shard, start| {
            let task = ShardTask::new(shard, &fit.objective, &fit.plan, Task::Round(0));
            f64::step(&task, &|| start.to_vec(), Simd::chosen()).unwrap().rows
        });
        Vec::from_iter(changes.into_iter().map(|change| change.apply(start[0][0])[0]))
    };
    let (inlined, mut crossing) = (fit(model), fit(model));
    crossing.objective.inline_lookups(|_, _| Some(1 << 20));
    assert_eq!([&inlined, &crossing].map(|fit| fit.objective.inlined_maps().len()), [1, 0]);
    let (inlined, crossing) = (steps(&inlined), steps(&crossing));
    assert!(inlined.len() == 23 && inlined.iter().all(|&value| value != 0.5));
    assert!(inlined.iter().zip(&crossing).all(|(a, b)| (a - b).abs() < 1e-14), "{inlined:?}, not {crossing:?}");
    assert!(fit(&format!("{model}\npenalize Kind.level^2")).objective.inlined_maps().is_empty());
}

#[test]
fn a_round_comes_back_from_disk_as_it_was_wherever_its_bytes_land() {
    let fit = fit("observe Sales\nparam Shop.level = 1\nminimize (Shop.level * Shop.size - Sales.units)^2");
    let StagedRound { round, rows, .. } = shards(&fit).remove(0);
    let sum = |round: &ShardRound| {
        let task = ShardTask::new(round, &fit.objective, &fit.plan, Task::Pass);
        task.gradient(&[vec![0.5; rows[0].starts.len()]], Simd::chosen()).unwrap()
    };
    let bytes = round.to_bytes().unwrap();
    let misaligned = Bytes::from([&[0], &bytes[..]].concat()).slice(1..);
    for bytes in [bytes.clone(), misaligned] {
        assert_eq!(sum(&ShardRound::from_bytes(bytes).unwrap()), sum(&round));
    }
    assert!(ShardRound::from_bytes(bytes.slice(..3)).is_err());
}

#[test]
fn a_round_is_smaller_on_disk_and_takes_the_same_steps() {
    // The prices fit in a dictionary, and the noise outgrows its own within the round.
    let lines = "select value as line, value * 7 % 500 as basket, value * value % 9001 as item, value % 5 as units, \
                 0.1 + value % 41 / 7.0 as price, sin(value) as noise from range(20011)";
    let term = "(Item.level * Lines.price + Lines.noise - Lines.units)^2";
    for (observed, loss, precision) in
        [("Lines", term, "f32"), ("Lines", term, "f64"), ("Basket", &format!("sum({term})"), "f32")]
    {
        let job = format!(
            "model = 'model.adsl'\ntables.Lines = {{ sql = '{lines}', key = ['line'] }}
            tables.Item = {{ by = 'Lines', key = ['item'] }}\ntables.Basket = {{ by = 'Lines', key = ['basket'] }}
            train = {{ shards = 1, epochs = 1, batch = 256, precision = '{precision}' }}"
        );
        let model = format!("observe {observed}\nparam Item.level = 1\nminimize {loss}");
        let fit = fit_in(tempfile::tempdir().unwrap().path(), &job, &model);
        let StagedRound { round, rows, .. } = shards(&fit).remove(0);
        let step = |round: &ShardRound| {
            let task = ShardTask::new(round, &fit.objective, &fit.plan, Task::Round(0));
            f64::step(&task, &|| vec![vec![[0.5, 0.0, 0.0, 0.0]; rows[0].starts.len()]], Simd::chosen()).unwrap()
        };
        let bytes = round.to_bytes().unwrap();
        assert!(bytes.len() < round.bytes() * 4 / 5, "{observed}: {} of {}", bytes.len(), round.bytes());
        assert_eq!(step(&ShardRound::from_bytes(bytes).unwrap()), step(&round), "{observed} in {precision}");
    }
}
