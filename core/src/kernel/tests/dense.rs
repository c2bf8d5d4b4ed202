//! Matrix products against the plain kernel, on random networks and their derivatives.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::assert_close;
use crate::ir::dense::{DensePlan, Uniformity};
use crate::ir::{Aggregator, Axis, Binary, DataId, Graph, Input, Node, ParameterId, Unary};
use crate::kernel::{Dense, DenseFrame, DenseTile, Frame, Kernel, LANES, Lanes, Real, RowMap, Simd, Tile};

const SIDES: [Axis; 2] = [Axis::new(1), Axis::new(2)];
const MATRIX: Axis = Axis::new(3);
const OBSERVATIONS: usize = LANES + 5;
const WEIGHTS: ParameterId = ParameterId::new(0);
const BIAS: ParameterId = ParameterId::new(1);
/// The other data differ by observation.
const SHARES: Input = Input::Data(DataId::new(3));

struct Layer {
    sides: [usize; 2],
    maps: [Vec<u32>; 2],
    /// In which a datum is infinite.
    spoiled_lane: Option<usize>,
}

impl Layer {
    fn new(sides: [usize; 2]) -> Self {
        let entries = 0..(sides[0] * sides[1]) as u32;
        let maps = [
            entries.clone().map(|it| it / sides[1] as u32).collect(),
            entries.map(|it| it % sides[1] as u32).collect(),
        ];
        Self { sides, maps, spoiled_lane: None }
    }

    fn uniformity(&self) -> Uniformity {
        let parameters = [WEIGHTS, BIAS].into_iter().flat_map(|id| [Input::Parameter(id), Input::Tangent(id)]);
        Uniformity {
            inputs: parameters.chain([SHARES]).collect(),
            rows: (0..4).map(Axis::new).map(|axis| (axis, Tile::<f64>::rows(self, axis))).collect(),
            maps: SIDES.map(|side| (side, MATRIX)).into(),
            matrices: [(MATRIX, SIDES)].into(),
        }
    }

    fn value(&self, input: Input, lane: usize, row: usize) -> f64 {
        let (kind, lane) = match input {
            Input::Data(_) if Some(lane) == self.spoiled_lane && input != SHARES => return f64::INFINITY,
            Input::Data(id) => (id.index(), if input == SHARES { 0 } else { lane }),
            Input::Parameter(id) => (4 + id.index(), 0),
            Input::Tangent(id) => (6 + id.index(), 0),
            _ => unreachable!("there is no other input"),
        };
        // A fifth are zero, for the conditions.
        let place = 7 * kind + 3 * lane + row;
        if place.is_multiple_of(5) { 0.0 } else { (1.7 * (place * (row + 1)) as f64).sin() }
    }
}

impl<T: Real> Tile<T> for Layer {
    fn groups(&self) -> usize {
        OBSERVATIONS.div_ceil(LANES)
    }

    fn rows(&self, axis: Axis) -> usize {
        [1, self.sides[0], self.sides[1], self.maps[0].len()][axis.index()]
    }

    fn map(&self, coarse: Axis, _: Axis) -> RowMap<'_> {
        RowMap::Shared(&self.maps[coarse.index() - 1])
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        let rows = into.len() / Tile::<T>::groups(self);
        for (place, lanes) in into.iter_mut().enumerate() {
            *lanes = std::array::from_fn(|lane| T::of(self.value(input, place / rows * LANES + lane, place % rows)));
        }
    }
}

impl<T: Real> DenseTile<T> for Layer {
    fn observations(&self) -> usize {
        OBSERVATIONS
    }

    fn load_uniform(&self, input: Input, into: &mut [T]) {
        into.iter_mut().enumerate().for_each(|(row, to)| *to = T::of(self.value(input, 0, row)));
    }
}

/// A loss that goes through one matrix several times, in either direction.
fn random_loss(random: &mut impl Rng) -> (Graph, Node) {
    use Binary::{Add, Div, Mul, Sub};
    let mut graph = Graph::default();
    let [mut first, mut second, mut loss] = [(0, SIDES[0]), (1, SIDES[1]), (2, Axis::SCALAR)]
        .map(|(id, axis)| graph.input(Input::Data(DataId::new(id)), axis));
    let [weights, shares] = [Input::Parameter(WEIGHTS), SHARES].map(|input| graph.input(input, MATRIX));
    let (bias, squares) = (graph.input(Input::Parameter(BIAS), SIDES[1]), graph.binary(Mul, weights, weights));
    let (positive, bent) = (graph.binary_with(Add, squares, 1.0), graph.unary(Unary::Tanh, weights));
    second = graph.binary(Add, second, bias);
    for _ in 0..random.random_range(1..5) {
        let mut terms = *[weights, squares, bent].choose(random).unwrap();
        for _ in 0..random.random_range(1..3) {
            let other = graph.broadcast(*[first, first, second, loss, shares].choose(random).unwrap(), MATRIX);
            terms = match random.random_range(0..6) {
                0 => graph.binary(Sub, other, terms),
                1 => graph.mask(other, terms, 0.0),
                2 => graph.binary(Div, terms, positive),
                _ => graph.binary(Mul, terms, other),
            };
        }
        let value = [&mut first, &mut second, &mut loss].into_iter().nth(random.random_range(0..3)).unwrap();
        let sum = graph.aggregate(Aggregator::Sum, terms, graph.axis(*value));
        let sum = graph.binary(Add, sum, *value);
        *value = graph.unary(Unary::Tanh, sum);
    }
    let penalty = graph.binary(Mul, squares, shares);
    for terms in [first, second, penalty] {
        let sum = graph.aggregate(Aggregator::Sum, terms, Axis::SCALAR);
        loss = graph.binary(Add, loss, sum);
    }
    (graph, loss)
}

/// For each row, over the observations.
fn sums<T: Real>(result: &[Lanes<T>]) -> Vec<f64> {
    let rows = result.len() / OBSERVATIONS.div_ceil(LANES);
    let sum = |row: usize| (0..OBSERVATIONS).map(|lane| result[lane / LANES * rows + row][lane % LANES].widen()).sum();
    (0..rows).map(sum).collect()
}

/// Of the loss, the matrix and the bias.
fn dense_sums<T: Real>(dense: &Dense, simd: Simd, layer: &Layer) -> [Vec<f64>; 3] {
    let (mut frame, mut totals) = (DenseFrame::<T>::new(dense, simd, &[]), Vec::new());
    // The second run finds what the first left in memory.
    for _ in 0..2 {
        totals = vec![T::ZERO; layer.maps[0].len()];
        assert!(frame.run(layer));
        frame.take_sums(&mut [&mut totals[..]].into_iter());
    }
    [0, 1, 2].map(|index| frame.result(index).map_or_else(|| totals.iter().map(|it| it.widen()).collect(), sums))
}

#[test]
fn matrix_products_agree_with_the_plain_kernel_and_have_one_set_of_bits() {
    const LOSSES: u64 = 150;
    let mut planned = 0;
    for seed in 0..LOSSES {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (graph, loss) = random_loss(random);
        let layer = Layer::new([(); 2].map(|()| *[1, 3, 16, 21].choose(random).unwrap()));
        let (adjoint, _) = graph.program(&[loss]).adjoint();
        for (graph, results) in [adjoint.graph(), adjoint.tangent().graph()] {
            let Some(dense) = DensePlan::new(&graph, &results, &layer.uniformity()).map(Dense::new) else { continue };
            planned += 1;
            let (kernel, simd) = (Kernel::of_nodes(&graph, &results), Simd::chosen());
            let mut plain = Frame::<f64>::new(&kernel, simd);
            plain.run(&layer);
            let (single, double) = (dense_sums::<f32>(&dense, simd, &layer), dense_sums::<f64>(&dense, simd, &layer));
            for (index, found) in double.iter().enumerate() {
                assert_eq!(found.len(), sums(plain.result(index)).len());
                found
                    .iter()
                    .zip(sums(plain.result(index)))
                    .for_each(|(&found, wanted)| assert_close(seed, found, wanted, 1e-9));
            }
            assert_close(seed, single[0][0], double[0][0], 1e-2);
            for other in Simd::available() {
                assert!(
                    dense_sums::<f32>(&dense, other, &layer) == single
                        && dense_sums::<f64>(&dense, other, &layer) == double
                );
            }
        }
    }
    assert!(planned > 3 * LOSSES / 2, "{planned}");
}

#[test]
fn a_tile_with_an_infinite_factor_is_left_to_the_plain_kernel_unless_that_is_padding() {
    let mut graph = Graph::default();
    let (x, weights) =
        (graph.input(Input::Data(DataId::new(0)), SIDES[0]), graph.input(Input::Parameter(WEIGHTS), MATRIX));
    let everywhere = graph.broadcast(x, MATRIX);
    let terms = graph.binary(Binary::Scale, everywhere, weights);
    let sum = graph.aggregate(Aggregator::Sum, terms, SIDES[1]);
    for (lane, is_taken) in [(OBSERVATIONS - 1, false), (OBSERVATIONS, true)] {
        let layer = Layer { spoiled_lane: Some(lane), ..Layer::new([3, 3]) };
        let dense = Dense::new(DensePlan::new(&graph, &[sum], &layer.uniformity()).unwrap());
        assert_eq!(DenseFrame::<f64>::new(&dense, Simd::chosen(), &[]).run(&layer), is_taken);
    }
}
