//! A complex number in each lane, as a vector of real parts and one of imaginary parts.

use std::ops::{Add, Mul, Neg, Sub};

use num_complex::Complex;

use super::{Portable, Vector};
use crate::geometry::Real;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair<V> {
    pub re: V,
    pub im: V,
}

impl<V: Vector> Pair<V> {
    /// Neighbouring complex values, each in the lane that [`place`](super::place) gives it.
    ///
    /// # Safety
    /// Here and in `store`, as for [`Vector::load`], with twice as many reals.
    #[inline(always)]
    pub unsafe fn load(from: *const V::Scalar) -> Self {
        // SAFETY: the caller's promise.
        let (re, im) = unsafe { V::load(from).unzip(V::load(from.add(V::LANES))) };
        Self { re, im }
    }

    #[inline(always)]
    pub unsafe fn store(self, to: *mut V::Scalar) {
        let (first, second) = self.re.zip(self.im);
        // SAFETY: the caller's promise.
        unsafe {
            first.store(to);
            second.store(to.add(V::LANES));
        }
    }

    /// # Safety
    /// As for [`Vector::splat`].
    #[inline(always)]
    pub unsafe fn zero() -> Self {
        // SAFETY: the caller's promise.
        Self::real(unsafe { V::splat(Default::default()) })
    }

    #[inline(always)]
    pub fn real(re: V) -> Self {
        Self { re, im: re.filled(Default::default()) }
    }

    #[inline(always)]
    pub fn constant(self, value: f64) -> V {
        // SAFETY: `self` exists.
        unsafe { V::constant(value) }
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: self.constant(0.0).sub(self.im) }
    }

    #[inline(always)]
    pub fn reversed(self) -> Self {
        Self { re: self.re.reversed(), im: self.im.reversed() }
    }

    #[inline(always)]
    pub fn scaled(self, factor: V) -> Self {
        Self { re: self.re.mul(factor), im: self.im.mul(factor) }
    }

    /// self + factor × other
    #[inline(always)]
    pub fn add_scaled(self, other: Self, factor: V) -> Self {
        Self { re: self.re.add_product(other.re, factor), im: self.im.add_product(other.im, factor) }
    }

    /// self − factor × other
    #[inline(always)]
    pub fn sub_scaled(self, other: Self, factor: V) -> Self {
        Self { re: self.re.sub_product(other.re, factor), im: self.im.sub_product(other.im, factor) }
    }

    /// self + i × other
    #[inline(always)]
    pub fn add_turned(self, other: Self) -> Self {
        Self { re: self.re.sub(other.im), im: self.im.add(other.re) }
    }

    /// self − i × other
    #[inline(always)]
    pub fn sub_turned(self, other: Self) -> Self {
        Self { re: self.re.add(other.im), im: self.im.sub(other.re) }
    }

    #[inline(always)]
    pub fn filled(self, value: Complex<V::Scalar>) -> Self {
        Self { re: self.re.filled(value.re), im: self.re.filled(value.im) }
    }

    #[inline(always)]
    pub fn times(self, factor: Complex<V::Scalar>) -> Self {
        self * self.filled(factor)
    }
}

impl<T: Real> Pair<Portable<T, 1>> {
    /// Complex values as pairs of one lane.
    pub fn of_values(values: &mut [Complex<T>]) -> &mut [Self] {
        // SAFETY: both are a real part and then an imaginary part, aligned as `T` is.
        unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
    }
}

impl<V: Vector> Add for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re.add(other.re), im: self.im.add(other.im) }
    }
}

impl<V: Vector> Sub for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re.sub(other.re), im: self.im.sub(other.im) }
    }
}

impl<V: Vector> Neg for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::real(self.constant(0.0)) - self
    }
}

impl<V: Vector> Mul for Pair<V> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul(other.re).sub_product(self.im, other.im),
            im: self.im.mul(other.re).add_product(self.re, other.im),
        }
    }
}
