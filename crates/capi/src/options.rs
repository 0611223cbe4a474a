//! A plan's options, and the `Spec` that they make.

use std::ffi::c_int;
use std::ops::RangeInclusive;

use vastfft_core::error::{Error, Result};
use vastfft_core::geometry::{Domain, MAX_VALUES};
use vastfft_core::library::{Kind, Spec};
use vastfft_core::program::Norm;

use crate::arguments::{GlobalArray, VASTFFT_MAX_DIMS};

/// The transform along one axis, as SciPy defines it.
pub type vastfft_kind = c_int;

/// VASTFFT_FFT. With real values and no VASTFFT_RFFT, the last axis of this kind is VASTFFT_RFFT.
pub const VASTFFT_AUTO: vastfft_kind = 0;
/// The axis is not transformed.
pub const VASTFFT_NONE: vastfft_kind = 1;
pub const VASTFFT_FFT: vastfft_kind = 2;
/// Of real values, keeping n / 2 + 1 frequencies. At most one axis has it.
pub const VASTFFT_RFFT: vastfft_kind = 3;
pub const VASTFFT_DCT1: vastfft_kind = 11;
pub const VASTFFT_DCT2: vastfft_kind = 12;
pub const VASTFFT_DCT3: vastfft_kind = 13;
pub const VASTFFT_DCT4: vastfft_kind = 14;
pub const VASTFFT_DST1: vastfft_kind = 21;
pub const VASTFFT_DST2: vastfft_kind = 22;
pub const VASTFFT_DST3: vastfft_kind = 23;
pub const VASTFFT_DST4: vastfft_kind = 24;

/// Which direction is scaled: the inverse, both alike, or the forward one.
pub type vastfft_norm = c_int;

pub const VASTFFT_NORM_BACKWARD: vastfft_norm = 0;
pub const VASTFFT_NORM_ORTHO: vastfft_norm = 1;
pub const VASTFFT_NORM_FORWARD: vastfft_norm = 2;

/// Where the planner puts a spectrum that has no box. Its axes keep their order either way.
pub type vastfft_layout = c_int;

/// Split on the same axes as the signal.
pub const VASTFFT_LAYOUT_NATURAL: vastfft_layout = 0;
/// Split on other axes, which halves the traffic.
pub const VASTFFT_LAYOUT_TRANSPOSED: vastfft_layout = 1;

/// Start from vastfft_default_options(). Zero is the default of every option, and arrays have an entry for each axis.
#[repr(C)]
#[derive(Default)]
pub struct vastfft_options {
    /// Of this struct, in bytes. Later versions add options at its end.
    pub size: usize,
    pub kinds: [vastfft_kind; VASTFFT_MAX_DIMS],
    /// SciPy's s: the axis is first cropped or zero-padded to this length.
    pub lengths: [i64; VASTFFT_MAX_DIMS],
    /// How many of the lowest frequencies the spectrum keeps, laid out as for a signal of that length.
    pub modes: [i64; VASTFFT_MAX_DIMS],
    /// If not zero, no rank splits the axis, in the signal or the spectrum.
    pub whole: [c_int; VASTFFT_MAX_DIMS],
    pub norm: vastfft_norm,
    pub layout: vastfft_layout,
    /// If not zero, the spectrum is centred along its VASTFFT_FFT axes.
    pub shift: c_int,
    /// In each rank. By default one for each core that is the rank's alone.
    pub threads: c_int,
    /// The planner's process grid: one number for slabs, two for pencils.
    pub grid: [c_int; 2],
}

/// No version's options are larger, so a larger size was never set.
const LARGEST_OPTIONS_BYTES: usize = 1 << 14;

impl vastfft_options {
    /// Those of a program that was compiled with any version's header.
    ///
    /// # Safety
    /// They are null, or as large as they say.
    pub(crate) unsafe fn read(given: *const Self) -> Result<Self> {
        let mut options = Self::default();
        if given.is_null() {
            return Ok(options);
        }
        // SAFETY: every version starts with its size.
        let size = unsafe { given.cast::<usize>().read() };
        if !(size_of::<usize>()..=LARGEST_OPTIONS_BYTES).contains(&size) || !size.is_multiple_of(size_of::<c_int>()) {
            return Err(Error::invalid(format!("the options give their size as {size} bytes"))
                .with_help("start from vastfft_default_options()"));
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(given.cast::<u8>(), size) };
        let (known, later) = bytes.split_at(size.min(size_of::<Self>()));
        if later.iter().any(|&byte| byte != 0) {
            return Err(Error::invalid("an option is set that this version of the library does not have")
                .with_help("run the program with the version that it was compiled for"));
        }
        // SAFETY: the bytes fit, and any make up integers.
        unsafe { known.as_ptr().copy_to_nonoverlapping((&raw mut options).cast(), known.len()) };
        Ok(options)
    }

    pub(crate) fn spec(&self, array: &GlobalArray) -> Result<Spec> {
        let ndim = array.shape.len();
        let (mut axes, mut kinds, mut lengths, mut modes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for axis in 0..ndim {
            let line = self.along(axis, array);
            let line = line.map_err(|error| error.about(format_args!("axis {}", array.notation.axis(axis, ndim))))?;
            if let Some((kind, length, kept)) = line {
                axes.push(axis as isize);
                kinds.push(kind);
                lengths.push(length);
                modes.push(kept);
            }
        }
        if axes.is_empty() {
            return Err(Error::invalid("every axis is VASTFFT_NONE").with_help("to move an array, use a reshape"));
        }
        let whole: Vec<_> = (0..ndim).filter(|&axis| self.whole[axis] != 0).map(|axis| axis as isize).collect();
        let mut spec = Spec::new(&array.shape).axes(&axes).kinds(&kinds).lengths(&lengths).whole(&whole);
        if modes != lengths {
            spec = spec.modes(&modes);
        }
        spec = match self.grid {
            [0, 0] => spec,
            [slabs, 0] if slabs > 0 => spec.grid(&[slabs as usize]),
            [rows, columns] if rows > 0 && columns > 0 => spec.grid(&[rows as usize, columns as usize]),
            grid => return Err(Error::invalid(format!("{grid:?} is not a process grid"))),
        };
        Ok(spec.norm(self.norm()?).transposed(self.is_transposed()?).shift(self.shift != 0))
    }

    pub(crate) fn threads(&self) -> Result<Option<usize>> {
        match self.threads {
            0 => Ok(None),
            threads @ 1.. => Ok(Some(threads as usize)),
            threads => Err(Error::invalid(format!("{threads} is not a number of threads"))),
        }
    }

    /// The kind, the length and the modes of an axis that is transformed.
    fn along(&self, axis: usize, array: &GlobalArray) -> Result<Option<(Kind, usize, usize)>> {
        let kinds = &self.kinds[..array.shape.len()];
        let is_halved = array.values.0 == Domain::Real
            && !kinds.contains(&VASTFFT_RFFT)
            && !kinds[axis + 1..].contains(&VASTFFT_AUTO);
        let kind = match kinds[axis] {
            VASTFFT_NONE if self.lengths[axis] == 0 && self.modes[axis] == 0 => return Ok(None),
            VASTFFT_NONE => return Err(Error::invalid("it is not transformed, so it takes no length and no modes")),
            VASTFFT_AUTO if is_halved => Kind::Rfft,
            VASTFFT_AUTO | VASTFFT_FFT => Kind::Fft,
            VASTFFT_RFFT => Kind::Rfft,
            VASTFFT_DCT1 => Kind::Dct(1),
            VASTFFT_DCT2 => Kind::Dct(2),
            VASTFFT_DCT3 => Kind::Dct(3),
            VASTFFT_DCT4 => Kind::Dct(4),
            VASTFFT_DST1 => Kind::Dst(1),
            VASTFFT_DST2 => Kind::Dst(2),
            VASTFFT_DST3 => Kind::Dst(3),
            VASTFFT_DST4 => Kind::Dst(4),
            kind => return Err(Error::invalid(format!("{kind} is not a kind of transform"))),
        };
        let shortest = if kind == Kind::Dct(1) { 2 } else { 1 };
        let length = count("length", self.lengths[axis], array.shape[axis], shortest..=MAX_VALUES)?;
        Ok(Some((kind, length, count("number of modes", self.modes[axis], length, 1..=length)?)))
    }

    fn norm(&self) -> Result<Norm> {
        match self.norm {
            VASTFFT_NORM_BACKWARD => Ok(Norm::Backward),
            VASTFFT_NORM_ORTHO => Ok(Norm::Ortho),
            VASTFFT_NORM_FORWARD => Ok(Norm::Forward),
            norm => Err(Error::invalid(format!("{norm} is not a norm"))),
        }
    }

    fn is_transposed(&self) -> Result<bool> {
        match self.layout {
            VASTFFT_LAYOUT_NATURAL => Ok(false),
            VASTFFT_LAYOUT_TRANSPOSED => Ok(true),
            layout => Err(Error::invalid(format!("{layout} is not a layout"))),
        }
    }
}

fn count(name: &str, given: i64, default: usize, allowed: RangeInclusive<usize>) -> Result<usize> {
    let count = if given == 0 { default as i64 } else { given };
    match usize::try_from(count) {
        Ok(count) if allowed.contains(&count) => Ok(count),
        _ => Err(Error::invalid(format!("its {name} is {count}, outside {} to {}", allowed.start(), allowed.end()))),
    }
}
