//! The few vector operations that spreading needs, on half a cache line and on a whole one.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use crate::memory::Real;

/// # Safety
/// Every method needs the processor to have the type's instructions. Pointers cover `LEN` reals, at any alignment.
pub(super) trait Vector<T>: Copy {
    const LEN: usize = size_of::<Self>() / size_of::<T>();
    /// How many of them the processor's registers hold.
    const REGISTERS: usize = if size_of::<Self>() == 64 { 32 } else { 16 };

    unsafe fn splat(value: T) -> Self;
    /// `self × factor + term`.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    unsafe fn mul(self, factor: Self) -> Self;
    unsafe fn add(self, term: Self) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller's promise; a vector is its reals and nothing else.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

/// Each operation as an expression in its arguments.
macro_rules! operations {
    ($real:ty, |$value:ident| $splat:expr, |$a:ident, $b:ident, $c:ident| $mul_add:expr, $mul:expr, $add:expr) => {
        operations!(@one splat($value: $real) $splat);
        operations!(@one mul_add($a, $b: Self, $c: Self) $mul_add);
        operations!(@one mul($a, $b: Self) $mul);
        operations!(@one add($a, $b: Self) $add);
    };
    (@one $name:ident($($argument:tt)*) $body:expr) => {
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($argument)*) -> Self {
            // SAFETY: the caller promises that the processor has the instructions.
            unsafe { $body }
        }
    };
}

macro_rules! x86 {
    ($vector:ty, $real:ty, $splat:ident, $mul_add:ident, $mul:ident, $add:ident) => {
        #[cfg(target_arch = "x86_64")]
        impl Vector<$real> for $vector {
            operations!($real, |value| $splat(value), |self, b, c| $mul_add(self, b, c), $mul(self, b), $add(self, b));
        }
    };
}

x86!(__m256, f32, _mm256_set1_ps, _mm256_fmadd_ps, _mm256_mul_ps, _mm256_add_ps);
x86!(__m256d, f64, _mm256_set1_pd, _mm256_fmadd_pd, _mm256_mul_pd, _mm256_add_pd);
x86!(__m512, f32, _mm512_set1_ps, _mm512_fmadd_ps, _mm512_mul_ps, _mm512_add_ps);
x86!(__m512d, f64, _mm512_set1_pd, _mm512_fmadd_pd, _mm512_mul_pd, _mm512_add_pd);

/// Two vectors as one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Twice<V>(V, V);

impl<T: Copy, V: Vector<T>> Vector<T> for Twice<V> {
    /// Eight, and one more for the weights, which take a single register each.
    const REGISTERS: usize = 9;

    operations!(
        T,
        |value| Self(V::splat(value), V::splat(value)),
        |self, b, c| Self(self.0.mul_add(b.0, c.0), self.1.mul_add(b.1, c.1)),
        Self(self.0.mul(b.0), self.1.mul(b.1)),
        Self(self.0.add(b.0), self.1.add(b.1))
    );
}

/// Plain numbers, for the compiler to put in the vectors that every processor of the target has, such as NEON's.
impl<T: Real, const N: usize> Vector<T> for [T; N] {
    operations!(
        T,
        |value| [value; N],
        |self, b, c| std::array::from_fn(|i| match cfg!(target_arch = "aarch64") {
            true => self[i].mul_add(b[i], c[i]),
            false => self[i] * b[i] + c[i],
        }),
        std::array::from_fn(|i| self[i] * b[i]),
        std::array::from_fn(|i| self[i] + b[i])
    );
}
