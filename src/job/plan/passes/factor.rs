//! The multipliers between the transforms of a folded axis, as hooks of their own.

use num_complex::Complex64;

use crate::exec::Roots;
use crate::kernel::multiply;
use crate::memory::{Block, Real};
use crate::plan::{FourStep, Phase};
use crate::program::Core;

/// A pass's factors are the hooks from this number on, which no step or probe has.
pub const FIRST_FACTOR: usize = usize::MAX / 2;

#[derive(Clone, Debug)]
pub enum Rule {
    /// Of the index in the unfolded line.
    Phase(Phase),
    /// The row times the column, in a matrix of this many entries.
    Twiddle(usize),
    /// Bluestein's filter.
    Filter(Box<FourStep>),
    /// The hook's operand.
    Operand,
    /// No multiplier: the imaginary parts become zero.
    RealPart,
}

#[derive(Clone, Debug)]
pub struct Factor {
    pub rule: Rule,
    /// Of the matrix's rows. Its columns are the next.
    pub axis: usize,
    pub width: usize,
    /// `Forward` or `Backward`: the sign of the exponent.
    pub sign: Core,
}

impl Factor {
    /// The order of the roots of unity that it multiplies by.
    fn order(&self) -> usize {
        match &self.rule {
            Rule::Phase(phase) => phase.denominator,
            Rule::Twiddle(entries) => *entries,
            Rule::Filter(four_step) => four_step.before.denominator,
            Rule::Operand | Rule::RealPart => 1,
        }
    }

    /// The memory of its [`roots`](Self::roots).
    pub fn bytes(&self) -> usize {
        3 * size_of::<Complex64>() * (self.order().isqrt() + 2)
    }

    pub fn roots(&self) -> Roots {
        Roots::new(self.order(), self.sign == Core::Backward)
    }

    /// The block is complex, and is not dense along the matrix's rows' axis.
    pub fn apply<T: Real>(&self, roots: &Roots, block: &mut Block<'_, T>, operand: Option<&Block<'_, T>>) {
        let width = self.width;
        match &self.rule {
            Rule::Phase(phase) => self.turn(roots, block, |row, column| phase.from(row * width + column)),
            Rule::Twiddle(_) => self.turn(roots, block, |row, column| (column..).map(move |column| row * column)),
            Rule::Filter(four_step) => {
                self.turn(roots, block, |row, column| {
                    (row * width + column..).map(|index| four_step.filter_phase(index))
                });
            }
            Rule::Operand => multiply(block, operand.expect("the pass lends it an operand")),
            Rule::RealPart => {
                block.for_each_row_mut(|_, row| row.iter_mut().skip(1).step_by(2).for_each(|im| *im = T::zero()))
            }
        }
    }

    /// `numerators(row, column)` gives those of the roots from that entry on along its row.
    fn turn<T: Real, I: Iterator<Item = usize>>(
        &self,
        roots: &Roots,
        block: &mut Block<'_, T>,
        numerators: impl Fn(usize, usize) -> I,
    ) {
        let dense = block.view().dense_axis();
        assert_ne!(dense, self.axis, "a unit has two columns or more");
        let times = |[re, im]: &mut [T; 2], root: Complex64| {
            let product = Complex64::new((*re).into(), (*im).into()) * root;
            (*re, *im) = (T::nearest(product.re), T::nearest(product.im));
        };
        block.for_each_row_mut(|global, row| {
            let mut factors = numerators(global[self.axis], global[self.axis + 1]).map(|k| roots.get(k));
            let values = row.as_chunks_mut().0.iter_mut();
            if dense == self.axis + 1 {
                return values.zip(factors).for_each(|(value, root)| times(value, root));
            }
            let root = factors.next().expect("the numerators never end");
            crate::kernel::vectorised(
                #[inline(always)]
                || values.for_each(|value| times(value, root)),
            );
        });
    }
}
