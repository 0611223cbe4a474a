//! Bluestein's method: a DFT of any length as a convolution with a chirp, at a length that factors well.

use num_complex::{Complex, Complex64};

use super::dft::{Dft, DftInput};
use super::general::reference_dft;
use super::prefetcher::Prefetcher;
use super::roots::{next_fast_length, root_of_unity, rounded};
use super::stages::Rows;
use crate::memory::Real;
use crate::simd::{Pair, Vector};

/// The length of the convolution.
pub fn padded_length(len: usize) -> usize {
    8 * next_fast_length((2 * len - 1).div_ceil(8))
}

pub struct Chirp<T> {
    chirp: Vec<Complex<T>>,
    /// The transform of the chirp's conjugate, over the padded length.
    filter: Vec<Complex<T>>,
    dft: Dft<T>,
    /// Bytes to the rows that the two DFTs read. The row after the line's last stands for all of its zeros.
    there: Vec<usize>,
    back: Vec<usize>,
}

impl<T: Real> Chirp<T> {
    pub fn new(len: usize, backward: bool, pair_bytes: usize) -> Self {
        let padded = padded_length(len);
        let chirp = |k: usize| root_of_unity(if backward { 2 * len - k * k % (2 * len) } else { k * k }, 2 * len);
        let mut filter = vec![Complex64::ZERO; padded];
        for k in 0..len {
            filter[k] = chirp(k).conj();
            filter[(padded - k) % padded] = filter[k];
        }
        reference_dft(&mut filter, -1);
        let dft = Dft::new(padded);
        Self {
            chirp: (0..len).map(chirp).map(rounded).collect(),
            filter: filter.iter().map(|value| rounded(value / padded as f64)).collect(),
            there: dft.read_order(false).iter().map(|&index| len.min(index as usize) * pair_bytes).collect(),
            back: dft.read_order(true).iter().map(|&index| index as usize * pair_bytes).collect(),
            dft,
        }
    }

    /// An upper bound on the bytes that one of length `len` holds, and takes while it is made.
    pub fn bytes(len: usize) -> usize {
        6 * padded_length(len) * size_of::<Complex64>() + Dft::<T>::bytes(0) + (16 << 10)
    }

    pub fn work(&self) -> usize {
        2 * self.dft.work()
    }

    /// Transforms the start of `line` in place.
    ///
    /// # Safety
    /// The processor has `V`. Both tiles have the padded length.
    pub unsafe fn run<V: Vector<Scalar = T>>(
        &self,
        line: *mut Pair<V>,
        work: *mut Pair<V>,
        prefetcher: &mut Prefetcher,
    ) {
        let source = |tile: *mut Pair<V>, rows: &[usize]| DftInput::Tile(Rows::new(tile, rows, &[0]));
        // SAFETY: the caller's promise.
        unsafe {
            multiply(line, &self.chirp);
            line.add(self.chirp.len()).write_bytes(0, 1);
            self.dft.read(&source(line, &self.there), (work, 1), prefetcher);
            multiply(work, &self.filter);
            self.dft.read(&source(work, &self.back), (line, 1), prefetcher);
            multiply(line, &self.chirp);
        }
    }
}

unsafe fn multiply<V: Vector>(tile: *mut Pair<V>, factors: &[Complex<V::Scalar>]) {
    // SAFETY: the caller has `V`, and a row for each factor.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                for row in 0..factors.len() {
                    *tile.add(row) = (*tile.add(row)).times(factors[row]);
                }
            },
        )
    }
}
