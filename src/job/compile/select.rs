//! The step `select`, and changes to the number of an array's axes.
//!
//! A program keeps one number of axes throughout. An axis that is dropped stays in it, hidden and of length 1, and one
//! that is added has been there from the start. What is cut from an axis is cut as early as it can be: from the
//! result of the last transform along it, or else from the input. The hooks on the way keep their [`Viewpoint`].
//!
//! [`Viewpoint`]: super::viewpoint::Viewpoint

use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::MAX_DIMS;
use crate::program::{Core, LineOp, Op, Run, Side};
use crate::store::{Index, Pick, Selection};

/// A step other than 1 takes a run for each entry. A transform of a longer period is not given so many, since its
/// check would take as many times as long.
const MOST_RUNS: usize = 1 << 15;

pub fn add(compiled: &mut CompiledJob, index: &Index, is_last: bool) -> Result<()> {
    let (shape, array) = (compiled.array.shape(), compiled.operands.len());
    let mut selection = index.resolve(&shape)?;
    let spectra: Vec<_> = (0..shape.len()).map(|axis| compiled.metadata.axis(axis).spectrum().copied()).collect();
    compiled.metadata.select(&selection, &shape)?;
    for (axis, source) in selection.sources.iter().enumerate() {
        if let (Some(spectrum), None) =
            (source.and_then(|source| spectra[source]), compiled.metadata.axis(axis).spectrum())
        {
            compiled.metadata.axis_mut(axis).cut = Some(spectrum);
        }
    }
    for (axis, pick) in selection.picks.iter_mut().enumerate() {
        let stored = compiled.array.axes[axis];
        *pick = compiled.narrow(array, stored, *pick)?;
        if !is_last {
            compiled.array.copy_out(stored, *pick, compiled.array.program.ops.len())?;
        }
    }
    if is_last {
        compiled.last_selection = Some(selection);
        return Ok(());
    }
    compiled.array.axes = selection.sources.iter().flatten().map(|&axis| compiled.array.axes[axis]).collect();
    let mut new = selection.sources.iter().enumerate().filter(|(_, source)| source.is_none());
    new.try_for_each(|(axis, _)| compiled.insert_axis(axis))
}

/// The side that stores only these of its entries.
fn picked(side: &Side, pick: Pick) -> Side {
    let mut runs = Vec::new();
    for run in &side.runs {
        let entries = pick.within(run.stored..run.stored + run.len);
        let len = if pick.step == 1 { entries.len().max(1) } else { 1 };
        let from = |stored: usize| Run { stored, logical: run.logical + pick.at(stored) - run.stored, len, ..*run };
        runs.extend(entries.step_by(len).map(from));
    }
    runs.sort_by_key(|run| run.stored);
    Side { len: pick.count, runs, ..*side }
}

impl StepSequence {
    /// Keeps only these entries of one of the program's axes, by a copy at a place that no hook follows.
    fn copy_out(&mut self, axis: usize, pick: Pick, place: usize) -> Result<()> {
        let (shape, domain) = self.program.state_after(place);
        if pick == Pick::all(shape[axis]) {
            return Ok(());
        }
        if pick.step != 1 && pick.count > MOST_RUNS {
            let (count, step) = (pick.count, pick.step);
            return Err(Error::invalid(format!(
                "the index takes {count} computed values in steps of {step}, and between steps the limit is {MOST_RUNS}"
            ))
            .with_help("make select the job's last step, or index the input of a second job"));
        }
        let copy = LineOp::plain(Core::Copy, shape[axis], domain);
        self.program.ops.insert(place, Op::Line(axis, LineOp { output: picked(&copy.output, pick), ..copy }));
        self.state = self.program.output();
        Ok(())
    }
}

impl CompiledJob {
    fn sequence_mut(&mut self, number: usize) -> &mut StepSequence {
        self.operands.get_mut(number).unwrap_or(&mut self.array)
    }

    /// Gives the array a new axis of length 1. Its metadata is the caller's affair.
    pub(super) fn insert_axis(&mut self, axis: usize) -> Result<()> {
        let ndim = self.array.program.shape.len();
        if ndim == MAX_DIMS {
            return Err(Error::invalid(format!("with those that it has dropped, the job has over {MAX_DIMS} axes")));
        }
        let stored = self.array.axes.get(axis).copied().unwrap_or(ndim);
        self.insert_hidden_axis(self.operands.len(), stored)?;
        self.array.axes.insert(axis, stored);
        Ok(())
    }

    /// In a sequence, and in all that its hooks use.
    pub(super) fn insert_hidden_axis(&mut self, number: usize, at: usize) -> Result<()> {
        let (hooks, ndim) = (self.sequence(number).hooks_from(0), self.sequence(number).program.shape.len());
        for hook in hooks {
            self.hooks[hook].viewpoint.insert_axis(at);
            if let Some(operand) = self.hooks[hook].operand {
                self.give_leading_axes(operand, ndim)?;
                self.insert_hidden_axis(operand, at)?;
                self.uses[operand].iter_mut().for_each(|(_, shape)| *shape = shape.inserted(at, 1));
            }
        }
        let sequence = self.sequence_mut(number);
        sequence.source.insert_axis(at)?;
        sequence.derived.iter_mut().for_each(|derived| derived.insert_axis(at));
        sequence.program.shape = sequence.program.shape.inserted(at, 1);
        let lines = sequence.program.ops.iter_mut().filter_map(|op| match op {
            Op::Line(axis, _) => Some(axis),
            Op::Hook(_) => None,
        });
        lines.chain(&mut sequence.axes).filter(|axis| **axis >= at).for_each(|axis| *axis += 1);
        sequence.state = sequence.program.output();
        Ok(())
    }

    pub(super) fn give_leading_axes(&mut self, operand: usize, ndim: usize) -> Result<()> {
        (self.operands[operand].program.shape.len()..ndim).try_for_each(|_| self.insert_hidden_axis(operand, 0))
    }

    /// Has a sequence make fewer entries along one of its program's axes. Returns the wanted ones among those.
    fn narrow(&mut self, number: usize, axis: usize, pick: Pick) -> Result<Pick> {
        let (sequence, hull) = (self.sequence(number), pick.hull(0..pick.count));
        let (ops, len) = (&sequence.program.ops, sequence.state.0[axis]);
        let last = ops.iter().rposition(|op| op.as_line().is_some_and(|line| line.0 == axis));
        let hooks = sequence.hooks_from(last.map_or(0, |place| place + 1));
        let cuts_source = sequence.derived.is_none() && !sequence.source.is_reordered(axis);
        let operand_lens = hooks.iter().filter_map(|&hook| Some(self.use_of(self.hooks[hook].operand?).1[axis]));
        let are_operands_alike = operand_lens.into_iter().all(|own| own == len || own == 1);
        if pick == Pick::all(len) || !are_operands_alike || (last.is_none() && !cuts_source) {
            return Ok(pick);
        }

        // A hook is shown neighbouring indices.
        let is_long = |line: &LineOp| line.length.max(line.core.period(line.length)) > MOST_RUNS;
        let is_after_long_line = last.and_then(|place| ops[place].as_line()).is_some_and(|line| is_long(line.1));
        let (taken, left) = match hooks.is_empty() && !is_after_long_line {
            true => (pick, Pick::all(pick.count)),
            false => {
                (Pick { start: hull.start, ..Pick::all(hull.len()) }, Pick { start: pick.start - hull.start, ..pick })
            }
        };
        hooks.iter().try_for_each(|&hook| self.narrow_hook(hook, axis, taken))?;
        let sequence = self.sequence_mut(number);
        match last.map(|place| &mut sequence.program.ops[place]) {
            Some(Op::Line(_, line)) => line.output = picked(&line.output, taken),
            _ => {
                sequence.source.narrow(axis, taken)?;
                sequence.program.shape[axis] = taken.count;
            }
        }
        sequence.state = sequence.program.output();
        match last {
            Some(place) if hooks.is_empty() && left.count <= MOST_RUNS => {
                sequence.copy_out(axis, left, place + 1).map(|()| Pick::all(left.count))
            }
            _ => Ok(left),
        }
    }

    /// Follows a cut of the array that a hook is shown, to entries in steps of 1.
    fn narrow_hook(&mut self, hook: usize, axis: usize, taken: Pick) -> Result<()> {
        self.hooks[hook].viewpoint.cut[axis] += taken.start;
        let Some(operand) = self.hooks[hook].operand else { return Ok(()) };
        let (_, shape, array_shape) = self.use_of(operand);
        self.uses[operand] = Some((hook, array_shape.with(axis, taken.count)));
        if shape[axis] > 1 {
            self.hooks[hook].viewpoint.operand_cut[axis] += taken.start;
            self.give_leading_axes(operand, shape.len())?;
            let (left, end) = (self.narrow(operand, axis, taken)?, self.operands[operand].program.ops.len());
            self.operands[operand].copy_out(axis, left, end)?;
        }
        Ok(())
    }

    /// What the output has of the program's result, unless that is all of it in the same shape.
    pub(in crate::job) fn outlet(&self) -> Option<Selection> {
        let whole = Selection::all(&self.array.state.0);
        let shown = Selection { sources: self.array.axes.iter().copied().map(Some).collect(), ..whole.clone() };
        let outlet = self.last_selection.as_ref().map_or(shown.clone(), |last| shown.then(last));
        (outlet != whole).then_some(outlet)
    }
}
