//! The curvature kernel on staged shards, against differences of the gradient.

use adsl_core::kernel::Simd;
use adsl_core::train::{Pass, PassOrder, ShardTask, Task};

use super::{fit, merged, shards};
use crate::planning::PlannedFit;
use crate::staging::StagedRound;

/// The pass's first sums, for all rows of the parameters end to end.
fn pass(fit: &PlannedFit, shards: &[StagedRound], state: &[Vec<f64>], pass: Pass, simd: Simd) -> Vec<f64> {
    let mut sums = vec![0.0; state.iter().map(Vec::len).sum()];
    let state = Vec::from_iter(state.iter().map(|values| Vec::from_iter(values.iter().map(|&value| [value, 0.0]))));
    let order = PassOrder { pass, is_smoothed: false, gates: &[], take_scores: &drop };
    let run = |shard: &_, start: &[_]| {
        ShardTask::new(shard, &fit.objective, &fit.plan, Task::Pass).pass(order, start, simd).unwrap().rows
    };
    merged(shards, &state, run).into_iter().for_each(|change| sums[change.row as usize] = { change.sum }[0]);
    sums
}

/// For each row, the kernel's curvature and the Hessian's diagonal.
fn curvatures(model: &str) -> Vec<(f64, f64)> {
    const STEP: f64 = 1e-5;
    let fit = fit(model);
    let (shards, start) = (shards(&fit), Vec::from_iter(fit.start.iter().map(|values| values.to_vec())));
    let found =
        Vec::from_iter(Simd::available().into_iter().map(|simd| pass(&fit, &shards, &start, Pass::Diagonal, simd)));
    assert!(found.iter().all(|other| *other == found[0]), "the instruction sets disagree");

    let parameters = start.iter().enumerate();
    let rows = parameters.flat_map(|(parameter, rows)| (0..rows.len()).map(move |row| (parameter, row)));
    let second_derivative = |(place, (parameter, row)): (usize, (usize, usize))| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut state = start.clone();
            state[parameter][row] += step;
            pass(&fit, &shards, &state, Pass::Checked, Simd::chosen())[place]
        });
        (found[0][place], (above - below) / (2.0 * STEP))
    };
    rows.enumerate().map(second_derivative).collect()
}

#[track_caller]
fn assert_within(tolerance: f64, curvatures: &[(f64, f64)]) {
    assert!(curvatures.iter().any(|(_, exact)| exact.abs() > 1.0));
    for (row, (found, exact)) in curvatures.iter().enumerate() {
        assert!((found - exact).abs() <= tolerance * exact.abs().max(1.0), "row {row}: {found}, not {exact}");
    }
}

#[test]
fn it_is_exact_where_an_observation_loads_one_row() {
    let model = "observe Sales
        param Shop.level = Shop.size / 40
        param slope = 0.3
        minimize -loglik.poisson(exp(Shop.level * slope) + softplus(slope), Sales.units)
        penalize Shop.level^4";
    assert_within(1e-6, &curvatures(model));
}

#[test]
fn it_is_exact_for_a_vector_whose_rows_do_not_interact() {
    let model = "observe Sales
        param Factor.w = Factor.factor / 2
        param gain = 0.5
        minimize sum(exp(gain * Factor.w) * Sales.units + Factor.w^4)";
    assert_within(1e-6, &curvatures(model));
}

/// Every entry of this Hessian is the same, so a row's sum, which equal signs would give, is three times the diagonal.
#[test]
fn random_signs_cancel_what_the_rows_of_a_vector_add_to_each_other() {
    let curvatures = curvatures("observe Sales\nparam Factor.w = 1\nminimize (sum(Factor.w) - Sales.units)^2");
    assert_within(0.3, &curvatures);
    assert!(curvatures.iter().any(|(found, exact)| (found - exact).abs() > 1e-3), "it should be an estimate");
}

#[test]
fn it_follows_a_scan() {
    let model = "observe Sales
        param rate = 0.4
        param Shop.start = 1
        scan Factor {
          keep level = Shop.start
          level = tanh(level * rate + Factor.factor)
        }
        minimize (level * rate - Sales.units)^2";
    assert_within(1e-6, &curvatures(model));
}
