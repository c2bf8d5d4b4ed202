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
use adsl_core::train::{Shard, ShardTask, State, Task};
use adsl_planner::dataset::Dataset;
use adsl_planner::job::Job;
use adsl_planner::memory::MemoryBudget;
use adsl_planner::planning::PlannedFit;
use adsl_planner::staging::stage;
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
    shards: Vec<Shard>,
    state: State,
}

impl Compiled {
    fn load(workload: &str, folder: &Path) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench").join(workload).join("job.toml");
        let job = Job::load(&path, &[format!("vars.data={}", folder.display())]).unwrap();
        let model = job.read_model().unwrap();
        let dataset = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(Dataset::load(job, model, 1, &MemoryBudget::unlimited()))
            .unwrap();
        let fit = PlannedFit::new(Arc::new(dataset), None).unwrap();
        let shards = (0..fit.plan.shards).map(|index| stage(&fit, index)).collect();
        Self { state: fit.start.clone(), fit, shards }
    }

    fn epoch(&mut self) -> f64 {
        let (PlannedFit { objective, plan, .. }, mut loss) = (&self.fit, 0.0);
        for round in 0..plan.rounds {
            let run = |shard| {
                let task = ShardTask::new(shard, objective, plan, Task::Round(round.into()));
                let rows = objective.trained.iter().zip(task.rows());
                let start = rows.map(|(trained, rows)| self.state.parameters[trained.id.index()].select(&rows));
                task.run(&Vec::from_iter(start), Simd::chosen()).unwrap()
            };
            let deltas = Vec::from_iter(self.shards.iter().map(run));
            loss += deltas.iter().map(|delta| delta.loss).sum::<f64>();
            self.state.merge(&deltas, &objective.trained, plan.precision);
        }
        loss
    }
}

fn compare<F: Fused>(criterion: &mut Criterion, workload: &str) {
    let folder = std::env::var_os("ADSL_BENCH_DATA").expect("ADSL_BENCH_DATA must name the folder of make_data.py");
    let folder = PathBuf::from(folder).canonicalize().unwrap();
    let mut compiled = Compiled::load(workload, &folder);
    let order = Vec::from_iter(compiled.shards.iter().flat_map(|shard| &shard.observations).copied());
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
