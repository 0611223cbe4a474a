//! How one stored value is laid out.

use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::store::Dtype;

/// The largest record, padding included, that may hold a complex value.
const LARGEST_RECORD: usize = 4096;

/// The names of the real and the imaginary member, in lower case.
const MEMBER_NAMES: [[&str; 2]; 5] =
    [["r", "i"], ["real", "imag"], ["re", "im"], ["real", "imaginary"], ["re_", "im_"]];

/// One real number within a stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub dtype: Dtype,
    pub big_endian: bool,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub bytes: usize,
    pub real: Part,
    pub imaginary: Option<Part>,
}

impl Element {
    /// A value with no padding.
    pub fn plain(dtype: Dtype, big_endian: bool) -> Self {
        match dtype.domain() {
            Domain::Real => Self { bytes: dtype.bytes(), real: Part { dtype, big_endian, offset: 0 }, imaginary: None },
            Domain::Complex => Self::plain(Dtype::of(Domain::Real, dtype.precision()), big_endian).doubled(),
        }
    }

    /// A value as this machine computes with it.
    pub fn native(dtype: Dtype) -> Self {
        Self::plain(dtype, cfg!(target_endian = "big"))
    }

    /// The complex value made of two of these real ones in a row.
    pub fn doubled(self) -> Self {
        let imaginary = Part { offset: self.real.offset + self.bytes, ..self.real };
        Self { bytes: 2 * self.bytes, real: self.real, imaginary: Some(imaginary) }
    }

    /// The complex value in a record of `bytes`. A member that is no real number has no part.
    pub fn from_members(members: &[(String, Option<Part>)], bytes: usize) -> Result<Self> {
        let named = |name: &str| members.iter().find(|member| member.0.eq_ignore_ascii_case(name))?.1;
        let parts = MEMBER_NAMES.iter().find_map(|[real, imaginary]| named(real).zip(named(imaginary)));
        let (Some((real, imaginary)), 2) = (parts, members.len()) else {
            let names: Vec<_> = members.iter().take(8).map(|member| member.0.as_str()).collect();
            return Err(Error::invalid(format!(
                "it is not a plain array: it holds compound records with the members {}",
                names.join(", ")
            ))
            .with_help("save the numbers as an array; a complex one has the members r, i or real, imag or re, im"));
        };
        if bytes > LARGEST_RECORD || [real, imaginary].iter().any(|part| part.offset + part.dtype.bytes() > bytes) {
            return Err(Error::invalid(format!(
                "its records of {bytes} bytes are too short for their members, or past the limit of {LARGEST_RECORD}"
            )));
        }
        Ok(Self { bytes, real, imaginary: Some(imaginary) })
    }

    pub fn domain(&self) -> Domain {
        if self.imaginary.is_some() { Domain::Complex } else { Domain::Real }
    }

    /// The narrowest type that SciPy would keep these values in.
    pub fn dtype(&self) -> Dtype {
        self.imaginary.map_or(self.real.dtype, |imaginary| complex_of(self.real.dtype, imaginary.dtype))
    }
}

/// The complex type that holds parts of these two types.
pub fn complex_of(real: Dtype, imaginary: Dtype) -> Dtype {
    let single = [real, imaginary].iter().all(|part| part.precision() == Precision::Single);
    if single { Dtype::Complex64 } else { Dtype::Complex128 }
}
