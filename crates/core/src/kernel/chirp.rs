//! Bluestein's method: a DFT of any length as a convolution with a chirp, at a length that factors well.

use num_complex::{Complex, Complex64};

use super::dft::{Dft, DftInput};
use super::general::reference_dft;
use super::prefetcher::Prefetcher;
use super::roots::{next_fast_length, root_of_unity, rounded};
use super::stages::{ABSENT, Rows};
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
    there: Vec<u32>,
    back: Vec<u32>,
}

impl<T: Real> Chirp<T> {
    pub fn new(len: usize, backward: bool) -> Self {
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
            there: dft.order(false).into_iter().map(|index| if index < len as u32 { index } else { ABSENT }).collect(),
            back: dft.order(true),
            dft,
        }
    }

    /// An upper bound on the bytes that one of length `len` holds, and takes while it is made.
    pub fn bytes(len: usize) -> usize {
        5 * padded_length(len) * size_of::<Complex64>() + Dft::<T>::bytes(0) + (16 << 10)
    }

    pub fn work(&self) -> usize {
        2 * self.dft.work()
    }

    /// Transforms the start of `line` in place.
    ///
    /// # Safety
    /// The processor has `V`. Both tiles have the padded length, and `zeros` is a pair of zeros.
    pub unsafe fn run<V: Vector<Scalar = T>>(
        &self,
        line: *mut Pair<V>,
        work: *mut Pair<V>,
        zeros: *mut T,
        prefetcher: &mut Prefetcher,
    ) {
        let source = |tile: *mut Pair<V>, slots: &[u32]| {
            DftInput::Tile(Rows {
                first: tile.cast(),
                slots: slots.as_ptr(),
                stride: 2 * V::LANES,
                gap: 0,
                spare: zeros,
                leading: 0,
            })
        };
        // SAFETY: the caller's promise.
        unsafe {
            multiply(line, &self.chirp);
            self.dft.run(&source(line, &self.there), (work, 0), None, prefetcher);
            multiply(work, &self.filter);
            self.dft.run(&source(work, &self.back), (line, 0), None, prefetcher);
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
