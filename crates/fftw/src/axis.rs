//! An axis with its transform, as the engine's ops.

use num_complex::Complex64;
use vastfft_core::geometry::{Domain, Precision};
use vastfft_core::program::{Core, LineOp, Op, Side};

/// The real kinds that the engine has no core for. Each is a complex DFT with a factor for each frequency, of which
/// only the real parts are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folded {
    /// The real parts of the lower frequencies, and then their imaginary parts backwards.
    ToHalfcomplex,
    FromHalfcomplex,
    Hartley,
}

impl Folded {
    /// For real values, frequency n − k is the conjugate of k. So its product with i has k's imaginary part as its real
    /// one. On the way back, each value but those of frequencies 0 and n/2 also stands for its mirror image.
    pub fn factor(self, frequency: usize, len: usize) -> Complex64 {
        let is_upper = 2 * frequency > len;
        match self {
            Self::Hartley => Complex64::new(1.0, 1.0),
            Self::ToHalfcomplex if is_upper => Complex64::I,
            Self::FromHalfcomplex if is_upper => Complex64::new(0.0, -2.0),
            Self::FromHalfcomplex if frequency > 0 && 2 * frequency < len => Complex64::new(2.0, 0.0),
            Self::ToHalfcomplex | Self::FromHalfcomplex => Complex64::ONE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AxisKind {
    Untouched,
    Plain(Core),
    Folded(Folded),
}

impl AxisKind {
    /// From an `fftw_r2r_kind`.
    pub fn of_r2r(number: i32) -> Option<Self> {
        // REDFT00, 01, 10 and 11 are the DCTs of these types, and likewise for RODFT.
        const TYPES: [u8; 4] = [1, 3, 2, 4];
        Some(match number {
            0 => Self::Folded(Folded::ToHalfcomplex),
            1 => Self::Folded(Folded::FromHalfcomplex),
            2 => Self::Folded(Folded::Hartley),
            3..=6 => Self::Plain(Core::Cosine(TYPES[number as usize - 3])),
            7..=10 => Self::Plain(Core::Sine(TYPES[number as usize - 7])),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FftwAxis {
    /// Between reals and a half spectrum, that of the reals.
    pub len: usize,
    pub kind: AxisKind,
}

impl FftwAxis {
    pub fn untouched(len: usize) -> Self {
        Self { len, kind: AxisKind::Untouched }
    }

    pub fn is(&self, core: Core) -> bool {
        self.kind == AxisKind::Plain(core)
    }

    /// The values along it. Real rows are padded to the size of their half spectrum, and count as that.
    pub fn stored(&self) -> usize {
        if self.is(Core::RealToHalf) || self.is(Core::HalfToReal) { self.len / 2 + 1 } else { self.len }
    }

    /// The ops, if it is the axis of this number. A hook among them wants [`Folded::factor`].
    pub fn ops(&self, number: usize, domain: Domain) -> Vec<Op> {
        let between = |core: Core, from: Domain, to: Domain| {
            let side = |domain: Domain| Side::plain(self.len, self.len, domain);
            Op::Line(number, LineOp { input: side(from), output: side(to), ..LineOp::plain(core, self.len, from) })
        };
        let around_hook = |first: Core, last: Core| {
            let (real, complex) = (Domain::Real, Domain::Complex);
            vec![between(first, real, complex), Op::Hook(0), between(last, complex, real)]
        };
        match self.kind {
            AxisKind::Untouched => Vec::new(),
            // With its padding, the output has room for the half spectrum, so the other axes can be done there.
            AxisKind::Plain(core @ Core::HalfToReal) => {
                let output = Side::plain(2 * self.stored(), self.len, Domain::Real);
                vec![Op::Line(number, LineOp { output, ..LineOp::plain(core, self.len, domain) })]
            }
            AxisKind::Plain(core) => vec![Op::Line(number, LineOp::plain(core, self.len, domain))],
            AxisKind::Folded(Folded::FromHalfcomplex) => around_hook(Core::Copy, Core::Backward),
            AxisKind::Folded(_) => around_hook(Core::Forward, Core::Copy),
        }
    }
}

/// The values that these axes span.
pub fn values_in(axes: &[FftwAxis]) -> usize {
    axes.iter().map(FftwAxis::stored).product()
}

/// The type of the values in which a problem's arrays are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueType {
    pub domain: Domain,
    pub precision: Precision,
}

impl ValueType {
    pub fn bytes(&self) -> usize {
        self.domain.width() * self.precision.bytes()
    }
}
