//! From a result's values to the output's: `emit` makes them real, and they are rounded to the output's precision.

use num_complex::Complex;

use crate::check::LevelSums;
use crate::check::rounding::{MOST_ROUNDING, epsilon, smallest};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::job::Emit;
use crate::job::compile::CompiledJob;
use crate::memory::{Block, Real};

/// With a larger relative error, a result cannot be told from zero.
const ONLY_ROUNDING: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Finish {
    pub emit: Option<Emit>,
    /// Of the result, which a complex block may hold even if it is real.
    pub domain: Domain,
    working: Precision,
    output: Precision,
}

impl Finish {
    pub fn of(compiled: &CompiledJob) -> Self {
        let (working, output) = (compiled.precision(), compiled.output_precision());
        Self { emit: compiled.emit, domain: compiled.result().1, working, output }
    }

    /// Whether the output holds only the real parts or only the imaginary parts of a complex result.
    pub fn takes_a_part(&self) -> bool {
        matches!(self.emit, Some(Emit::Real | Emit::Imag)) && self.domain == Domain::Complex
    }

    /// The root mean square of what the output shows of a result.
    pub fn shown(&self, result: &LevelSums) -> Option<f64> {
        match self.emit {
            Some(Emit::Real) => result.parts().map(|[re, _]| re),
            Some(Emit::Imag) => result.parts().map(|[_, im]| im),
            _ => result.magnitude(),
        }
    }

    /// Returns the level of the output's values, if they could have left its range. Else the level is empty.
    pub fn apply<T: Real>(&self, block: &mut Block<'_, T>) -> LevelSums {
        if let Some(emit) = self.emit {
            emit.apply(block, self.domain);
        }
        if self.output != self.working {
            block.for_each_row_mut(|_, row| {
                row.iter_mut().for_each(|real| *real = T::nearest((Into::<f64>::into(*real) as f32).into()))
            });
        }
        match self.emit {
            None | Some(Emit::Real | Emit::Imag) if self.output == self.working => LevelSums::default(),
            Some(Emit::Phase) => LevelSums::default(),
            None => LevelSums::of(block, self.domain),
            Some(_) => LevelSums::of(block, Domain::Real),
        }
    }

    /// The output's relative error, given the result's. Fails if the output has lost the result to its range.
    pub fn judge(&self, shown: Option<f64>, error: f64, written: &LevelSums) -> Result<f64> {
        let what = if self.emit == Some(Emit::Intensity) { "the intensity" } else { "the result" };
        let is_something = shown.is_some_and(|level| level > 0.0) && error < ONLY_ROUNDING;
        // Rounding to a multiple of the smallest number has an error of about a third of it.
        let is_too_small = |level: f64| level < smallest(self.output) / MOST_ROUNDING / 3.0;
        if !written.is_finite() {
            Err(out_of_range(what, "overflows", self.output))
        } else if is_something && written.magnitude().is_some_and(is_too_small) {
            Err(out_of_range(what, "underflows", self.output))
        } else if self.output != self.working {
            Ok(error.hypot(epsilon(self.output) / 4.0))
        } else {
            Ok(error)
        }
    }
}

pub fn out_of_range(what: &str, how: &str, precision: Precision) -> Error {
    let error = match precision {
        Precision::Single => {
            Error::failed(format!("{what} {how} single precision")).with_remedy("precision", "double", "")
        }
        Precision::Double => Error::failed(format!("{what} {how} double precision")),
    };
    error.with_help("scale the input")
}

impl Emit {
    /// Leaves the quantity in the real parts. `domain` is the array's, which a complex block may hold too.
    fn apply<T: Real>(self, block: &mut Block<'_, T>, domain: Domain) {
        fn each<T: Real>(block: &mut Block<'_, T>, domain: Domain, quantity: impl Fn(Complex<T>) -> T) {
            let width = block.view().domain.width();
            block.for_each_row_mut(|_, row| match domain {
                Domain::Real => {
                    row.iter_mut().step_by(width).for_each(|real| *real = quantity(Complex::new(*real, T::zero())))
                }
                Domain::Complex => {
                    row.as_chunks_mut().0.iter_mut().for_each(|[re, im]| *re = quantity(Complex::new(*re, *im)))
                }
            });
        }
        match self {
            Self::Real => {}
            Self::Imag => each(block, domain, |value| value.im),
            // The squares of singles neither overflow nor vanish as doubles.
            Self::Abs if T::PRECISION == Precision::Single => {
                each(block, domain, |value| {
                    T::nearest(Complex::<f64>::new(value.re.into(), value.im.into()).norm_sqr().sqrt())
                });
            }
            Self::Abs => each(block, domain, |value| value.norm()),
            Self::Intensity => each(block, domain, |value| value.norm_sqr()),
            Self::Phase => each(block, domain, |value| value.arg()),
        }
    }
}
