//! Seeded property tests on random well-typed programs: derivatives against finite differences and each other, and
//! every kernel path against the interpreter.

mod backends;
mod cuda;
mod dense;
mod segments;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Frame, Kernel, LANES, Lanes, Real, RowMap, Simd, Tile};
use crate::ir::{
    Aggregator, Axis, Binary, DataId, Direction, Graph, Input, Method, Node, Observation, ParameterId, Program,
    Recurrence, Unary,
};

const PROGRAMS: u64 = 300;

/// Each broadcasts into those after it. The map into the last differs by observation.
const AXES: [Axis; 4] = [Axis::SCALAR, Axis::new(1), Axis::new(2), Axis::new(3)];
const ROWS: [usize; 4] = [1, 2, 5, 7];
const PARAMETERS: usize = 6;

struct Generator {
    random: Xoshiro256PlusPlus,
    graph: Graph,
    values: Vec<Node>,
    /// As in a model, a delay then starts from a constant, and its last slots are not read.
    has_plain_delays: bool,
}

/// A loss over every kind of statement, whose values stay near 1 so that finite differences mean something.
fn random_program(seed: u64) -> Program {
    generate(seed, false)
}

fn generate(seed: u64, has_plain_delays: bool) -> Program {
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut generator = Generator { random, graph: Graph::default(), values: Vec::new(), has_plain_delays };
    for index in 0..PARAMETERS {
        for input in [Input::Parameter(ParameterId::new(index)), Input::Data(DataId::new(index))] {
            generator.values.push(generator.graph.input(input, AXES[index % AXES.len()]));
        }
    }
    for _ in 0..generator.random.random_range(3..16) {
        let axis = *AXES.choose(&mut generator.random).unwrap();
        if axis != Axis::SCALAR && generator.random.random_bool(0.25) {
            generator.scan(axis);
        } else if seed.is_multiple_of(4) && generator.random.random_bool(0.3) {
            let value = generator.solution(axis, true);
            generator.values.push(value);
        } else {
            let operands = [(); 3].map(|()| generator.value_on(axis));
            let value = generator.operation(operands);
            generator.values.push(value);
        }
    }
    let Generator { mut graph, values, .. } = generator;
    let terms: Vec<Node> =
        values.iter().rev().take(4).map(|&value| graph.aggregate(Aggregator::Sum, value, Axis::SCALAR)).collect();
    let loss = terms.into_iter().reduce(|a, b| graph.binary(Binary::Add, a, b)).unwrap();
    graph.program(&[loss])
}

impl Generator {
    /// An earlier value, more likely a recent one, broadcast or aggregated to `axis`.
    fn value_on(&mut self, axis: Axis) -> Node {
        let [a, b] = [(); 2].map(|()| self.random.random_range(0..self.values.len()));
        let value = self.values[a.max(b)];
        if self.graph.axis(value) <= axis {
            return self.graph.broadcast(value, axis);
        }
        let aggregator = *[Aggregator::Sum, Aggregator::Max].choose(&mut self.random).unwrap();
        let total = self.graph.aggregate(aggregator, value, axis);
        self.graph.binary_with(Binary::Mul, total, 0.5)
    }

    fn operation(&mut self, [a, b, c]: [Node; 3]) -> Node {
        use Binary::*;
        use Unary::*;
        let (graph, random) = (&mut self.graph, &mut self.random);
        let softplus = graph.unary(Softplus, a);
        let (positive, bounded) = (graph.binary_with(Add, softplus, 0.5), graph.unary(Tanh, b));
        match random.random_range(0..9) {
            0 => graph.unary(
                *[Neg, Sin, Cos, Tanh, Sigmoid, Abs, Require(crate::ir::Domain::Count)].choose(random).unwrap(),
                a,
            ),
            1 => graph.unary(*[Exp, Expm1].choose(random).unwrap(), bounded),
            2 => graph.unary(*[Recip, Log, Log1p, Sqrt, Lgamma, Polygamma(0)].choose(random).unwrap(), positive),
            3 => graph.binary(*[Add, Sub, Min, Max].choose(random).unwrap(), a, b),
            4 => graph.binary(Div, c, positive),
            5 => graph.binary(Pow, positive, bounded),
            6 => graph.binary_with(Pow, bounded, *[1.0, 2.0, 3.0].choose(random).unwrap()),
            7 => {
                let product = graph.binary(*[Mul, Scale].choose(random).unwrap(), a, bounded);
                let (left, right) = if random.random() { (product, c) } else { (c, product) };
                graph.binary(*[Add, Sub].choose(random).unwrap(), left, right)
            }
            // The branch not taken is NaN.
            _ => {
                let (margin, root) = (graph.binary_with(Sub, a, 0.21), graph.unary(Sqrt, a));
                let is_low = graph.binary_with(Less, margin, 0.0);
                graph.conditional(is_low, c, root)
            }
        }
    }

    /// A root, a minimum or a fixed point, each of which exists and is smooth. The last mixes rows, and may hold another.
    fn solution(&mut self, axis: Axis, may_nest: bool) -> Node {
        use Binary::*;
        let (x, [a, b]) = (self.graph.placeholder(axis), [(); 2].map(|()| self.value_on(axis)));
        let method = *[Method::Root, Method::Minimum, Method::FixedPoint].choose(&mut self.random).unwrap();
        let inner = (method == Method::FixedPoint && may_nest && self.random.random_bool(0.3)).then(|| {
            let outer = std::mem::replace(&mut self.values, vec![x, a]);
            let inner = self.solution(axis, false);
            self.values = outer;
            inner
        });
        let graph = &mut self.graph;
        let [a, b] = [a, b].map(|value| graph.unary(Unary::Tanh, value));
        let [low, high, one] = [-2.0, 2.0, 1.0].map(|end| graph.constant(end, axis));
        let mut angle = graph.binary(Mul, a, inner.unwrap_or(x));
        if method == Method::FixedPoint {
            let total = graph.aggregate(Aggregator::Sum, angle, AXES[axis.index().saturating_sub(1)]);
            let (share, everywhere) = (graph.constant(0.1, axis), graph.broadcast(total, axis));
            let others = graph.binary(Mul, everywhere, share);
            angle = graph.binary(Add, angle, others);
        }
        let (wave, shifted) = (graph.unary(Unary::Sin, angle), graph.binary(Sub, x, b));
        let ripple = graph.binary_with(Mul, wave, 0.1);
        let (given, results) = match method {
            Method::FixedPoint => (vec![one], vec![graph.binary(Add, ripple, b); 2]),
            Method::Root => (vec![low, high], vec![graph.binary(Add, shifted, ripple); 2]),
            Method::Minimum => {
                let square = graph.binary(Mul, shifted, shifted);
                let function = graph.binary(Add, square, ripple);
                let slope = graph.tangents(&[function], &[(x, one)])[0];
                (vec![low, high], vec![slope, function, slope])
            }
        };
        graph.solve(method, x, &given, &results)
    }

    /// Up to three states that read each other, with slots of any kind. Some are recorded, and some leave only their
    /// last values.
    fn scan(&mut self, axis: Axis) {
        let direction = *[Direction::Ascending, Direction::Descending].choose(&mut self.random).unwrap();
        let states: Vec<Node> = (0..self.random.random_range(1..4)).map(|_| self.graph.placeholder(axis)).collect();
        let mut body = [states.clone(), vec![self.value_on(axis), self.value_on(axis)]].concat();
        for _ in 0..self.random.random_range(0..5) {
            let operands = [(); 3].map(|()| *body.choose(&mut self.random).unwrap());
            let value = self.operation(operands);
            body.push(self.graph.binary_with(Binary::Mul, value, 0.4));
        }
        for &state in &states {
            let slots = AXES[self.random.random_range(0..=2 * axis.index()).saturating_sub(axis.index())];
            let period = (slots == axis).then(|| self.random.random_range(2..9));
            let (start, next) = (self.value_on(slots), *body.choose(&mut self.random).unwrap());
            let start = if period.is_some() && self.has_plain_delays { self.graph.constant(0.3, axis) } else { start };
            self.graph.tie(state, Recurrence { direction, start, next, period });
        }
        let slots = self.graph.axis(self.graph.operands(states[0])[0]);
        self.values.extend((slots != axis || !self.has_plain_delays).then(|| self.graph.last(states[0], slots)));
        self.values.extend(body.into_iter().rev().filter(|_| self.random.random()));
    }
}

/// Observation number `lane`, with its parameters moved by `shift` along their tangents.
#[derive(Clone, Copy, Default)]
struct World {
    lane: usize,
    shift: f64,
    /// Chooses the tangents.
    direction: usize,
}

impl Observation for World {
    fn rows(&self, axis: Axis) -> usize {
        ROWS[axis.index()]
    }

    /// Through the axes in between, so that all paths agree.
    fn refers_to(&self, coarse: Axis, fine: Axis, row: usize) -> usize {
        let up = |row, axis: usize| (row + if axis == 3 { self.lane } else { 0 }) % ROWS[axis - 1];
        (coarse.index() + 1..=fine.index()).rev().fold(row, up)
    }

    fn read(&self, input: Input, row: usize) -> f64 {
        let draw = |kind: usize, index: usize| {
            let seed = [kind, index, row, self.lane].into_iter().fold(0, |seed, digit| seed * 100 + digit as u64);
            f64::from(Xoshiro256PlusPlus::seed_from_u64(seed).random_range(-1.0..1.0_f32))
        };
        match input {
            Input::Data(id) => draw(0, id.index()),
            Input::Parameter(id) => draw(1, id.index()) + self.shift * self.read(Input::Tangent(id), row),
            Input::Tangent(id) => draw(2 + self.direction, id.index()),
            Input::Epoch | Input::Gate(_) | Input::Argument(_) => 0.0,
        }
    }
}

impl World {
    /// The inner product of this world's tangents with a vector for each parameter.
    fn along(&self, parameters: &[ParameterId], vectors: &[Vec<f64>]) -> f64 {
        let dot = |(&id, vector): (&ParameterId, &Vec<f64>)| {
            vector.iter().enumerate().map(|(row, x)| x * self.read(Input::Tangent(id), row)).sum::<f64>()
        };
        parameters.iter().zip(vectors).map(dot).sum()
    }

    fn finite_difference(self, function: impl Fn(&Self) -> f64) -> f64 {
        const STEP: f64 = 1e-6;
        (function(&Self { shift: STEP, ..self }) - function(&Self { shift: -STEP, ..self })) / (2.0 * STEP)
    }
}

struct Worlds {
    /// If not, all observations have the maps of the first.
    has_own_maps: bool,
    maps: Vec<((Axis, Axis), Vec<u32>)>,
}

const GROUPS: usize = 2;

impl Worlds {
    fn new(kernel: &Kernel, has_own_maps: bool) -> Self {
        let map = |(coarse, fine): (Axis, Axis)| {
            let refers_to = |(lane, row)| World { lane, ..World::default() }.refers_to(coarse, fine, row) as u32;
            let rows = if has_own_maps && fine == AXES[3] {
                Self::elements(fine).collect()
            } else {
                Vec::from_iter((0..ROWS[fine.index()]).map(|row| (0, row)))
            };
            ((coarse, fine), rows.into_iter().map(refers_to).collect())
        };
        Self { has_own_maps, maps: kernel.maps().into_iter().map(map).collect() }
    }

    /// The lane and the row of each element of a value.
    fn elements(axis: Axis) -> impl Iterator<Item = (usize, usize)> {
        let rows = ROWS[axis.index()];
        (0..GROUPS * rows * LANES)
            .map(move |element| (element / (rows * LANES) * LANES + element % LANES, element / LANES % rows))
    }
}

impl<T: Real> Tile<T> for Worlds {
    fn groups(&self) -> usize {
        GROUPS
    }

    fn rows(&self, axis: Axis) -> usize {
        ROWS[axis.index()]
    }

    fn map(&self, coarse: Axis, fine: Axis) -> RowMap<'_> {
        let (_, map) = self.maps.iter().find(|(axes, _)| *axes == (coarse, fine)).unwrap();
        if self.has_own_maps && fine == AXES[3] { RowMap::PerLane(map.as_chunks().0) } else { RowMap::Shared(map) }
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        let axis = AXES[ROWS.iter().position(|rows| rows * GROUPS == into.len()).unwrap()];
        for (to, (lane, row)) in into.as_flattened_mut().iter_mut().zip(Self::elements(axis)) {
            *to = T::of(World { lane, ..World::default() }.read(input, row));
        }
    }
}

#[track_caller]
fn assert_close(seed: u64, got: f64, wanted: f64, tolerance: f64) {
    assert!((got - wanted).abs() <= tolerance * wanted.abs().max(1.0), "seed {seed}: {got}, not {wanted}");
}

#[test]
fn the_adjoint_agrees_with_finite_differences_and_with_forward_mode() {
    for seed in 0..PROGRAMS {
        let (loss, world) = (random_program(seed), World { lane: seed as usize % 7, ..World::default() });
        let (adjoint, parameters) = loss.adjoint();
        assert_eq!(adjoint.verify(), Ok(()));
        let slope = world.along(&parameters, &adjoint.interpret(&world)[1..]);
        assert_close(seed, slope, world.finite_difference(|world| loss.interpret(world)[0][0]), 1e-6);
        assert_close(seed, slope, loss.tangent().interpret(&world)[0][0], 1e-11);
    }
}

#[test]
fn second_derivatives_are_symmetric_and_agree_in_every_mode() {
    for seed in 0..PROGRAMS {
        let loss = random_program(seed);
        let [u, v] = [0, 1].map(|direction| World { direction, ..World::default() });
        let (adjoint, parameters) = loss.adjoint();
        let forward_over_reverse = adjoint.tangent();
        let u_h_v = u.along(&parameters, &forward_over_reverse.interpret(&v)[1..]);
        assert_close(seed, u_h_v, v.along(&parameters, &forward_over_reverse.interpret(&u)[1..]), 1e-10);
        assert_close(
            seed,
            u_h_v,
            v.finite_difference(|world| u.along(&parameters, &adjoint.interpret(world)[1..])),
            1e-5,
        );
        let (reverse_over_forward, parameters) = loss.tangent().adjoint();
        assert_close(seed, u_h_v, u.along(&parameters, &reverse_over_forward.interpret(&v)[1..]), 1e-10);
    }
}

#[test]
fn every_kernel_path_gives_the_same_bits_and_agrees_with_the_interpreter() {
    fn check<T: Real>(seed: u64, program: &Program, wanted: &[Vec<Vec<f64>>], tolerance: f64) {
        let kernel = Kernel::new(program);
        let run = |simd| {
            let mut frame = Frame::<T>::new(&kernel, simd);
            frame.run(&Worlds::new(&kernel, true));
            let bits = |result| Vec::from_iter(frame.result(result).as_flattened().iter().map(|x| x.widen().to_bits()));
            Vec::from_iter((0..wanted[0].len()).map(bits))
        };
        let paths = Vec::from_iter(Simd::available().into_iter().map(run));
        assert!(paths.iter().all(|path| *path == paths[0]), "seed {seed}: the instruction sets disagree");
        for (result, bits) in paths[0].iter().enumerate() {
            let axis = AXES[ROWS.iter().position(|&rows| rows == wanted[0][result].len()).unwrap()];
            for (&bits, (lane, row)) in bits.iter().zip(Worlds::elements(axis)) {
                assert_close(seed, f64::from_bits(bits), wanted[lane][result][row], tolerance);
            }
        }
    }
    for seed in 0..PROGRAMS {
        let (adjoint, _) = random_program(seed).adjoint();
        let wanted =
            Vec::from_iter((0..GROUPS * LANES).map(|lane| adjoint.interpret(&World { lane, ..World::default() })));
        check::<f64>(seed, &adjoint, &wanted, 1e-11);
        check::<f32>(seed, &adjoint, &wanted, 1e-3);
    }
}
