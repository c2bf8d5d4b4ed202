//! The quicker ways to run a kernel, against the portable interpreter, bit for bit.

use super::{AXES, PROGRAMS, Worlds, random_program};
use crate::ir::{Aggregator, Axis, Binary, DataId, Family, Graph, Input, Op, Quantity, Side, Special, Ternary, Unary};
use crate::kernel::loops::{Loops, Maps};
#[cfg(target_arch = "x86_64")]
use crate::kernel::native::emulator;
use crate::kernel::{Backend, Format, Frame, Kernel, LANES, Lanes, Real, RowMap, Simd, Stored, Tile};

pub(super) type Bits = Vec<Vec<Option<u64>>>;

/// A NaN may have any sign and payload.
fn bits_of<'a, T: Real>(kernel: &Kernel, result: impl Fn(usize) -> &'a [Lanes<T>]) -> Bits {
    let bits = |number: &T| (!number.is_nan()).then(|| number.widen().to_bits());
    (0..kernel.result_count()).map(|index| result(index).as_flattened().iter().map(bits).collect()).collect()
}

/// Of each result, from the interpreter.
pub(super) fn bits<T: Real>(kernel: &Kernel, simd: Simd, tile: &impl Tile<T>) -> Bits {
    let mut frame = Frame::<T>::new(kernel, simd);
    frame.run(tile);
    bits_of(kernel, |index| frame.result(index))
}

/// Returns whether the kernel has generated code.
#[track_caller]
fn assert_agree_in<T: Real>(
    kernel: &Kernel,
    lane_maps: &Maps,
    tile: &impl Tile<T>,
    what: &impl std::fmt::Debug,
) -> bool {
    assert!(Simd::available().len() > 1, "this CPU lacks AVX2, so generated code cannot be tested on it");
    let (wanted, has_loops) =
        (bits(kernel, Simd::available()[0], tile), Loops::new(&kernel.graph, &kernel.nodes, lane_maps).is_some());
    for simd in Simd::available() {
        let mut backend = Backend::<T>::new(kernel, simd, lane_maps);
        assert_eq!(matches!(backend, Backend::Interpreted(_)), !has_loops || simd.name() == "scalar");
        // The second run finds what the first left in memory.
        (0..2).for_each(|_| backend.run(tile));
        assert!(bits_of(kernel, |index| backend.result(index)) == wanted, "{what:?} on {}", simd.name());
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(mut frames) = emulator::frames(kernel, lane_maps) {
        for is_odd in [false, true] {
            emulator::emulate(&mut frames, tile, is_odd);
            assert!(bits_of(kernel, |index| frames.result(index)) == wanted, "{what:?} on emulated AVX-512");
        }
    }
    has_loops
}

#[track_caller]
fn assert_backends_agree<W: Tile<f32> + Tile<f64>>(
    kernel: &Kernel,
    lane_maps: &Maps,
    tile: &W,
    what: impl std::fmt::Debug,
) -> bool {
    assert_agree_in::<f32>(kernel, lane_maps, tile, &what) & assert_agree_in::<f64>(kernel, lane_maps, tile, &what)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "code is generated only on x86-64")]
fn generated_code_gives_the_interpreters_bits() {
    let (lane_maps, mut with_lane_maps) = ([(AXES[1], AXES[3]), (AXES[2], AXES[3])], 0);
    for seed in 0..PROGRAMS {
        let (adjoint, _) = random_program(seed).adjoint();
        // Second derivatives have more states than there are registers.
        for kernel in [Kernel::new(&adjoint), Kernel::new(&adjoint.tangent())] {
            assert_eq!(
                assert_backends_agree(&kernel, &[], &Worlds::new(&kernel, false), seed),
                kernel.bodies.is_empty()
            );
            let is_generated = assert_backends_agree(&kernel, &lane_maps, &Worlds::new(&kernel, true), seed);
            with_lane_maps += u64::from(is_generated && kernel.maps().iter().any(|map| lane_maps.contains(map)));
        }
    }
    assert!(with_lane_maps > PROGRAMS / 2, "{with_lane_maps}");
}

/// Three columns that hold every combination of some awkward numbers.
pub(super) struct Edges {
    /// Of each axis but the scalar one.
    pub rows: usize,
}

const EDGES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 1e-40, 1e-310, 3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

impl<T: Real> Tile<T> for Edges {
    fn groups(&self) -> usize {
        EDGES.len().pow(3) / self.rows / LANES
    }

    fn rows(&self, axis: Axis) -> usize {
        if axis == Axis::SCALAR { 1 } else { self.rows }
    }

    fn map(&self, _: Axis, _: Axis) -> RowMap<'_> {
        unreachable!("there is one axis")
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        let Input::Data(column) = input else { unreachable!("there are only columns") };
        for (place, to) in into.as_flattened_mut().iter_mut().enumerate() {
            *to = T::of(EDGES[place / EDGES.len().pow(column.index() as u32) % EDGES.len()]);
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "code is generated only on x86-64")]
fn generated_code_gives_the_interpreters_bits_for_zeros_infinities_and_nans() {
    use Binary::*;
    use Unary::*;
    let mut graph = Graph::default();
    let [a, b, c] = [0, 1, 2].map(|column| graph.input(Input::Data(DataId::new(column)), AXES[1]));
    let unary = [Neg, Recip, Sqrt, Abs, Sign, Floor, Ceil, Round, Detach, Exp, Log, Lgamma].map(|op| Op::Unary(op, a));
    let binary = [Add, Sub, Mul, Scale, Div, Pow, Min, Max, Less, LessEqual, Equal, NotEqual];
    let cdf = Special::of(Quantity::Tail(Family::Gamma, Side::Lower));
    let [cdf, slope] = [cdf, Special { orders: [0, 1, 0], ..cdf }].map(Ternary::Special);
    let ternary = [Ternary::If, Ternary::OneSidedSlope, Ternary::Mix, Ternary::CountQuantile, cdf, slope]
        .map(|op| Op::Ternary(op, a, b, c));
    for op in [&unary[..], &binary.map(|op| Op::Binary(op, a, b)), &ternary, &[Op::Position]].concat() {
        let value = graph.add(op, AXES[1]);
        let [sum, most] = [Aggregator::Sum, Aggregator::Max].map(|how| graph.aggregate(how, value, Axis::SCALAR));
        assert!(assert_backends_agree(&Kernel::of_nodes(&graph, &[value, sum, most]), &[], &Edges { rows: 9 }, op));
    }
}

/// Columns that lie at odd addresses, each in its own format or in none.
struct Columns {
    groups: usize,
    columns: Vec<(Option<Format>, Vec<f64>, Vec<u8>)>,
}

impl Columns {
    const ROWS: usize = 5;

    fn new(groups: usize, columns: &[(Axis, Option<Format>)]) -> Self {
        let column = |&(axis, format): &(Axis, Option<Format>)| {
            let (mut values, mut bytes) = (Vec::new(), vec![0]);
            for place in 0..groups * if axis == Axis::SCALAR { 1 } else { Self::ROWS } * LANES {
                let (integer, float) = ((place * 40_503) as u16, (place as f64).sin());
                let (value, own) = match format {
                    Some(Format::U8) => ((integer as u8).into(), vec![integer as u8]),
                    Some(Format::U16) => (integer.into(), integer.to_ne_bytes().to_vec()),
                    Some(Format::F32) => ((float as f32).into(), (float as f32).to_ne_bytes().to_vec()),
                    Some(Format::F64) | None => (float, float.to_ne_bytes().to_vec()),
                };
                values.push(value);
                bytes.extend(own);
            }
            (format, values, bytes)
        };
        Self { groups, columns: columns.iter().map(column).collect() }
    }
}

impl<T: Real> Tile<T> for Columns {
    fn groups(&self) -> usize {
        self.groups
    }

    fn rows(&self, axis: Axis) -> usize {
        if axis == Axis::SCALAR { 1 } else { Self::ROWS }
    }

    fn map(&self, _: Axis, _: Axis) -> RowMap<'_> {
        unreachable!("there is one axis")
    }

    fn load(&self, input: Input, into: &mut [Lanes<T>]) {
        let Input::Data(column) = input else { unreachable!("there are only columns") };
        into.as_flattened_mut()
            .iter_mut()
            .zip(&self.columns[column.index()].1)
            .for_each(|(to, &value)| *to = T::of(value));
    }

    fn stored(&self, input: Input) -> Option<Stored<'_>> {
        let Input::Data(column) = input else { unreachable!("there are only columns") };
        let (format, _, bytes) = &self.columns[column.index()];
        format.map(|format| Stored { format, bytes: &bytes[1..] })
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "code is generated only on x86-64")]
fn generated_code_reads_columns_in_any_formats_that_change_from_tile_to_tile() {
    let (mut graph, axes) = (Graph::default(), [Axis::SCALAR, AXES[1], AXES[1]]);
    let [a, b, c] = [0, 1, 2].map(|column| graph.input(Input::Data(DataId::new(column)), axes[column]));
    let (spread, log) = (graph.broadcast(a, AXES[1]), graph.unary(Unary::Log, b));
    let terms = [(spread, b), (log, c)].map(|(left, right)| graph.binary(Binary::Sub, left, right));
    let results = [terms[0], graph.aggregate(Aggregator::Sum, terms[1], Axis::SCALAR), a];
    let formats = [None, Some(Format::U8), Some(Format::U16), Some(Format::F32), Some(Format::F64)];
    // This one meets more combinations than it gets functions for.
    let kernel = Kernel::of_nodes(&graph, &results);
    let mut backend = Backend::<f32>::new(&kernel, Simd::chosen(), &[]);
    for number in 0..formats.len().pow(3) {
        let columns = [0, 1, 2].map(|at| (axes[at], formats[number / formats.len().pow(at as u32) % formats.len()]));
        let tile = Columns::new(3 + number % 2, &columns);
        assert!(assert_backends_agree(&Kernel::of_nodes(&graph, &results), &[], &tile, columns));
        backend.run(&tile);
        assert!(bits_of(&kernel, |index| backend.result(index)) == bits::<f32>(&kernel, Simd::chosen(), &tile));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_for_pairs_of_groups_sees_what_changed_with_an_odd_tile() {
    struct Uniform {
        groups: usize,
        value: f32,
        is_unchanged: bool,
    }
    impl Tile<f32> for Uniform {
        fn groups(&self) -> usize {
            self.groups
        }
        fn rows(&self, axis: Axis) -> usize {
            if axis == Axis::SCALAR { 1 } else { 3 }
        }
        fn map(&self, _: Axis, _: Axis) -> RowMap<'_> {
            unreachable!("there is one axis")
        }
        fn load(&self, _: Input, into: &mut [Lanes<f32>]) {
            into.fill([self.value; LANES]);
        }
        fn is_unchanged(&self, _: Input) -> bool {
            self.is_unchanged
        }
    }
    let mut graph = Graph::default();
    let terms = graph.input(Input::Parameter(crate::ir::ParameterId::new(0)), AXES[1]);
    let sum = graph.aggregate(Aggregator::Sum, terms, Axis::SCALAR);
    let mut frames = emulator::frames(&Kernel::of_nodes(&graph, &[sum]), &[]).unwrap();
    for (groups, value, is_unchanged) in
        [(2, 1.0, false), (3, 2.0, false), (2, 2.0, true), (2, 4.0, false), (3, 4.0, true)]
    {
        emulator::emulate(&mut frames, &Uniform { groups, value, is_unchanged }, false);
        assert_eq!(frames.result(0), vec![[3.0 * value; LANES]; groups]);
    }
}

#[test]
fn weak_zeros_give_the_same_number_or_nan() {
    let (mut equal, mut spoiled) = (0, 0);
    for seed in 0..PROGRAMS {
        let (graph, results) = random_program(seed).adjoint().0.graph();
        let numbers = |graph: &Graph| {
            let kernel = Kernel::of_nodes(graph, &results);
            let bits = bits::<f32>(&kernel, Simd::chosen(), &Worlds::new(&kernel, true));
            Vec::from_iter(bits.into_iter().flatten().map(|bits| bits.map(f64::from_bits)))
        };
        for (exact, weak) in numbers(&graph).into_iter().zip(numbers(&graph.clone().with_weak_zeros(&results))) {
            assert!(weak.is_none() || weak == exact, "seed {seed}: {weak:?}, not {exact:?}");
            *(if weak == exact { &mut equal } else { &mut spoiled }) += 1;
        }
    }
    assert!(equal > spoiled && spoiled > 0);
}
