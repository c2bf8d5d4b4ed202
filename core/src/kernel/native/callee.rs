//! The functions that generated code calls: those such as `exp`, and the crossings between axes.

use std::any::Any;
use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::target::Extension;
use crate::ir::{Aggregator, Axis};
use crate::kernel::elementwise::{Wrapper, wrapped};
use crate::kernel::stages::Stages;
use crate::kernel::{Function, LANES, Real, end_vector, math};

pub(super) struct Callee {
    /// Of a function with the arguments of [`call_avx2`].
    pub address: usize,
    /// Its first argument.
    pub closure: Box<dyn Any + Send + Sync>,
}

impl Callee {
    pub fn new(function: Function, is_single: bool, extension: Extension, axis: Axis) -> Self {
        let calls = Calls { extension, has_rows: axis != Axis::SCALAR };
        if is_single { wrapped::<f32, 16, _>(function, calls) } else { wrapped::<f64, 8, _>(function, calls) }
    }

    /// Its arguments after the result are the source and the map.
    pub fn crossing(aggregator: Option<Aggregator>, is_single: bool) -> Self {
        if is_single { Self::crossing_of::<f32, 16>(aggregator) } else { Self::crossing_of::<f64, 8>(aggregator) }
    }

    fn crossing_of<T: Real, const N: usize>(aggregator: Option<Aggregator>) -> Self {
        fn combining<T: Real, const N: usize, F: Fn(T, T) -> T + Send + Sync + 'static>(combine: F) -> Callee {
            Callee { address: aggregate::<T, N, F> as *const () as usize, closure: Box::new(combine) }
        }
        match aggregator {
            None => Self { address: broadcast::<T, N> as *const () as usize, closure: Box::new(()) },
            Some(Aggregator::Sum) => combining::<T, N, _>(|a, b| a + b),
            Some(Aggregator::Max) => combining::<T, N, _>(math::max),
        }
    }
}

struct Calls {
    extension: Extension,
    has_rows: bool,
}

impl<T: Real, const N: usize> Wrapper<T, N> for Calls {
    type Wrapped = Callee;

    fn wrap(self, function: impl Fn([[T; N]; 3]) -> [T; N] + Send + Sync + 'static) -> Callee {
        self.of::<[T; N], _>(Whole(function))
    }

    fn wrap_stages<S: Stages>(self) -> Callee {
        if self.has_rows {
            self.of::<[T; N], _>(InStages::<S>(PhantomData))
        } else {
            Wrapper::<T, N>::wrap_whole::<S>(self)
        }
    }
}

impl Calls {
    fn of<V, R: Rows<V>>(self, rows: R) -> Callee {
        let address = match self.extension {
            Extension::Avx2 => call_avx2::<V, R> as *const () as usize,
            Extension::Avx512 => call_avx512::<V, R> as *const () as usize,
        };
        Callee { address, closure: Box::new(rows) }
    }
}

/// A function on all rows of its operands.
trait Rows<V>: Send + Sync + 'static {
    fn run(&self, to: &mut [V], from: [&[V]; 3]);
}

struct Whole<F>(F);

impl<V: Copy, F: Fn([V; 3]) -> V + Send + Sync + 'static> Rows<V> for Whole<F> {
    #[inline(always)]
    fn run(&self, to: &mut [V], [a, b, c]: [&[V]; 3]) {
        for row in 0..to.len() {
            to[row] = self.0([a[row], b[row], c[row]]);
            end_vector();
        }
    }
}

struct InStages<S>(PhantomData<fn(S)>);

impl<T: Real, const N: usize, S: Stages> Rows<[T; N]> for InStages<S> {
    #[inline(always)]
    fn run(&self, to: &mut [[T; N]], [from, ..]: [&[[T; N]]; 3]) {
        /// So few that one stage's divisions are under way during the next's arithmetic.
        const ROWS_AT_ONCE: usize = 8;
        for (to, from) in to.chunks_mut(ROWS_AT_ONCE).zip(from.chunks(ROWS_AT_ONCE)) {
            for (to, &x) in to.iter_mut().zip(from) {
                *to = S::reduce(x);
                end_vector();
            }
            for to in to.iter_mut() {
                *to = S::series(*to);
                end_vector();
            }
            for (to, &x) in to.iter_mut().zip(from) {
                *to = S::restore(x, *to);
                end_vector();
            }
        }
    }
}

macro_rules! call {
    ($name:ident, $features:literal) => {
        /// # Safety
        /// Each pointer must lead to `last_row + 1` lines, and those of `to` must be none of the others.
        #[target_feature(enable = $features)]
        unsafe extern "sysv64" fn $name<V, R: Rows<V>>(
            function: &R,
            last_row: usize,
            to: *mut V,
            a: *const V,
            b: *const V,
            c: *const V,
        ) {
            let rows = last_row + 1;
            // SAFETY: the caller vouches for these rows.
            unsafe {
                let from = [from_raw_parts(a, rows), from_raw_parts(b, rows), from_raw_parts(c, rows)];
                function.run(from_raw_parts_mut(to, rows), from);
            }
        }
    };
}
call!(call_avx2, "avx2");
call!(call_avx512, "avx512f,avx512dq,avx512bw,avx512vl");

/// # Safety
/// `to` must lead to `last_row + 1` lines, and `map` to as many rows of [`LANES`], each of which names a line of `from`.
#[target_feature(enable = "avx2")]
unsafe extern "sysv64" fn broadcast<T: Copy, const N: usize>(
    _: &(),
    last_row: usize,
    to: *mut [T; N],
    from: *const [T; N],
    map: *const u32,
) {
    for row in 0..last_row + 1 {
        // SAFETY: the caller vouches for these rows.
        unsafe { *to.add(row) = std::array::from_fn(|lane| (*from.add(*map.add(row * LANES + lane) as usize))[lane]) };
    }
}

/// # Safety
/// As for [`broadcast`], with `from` and `to` in each other's place.
#[target_feature(enable = "avx2")]
unsafe extern "sysv64" fn aggregate<T: Copy, const N: usize, F: Fn(T, T) -> T>(
    combine: &F,
    last_row: usize,
    to: *mut [T; N],
    from: *const [T; N],
    map: *const u32,
) {
    for row in 0..last_row + 1 {
        for lane in 0..N {
            // SAFETY: the caller vouches for these rows.
            unsafe {
                let total = &mut (*to.add(*map.add(row * LANES + lane) as usize))[lane];
                *total = combine(*total, (*from.add(row))[lane]);
            }
        }
    }
}
