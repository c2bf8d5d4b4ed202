//! The CUDA source of kernels against the interpreter. It is compiled for the CPU, or with `ADSL_TEST_GPU` set, for a GPU.

use std::fmt::Write;
use std::process::Command;

use super::backends::{Bits, Edges, bits};
use super::{AXES, Worlds, random_program};
use crate::ir::{Axis, Binary, DataId, Graph, Input, Op, Ternary, Unary};
use crate::kernel::cuda::{Array, CudaKernel, prelude};
use crate::kernel::{Kernel, LANES, Real, RowMap, Simd, Tile};

/// Reads a tile from stdin: its groups, the rows of each axis, and each array's rows and elements. Writes back whether
/// each observation was refused, and the arrays.
const HARNESS: &str = r#"
#include <cstdio>
#include <cstdlib>
#include <vector>
template <class E> struct Rows {
    E *first;
    __device__ E &operator[](u32 row) const { return first[row * 16]; }
};
template <class T> struct Lane {
    T *numbers;
    // The groups, the rows of each axis, and where each array starts.
    const u32 *shape;
    u32 place;
    __device__ u32 rows(u32 axis) const { return shape[1 + axis]; }
    __device__ Rows<T> values(u32 number) const {
        const u32 *starts = shape + 5 + number;
        return {numbers + starts[0] + place / 16 * ((starts[1] - starts[0]) / shape[0]) + place % 16};
    }
    __device__ Rows<T> input(u32 number) const { return values(number); }
    __device__ Rows<T> map(u32 number) const { return values(number); }
};
template <class T, auto OBSERVE> __global__ void observe_each(T *numbers, const u32 *shape) {
    numbers[threadIdx.x] = OBSERVE({numbers, shape, threadIdx.x}, nullptr);
}
#ifdef __CUDACC__
template <class E> E *upload(const std::vector<E> &items) {
    E *copy;
    cudaMalloc(&copy, items.size() * sizeof(E));
    return cudaMemcpy(copy, items.data(), items.size() * sizeof(E), cudaMemcpyDefault), copy;
}
template <class T, auto OBSERVE> void launch(std::vector<T> &numbers, const std::vector<u32> &shape) {
    T *copy = upload(numbers);
    observe_each<T, OBSERVE><<<1, shape[0] * 16>>>(copy, upload(shape));
    if (cudaGetLastError() || cudaMemcpy(numbers.data(), copy, numbers.size() * sizeof(T), cudaMemcpyDefault)) std::abort();
}
#else
template <class T, auto OBSERVE> void launch(std::vector<T> &numbers, const std::vector<u32> &shape) {
    for (threadIdx.x = 0; threadIdx.x < shape[0] * 16; ++threadIdx.x) observe_each<T, OBSERVE>(numbers.data(), shape.data());
}
#endif
double next() {
    double number = 0;
    return std::fread(&number, 8, 1, stdin), number;
}
template <class T, auto OBSERVE> void run(u32 arrays) {
    std::vector<u32> shape(5);
    for (u32 &number : shape) number = next();
    std::vector<T> numbers(shape[0] * 16);
    for (; shape.push_back(numbers.size()), arrays > 0; --arrays)
        for (double left = next(); left > 0; --left) numbers.push_back(T(next()));
    launch<T, OBSERVE>(numbers, shape);
    for (double number : numbers) std::fwrite(&number, 8, 1, stdout);
}
"#;

/// Many kernels in one program, as the compiler takes a while to start.
#[derive(Default)]
struct Trials {
    text: String,
    calls: String,
    input: Vec<f64>,
    wanted: Vec<Wanted>,
}

struct Wanted {
    what: String,
    groups: usize,
    lengths: Vec<usize>,
    /// Each result's array.
    arrays: Vec<Option<usize>>,
    bits: Bits,
}

impl Trials {
    fn add<T: Real>(&mut self, kernel: &Kernel, tile: &impl Tile<T>, what: impl std::fmt::Debug) {
        let (CudaKernel { text, arrays, results, .. }, number) = (CudaKernel::new(kernel).unwrap(), self.wanted.len());
        let precision = if T::IS_SINGLE { "float" } else { "double" };
        _ = write!(self.text, "namespace k{number} {{ typedef {precision} T; typedef Lane<T> Observation; {text} }}");
        _ = write!(self.calls, "run<{precision}, k{number}::observe>({});", arrays.len());
        self.input.extend([tile.groups()].into_iter().chain(AXES.map(|axis| tile.rows(axis))).map(|len| len as f64));
        let mut lengths = Vec::new();
        for &array in &arrays {
            let mut vectors = vec![[T::of(f64::NAN); LANES]; tile.groups() * tile.rows(array.axis())];
            match array {
                Array::Input(input, _) => tile.load(input, &mut vectors),
                Array::Map { coarse, fine } => {
                    for (place, to) in vectors.as_flattened_mut().iter_mut().enumerate() {
                        *to = T::of(f64::from(match tile.map(coarse, fine) {
                            RowMap::Shared(map) => map[place / LANES % map.len()],
                            RowMap::PerLane(map) => map.as_flattened()[place],
                        }));
                    }
                }
                _ => {}
            }
            lengths.push(vectors.len() * LANES);
            self.input.push((vectors.len() * LANES) as f64);
            self.input.extend(vectors.as_flattened().iter().map(|number| number.widen()));
        }
        let (what, bits) = (format!("{what:?} in {precision}"), bits(kernel, Simd::available()[0], tile));
        self.wanted.push(Wanted { what, groups: tile.groups(), lengths, arrays: results, bits });
    }

    /// Gives how many observations were compared, and how many were refused.
    fn run(self) -> [usize; 2] {
        let folder = tempfile::tempdir().unwrap();
        let [source, program, input] = ["trials.cpp", "trials", "input"].map(|name| folder.path().join(name));
        let main = format!("int main() {{ {} }}", self.calls);
        let (compiler, flags, host) = match std::env::var_os("ADSL_TEST_GPU") {
            Some(_) => ("nvcc", &["-x=cu", "-arch=native", "--fmad=false", "--split-compile=0"][..], ""),
            None => ("c++", &["-ffp-contract=off"][..], include_str!("../cuda/host.h")),
        };
        std::fs::write(&source, [host, &prelude(), HARNESS, &self.text, &main].concat()).unwrap();
        std::fs::write(&input, bytemuck::cast_slice(&self.input)).unwrap();
        let compiled =
            Command::new(compiler).args(flags).args(["-std=c++17", "-w", "-o"]).args([&program, &source]).output();
        let compiled = compiled.expect("this test needs a C++ compiler");
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        let output = Command::new(program).stdin(std::fs::File::open(input).unwrap()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let (mut numbers, mut counts) = (crate::raw::items::<f64>(&output.stdout), [0; 2]);
        for Wanted { what, groups, lengths, arrays, bits } in self.wanted {
            let are_refused = Vec::from_iter(numbers.by_ref().take(groups * LANES).map(|flag| flag != 0.0));
            let found = Vec::from_iter(lengths.iter().map(|&len| Vec::from_iter(numbers.by_ref().take(len))));
            are_refused.iter().for_each(|&is_refused| counts[usize::from(is_refused)] += 1);
            for (array, wanted) in arrays.into_iter().zip(bits) {
                for (place, &wanted_bits) in wanted.iter().enumerate() {
                    let (found, observation) =
                        (found[array.unwrap()][place], place / (wanted.len() / groups) * LANES + place % LANES);
                    let is_same = (!found.is_nan()).then(|| found.to_bits()) == wanted_bits;
                    assert!(
                        is_same || are_refused[observation],
                        "{what}: {found}, not {:?}",
                        wanted_bits.map(f64::from_bits)
                    );
                }
            }
        }
        counts
    }
}

#[test]
fn cuda_source_gives_the_interpreters_bits() {
    let mut trials = Trials::default();
    // The other seeds have solvers.
    for seed in (0..super::PROGRAMS).filter(|seed| !seed.is_multiple_of(4)) {
        let kernel = Kernel::new(&random_program(seed).adjoint().0);
        match seed % 2 == 0 || kernel.has_power() {
            true => trials.add::<f32>(&kernel, &Worlds::new(&kernel, true), seed),
            false => trials.add::<f64>(&kernel, &Worlds::new(&kernel, true), seed),
        }
    }
    assert_eq!(trials.run(), [225 * 2 * LANES, 0]);
}

#[test]
fn cuda_source_gives_the_interpreters_bits_for_zeros_infinities_and_nans_or_refuses_them() {
    use Binary::*;
    use Unary::*;
    let (mut graph, mut trials) = (Graph::default(), [Trials::default(), Trials::default()]);
    let [a, b, c] = [0, 1, 2].map(|column| graph.input(Input::Data(DataId::new(column)), Axis::SCALAR));
    let total = [Neg, Recip, Sqrt, Abs, Sign, Floor, Ceil, Round, Exp, Expm1, Log, Log1p, Tanh, Sigmoid, Softplus]
        .map(|op| Op::Unary(op, a));
    let binary = [Add, Sub, Mul, Scale, Div, Min, Max, Less, LessEqual, Equal, NotEqual].map(|op| Op::Binary(op, a, b));
    let ternary = [Ternary::If, Ternary::OneSidedSlope, Ternary::Mix, Ternary::Hash].map(|op| Op::Ternary(op, a, b, c));
    let partial =
        [&[Sin, Cos, Lgamma, Polygamma(0), Polygamma(1)].map(|op| Op::Unary(op, a))[..], &[Op::Binary(Pow, a, b)]]
            .concat();
    for op in [&total[..], &binary, &ternary, &partial].concat() {
        let value = graph.add(op, Axis::SCALAR);
        let (kernel, trials) = (Kernel::of_nodes(&graph, &[value]), &mut trials[usize::from(partial.contains(&op))]);
        trials.add::<f32>(&kernel, &Edges { rows: 1 }, op);
        if !kernel.has_power() {
            trials.add::<f64>(&kernel, &Edges { rows: 1 }, op);
        }
    }
    let [[_, refused_of_total], [compared, refused]] = trials.map(Trials::run);
    assert!(refused_of_total == 0 && 2 * compared > refused && refused > 0);
}
