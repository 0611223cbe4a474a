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

/// Whether the type is big-endian, and its code without the byte order.
pub fn split_order(code: &str) -> (bool, &str) {
    let big_endian = code.starts_with(['>', '!']) || (cfg!(target_endian = "big") && !code.starts_with('<'));
    (big_endian, code.strip_prefix(['<', '>', '!', '=', '|']).unwrap_or(code))
}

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

    /// The type that NumPy writes as `>f4` or `float32`, and whether it is big-endian.
    pub(in crate::store) fn of_code(descr: &str) -> Result<(Self, bool)> {
        let (big_endian, code) = split_order(descr);
        let code = match code {
            "?" => "b1",
            "b" => "i1",
            "B" => "u1",
            "h" => "i2",
            "H" => "u2",
            "i" => "i4",
            "I" => "u4",
            "q" => "i8",
            "Q" => "u8",
            "e" => "f2",
            "f" => "f4",
            "d" => "f8",
            "F" => "c8",
            "D" => "c16",
            code => code,
        };
        let mut letters = code.chars();
        let kind = letters.next().unwrap_or_default();
        let sized = letters.as_str().parse().ok().and_then(|bytes| Self::sized(kind, bytes));
        if let Some(dtype) = sized.or(code.parse().ok()) {
            return Ok((dtype, big_endian));
        }
        let what = match kind {
            'O' => "pickled Python objects, not numbers".to_owned(),
            'S' | 'U' | 'a' => "strings, not numbers".to_owned(),
            'M' | 'm' => "dates or durations, not numbers".to_owned(),
            'f' | 'c' if matches!(code, "f12" | "f16" | "c24" | "c32") => {
                "long doubles, whose layout depends on the machine that wrote them".to_owned()
            }
            _ => format!("values of the unknown type '{}'", descr.escape_debug()),
        };
        Err(Error::invalid(format!("it holds {what}")))
    }

    /// The narrowest type for the values of all these, as NumPy promotes them; but only like ones give 64-bit integers.
    pub(in crate::store) fn common(dtypes: &[Self]) -> Self {
        use Dtype::*;
        if dtypes.iter().all(|&dtype| dtype == dtypes[0]) {
            return dtypes[0];
        }
        let wider = [Uint8, Int8, Uint16, Int16, Uint32, Int32, Float16, Float32, Float64, Complex64];
        wider.into_iter().find(|wide| dtypes.iter().all(|&dtype| wide.holds(dtype))).unwrap_or(Complex128)
    }

    fn holds(self, other: Self) -> bool {
        match (self.kind(), other.kind()) {
            (_, 'b') => true,
            (own, others) if own == others => self.bytes() >= other.bytes(),
            ('i', 'u') | ('f', 'i' | 'u') => self.bytes() > other.bytes() || self == Self::Float64,
            ('c', _) => Self::of(Domain::Real, self.precision()).holds(other),
            _ => false,
        }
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
