//! From stored bytes to numbers: types, byte order, and netCDF's packing.

use half::f16;

use crate::geometry::{Domain, Precision};
use crate::memory::Real;
use crate::store::Dtype;
use crate::store::decode::element::{Element, Part};

/// Numbers pass through doubles on the stack, this many at a time.
const BATCH: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Decoding {
    pub element: Element,
    /// The factor and the offset that give a stored number's value.
    pub scaling: Option<(f64, f64)>,
    /// Stored numbers that stand for no value. They decode to NaN.
    pub missing: Vec<f64>,
    /// So do those below the first of these, and above the second.
    pub valid: Option<(f64, f64)>,
    /// The highest bit of each big-endian integer is inverted first: FITS so keeps the types that it lacks.
    pub flips_sign: bool,
    /// The values count as single precision, whatever the stored type.
    pub is_single: bool,
}

impl Decoding {
    pub fn plain(element: Element) -> Self {
        Self { element, scaling: None, missing: Vec::new(), valid: None, flips_sign: false, is_single: false }
    }

    /// Makes each value `factor` times what it was, plus `offset`.
    pub fn rescale(&mut self, factor: f64, offset: f64) {
        let (old_factor, old_offset) = self.scaling.unwrap_or((1.0, 0.0));
        let scaling = (old_factor * factor, old_offset * factor + offset);
        self.scaling = (scaling != (1.0, 0.0)).then_some(scaling);
    }

    /// One that gives the bits of 64-bit integers as doubles.
    pub fn verbatim(&self) -> Self {
        Self {
            flips_sign: self.flips_sign,
            ..Self::plain(Element::plain(Dtype::Float64, self.element.real.big_endian))
        }
    }

    /// Whether some stored numbers stand for no value.
    pub fn marks_missing(&self) -> bool {
        !self.missing.is_empty() || self.valid.is_some()
    }

    /// The type of the decoded values.
    pub fn dtype(&self) -> Dtype {
        let stored = self.element.dtype();
        match self.scaling {
            _ if self.is_single => Dtype::of(stored.domain(), Precision::Single),
            Some(_) => Dtype::of(stored.domain(), stored.precision()),
            None => stored,
        }
    }

    /// Whether the stored bytes are the values already.
    pub fn is_native<T: Real>(&self) -> bool {
        let native = Element::native(Dtype::of(self.element.domain(), T::PRECISION));
        self.element == native && self.scaling.is_none() && !self.marks_missing() && !self.flips_sign
    }

    /// Whether a finite value may be too large for `T`. Then an infinity in the result stands for such a value
    /// alone, and a stored one decodes to NaN.
    pub fn narrows_to<T: Real>(&self) -> bool {
        T::PRECISION == Precision::Single && (self.dtype().precision() == Precision::Double || self.scaling.is_some())
    }

    /// Decodes all of `stored` into as many values of the element's domain.
    pub fn decode<T: Real>(&self, stored: &[u8], reals: &mut [T]) {
        let Element { bytes, real, imaginary } = self.element;
        match imaginary {
            None => self.decode_part(real, bytes, stored, reals, Domain::Real),
            Some(imaginary)
                if real.offset == 0 && imaginary == (Part { offset: bytes / 2, ..real }) && bytes % 2 == 0 =>
            {
                self.decode_part(real, bytes / 2, stored, reals, Domain::Real);
            }
            Some(imaginary) => {
                self.decode_part(real, bytes, stored, reals, Domain::Complex);
                self.decode_part(imaginary, bytes, stored, &mut reals[1..], Domain::Complex);
            }
        }
    }

    /// Decodes one part of each `step` bytes into the first real of each value of `domain`.
    fn decode_part<T: Real>(&self, part: Part, step: usize, stored: &[u8], reals: &mut [T], domain: Domain) {
        let (mut batch, narrows) = ([0.0; BATCH], self.narrows_to::<T>());
        for (stored, reals) in stored.chunks(BATCH * step).zip(reals.chunks_mut(BATCH * domain.width())) {
            let numbers = &mut batch[..stored.len() / step];
            if self.flips_sign {
                let flipped = &mut [0; BATCH * size_of::<u64>()][..stored.len()];
                flipped.copy_from_slice(stored);
                flipped.iter_mut().step_by(step).for_each(|byte| *byte ^= 0x80);
                load(part, step, flipped, numbers);
            } else {
                load(part, step, stored, numbers);
            }
            self.unpack(numbers, narrows);
            match domain {
                Domain::Real => reals.iter_mut().zip(&*numbers).for_each(|(to, &from)| *to = T::nearest(from)),
                Domain::Complex => reals.chunks_mut(2).zip(&*numbers).for_each(|(to, &from)| to[0] = T::nearest(from)),
            }
        }
    }

    fn unpack(&self, numbers: &mut [f64], narrows: bool) {
        for &missing in &self.missing {
            numbers.iter_mut().for_each(|number| *number = if *number == missing { f64::NAN } else { *number });
        }
        if let Some((least, most)) = self.valid {
            let checked = |number: f64| if (least..=most).contains(&number) { number } else { f64::NAN };
            numbers.iter_mut().for_each(|number| *number = checked(*number));
        }
        if narrows {
            numbers.iter_mut().for_each(|number| *number = if number.abs() <= f64::MAX { *number } else { f64::NAN });
        }
        if let Some((factor, offset)) = self.scaling {
            numbers.iter_mut().for_each(|number| *number = *number * factor + offset);
        }
    }
}

fn load(part: Part, step: usize, stored: &[u8], numbers: &mut [f64]) {
    macro_rules! load_as {
        ($type:ty, $widen:expr) => {
            if part.big_endian {
                load_each(part.offset, step, stored, numbers, |bytes| $widen(<$type>::from_be_bytes(bytes)))
            } else {
                load_each(part.offset, step, stored, numbers, |bytes| $widen(<$type>::from_le_bytes(bytes)))
            }
        };
    }
    match part.dtype {
        Dtype::Bool => load_as!(u8, |byte| f64::from(byte != 0)),
        Dtype::Int8 => load_as!(i8, f64::from),
        Dtype::Int16 => load_as!(i16, f64::from),
        Dtype::Int32 => load_as!(i32, f64::from),
        Dtype::Int64 => load_as!(i64, |number| number as f64),
        Dtype::Uint8 => load_as!(u8, f64::from),
        Dtype::Uint16 => load_as!(u16, f64::from),
        Dtype::Uint32 => load_as!(u32, f64::from),
        Dtype::Uint64 => load_as!(u64, |number| number as f64),
        Dtype::Float16 => load_as!(f16, f16::to_f64_const),
        Dtype::Float32 => load_as!(f32, f64::from),
        Dtype::Float64 => load_as!(f64, f64::from),
        Dtype::Complex64 | Dtype::Complex128 => unreachable!("a part is a real number"),
    }
}

#[inline(always)]
fn load_each<const N: usize>(
    offset: usize,
    step: usize,
    stored: &[u8],
    numbers: &mut [f64],
    widen: impl Fn([u8; N]) -> f64,
) {
    if step == N {
        numbers.iter_mut().zip(stored.as_chunks().0).for_each(|(number, bytes)| *number = widen(*bytes));
    } else {
        for (number, record) in numbers.iter_mut().zip(stored.chunks_exact(step)) {
            *number = widen(*record[offset..].first_chunk().expect("a part lies within its element"));
        }
    }
}
