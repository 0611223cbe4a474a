//! Non-uniform FFTs of types 1 and 2, by the method of Barnett, Magland and af Klinteberg (2019).
//!
//! ```text
//! type 1:  values --route, spread--> fine grid --add halos, FFT, crop--> divide by the window's transform --> modes
//! type 2:  the adjoint of each step, in reverse
//! ```
//!
//! A group of ranks shares one fine grid, in slabs along axis 0. A few transforms of a stack go through it at once.

mod check;
mod design;
mod executor;
mod halo;
mod lanes;
mod route;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use check::NufftCheck;
pub use design::{Design, Tolerance};
pub use executor::NufftExecutor;

/// The sign in a non-uniform transform's exponent, exp(±i k·x).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Sign {
    /// exp(+i k·x), which is usual for type 1.
    Plus,
    /// exp(−i k·x), which is usual for type 2.
    Minus,
}

/// The two types of transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NufftDirection {
    /// Type 1.
    ToModes,
    /// Type 2.
    ToPoints,
}

impl NufftDirection {
    /// The sign that is computed. The other one conjugates what goes in and what comes out.
    pub fn usual_sign(self) -> Sign {
        match self {
            Self::ToModes => Sign::Plus,
            Self::ToPoints => Sign::Minus,
        }
    }
}
