//! The bins of a power spectrum.

use std::sync::Arc;

/// A wavenumber that is on a bin's lower edge but for rounding is in that bin.
pub const NUDGE: f64 = 1.0 + 8.0 * f64::EPSILON;

/// Wavenumbers are counted in units of the fundamental.
#[derive(Clone, Debug)]
pub enum Binning {
    /// This many, of width 1, from the `first` whole number on.
    Whole {
        first: usize,
        count: usize,
    },
    Between(Arc<[f64]>),
}

impl Binning {
    pub fn count(&self) -> usize {
        match self {
            Self::Whole { count, .. } => *count,
            Self::Between(edges) => edges.len() - 1,
        }
    }

    /// The bin of a wavenumber, or a number past the last. `near` is that of its neighbour, which is most often its own.
    #[inline]
    pub fn of(&self, k: f64, near: usize) -> usize {
        let k = k * NUDGE;
        match self {
            Self::Whole { first, .. } => (k as usize).wrapping_sub(*first),
            Self::Between(edges) if near < edges.len() - 1 && (edges[near]..edges[near + 1]).contains(&k) => near,
            Self::Between(edges) => edges.partition_point(|&edge| edge <= k).wrapping_sub(1),
        }
    }
}
