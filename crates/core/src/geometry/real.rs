//! The two precisions.

use super::Precision;

/// `f32` or `f64`. The trait is sealed.
pub trait Real: Sealed + num_traits::Float + Default + std::fmt::Display + std::iter::Sum + Into<f64> {}

/// What the crate needs of a real number, out of its users' reach.
pub trait Sealed: rustfft::FftNum + bytemuck::Pod + num_traits::NumAssign {
    #[doc(hidden)]
    const PRECISION: Precision;

    /// The nearest number of this precision.
    #[doc(hidden)]
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {}
impl Real for f64 {}

impl Sealed for f32 {
    const PRECISION: Precision = Precision::Single;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Sealed for f64 {
    const PRECISION: Precision = Precision::Double;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }
}
