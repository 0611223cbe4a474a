//! The kinds of number that are computed with, and sizes as people read them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Whether a value is one real number or two, the real part first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[doc(hidden)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[doc(hidden)]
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

/// Reads `4GiB` or `4G` (powers of 1024), `500MB` (powers of 1000) or plain bytes, in any letter case.
impl std::str::FromStr for Bytes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let amount = text.trim_end_matches(char::is_alphabetic);
        let unit = &text[amount.len()..];
        let factor = match (unit.chars().next().and_then(|prefix| "kmgtp".find(prefix)), unit.get(1..)) {
            (None, _) if matches!(unit, "" | "b") => 1.0,
            (Some(power), Some("" | "i" | "ib")) => 1024f64.powi(power as i32 + 1),
            (Some(power), Some("b")) => 1000f64.powi(power as i32 + 1),
            _ => f64::NAN,
        };
        let bytes = amount.trim_end().parse::<f64>().map(|amount| (amount * factor).round()).ok();
        let bytes = bytes.filter(|bytes| (1.0..=(1u64 << 62) as f64).contains(bytes));
        bytes.map(|bytes| Self(bytes as usize)).ok_or("expected a size such as 4GiB or 500MB")
    }
}
