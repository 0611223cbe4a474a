//! The spectrum along one axis, of which only the frequencies near zero are stored.
//!
//! ```text
//! transform  | 0 1 .. reach |     dropped     | -reach .. -1 |
//! stored     | 0 1 .. reach | -reach .. -1 |
//! ```

use crate::geometry::Domain;
use crate::program::{Core, LineOp, Side};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frequencies {
    /// The transform's length.
    pub length: usize,
    pub stored: usize,
    /// The negative frequencies are left out, because the values are real.
    pub is_half: bool,
}

impl Frequencies {
    /// Those of a transform of `length` that are at most `reach` in size.
    pub fn within(reach: usize, length: usize, is_half: bool) -> Self {
        let reach = reach.min(length / 2);
        Self { length, stored: if is_half { reach + 1 } else { length.min(2 * reach + 1) }, is_half }
    }

    pub fn all(length: usize, is_half: bool) -> Self {
        Self::within(length, length, is_half)
    }

    /// The stored index of the first negative frequency.
    #[inline]
    pub fn first_negative(&self) -> usize {
        if self.is_half { self.stored } else { self.stored.div_ceil(2) }
    }

    /// The frequency at a stored index, in cycles per length.
    #[inline]
    pub fn at(&self, index: usize) -> f64 {
        if index < self.first_negative() { index as f64 } else { -((self.stored - index) as f64) }
    }

    fn side(&self) -> Side {
        let (rising, negative) = (self.first_negative(), self.stored - self.first_negative());
        if self.stored == self.length {
            return Side::plain(self.length, self.length, Domain::Complex);
        }
        Side::of_runs(self.stored, Domain::Complex, [(0, 0, rising), (rising, self.length - negative, negative)])
    }

    /// The unscaled transform of `len` values, which are cropped or padded to the length.
    pub fn forward(&self, len: usize, domain: Domain) -> LineOp {
        let core = if self.is_half { Core::RealToHalf } else { Core::Forward };
        LineOp {
            core,
            length: self.length,
            scale: 1.0,
            input: Side::plain(len, self.length, domain),
            output: self.side(),
        }
    }

    /// The inverse transform, of whose result the values in `kept` are stored.
    pub fn backward(&self, kept: std::ops::Range<usize>) -> LineOp {
        let (core, domain) =
            if self.is_half { (Core::HalfToReal, Domain::Real) } else { (Core::Backward, Domain::Complex) };
        let output = Side::of_runs(kept.len(), domain, [(0, kept.start, kept.len())]);
        LineOp { core, length: self.length, scale: (self.length as f64).recip(), input: self.side(), output }
    }
}
