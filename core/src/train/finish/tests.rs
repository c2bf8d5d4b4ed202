//! The finish alone, on functions whose minima are known.

use super::*;
use crate::ir::ParameterId;
use crate::train::Trained;

const FREE: Trained = Trained { id: ParameterId::new(0), rate: 0.1, low: f64::NEG_INFINITY, high: f64::INFINITY };

/// The objective, its gradient and the diagonal of its Hessian.
type Function = fn(&[f64]) -> (f64, Vec<f64>, Vec<f64>);

fn rosenbrock(point: &[f64]) -> (f64, Vec<f64>, Vec<f64>) {
    let (x, y) = (point[0], point[1]);
    let gradient = vec![2.0 * (x - 1.0) - 400.0 * x * (y - x * x), 200.0 * (y - x * x)];
    ((1.0 - x).powi(2) + 100.0 * (y - x * x).powi(2), gradient, vec![2.0 - 400.0 * y + 1200.0 * x * x, 200.0])
}

/// 1 + Σ wᵢ (xᵢ − i)², where each weight is ten times the last.
fn bowl(point: &[f64]) -> (f64, Vec<f64>, Vec<f64>) {
    let terms = || (0..).zip(point).map(|(i, x)| (10_f64.powi(i), x - f64::from(i)));
    let gradient = terms().map(|(weight, offset)| 2.0 * weight * offset).collect();
    let objective = 1.0 + terms().map(|(weight, offset)| weight * offset * offset).sum::<f64>();
    (objective, gradient, terms().map(|(weight, _)| 2.0 * weight).collect())
}

/// x − log x, which is NaN below zero, where a Newton step from 5 or more lands.
fn barrier(point: &[f64]) -> (f64, Vec<f64>, Vec<f64>) {
    let x = point[0];
    (x - x.ln(), vec![1.0 - 1.0 / x], vec![1.0 / (x * x)])
}

struct Alone;

impl Reduce for Alone {
    type Error = std::convert::Infallible;

    fn sums(&self, terms: &[Vec<f64>]) -> Result<Vec<f64>, Self::Error> {
        Ok(terms.iter().map(|terms| terms.iter().sum()).collect())
    }
}

struct Search {
    function: Function,
    finish: Finish,
    /// How many observations reach each row.
    counts: Vec<f64>,
}

impl Search {
    fn new(function: Function, start: &[f64], trained: Trained) -> Self {
        let segments = (0..start.len()).map(|row| Segment { place: 0, trained, rows: row..row + 1 }).collect();
        Self { function, finish: Finish::new(start.to_vec(), segments, 1), counts: vec![1.0; start.len()] }
    }

    fn pass(&mut self) {
        let ((task, point), best) = (self.finish.next_pass(), self.finish.objective);
        let (objective, gradient, diagonal) = (self.function)(&point);
        assert!(objective.is_finite() || task == Task::Gradient { is_trial: true });
        let totals = if task == Task::Curvature { diagonal } else { gradient };
        let Ok(()) = self.finish.absorb(Sums { objective, totals, counts: self.counts.clone() }, &Alone);
        assert!(best.is_nan() || self.finish.objective <= best, "the best objective rose");
    }

    #[track_caller]
    fn converge(&mut self, most_passes: u32) -> Vec<f64> {
        while !self.finish.has_converged() {
            assert!(self.finish.passes < most_passes, "still at {}", self.finish.objective);
            self.pass();
        }
        self.finish.point.clone()
    }
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}, not {expected:?}");
}

#[test]
fn it_follows_a_curved_valley() {
    assert_near(&Search::new(rosenbrock, &[-1.2, 1.0], FREE).converge(200), &[1.0, 1.0]);
}

#[test]
fn the_diagonal_undoes_a_thousandfold_difference_in_scale() {
    assert_near(&Search::new(bowl, &[9.0; 4], FREE).converge(6), &[0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn bounds_hold_some_rows_and_leave_the_others_free() {
    let bounded = Trained { low: 0.5, high: 2.5, ..FREE };
    assert_near(&Search::new(bowl, &[2.0; 4], bounded).converge(40), &[0.5, 1.0, 2.0, 2.5]);
    assert_near(&Search::new(rosenbrock, &[-1.2, 0.0], Trained { high: 0.5, ..FREE }).converge(200), &[0.5, 0.25]);
}

#[test]
fn it_backs_away_from_a_point_where_the_objective_is_nan() {
    assert_near(&Search::new(barrier, &[20.0], FREE).converge(60), &[1.0]);
}

#[test]
fn a_row_that_nothing_reaches_and_a_parameter_without_a_rate_stay() {
    let mut unreached = Search { counts: vec![1.0, 0.0, 1.0], ..Search::new(bowl, &[9.0; 3], FREE) };
    assert_near(&unreached.converge(20), &[0.0, 9.0, 2.0]);
    assert_eq!(Search::new(bowl, &[9.0; 3], Trained { rate: 0.0, ..FREE }).converge(3), [9.0; 3]);
}

#[test]
fn a_search_that_is_cut_short_gives_its_best_point_and_not_its_last_trial() {
    let mut search = Search::new(rosenbrock, &[-1.2, 1.0], FREE);
    for _ in 0..30 {
        search.pass();
        assert_eq!(rosenbrock(&search.finish.point).0, search.finish.objective);
    }
}
