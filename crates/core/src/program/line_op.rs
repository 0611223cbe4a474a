//! What is done to one line, as plain data.
//!
//! ```text
//! stored input --input.runs--> logical input --core, scale--> logical output --output.runs--> stored output
//! ```
//!
//! Padding, cropping, `fftshift` and the end weights of orthonormal DCTs are all runs, so none of them costs a
//! trip through memory, and an inverse or an adjoint is the same thing read backwards.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::geometry::Domain;

/// The transform proper, unnormalised, as SciPy defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Core {
    /// The identity: only the runs, the scale and the change of domain act.
    Copy,
    /// `fft`: exponent −2πi jk/n.
    Forward,
    /// Exponent +2πi jk/n.
    Backward,
    /// `rfft`: n reals to n/2 + 1 complex values. Stored imaginary parts are ignored.
    RealToHalf,
    /// n times `irfft`. The imaginary parts of frequency 0, and of n/2 for even n, are ignored.
    HalfToReal,
    /// `dct` of type 1 to 4. Complex values have their two parts transformed separately.
    Cosine(u8),
    /// `dst` of type 1 to 4, likewise.
    Sine(u8),
}

impl Core {
    /// The core that undoes this one, up to a factor of [`period`](Self::period).
    pub fn partner(self) -> Self {
        match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
            Self::RealToHalf => Self::HalfToReal,
            Self::HalfToReal => Self::RealToHalf,
            Self::Cosine(kind @ (2 | 3)) => Self::Cosine(5 - kind),
            Self::Sine(kind @ (2 | 3)) => Self::Sine(5 - kind),
            other => other,
        }
    }

    /// The length of the DFT that this core of length `n` is a part of.
    pub fn period(self, n: usize) -> usize {
        match self {
            Self::Copy => 1,
            Self::Cosine(1) => 2 * (n - 1),
            Self::Sine(1) => 2 * (n + 1),
            Self::Cosine(_) | Self::Sine(_) => 2 * n,
            _ => n,
        }
    }

    /// The lengths of the logical input and output.
    pub fn logical_lengths(self, n: usize) -> (usize, usize) {
        match self {
            Self::RealToHalf => (n, n / 2 + 1),
            Self::HalfToReal => (n / 2 + 1, n),
            _ => (n, n),
        }
    }

    /// The inputs that count twice, because they stand for their mirror images too.
    ///
    /// With this weight taken out, a core is a bare matrix of exponentials, cosines or sines, whose conjugate
    /// transpose is its partner's.
    pub fn doubled_inputs(self, n: usize) -> Range<usize> {
        match self {
            Self::Copy | Self::Forward | Self::Backward | Self::RealToHalf => 0..0,
            Self::HalfToReal => 1..n.div_ceil(2),
            Self::Cosine(1) => 1..n - 1,
            Self::Cosine(3) => 1..n,
            Self::Sine(3) => 0..n - 1,
            Self::Cosine(_) | Self::Sine(_) => 0..n,
        }
    }
}

/// `len` neighbouring values that are stored from index `stored` on and stand at `logical` in the transform.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub stored: usize,
    pub logical: usize,
    pub len: usize,
    pub weight: f64,
}

/// Rows as a transpose leaves them: `ways` parts of `rows` rows each, dealt out like cards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interleave {
    pub rows: usize,
    pub ways: usize,
}

/// How the input or the output of a line is stored.
///
/// A logical input is the weighted sum of the stored values whose runs reach it, or zero. A stored output is the
/// weighted sum of the logical values whose runs reach it, or zero. Only resampling makes runs overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    /// The stored length.
    pub len: usize,
    /// A real input has imaginary parts of zero; a real output keeps the real parts.
    pub domain: Domain,
    pub runs: Vec<Run>,
    pub interleave: Option<Interleave>,
}

impl Side {
    /// `stored` values, cropped or zero-padded at their end to `logical`.
    pub fn plain(stored: usize, logical: usize, domain: Domain) -> Self {
        Self::of_runs(stored, domain, [(0, 0, stored.min(logical))])
    }

    /// As [`plain`](Self::plain), but stored as `fftshift` leaves an axis of length `stored`.
    pub fn centred(stored: usize, logical: usize, domain: Domain) -> Self {
        let (kept, upper) = (stored.min(logical), stored.div_ceil(2));
        Self::of_runs(stored, domain, [(stored / 2, 0, kept.min(upper)), (0, upper, kept.saturating_sub(upper))])
    }

    /// From runs of weight 1, each given as (stored, logical, len).
    pub fn of_runs(len: usize, domain: Domain, runs: impl IntoIterator<Item = (usize, usize, usize)>) -> Self {
        let runs = runs.into_iter().filter(|run| run.2 > 0).map(|(stored, logical, len)| Run {
            stored,
            logical,
            len,
            weight: 1.0,
        });
        Self { len, domain, runs: runs.collect(), interleave: None }
    }

    /// The same side with the values at `logical` multiplied by `factor`.
    pub fn weighted(mut self, logical: Range<usize>, factor: f64) -> Self {
        if logical.is_empty() {
            return self;
        }
        let pieces = self.runs.iter().flat_map(|run| {
            let cut = |at: usize| at.clamp(run.logical, run.logical + run.len) - run.logical;
            let (from, to) = (cut(logical.start), cut(logical.end));
            [(0..from, 1.0), (from..to, factor), (to..run.len, 1.0)].map(|(piece, factor)| Run {
                stored: run.stored + piece.start,
                logical: run.logical + piece.start,
                len: piece.len(),
                weight: run.weight * factor,
            })
        });
        self.runs = pieces.filter(|run| run.len > 0).collect();
        self
    }

    /// Where stored value `index` lies, in strides from the line's start.
    #[inline]
    pub fn slot(&self, index: usize) -> usize {
        self.interleave.map_or(index, |Interleave { rows, ways }| index % rows * ways + index / rows)
    }

    /// The extent of a block along the line: the stored length, and the holes of an interleave.
    pub fn slots(&self) -> usize {
        self.interleave.map_or(self.len, |Interleave { rows, ways }| rows * ways)
    }
}

/// One transform along one axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineOp {
    pub core: Core,
    /// The transform's length; for the real transforms, that of the real side.
    pub length: usize,
    pub scale: f64,
    pub input: Side,
    pub output: Side,
}

impl LineOp {
    /// The bare core. `domain` is that of both sides, where the core leaves the choice.
    pub fn plain(core: Core, length: usize, domain: Domain) -> Self {
        let (from, to) = match core {
            Core::Forward | Core::Backward => (domain, Domain::Complex),
            Core::RealToHalf => (Domain::Real, Domain::Complex),
            Core::HalfToReal => (Domain::Complex, Domain::Real),
            Core::Copy | Core::Cosine(_) | Core::Sine(_) => (domain, domain),
        };
        let (inputs, outputs) = core.logical_lengths(length);
        Self {
            core,
            length,
            scale: 1.0,
            input: Side::plain(inputs, inputs, from),
            output: Side::plain(outputs, outputs, to),
        }
    }

    /// Makes `len` copies of a single value: the DCT-III of a line that is zero after its first is that one throughout.
    pub fn repeat(len: usize, domain: Domain) -> Self {
        Self { input: Side::plain(1, len, domain), ..Self::plain(Core::Cosine(3), len, domain) }
    }

    /// Whether it is a [`repeat`](Self::repeat), of which perhaps only some copies are stored.
    pub fn is_repeat(&self) -> bool {
        let Side { len, domain, ref runs, .. } = self.output;
        let copies = runs.iter().try_fold(0, |at, run| (run.stored == at && run.weight == 1.0).then_some(at + run.len));
        let takes_one = self.core == Core::Cosine(3) && self.input == Side::plain(1, self.length, domain);
        takes_one && self.scale == 1.0 && copies == Some(len)
    }

    /// The forward op with only its lowest frequencies, stored as those of a line of length `modes` would be. Where
    /// an even `modes` cuts the spectrum, its Nyquist entry is zero.
    pub fn truncated(self, modes: usize, is_centred: bool) -> Self {
        if modes == self.length {
            return self;
        }
        let (n, domain, from_zero, negative) = (self.length, self.output.domain, modes.div_ceil(2), (modes - 1) / 2);
        let output = match self.core {
            Core::Forward => {
                let (zero, lowest) = if is_centred { (modes / 2, modes / 2 - negative) } else { (0, modes - negative) };
                Side::of_runs(modes, domain, [(zero, 0, from_zero), (lowest, n - negative, negative)])
            }
            Core::RealToHalf => Side::of_runs(modes / 2 + 1, domain, [(0, 0, from_zero)]),
            _ => {
                let kept = self.output.runs.iter().filter(|run| run.logical < modes);
                let runs = kept.map(|run| Run { len: run.len.min(modes - run.logical), ..*run }).collect();
                Side { len: modes, runs, ..self.output }
            }
        };
        Self { output, ..self }
    }

    /// Undoes this op, whose runs do not overlap. What it padded is cropped, and what it cropped is zero.
    pub fn inverse(&self) -> Self {
        let undone = |side: &Side| Side {
            runs: side.runs.iter().map(|run| Run { weight: 1.0 / run.weight, ..*run }).collect(),
            ..side.clone()
        };
        Self {
            core: self.core.partner(),
            length: self.length,
            scale: 1.0 / (self.scale * self.core.period(self.length) as f64),
            input: undone(&self.output),
            output: undone(&self.input),
        }
    }

    /// The adjoint under the inner product Re Σ conj(a) b of the stored values.
    pub fn adjoint(&self) -> Self {
        let core = self.core.partner();
        Self {
            core,
            length: self.length,
            scale: self.scale,
            input: self.output.clone().weighted(core.doubled_inputs(self.length), 0.5),
            output: self.input.clone().weighted(self.core.doubled_inputs(self.length), 2.0),
        }
    }
}
