//! The functions that generated code calls: those such as `exp`, and the crossings between axes.

use std::any::Any;

use super::assembler::Extension;
use crate::ir::Aggregator;
use crate::kernel::elementwise::{Wrapper, wrapped};
use crate::kernel::{Function, LANES, Real, end_vector, math};

pub(super) struct Callee {
    /// Of a function with the arguments of [`call_avx2`].
    pub address: usize,
    /// Its first argument.
    pub closure: Box<dyn Any + Send + Sync>,
}

impl Callee {
    pub fn new(function: Function, is_single: bool, extension: Extension) -> Self {
        if is_single { wrapped::<f32, 16, _>(function, extension) } else { wrapped::<f64, 8, _>(function, extension) }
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

impl<T: Copy, const N: usize> Wrapper<T, N> for Extension {
    type Wrapped = Callee;

    fn wrap(self, function: impl Fn([[T; N]; 3]) -> [T; N] + Send + Sync + 'static) -> Callee {
        Callee { address: self.address_for(&function), closure: Box::new(function) }
    }
}

impl Extension {
    fn address_for<T: Copy, const N: usize, F: Fn([[T; N]; 3]) -> [T; N]>(self, _: &F) -> usize {
        match self {
            Self::Avx2 => call_avx2::<T, N, F> as *const () as usize,
            Self::Avx512 => call_avx512::<T, N, F> as *const () as usize,
        }
    }
}

macro_rules! call {
    ($name:ident, $features:literal) => {
        /// # Safety
        /// Each pointer must lead to `last_row + 1` slices.
        #[target_feature(enable = $features)]
        unsafe extern "sysv64" fn $name<T: Copy, const N: usize, F: Fn([[T; N]; 3]) -> [T; N]>(
            function: &F,
            last_row: usize,
            to: *mut [T; N],
            a: *const [T; N],
            b: *const [T; N],
            c: *const [T; N],
        ) {
            for row in 0..last_row + 1 {
                // SAFETY: the caller vouches for these rows.
                unsafe { *to.add(row) = function([*a.add(row), *b.add(row), *c.add(row)]) };
                end_vector();
            }
        }
    };
}
call!(call_avx2, "avx2");
call!(call_avx512, "avx512f,avx512dq,avx512bw,avx512vl");

/// # Safety
/// `to` must lead to `last_row + 1` slices, and `map` to as many rows of [`LANES`], each of which names a slice of `from`.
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
