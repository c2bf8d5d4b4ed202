//! The functions that generated code calls, such as `exp`.

use std::any::Any;

use crate::kernel::Function;
use crate::kernel::elementwise::{Wrapper, wrapped};

pub(super) struct Callee {
    /// The address of a [`call`].
    pub address: usize,
    /// Its first argument.
    pub closure: Box<dyn Any + Send + Sync>,
}

impl Callee {
    pub fn new(function: Function, is_single: bool) -> Self {
        if is_single { wrapped::<f32, 16, _>(function, OverSlices) } else { wrapped::<f64, 8, _>(function, OverSlices) }
    }
}

struct OverSlices;

impl<T: Copy, const N: usize> Wrapper<T, N> for OverSlices {
    type Wrapped = Callee;

    fn wrap(self, function: impl Fn([[T; N]; 3]) -> [T; N] + Send + Sync + 'static) -> Callee {
        Callee { address: address_for(&function), closure: Box::new(function) }
    }
}

fn address_for<T: Copy, const N: usize, F: Fn([[T; N]; 3]) -> [T; N]>(_: &F) -> usize {
    call::<T, N, F> as *const () as usize
}

/// # Safety
/// Each pointer must lead to `last_row + 1` slices.
#[target_feature(enable = "avx2")]
unsafe extern "sysv64" fn call<T: Copy, const N: usize, F: Fn([[T; N]; 3]) -> [T; N]>(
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
        // Or the compiler may vectorise across the rows, with shuffles.
        std::hint::black_box(());
    }
}
