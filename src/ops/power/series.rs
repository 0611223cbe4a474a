//! The power spectrum of a long series. A row is one frequency and its mirror image, so the sums would be larger than
//! the field. The job writes δ to a file instead, from which the rows are read a window at a time. Of
//! several fields, or of a cross spectrum, the file holds each mode's mean power in place of δ.

use super::bins::Binning;
use super::modes::{AxisMode, ModeTable, square};
use super::{BoxAxis, SUMS_PER_ROW, Shells};
use crate::error::Result;
use crate::geometry::{Domain, Region, View};
use crate::memory::{Block, Pool, Real};
use crate::program::{Core, LineOp, Side};
use crate::store::Source;

/// The rows whose sums are held at once.
const WINDOW_ROWS: usize = 1 << 16;
/// The exponents that a double can have.
const EXPONENTS: usize = 1 << 11;

#[derive(Clone, Debug)]
pub struct Series {
    shells: Shells,
    dimension: BoxAxis,
}

impl Series {
    /// For the levels: of |δ|², and of the number of modes whose |δ|² has each exponent.
    pub const SUMS: usize = 1 + EXPONENTS;
    /// What reading the rows takes.
    pub const BYTES: usize = WINDOW_ROWS * ((SUMS_PER_ROW + 2) * size_of::<f64>() + size_of::<AxisMode>()) + (1 << 20);

    /// None if the box has several dimensions, or few rows.
    pub fn of(shells: &Shells) -> Option<Self> {
        match (&shells.dimensions[..], &shells.binning) {
            (&[dimension], &Binning::Whole { count, .. }) if count > WINDOW_ROWS => {
                Some(Self { shells: shells.clone(), dimension })
            }
            _ => None,
        }
    }

    pub fn holds_powers(&self) -> bool {
        self.shells.is_cross || self.shells.fields > 1
    }

    /// The ops that take the mean over the fields: the first entry of a DCT is twice its line's sum.
    pub fn means(&self) -> impl Iterator<Item = (usize, LineOp)> {
        let others = self.shells.stored.iter().copied().enumerate().rev();
        others.filter(|&(axis, len)| axis != self.dimension.axis && len > 1).map(|(axis, len)| {
            let (scale, output) = (0.5 / len as f64, Side::plain(1, len, Domain::Complex));
            (axis, LineOp { scale, output, ..LineOp::plain(Core::Cosine(2), len, Domain::Complex) })
        })
    }

    /// Adds a block of δ to the sums for the levels.
    pub fn measure<T: Real>(&self, block: &Block<'_, T>, sums: &mut [f64]) {
        let (frequencies, last) = (self.dimension.frequencies, self.shells.rows() as f64);
        block.for_each_row(|at, values| {
            for (&value, index) in values.as_chunks().0.iter().zip(at[self.dimension.axis]..) {
                if (1.0..=last).contains(&frequencies.at(index).abs()) {
                    let square = square(value);
                    sums[0] += square;
                    sums[1 + (square.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as usize % EXPONENTS] += 1.0;
                }
            }
        });
    }

    /// The root mean square of δ in all rows, and about the least |δ|.
    pub fn levels(sums: &[f64]) -> [Option<f64>; 2] {
        let (squares, counts) = (sums[0], &sums[1..]);
        let least_exponent = counts.iter().position(|&count| count > 0.0);
        let least = least_exponent.map(|exponent| f64::from_bits((exponent as u64) << (f64::MANTISSA_DIGITS - 1)));
        [Some((squares / counts.iter().sum::<f64>()).sqrt()), least.map(f64::sqrt)]
    }

    /// Shows the sums of one window of rows after another, given the file of δ.
    pub fn for_each_window(&self, delta: &Source, visit: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<()> {
        let (frequencies, pool) = (self.dimension.frequencies, Pool::new(1)?);
        let mut reals = vec![0f64; 2 * WINDOW_ROWS];
        for first in (1..=self.shells.rows()).step_by(WINDOW_ROWS) {
            let last = self.shells.rows().min(first + WINDOW_ROWS - 1);
            let mirrored = (!frequencies.is_half).then(|| frequencies.stored - last..frequencies.stored - first + 1);
            let mut sums = vec![0.0; SUMS_PER_ROW * (last + 1 - first)];
            for range in std::iter::once(first..last + 1).chain(mirrored) {
                let region = Region::whole(delta.shape()).with(self.dimension.axis, range);
                let mut block = Block::new(&mut reals, View::packed(&region, Domain::Complex));
                delta.read(&mut block, &pool)?;
                let modes = ModeTable::new(&self.shells, &region, Binning::Whole { first, count: last + 1 - first });
                modes.add(&block, |value| if self.holds_powers() { value[0] } else { square(value) }, &mut sums);
            }
            visit(&sums)?;
        }
        Ok(())
    }
}
