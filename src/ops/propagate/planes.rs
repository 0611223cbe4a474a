//! The multipliers of one kind, for some of a propagation's distances. With a list of those, the array has a first
//! axis of planes, and each multiplier sees its own plane as the whole array.

use num_complex::Complex64;

use super::sampled::{KernelOperand, SampledKernel};
use crate::geometry::Dims;
use crate::memory::{Block, Real};

#[derive(Clone)]
pub struct Planes<M> {
    /// At least one, each with its plane, in rising order.
    members: Vec<(usize, M)>,
    is_stacked: bool,
}

impl<M> Planes<M> {
    pub(super) fn new(members: Vec<(usize, M)>, is_stacked: bool) -> Option<Self> {
        (!members.is_empty()).then_some(Self { members, is_stacked })
    }

    pub fn first(&self) -> &M {
        &self.members[0].1
    }

    pub fn multipliers(&self) -> impl Iterator<Item = &M> {
        self.members.iter().map(|member| &member.1)
    }

    /// For a dry run.
    pub fn share(&self) -> String {
        if self.is_stacked { format!(", at {} of the distances", self.members.len()) } else { String::new() }
    }

    pub fn root_mean_square(&self, of: impl Fn(&M) -> f64) -> f64 {
        (self.multipliers().map(|multiplier| of(multiplier).powi(2)).sum::<f64>() / self.members.len() as f64).sqrt()
    }

    /// Visits each multiplier whose plane the block has a part of, with its number, that part and its own operand.
    pub fn for_each<T: Real>(
        &self,
        block: &mut Block<'_, T>,
        operand: Option<&Block<'_, T>>,
        visit: impl Fn(usize, &M, &mut Block<'_, T>, Option<&Block<'_, T>>),
    ) {
        if !self.is_stacked {
            return visit(0, self.first(), block, operand);
        }
        let region = *block.region();
        let [first, end] = [region.range(0).start, region.range(0).end]
            .map(|plane| self.members.partition_point(|member| member.0 < plane));
        for (number, (plane, multiplier)) in self.members.iter().enumerate().take(end).skip(first) {
            let part = region.with(0, *plane..plane + 1);
            block.part(&part).visit_as(&part.start, &[0], |values| {
                let Some(operand) = operand else { return visit(number, multiplier, values, None) };
                let own = operand.region().with(0, number..number + 1);
                // SAFETY: an operand is only read.
                let part = unsafe { operand.shared_part(&own) };
                part.lend_as(&own.start, &[0], |operand| visit(number, multiplier, values, Some(operand)));
            });
        }
    }
}

impl Planes<SampledKernel> {
    /// Those of all the kernels, one behind the other. Where one has fewer rows, the rest are zero.
    pub fn operand(&self) -> Option<KernelOperand> {
        let mut operands: Vec<_> = self.multipliers().map(SampledKernel::operand).collect::<Option<_>>()?;
        if !self.is_stacked {
            return operands.pop();
        }
        let largest = operands.iter().map(|operand| operand.shape).max_by_key(Dims::product)?;
        let lines = operands[0].lines.iter().map(|(axis, line)| (axis + 1, line.clone())).collect();
        let shape = largest.inserted(0, operands.len());
        let value = move |at: &Dims| {
            let (own, at) = (&operands[at[0]], at.without(0));
            let is_within = at.iter().zip(&*own.shape).all(|(index, len)| index < len);
            if is_within { (own.value)(&at) } else { Complex64::ZERO }
        };
        Some(KernelOperand { shape, value: Box::new(value), lines })
    }
}
