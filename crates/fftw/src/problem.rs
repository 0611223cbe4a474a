//! What a caller asks to have planned, and the same once it has been checked.

use std::fmt;

use vastfft_core::error::{Error, Result};
use vastfft_core::geometry::{Domain, MAX_VALUES, Precision};
use vastfft_core::program::Core;

use crate::axis::{AxisKind, FftwAxis, ValueType, values_in};
use crate::layout::{
    FORWARD, SCRAMBLED_IN, SCRAMBLED_OUT, Slabs, TRANSPOSED_IN, TRANSPOSED_OUT, slabs_of_line, slabs_of_unsigned_line,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind<'a> {
    /// With the exponent's sign.
    Complex(i32),
    RealToComplex,
    ComplexToReal,
    /// With an `fftw_r2r_kind` for each axis.
    RealToReal(&'a [i32]),
    Transpose,
}

/// The arguments of a `plan_many` function, unchecked.
#[derive(Clone, Copy)]
pub struct PlanCall<'a> {
    pub kind: CallKind<'a>,
    pub precision: Precision,
    pub shape: &'a [isize],
    pub howmany: isize,
    /// Of the input and of the output.
    pub blocks: [isize; 2],
    pub flags: u32,
}

/// How the input's layout becomes the output's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Movement {
    /// Both are split on the first axis.
    None,
    /// The first two axes change places.
    Transpose,
    /// The split moves from the first axis to the second. At each end, this says whether the second is outermost.
    Resplit([bool; 2]),
}

#[derive(Debug, Hash)]
pub struct Problem {
    /// In the input's order. The last is `howmany`.
    pub axes: Vec<FftwAxis>,
    pub values: ValueType,
    /// Of the input and of the output.
    pub slabs: [Slabs; 2],
    pub movement: Movement,
}

/// The lengths as counts, if all are positive and their product is within the limit.
pub fn checked_lengths(shape: &[isize], howmany: isize) -> Result<(Vec<usize>, usize)> {
    if shape.is_empty() || howmany < 1 || shape.iter().any(|&len| len < 1) {
        return Err(Error::invalid(format!("the shape {shape:?} with a `howmany` of {howmany} has no values")));
    }
    let (shape, howmany): (Vec<_>, _) = (shape.iter().map(|len| len.unsigned_abs()).collect(), howmany.unsigned_abs());
    if shape.iter().fold(howmany, |count, &len| count.saturating_mul(len)) > MAX_VALUES {
        return Err(Error::invalid(format!("the shape {shape:?} has more than 2^{} values", MAX_VALUES.ilog2())));
    }
    Ok((shape, howmany))
}

impl PlanCall<'_> {
    fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    fn axis(&self, number: usize, len: usize) -> Result<FftwAxis> {
        let is_last = number + 1 == self.shape.len();
        let kind = match self.kind {
            CallKind::RealToComplex if is_last => AxisKind::Plain(Core::RealToHalf),
            CallKind::ComplexToReal if is_last => AxisKind::Plain(Core::HalfToReal),
            CallKind::RealToComplex | CallKind::Complex(FORWARD) => AxisKind::Plain(Core::Forward),
            CallKind::ComplexToReal | CallKind::Complex(_) => AxisKind::Plain(Core::Backward),
            CallKind::RealToReal(kinds) => kinds
                .get(number)
                .and_then(|&kind| AxisKind::of_r2r(kind))
                .ok_or_else(|| Error::invalid(format!("axis {number} has no r2r kind that FFTW defines")))?,
            CallKind::Transpose => AxisKind::Untouched,
        };
        if kind == AxisKind::Plain(Core::Cosine(1)) && len == 1 {
            return Err(Error::invalid(format!("FFTW_REDFT00 needs 2 values or more, and axis {number} has 1")));
        }
        Ok(FftwAxis { len, kind })
    }

    fn slabs_in_1d(&self, len: usize, howmany: usize, blocks: [usize; 2], ranks: usize) -> Result<[Slabs; 2]> {
        match self.kind {
            CallKind::Complex(sign) => {
                let usual = slabs_of_line(len, howmany, sign, self.flags, ranks);
                Ok([0, 1].map(|end| if blocks[end] == 0 { usual[end] } else { Slabs::new(len, blocks[end], ranks) }))
            }
            CallKind::RealToReal(_) => match blocks.map(|block| slabs_of_unsigned_line(len, howmany, block, ranks)) {
                [Some(input), Some(output)] if !self.has(SCRAMBLED_IN | SCRAMBLED_OUT) => Ok([input, output]),
                _ => Err(Error::invalid("FFTW's interface has no layout for this r2r transform of one axis")),
            },
            _ => Err(Error::invalid("FFTW's interface has no r2c or c2r transform of one axis")),
        }
    }

    pub fn checked(&self, ranks: usize) -> Result<Problem> {
        let (shape, howmany) = checked_lengths(self.shape, self.howmany)?;
        let mut axes = (0..).zip(&shape).map(|(number, &len)| self.axis(number, len)).collect::<Result<Vec<_>>>()?;
        let [Ok(first), Ok(second)] = self.blocks.map(usize::try_from) else {
            return Err(Error::invalid("a block size is negative"));
        };
        let transposed = [TRANSPOSED_IN, TRANSPOSED_OUT].map(|flag| self.has(flag) && shape.len() > 1);
        let movement = match (self.kind, transposed) {
            (CallKind::RealToComplex, [true, _]) | (CallKind::ComplexToReal, [_, true]) => {
                return Err(Error::invalid("FFTW's interface has no transposed layout for the reals of r2c and c2r"));
            }
            (CallKind::Transpose, [false, false]) => Movement::Transpose,
            (CallKind::Transpose, [input, output]) => Movement::Resplit([input, !output]),
            (_, [input, output]) if input == output => Movement::None,
            _ => Movement::Transpose,
        };
        if transposed[0] && self.kind != CallKind::Transpose {
            axes.swap(0, 1);
        }
        let slabs = if let [len] = shape[..] {
            self.slabs_in_1d(len, howmany, [first, second], ranks)?
        } else {
            let split_output = &axes[usize::from(movement != Movement::None)];
            [Slabs::new(axes[0].stored(), first, ranks), Slabs::new(split_output.stored(), second, ranks)]
        };
        if let Some(Slabs { len, block }) = slabs.iter().find(|slabs| slabs.holders() > ranks) {
            return Err(Error::invalid(format!("{ranks} blocks of {block} do not cover an axis of length {len}")));
        }
        axes.push(FftwAxis::untouched(howmany));
        let is_real = matches!(self.kind, CallKind::RealToReal(_) | CallKind::Transpose);
        let domain = if is_real { Domain::Real } else { Domain::Complex };
        Ok(Problem { axes, values: ValueType { domain, precision: self.precision }, slabs, movement })
    }
}

impl Problem {
    /// The bytes of a rank's input and output.
    pub fn bytes(&self, rank: usize) -> [usize; 2] {
        let whole = values_in(&self.axes) * self.values.bytes();
        self.slabs.map(|slabs| whole / slabs.len * slabs.range(rank).len())
    }

    /// The usual count of operations, over all ranks: 5 N log₂ N for N complex values, and half that for reals.
    pub fn operations(&self) -> f64 {
        let transformed = self.axes.iter().filter(|axis| axis.kind != AxisKind::Untouched);
        let levels: f64 = transformed.map(|axis| (axis.len as f64).log2()).sum();
        2.5 * (values_in(&self.axes) * self.values.domain.width()) as f64 * levels
    }
}

impl fmt::Display for PlanCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            CallKind::Complex(FORWARD) => "forward dft",
            CallKind::Complex(_) => "backward dft",
            CallKind::RealToComplex => "r2c",
            CallKind::ComplexToReal => "c2r",
            CallKind::RealToReal(_) => "r2r",
            CallKind::Transpose => "transpose",
        };
        let shape: Vec<_> = self.shape.iter().map(isize::to_string).collect();
        let precision = if self.precision == Precision::Single { "single" } else { "double" };
        write!(f, "{kind} of {} in {precision} precision", shape.join("x"))?;
        if self.howmany != 1 {
            write!(f, ", howmany {}", self.howmany)?;
        }
        let flags = [(TRANSPOSED_IN, "transposed in"), (TRANSPOSED_OUT, "transposed out")];
        flags.iter().filter(|(flag, _)| self.has(*flag)).try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}
