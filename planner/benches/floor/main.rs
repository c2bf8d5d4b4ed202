//! One epoch of each workload in `bench/` on one thread: Adsl's, and a loop that is fused by hand for that one model.
//!
//! `ADSL_BENCH_DATA` names the folder that `bench/make_data.py` wrote.

mod adam;
mod data;
mod retail;
mod smooth;
mod taxi;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use adsl_core::kernel::Simd;
use adsl_core::train::{Change, Merge, Row, ShardTask, Steps, Task};
use adsl_planner::dataset::Dataset;
use adsl_planner::job::Job;
use adsl_planner::memory::MemoryBudget;
use adsl_planner::peers::Peers;
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::StagedRound;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};

/// A model with its data, its parameters and their optimiser state.
trait Fused {
    /// `order` lists the observations as Adsl's shards do, so that both sides step through the same batches.
    fn load(folder: &Path, order: &[u32]) -> Self;
    fn terms(&self) -> usize;
    /// Returns the sum of the losses. It is compiled for the instruction set that Adsl uses, so it must be inlined.
    fn epoch(&mut self) -> f64;
}

struct Compiled {
    fit: PlannedFit,
    /// By shard, and then by round.
    shards: Vec<Vec<StagedRound>>,
    /// By trained parameter.
    state: Vec<Vec<Row<f32>>>,
}

impl Compiled {
    fn load(workload: &str, folder: &Path) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench").join(workload).join("job.toml");
        let job = Job::load(&path, &[format!("vars.data={}", folder.display())]).unwrap();
        let model = job.read_model().unwrap();
        let dataset = Dataset::load(job, model, &[], Arc::new(Peers::alone()), &MemoryBudget::unlimited()).unwrap();
        let fit = PlannedFit::new(Arc::new(dataset), None).unwrap();
        let shards = fit.stage(0..fit.plan.shards, Ok).unwrap();
        let shards = shards.into_iter().map(|shard| shard.rounds.into_iter().flatten().collect());
        let start = fit.objective.trained.iter().map(|trained| &fit.start[trained.id.index()]);
        let state = start.map(|values| values.iter().map(|&value| [value as f32, 0.0, 0.0, 0.0]).collect()).collect();
        Self { state, shards: shards.collect(), fit }
    }

    /// The observations' rows, shard by shard in the order of the batches.
    fn order(&self) -> Vec<u32> {
        let of_shard = |rounds: &Vec<StagedRound>| {
            let members = self.fit.members(rounds[0].round.shard, |piece, members| {
                let mut rows = members.to_vec();
                piece.make_whole(Some(self.fit.bound.model.star.observed), &mut rows);
                rows
            });
            let members = members.unwrap().concat();
            Vec::from_iter(rounds.iter().flat_map(|round| &round.order).map(|&place| members[place as usize]))
        };
        self.shards.iter().flat_map(of_shard).collect()
    }

    fn epoch(&mut self) -> f64 {
        let (PlannedFit { objective, plan, .. }, mut loss) = (&self.fit, 0.0);
        for round in 0..plan.rounds as usize {
            let mut visits = vec![Vec::new(); self.state.len()];
            for StagedRound { round: batches, rows, .. } in self.shards.iter().map(|rounds| &rounds[round]) {
                let start =
                    rows.iter().zip(&self.state).map(|(rows, all)| rows.rows().map(|row| all[row as usize]).collect());
                let task = ShardTask::new(batches, objective, plan, Task::Round(round as u64));
                let delta = f32::step(&task, &|| start.clone().collect(), Simd::chosen()).unwrap();
                loss += delta.loss;
                for (((visits, all), rows), results) in visits.iter_mut().zip(&self.state).zip(rows).zip(delta.rows) {
                    let change = |((row, reach), result)| Change::of_task(row, reach, all[row as usize], result);
                    visits.push(Vec::from_iter(rows.rows().zip(rows.row_reach()).zip(results).map(change)));
                }
            }
            for (all, visits) in self.state.iter_mut().zip(visits) {
                for &change in &*Merge::merge(&Vec::from_iter((0..).zip(visits.iter().map(Vec::as_slice)))) {
                    all[change.row as usize] = change.apply(all[change.row as usize]);
                }
            }
        }
        loss
    }
}

fn compare<F: Fused>(criterion: &mut Criterion, workload: &str) {
    let folder = std::env::var_os("ADSL_BENCH_DATA").expect("ADSL_BENCH_DATA must name the folder of make_data.py");
    let folder = PathBuf::from(folder).canonicalize().unwrap();
    let mut compiled = Compiled::load(workload, &folder);
    let order = compiled.order();
    let mut fused = F::load(&folder, &order);
    let terms = fused.terms();
    let mut fused_epoch = || {
        Simd::chosen().run(
            #[inline(always)]
            || fused.epoch(),
        )
    };
    let mut group = criterion.benchmark_group(workload);
    group.throughput(Throughput::Elements(terms as u64)).sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("adsl", |bencher| bencher.iter(|| compiled.epoch()));
    group.bench_function("fused", |bencher| bencher.iter(&mut fused_epoch));
    group.finish();
    let [ours, floor] = [compiled.epoch(), fused_epoch()].map(|loss| loss / terms as f64);
    println!("{workload}: the loss per term is {ours:.4} with Adsl, and {floor:.4} fused by hand\n");
}

fn workloads(criterion: &mut Criterion) {
    compare::<retail::Retail>(criterion, "retail");
    compare::<smooth::Smooth>(criterion, "smooth");
    compare::<taxi::Taxi>(criterion, "taxi");
}

criterion_group!(benches, workloads);
criterion_main!(benches);
