//! The types that a stored array can have, by NumPy's names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// Each type's name, NumPy's letter for its kind, and its bytes, in the enum's order.
const TYPES: [(Dtype, &str, char, usize); 14] = [
    (Dtype::Bool, "bool", 'b', 1),
    (Dtype::Int8, "int8", 'i', 1),
    (Dtype::Int16, "int16", 'i', 2),
    (Dtype::Int32, "int32", 'i', 4),
    (Dtype::Int64, "int64", 'i', 8),
    (Dtype::Uint8, "uint8", 'u', 1),
    (Dtype::Uint16, "uint16", 'u', 2),
    (Dtype::Uint32, "uint32", 'u', 4),
    (Dtype::Uint64, "uint64", 'u', 8),
    (Dtype::Float16, "float16", 'f', 2),
    (Dtype::Float32, "float32", 'f', 4),
    (Dtype::Float64, "float64", 'f', 8),
    (Dtype::Complex64, "complex64", 'c', 8),
    (Dtype::Complex128, "complex128", 'c', 16),
];

impl Dtype {
    pub fn of(domain: Domain, precision: Precision) -> Self {
        match (domain, precision) {
            (Domain::Real, Precision::Single) => Self::Float32,
            (Domain::Real, Precision::Double) => Self::Float64,
            (Domain::Complex, Precision::Single) => Self::Complex64,
            (Domain::Complex, Precision::Double) => Self::Complex128,
        }
    }

    /// The type with NumPy's letter `kind` and this size, if there is one.
    pub(in crate::store) fn sized(kind: char, bytes: usize) -> Option<Self> {
        TYPES.iter().find(|row| (row.2, row.3) == (kind, bytes)).map(|row| row.0)
    }

    /// NumPy's letter: `b`, `i`, `u`, `f` or `c`.
    pub(in crate::store) fn kind(self) -> char {
        TYPES[self as usize].2
    }

    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        TYPES[self as usize].3
    }

    pub fn domain(self) -> Domain {
        if self.kind() == 'c' { Domain::Complex } else { Domain::Real }
    }

    /// The precision in which SciPy transforms this type.
    pub fn precision(self) -> Precision {
        match self {
            Self::Float16 | Self::Float32 | Self::Complex64 => Precision::Single,
            _ => Precision::Double,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(TYPES[*self as usize].1)
    }
}

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        TYPES.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0).ok_or_else(|| {
            Error::invalid(format!("'{name}' is not a type"))
                .with_help("use NumPy's names: float32, float64, complex64 or complex128")
        })
    }
}
