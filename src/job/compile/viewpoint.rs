//! How a hook goes on seeing its array as it was, when later steps have added axes to the program or cut its start.

use super::hook::Visit;
use crate::geometry::Dims;
use crate::memory::{Block, Real};

#[derive(Clone, Debug, PartialEq)]
pub struct Viewpoint {
    /// The program's axes that the hook does not see, in rising order. They have length 1 where it stands.
    absent: Vec<usize>,
    /// How many indices have been cut from the start of each axis: of the array, and of the hook's operand.
    pub cut: Dims,
    pub operand_cut: Dims,
}

impl Viewpoint {
    pub fn new(ndim: usize, absent: Vec<usize>) -> Self {
        Self { absent, cut: Dims::filled(ndim, 0), operand_cut: Dims::filled(ndim, 0) }
    }

    /// Follows a new axis of the program.
    pub fn insert_axis(&mut self, at: usize) {
        self.absent.iter_mut().filter(|axis| **axis >= at).for_each(|axis| *axis += 1);
        self.absent.insert(self.absent.partition_point(|&axis| axis < at), at);
        (self.cut, self.operand_cut) = (self.cut.inserted(at, 0), self.operand_cut.inserted(at, 0));
    }

    /// Makes a call that is in the program's indices in the hook's own.
    pub fn show<T: Real>(&self, visit: Visit<'_, '_, T>, apply: &dyn Fn(Visit<'_, '_, T>)) {
        if self.absent.is_empty() && self.cut.iter().all(|&cut| cut == 0) {
            return apply(visit);
        }
        let Visit { thread, block, operand, sums } = visit;
        let start = |block: &Block<'_, T>, cut: &Dims| -> Dims {
            block.region().start.iter().zip(&**cut).map(|(start, cut)| start + cut).collect()
        };
        block.visit_as(&start(block, &self.cut), &self.absent, |block| match operand {
            None => apply(Visit { thread, block, operand: None, sums }),
            Some(operand) => operand.lend_as(&start(operand, &self.operand_cut), &self.absent, |operand| {
                apply(Visit { thread, block, operand: Some(operand), sums })
            }),
        });
    }
}
