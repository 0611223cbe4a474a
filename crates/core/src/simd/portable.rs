//! Vectors as plain arrays, for any processor.

use super::Vector;
use crate::geometry::Real;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Portable<T, const N: usize>([T; N]);

macro_rules! lane_by_lane {
    ($($method:ident $operator:tt),*) => {$(
        // Not forced inline: the loop is simplified once, and not again in each of its thousands of uses.
        #[inline]
        fn $method(mut self, other: Self) -> Self {
            for lane in 0..N {
                self.0[lane] $operator other.0[lane];
            }
            self
        }
    )*};
}

impl<T: Real, const N: usize> Vector for Portable<T, N> {
    type Scalar = T;
    const LANES: usize = N;

    #[inline(never)]
    unsafe fn compiled(work: impl FnOnce()) {
        work()
    }

    #[inline]
    unsafe fn splat(value: T) -> Self {
        Self([value; N])
    }

    lane_by_lane!(add +=, sub -=, mul *=);

    #[inline]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.add(a.mul(b))
    }

    #[inline]
    fn sub_product(self, a: Self, b: Self) -> Self {
        self.sub(a.mul(b))
    }

    #[inline]
    fn zip(self, other: Self) -> (Self, Self) {
        let half = |first: usize| Self(std::array::from_fn(|i| [self, other][(first + i) % 2].0[(first + i) / 2]));
        (half(0), half(N))
    }

    #[inline]
    fn unzip(self, other: Self) -> (Self, Self) {
        let part = |odd: usize| Self(std::array::from_fn(|i| [self, other][(2 * i + odd) / N].0[(2 * i + odd) % N]));
        (part(0), part(1))
    }

    #[inline]
    fn reversed(mut self) -> Self {
        self.0.reverse();
        self
    }
}
