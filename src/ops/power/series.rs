//! The power spectrum of a long series. A row is one frequency and its mirror image, so the sums would be larger than
//! the field. The job writes δ to a file instead, from which the rows are read a window at a time.

use super::{AxisMode, SUMS_PER_ROW, Shells};
use crate::error::Result;
use crate::geometry::{Domain, Region, View};
use crate::memory::{Block, Pool, Real};
use crate::store::Source;

/// The rows whose sums are held at once.
const WINDOW_ROWS: usize = 1 << 16;
/// The exponents that a double can have.
const EXPONENTS: usize = 1 << 11;

#[derive(Clone, Debug)]
pub struct Series {
    shells: Shells,
    axis: usize,
}

impl Series {
    /// For the levels: of |δ|², and of the number of modes whose |δ|² has each exponent.
    pub const SUMS: usize = 1 + EXPONENTS;
    /// What reading the rows takes.
    pub const BYTES: usize = WINDOW_ROWS * ((SUMS_PER_ROW + 2) * size_of::<f64>() + size_of::<AxisMode>()) + (1 << 20);

    /// None if the box has several dimensions, or few rows.
    pub fn of(shells: &Shells) -> Option<Self> {
        let axes: Vec<_> = (0..shells.steps.len()).filter(|&axis| shells.frequencies[axis].length > 1).collect();
        (axes.len() == 1 && shells.rows > WINDOW_ROWS).then(|| Self { shells: shells.clone(), axis: axes[0] })
    }

    /// Adds a block of δ to the sums for the levels.
    pub fn measure<T: Real>(&self, block: &Block<'_, T>, sums: &mut [f64]) {
        let (frequencies, last) = (self.shells.frequencies[self.axis], self.shells.rows as f64);
        block.for_each_row(|at, values| {
            for (&[re, im], index) in values.as_chunks().0.iter().zip(at[self.axis]..) {
                if (1.0..=last).contains(&frequencies.at(index).abs()) {
                    let square = f64::powi(re.into(), 2) + f64::powi(im.into(), 2);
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
        let (frequencies, pool) = (self.shells.frequencies[self.axis], Pool::new(1)?);
        let mut reals = vec![0f64; 2 * WINDOW_ROWS];
        for first in (1..=self.shells.rows).step_by(WINDOW_ROWS) {
            let last = self.shells.rows.min(first + WINDOW_ROWS - 1);
            let mirrored = (!frequencies.is_half).then(|| frequencies.stored - last..frequencies.stored - first + 1);
            let mut sums = vec![0.0; SUMS_PER_ROW * (last + 1 - first)];
            for range in std::iter::once(first..last + 1).chain(mirrored) {
                let region = Region::whole(delta.shape()).with(self.axis, range);
                let mut block = Block::new(&mut reals, View::packed(&region, Domain::Complex));
                delta.read(&mut block, &pool)?;
                self.shells.binning_of(&region, first).add(&block, &mut sums);
            }
            visit(&sums)?;
        }
        Ok(())
    }
}
