//! Which part of an array a rank holds, and the wavenumbers of a spectrum's entries.

use std::f64::consts::TAU;
use std::fmt;
use std::ops::Range;

use ndarray::Array1;

use crate::geometry::View;
use crate::plan;
use crate::program::{Core, LineOp, Transform};

/// Which box of a distributed array this rank holds. A rank's box may be empty.
#[derive(Clone)]
pub struct Layout {
    #[doc(hidden)]
    pub global: plan::Distribution,
    #[doc(hidden)]
    pub view: View,
    /// A fingerprint of all ranks' boxes, if they are the caller's; else 0.
    #[doc(hidden)]
    pub boxes: u64,
    #[doc(hidden)]
    pub is_spectrum: bool,
    /// The transforms that made the array. A truncated spectrum is none of SciPy's, and has none.
    #[doc(hidden)]
    pub transforms: Vec<Transform>,
}

impl Layout {
    /// The shape of the whole array.
    pub fn shape(&self) -> &[usize] {
        &self.global.shape
    }

    /// The global index of this rank's first value.
    pub fn start(&self) -> &[usize] {
        &self.view.region.start
    }

    /// The shape of this rank's box.
    pub fn local_shape(&self) -> &[usize] {
        &self.view.region.shape
    }

    /// This rank's box, as [`Spec::spectrum_box`](super::Spec::spectrum_box) takes one.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        (0..self.shape().len()).map(|axis| self.range(axis)).collect()
    }

    /// The global indices that this rank holds along an axis. Panics if there is no such axis.
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.view.region.range(axis)
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout")
            .field("shape", &self.shape())
            .field("start", &self.start())
            .field("local_shape", &self.local_shape())
            .finish()
    }
}

/// The angular wavenumbers along one axis of a spectrum, from `Plan::wavenumbers`.
#[derive(Clone, Debug)]
pub struct Wavenumbers {
    step: f64,
    /// What entry 0 counts as.
    first: f64,
    /// Entries from this one on stand lower by the number of entries.
    wrap: usize,
    len: usize,
    local: Range<usize>,
}

impl Wavenumbers {
    pub(super) fn new(line: &LineOp, is_centred: bool, spacing: f64, local: Range<usize>) -> Self {
        let (n, period) = (line.output.len, line.core.period(line.length));
        let (first, wrap) = match line.core {
            Core::Forward if is_centred => (-((n / 2) as f64), n),
            Core::Forward => (0.0, n.div_ceil(2)),
            Core::Cosine(3 | 4) | Core::Sine(3 | 4) => (0.5, n),
            Core::Sine(_) => (1.0, n),
            _ => (0.0, n),
        };
        Self { step: TAU / (period as f64 * spacing), first, wrap, len: n, local }
    }

    /// The wavenumber at a global index.
    #[inline]
    pub fn at(&self, index: usize) -> f64 {
        (index as f64 + self.first - if index < self.wrap { 0.0 } else { self.len as f64 }) * self.step
    }

    /// The wavenumbers of this rank's part of the axis.
    pub fn local(&self) -> Array1<f64> {
        self.local.clone().map(|index| self.at(index)).collect()
    }
}
