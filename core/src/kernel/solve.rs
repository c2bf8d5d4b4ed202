//! Runs a solver on a tile. Its body is a kernel of its own, which sees the same rows and reads only its arguments.

use super::tile::WithArguments;
use super::walk::{Memory, Walk};
use super::{Frame, LANES, Lanes, Real, Tile};
use crate::ir::{Elements, Method};

/// Each of `walks` has the solution, and then an operand.
#[inline(never)]
pub(super) fn solve<T: Real>(
    method: Method,
    body: &mut Frame<T>,
    memory: &Memory<T>,
    walks: &[Walk],
    tile: &dyn Tile<T>,
) {
    let cells = |walk: &Walk, track: usize| {
        let runs = Vec::from_iter((0..walk.outers()).map(|group| walk.runs(memory, group)[track]));
        runs.into_iter().flat_map(|run| (0..run.len()).map(move |row| run.at(row)))
    };
    let operands = walks.iter().map(|walk| cells(walk, 1).map(|cell| cell.get()).collect());
    let mut arguments: Vec<Vec<_>> = [Vec::new()].into_iter().chain(operands).collect();
    let given = Vec::from_iter(arguments[1..][..method.given()].iter().map(|operand| widen(operand)));
    let elements = Elements { rows: arguments[1].len() / tile.groups(), lanes: LANES, is_single: T::IS_SINGLE };
    let solution = method.solve(elements, &given, &mut |unknown| {
        arguments[0] = narrow(unknown).collect();
        let load = |number: usize, into: &mut [Lanes<T>]| into.copy_from_slice(&arguments[number]);
        body.run(&WithArguments { outer: tile, load });
        (0..body.kernel.result_count()).map(|result| widen(body.result(result))).collect()
    });
    cells(&walks[0], 0).zip(narrow(&solution)).for_each(|(cell, vector)| cell.set(vector));
}

fn widen<T: Real>(vectors: &[Lanes<T>]) -> Vec<f64> {
    vectors.as_flattened().iter().map(|number| number.widen()).collect()
}

fn narrow<T: Real>(numbers: &[f64]) -> impl Iterator<Item = Lanes<T>> {
    numbers.as_chunks::<LANES>().0.iter().map(|vector| vector.map(T::of))
}
