//! Two vectors as one of twice the width.

use super::Vector;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Twice<V>(V, V);

macro_rules! half_by_half {
    ($($method:ident($($other:ident),*)),*; $($shuffle:ident),*) => {
        $(#[inline(always)]
        fn $method(self, $($other: Self),*) -> Self {
            Self(self.0.$method($($other.0),*), self.1.$method($($other.1),*))
        })*
        $(#[inline(always)]
        fn $shuffle(self, other: Self) -> (Self, Self) {
            let (low, high) = (self.0.$shuffle(other.0), self.1.$shuffle(other.1));
            (Self(low.0, high.0), Self(low.1, high.1))
        })*
    };
}

impl<V: Vector> Vector for Twice<V> {
    type Scalar = V::Scalar;
    const LANES: usize = 2 * V::LANES;
    const SEGMENT: usize = V::SEGMENT;
    /// Half as many, and one more: a splat takes a single register.
    const REGISTERS: usize = V::REGISTERS / 2 + 1;

    #[inline(always)]
    unsafe fn compiled(work: impl FnOnce()) {
        // SAFETY: here and below, the caller's promise holds for each half.
        unsafe { V::compiled(work) }
    }

    #[inline(always)]
    unsafe fn splat(value: V::Scalar) -> Self {
        // SAFETY: as above.
        unsafe { Self(V::splat(value), V::splat(value)) }
    }

    half_by_half!(add(b), sub(b), mul(b), add_product(a, b), sub_product(a, b); zip, unzip);

    #[inline(always)]
    fn reversed(self) -> Self {
        Self(self.1.reversed(), self.0.reversed())
    }
}
