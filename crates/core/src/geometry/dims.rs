//! One number per axis, kept inline so that running a plan allocates nothing.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The most axes that an array may have.
pub const MAX_DIMS: usize = 16;

/// The most values that an array may have: their bytes, also doubled by padding, then fit in 63 bits.
pub const MAX_VALUES: usize = 1 << 56;

/// A shape, an index or a set of strides.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dims {
    len: usize,
    // Entries past `len` are zero, which the derived traits rely on.
    values: [usize; MAX_DIMS],
}

impl Dims {
    /// Panics past [`MAX_DIMS`]: a user's shape goes through [`checked_shape`].
    pub fn new(values: &[usize]) -> Self {
        values.iter().copied().collect()
    }

    pub fn filled(len: usize, value: usize) -> Self {
        std::iter::repeat_n(value, len).collect()
    }

    /// A copy with one entry replaced.
    pub fn with(mut self, axis: usize, value: usize) -> Self {
        self[axis] = value;
        self
    }

    /// A copy with one entry more, which stands at `axis`.
    pub fn inserted(&self, axis: usize, value: usize) -> Self {
        self[..axis].iter().chain([&value]).chain(&self[axis..]).copied().collect()
    }

    /// A copy with one entry less.
    pub fn without(&self, axis: usize) -> Self {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    pub fn product(&self) -> usize {
        self.iter().product()
    }
}

/// A shape from outside, refused if it is a scalar, empty or past the limits.
pub fn checked_shape(shape: &[usize]) -> Result<Dims> {
    if shape.is_empty() {
        return Err(Error::invalid("a scalar has no axis to transform"));
    }
    if shape.len() > MAX_DIMS {
        return Err(Error::invalid(format!("the array has {} axes, and the limit is {MAX_DIMS}", shape.len())));
    }
    let dims = Dims::new(shape);
    if let Some(axis) = shape.iter().position(|&len| len == 0) {
        return Err(Error::invalid(format!("axis {axis} of shape {dims} is empty")));
    }
    match shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len)) {
        Some(count) if count <= MAX_VALUES => Ok(dims),
        _ => Err(Error::invalid(format!("shape {dims} has more values than the limit of 2^{}", MAX_VALUES.ilog2()))),
    }
}

/// Lengths of 1 or more, written `64x64` or `64,64`.
pub fn parse_lengths(text: &str) -> Result<Vec<usize>> {
    let length = |word: &str| match word.trim().parse::<usize>() {
        Ok(0) => Err(Error::invalid(format!("shape '{text}' has an empty axis"))),
        Ok(length) => Ok(length),
        Err(cause) if *cause.kind() == std::num::IntErrorKind::PosOverflow => {
            Err(Error::invalid(format!("shape '{text}' has a length past the limit")))
        }
        Err(_) => Err(Error::invalid(format!("'{text}' is not a shape")).with_help("write lengths as 64x64 or 64,64")),
    };
    text.split([',', 'x', 'X']).map(length).collect()
}

impl FromIterator<usize> for Dims {
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let mut dims = Self::default();
        for value in values {
            dims.values[dims.len] = value;
            dims.len += 1;
        }
        dims
    }
}

impl Deref for Dims {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.values[..self.len]
    }
}

impl DerefMut for Dims {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.values[..self.len]
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

/// As shapes are typed: `64x128`.
impl fmt::Display for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(axis, len)| write!(f, "{}{len}", if axis > 0 { "x" } else { "" }))
    }
}
