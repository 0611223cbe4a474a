//! The types of values, and the caller's own arrays of them.

use ndarray::{ArrayRef, Dimension};
use num_complex::Complex;

use crate::geometry::{Domain, Precision};
use crate::library::Lent;

/// The type of an array's values: `f32`, `f64`, or a `Complex` of either. The trait is sealed.
pub trait Value: sealed::Sealed {}

mod sealed {
    pub trait Sealed: Copy {
        const DOMAIN: super::Domain;
        const PRECISION: super::Precision;
    }
}

macro_rules! values {
    ($($type:ty: $domain:ident $precision:ident),*) => {$(
        impl Value for $type {}
        impl sealed::Sealed for $type {
            const DOMAIN: Domain = Domain::$domain;
            const PRECISION: Precision = Precision::$precision;
        }
    )*};
}
values!(f32: Real Single, f64: Real Double, Complex<f32>: Complex Single, Complex<f64>: Complex Double);

fn lent_at<V: Value, D: Dimension>(first: *mut V, array: &ArrayRef<V, D>) -> Lent {
    let strides = array.strides().iter().map(|stride| stride * size_of::<V>() as isize);
    Lent::new(first.cast(), (V::DOMAIN, V::PRECISION), array.shape(), strides)
}

pub fn lent<V: Value, D: Dimension>(array: &ArrayRef<V, D>) -> Lent {
    lent_at(array.as_ptr().cast_mut(), array)
}

pub fn lent_mut<V: Value, D: Dimension>(array: &mut ArrayRef<V, D>) -> Lent {
    lent_at(array.as_mut_ptr(), array)
}
