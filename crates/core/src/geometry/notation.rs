//! Axes, shapes and boxes as the caller's language writes them, for messages.

use super::{Dims, Region};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// Ours, which is also that of C, Rust and NumPy: from 0, and a range stops before its end.
    #[default]
    C,
    /// The last axis comes first, all counts from 1, and a range includes its end.
    Fortran,
}

impl Notation {
    pub fn axis(self, axis: usize, ndim: usize) -> usize {
        match self {
            Self::C => axis,
            Self::Fortran => ndim - axis,
        }
    }

    pub fn shape(self, shape: &Dims) -> Dims {
        match self {
            Self::C => *shape,
            Self::Fortran => shape.iter().rev().copied().collect(),
        }
    }

    pub fn index(self, index: &Dims) -> Dims {
        match self {
            Self::C => *index,
            Self::Fortran => index.iter().rev().map(|at| at + 1).collect(),
        }
    }

    pub fn region(self, region: &Region) -> String {
        let bounds = |axis: usize| format!("{}:{}", region.start[axis] + 1, region.range(axis).end);
        match self {
            Self::C => region.to_string(),
            Self::Fortran => format!("({})", (0..region.ndim()).rev().map(bounds).collect::<Vec<_>>().join(", ")),
        }
    }
}
