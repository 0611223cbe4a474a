//! What a transform makes of an axis: which frequency each entry has, and how it is scaled.

use crate::error::Result;
use crate::geometry::Dims;
use crate::program::{Family, Norm, Transform};

/// One transform, with its defaults settled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub family: Family,
    pub inverse: bool,
    /// In the order listed, so a real transform's half axis is the last.
    pub axes: Vec<usize>,
    pub lengths: Vec<usize>,
    pub norm: Norm,
    pub shift: bool,
}

/// How the entries of an axis are stored: as the transform gives them but rolled, and perhaps backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// The transform's own index of the entry that is stored first.
    pub first: usize,
    pub is_reversed: bool,
}

/// What made a spectrum, from the earliest to the latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// A transform before the one that the input records.
    Earlier,
    Recorded,
    /// The transform with this number in the present job.
    Job(usize),
}

/// The frequencies along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spectrum {
    /// `Real` on a half axis alone: the other axes of a real transform are `Complex`.
    pub family: Family,
    /// The transform's.
    pub length: usize,
    /// None where only the frequencies are known, and the family is a guess from them.
    pub norm: Option<Norm>,
    pub order: Order,
    pub origin: Origin,
    /// The axis's place in the transform's list.
    pub place: usize,
}

/// The forward command.
pub fn command_of(family: Family) -> &'static str {
    match family {
        Family::Complex => "fft",
        Family::Real => "rfft",
        Family::Cosine(_) => "dct",
        Family::Sine(_) => "dst",
    }
}

impl Record {
    /// Of the transform of an array of this shape.
    pub fn of(transform: &Transform, shape: &Dims) -> Result<Self> {
        let (axes, lengths) = transform.axes_and_lengths(shape)?.into_iter().unzip();
        let &Transform { family, inverse, norm, shift, .. } = transform;
        Ok(Self { family, inverse, axes, lengths, norm, shift })
    }

    /// What the forward transform gives along an axis, if it is one of its own.
    pub fn spectrum(&self, axis: usize) -> Option<Spectrum> {
        let place = self.axes.iter().position(|&listed| listed == axis)?;
        let is_whole = self.family == Family::Real && place + 1 < self.axes.len();
        let (family, length) = (if is_whole { Family::Complex } else { self.family }, self.lengths[place]);
        let order = if self.shift && family == Family::Complex { Order::centred(length) } else { Order::default() };
        Some(Spectrum { family, length, norm: Some(self.norm), order, origin: Origin::Recorded, place })
    }
}

impl Order {
    /// As `fftshift` leaves an axis.
    pub fn centred(len: usize) -> Self {
        Self { first: len.div_ceil(2) % len, is_reversed: false }
    }

    /// The transform's own index of the entry that is stored at `at`.
    pub fn index(self, at: usize, len: usize) -> usize {
        (self.first + if self.is_reversed { len - at } else { at }) % len
    }

    /// The order whose [`index`](Self::index) tells where an axis in this order stores each entry of one in `wanted`.
    pub fn places_of(self, wanted: Self, len: usize) -> Self {
        let ahead = (len + wanted.first - self.first) % len;
        let first = if self.is_reversed { (len - ahead) % len } else { ahead };
        Self { first, is_reversed: self.is_reversed != wanted.is_reversed }
    }
}

impl Spectrum {
    /// The number of entries.
    pub fn len(&self) -> usize {
        if self.family == Family::Real { self.length / 2 + 1 } else { self.length }
    }

    /// The samples in which a frequency of 1 has one cycle.
    pub fn period(&self) -> usize {
        match self.family {
            Family::Complex | Family::Real => self.length,
            Family::Cosine(1) => 2 * (self.length - 1),
            Family::Sine(1) => 2 * (self.length + 1),
            Family::Cosine(_) | Family::Sine(_) => 2 * self.length,
        }
    }

    /// Of the entry that is stored at `at`, in cycles per period.
    pub fn frequency(&self, at: usize) -> f64 {
        let index = self.order.index(at, self.len());
        match self.family {
            Family::Complex if index >= self.length.div_ceil(2) => -((self.length - index) as f64),
            Family::Cosine(3 | 4) | Family::Sine(3 | 4) => index as f64 + 0.5,
            Family::Sine(_) => index as f64 + 1.0,
            _ => index as f64,
        }
    }

    pub fn is_centred(&self) -> bool {
        self.family == Family::Complex && self.order == Order::centred(self.length)
    }

    pub fn is_from_file(&self) -> bool {
        self.origin <= Origin::Recorded
    }

    /// What the forward transform multiplies by under a norm.
    pub fn scale(&self, norm: Norm) -> f64 {
        match norm {
            Norm::Ortho => (self.period() as f64).sqrt().recip(),
            Norm::Forward => (self.period() as f64).recip(),
            _ => 1.0,
        }
    }
}

/// As in `the half spectrum of rfft of length 9`.
impl std::fmt::Display for Spectrum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (command, length) = (command_of(self.family), self.length);
        match self.family {
            Family::Complex => write!(f, "the whole spectrum of length {length}"),
            Family::Real => write!(f, "the half spectrum of rfft of length {length}"),
            Family::Cosine(kind) | Family::Sine(kind) => write!(f, "the {command} of type {kind} and length {length}"),
        }
    }
}
