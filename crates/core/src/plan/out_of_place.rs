//! Which stages of a schedule can work in the caller's output, so that it needs no array of its own.
//!
//! A row of n reals has room for ⌊n/2⌋ complex values, one short of its half spectrum. So before an inverse real
//! transform, the last column *spills* into a small array. The other axes are transformed in both parts alike, and
//! the last stage puts each tile's rows together again.

use super::{Distribution, Sizes, Stage, StageKind};
use crate::geometry::Domain;
use crate::program::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Not,
    Spilling,
    Wholly,
}

/// The output, as a place for earlier states.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputRoom {
    output: Distribution,
    holds_complex_rows: bool,
}

impl OutputRoom {
    /// Complex rows must lie an even number of reals apart. An output in which they do not is filled from an array with
    /// the planner's strides. A schedule that cannot run in place has no room there, but its output is packed.
    pub fn of(stages: &[Stage], can_run_in_place: bool) -> Self {
        let output = stages[stages.len() - 1].after.clone();
        let mut lines = stages.iter().flat_map(|stage| stage.chain.lines());
        let dense = output.dense_axis();
        let changes_along_rows = lines.all(|(axis, line)| axis == dense || line.input.domain == line.output.domain);
        let has_real_rows = output.domain == Domain::Real && output.parts(dense) == 1;
        let may_be_even = can_run_in_place || output.shape[dense].is_multiple_of(2);
        Self { holds_complex_rows: has_real_rows && may_be_even && changes_along_rows, output }
    }

    /// Whether each rank's box of a state lies in its box of the output.
    pub fn fit(&self, state: &Distribution) -> Fit {
        let (output, dense) = (&self.output, self.output.dense_axis());
        let fits = |axis: usize| match output.parts(axis) {
            1 => state.shape[axis] <= output.shape[axis],
            _ => state.shape[axis] == output.shape[axis],
        };
        if (&state.splits, &state.cuts) != (&output.splits, &output.cuts) || !(0..state.shape.len()).all(fits) {
            return Fit::Not;
        }
        match state.shape[dense].saturating_sub(output.shape[dense] / 2) {
            _ if state.domain == output.domain => Fit::Wholly,
            0 if self.holds_complex_rows => Fit::Wholly,
            1 if self.holds_complex_rows => Fit::Spilling,
            _ => Fit::Not,
        }
    }

    /// Cuts the stages so that as many of the last as can be write to the output, and tells how many do not.
    pub fn arrange(&self, stages: &mut Vec<Stage>, sizes: &Sizes) -> usize {
        let mut left = stages.len();
        while let Some(stage) = left.checked_sub(1).map(|last| &mut stages[last]) {
            let is_final = stage.after.domain == self.output.domain;
            let is_possible = is_final || !stage.chain.transforms(self.output.dense_axis());
            if !stage.may_write_elsewhere() || self.fit(&stage.after) == Fit::Not || !is_possible {
                break;
            }
            // A stage that ends with real rows works on whole ones, and so cannot store a state that spills.
            let unstorable = if is_final { Fit::Spilling } else { Fit::Not };
            let is_stored = |number: &usize| {
                stage.chain.links[*number].op.as_line().is_some() && !stage.chain.links[*number].to_buffer
            };
            let mut stored = (0..stage.chain.links.len())
                .filter(is_stored)
                .map(|number| (number, self.fit(&stage.state_after(number + 1))));
            let Some((number, fit)) = stored.rfind(|(_, fit)| *fit <= unstorable && stage.kind == StageKind::Local)
            else {
                left -= 1;
                continue;
            };
            if fit == Fit::Not || stage.chain.links.iter().any(|link| link.to_buffer) {
                let hooks =
                    stage.chain.links[number + 1..].iter().take_while(|link| link.op.as_line().is_none()).count();
                let halves = stage.split_at(number + 1 + hooks, sizes);
                stages.splice(left - 1..left, halves);
                break;
            }
            stage.chain.links[number].to_buffer = true;
            if number == 0 {
                stage.cut(sizes);
                left -= 1;
            } else {
                let halves = stage.split_at(number, sizes);
                stages.splice(left - 1..left, halves);
            }
        }
        left
    }
}

impl Stage {
    /// The array once the first `links` of a local stage have run.
    fn state_after(&self, links: usize) -> Distribution {
        let mut state = self.before.clone();
        for link in &self.chain.links[..links] {
            if let Op::Line(axis, line) = &link.op {
                (state.shape[*axis], state.domain) = (line.output.slots(), line.output.domain);
            }
        }
        state.strides[self.before.dense_axis()] = state.domain.width();
        state
    }

    fn split_at(&self, links: usize, sizes: &Sizes) -> [Self; 2] {
        let ((first, second), middle) = (self.chain.links.split_at(links), self.state_after(links));
        let mut halves = [
            Self::local(self.before.clone(), middle.clone(), first.to_vec()),
            Self::local(middle, self.after.clone(), second.to_vec()),
        ];
        halves.iter_mut().for_each(|half| half.cut(sizes));
        halves
    }
}
