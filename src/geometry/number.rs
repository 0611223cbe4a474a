//! The kinds of number that are computed with, and sizes as people read them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whether a value is one real number or two, the real part first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Domain {
    Real,
    Complex,
}

impl Domain {
    /// Reals in one value.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Real => 1,
            Self::Complex => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    /// Bytes in one real number.
    pub fn bytes(self) -> usize {
        match self {
            Self::Single => 4,
            Self::Double => 8,
        }
    }
}

/// A size that prints as `19.1 GiB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog2() as usize / 10;
        match power.checked_sub(1) {
            None => write!(f, "{} B", self.0),
            Some(unit) => {
                let amount = self.0 as f64 / (1usize << (10 * power)) as f64;
                write!(f, "{amount:.1} {}", ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit])
            }
        }
    }
}
