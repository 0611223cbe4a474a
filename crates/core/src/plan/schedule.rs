//! A finished plan: its stages, and what they need in memory, traffic and time.

use std::fmt;
use std::sync::Arc;

use super::out_of_place::{Fit, OutputRoom};
use super::{Distribution, Link, Sizes, Split, Stage, StageCost, StageKind, fusion};
use crate::geometry::{Precision, Region, View};
use crate::machine::Machine;
use crate::program::{LineOp, Op, Program};

/// What a plan can do with its forward transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Forward,
    Inverse,
    Adjoint,
    /// The inverse's adjoint, from a signal to a spectrum.
    #[strum(serialize = "adjoint of the inverse")]
    InverseAdjoint,
    /// Forward, hook 0 and inverse.
    Filter,
}

impl Direction {
    /// What this direction makes of a forward program that has no hooks.
    pub fn program(self, forward: &Program) -> Program {
        match self {
            Self::Forward => forward.clone(),
            Self::Inverse => forward.undone(LineOp::inverse),
            Self::Adjoint => forward.undone(LineOp::adjoint),
            Self::InverseAdjoint => forward.undone(LineOp::inverse).undone(LineOp::adjoint),
            Self::Filter => {
                let ops = [&forward.ops[..], &[Op::Hook(0)], &forward.undone(LineOp::inverse).ops].concat();
                Program { ops, ..forward.clone() }
            }
        }
    }

    pub fn takes_spectrum(self) -> bool {
        matches!(self, Self::Inverse | Self::Adjoint)
    }

    pub fn gives_spectrum(self) -> bool {
        matches!(self, Self::Forward | Self::InverseAdjoint)
    }
}

/// It depends on global facts only, so every rank makes the same one.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    stages: Vec<Stage>,
    program: Arc<Program>,
    /// Only out of place.
    room: Option<OutputRoom>,
    array_len: usize,
    can_run_in_place: bool,
    stages_in_place: usize,
    precision: Precision,
    machine: Machine,
}

impl Schedule {
    pub(super) fn on_grid(
        program: &Arc<Program>,
        machine: &Machine,
        splits: &[Split],
        strategy: fusion::Strategy<'_>,
    ) -> Self {
        let (precision, machine, program) = (program.precision, *machine, Arc::clone(program));
        let (stages, array_len) = fusion::stages(&program, splits, strategy, &Sizes::new(&machine, precision));
        Self {
            stages_in_place: stages.len(),
            stages,
            program,
            room: None,
            array_len,
            can_run_in_place: strategy.in_place,
            precision,
            machine,
        }
    }

    /// The program that was planned. Other directions keep the forward one.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Where a state lies on a rank, if the schedule stands for this piece of a larger array.
    pub fn view_of_piece(&self, state: &Distribution, rank: usize, piece: Option<&Region>) -> View {
        let mut view = state.view(rank);
        if let Some(piece) = piece {
            for axis in (0..piece.ndim()).filter(|&axis| self.program.lines().all(|line| line.0 != axis)) {
                assert!(piece.shape[axis] <= state.shape[axis], "the piece fits the plan");
                view.region = view.region.with(axis, piece.range(axis));
            }
        }
        view
    }

    fn sizes(&self) -> Sizes {
        Sizes::new(&self.machine, self.precision)
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn can_run_in_place(&self) -> bool {
        self.can_run_in_place
    }

    /// Out of place, the first stages leave their results in an array with the planner's strides, and the rest in the
    /// output. These are the first.
    pub fn stages_in_place(&self) -> usize {
        self.stages_in_place
    }

    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    pub fn input(&self) -> &Distribution {
        &self.stages[0].before
    }

    pub fn output(&self) -> &Distribution {
        &self.stages[self.stages.len() - 1].after
    }

    /// The axes on which the input is split.
    pub fn splits(&self) -> &[Split] {
        &self.input().splits
    }

    pub fn grid(&self) -> Vec<usize> {
        self.splits().iter().map(|split| split.parts).collect()
    }

    pub fn output_region(&self, rank: usize) -> Region {
        self.output().region(rank)
    }

    /// All the values that a hook of the program is shown on a rank.
    pub fn hook_region(&self, hook: usize, rank: usize) -> Region {
        self.stages.iter().find_map(|stage| stage.hook_region(hook, rank)).expect("the program has this hook")
    }

    /// All-to-all exchanges. A round trip is two.
    pub fn exchanges(&self) -> usize {
        self.stages.iter().map(|stage| stage.exchanged_reals().len()).sum()
    }

    /// What all ranks together send to other ranks.
    pub fn bytes_sent(&self) -> usize {
        let sent = |stage: &Stage| stage.exchanged_reals().iter().sum::<f64>() * (1.0 - 1.0 / stage.ways() as f64);
        (self.stages.iter().map(sent).sum::<f64>() * self.precision.bytes() as f64) as usize
    }

    /// Reals in each rank's array.
    pub fn array_len(&self) -> usize {
        self.array_len
    }

    pub fn array_bytes(&self) -> usize {
        self.array_len * self.precision.bytes()
    }

    /// Tables that stay for as long as the plan does.
    pub fn table_bytes(&self) -> usize {
        self.stages.iter().map(|stage| stage.table_and_thread_bytes(self.precision).0).sum()
    }

    /// Buffers for exchanges and threads. The stages share them: those with a window one, and the rest another.
    pub fn buffer_bytes(&self) -> usize {
        let most = |bytes: &dyn Fn(&Stage) -> usize| self.stages.iter().map(bytes).max().unwrap_or(0);
        let exchanging = |has_window: bool| {
            most(&|stage| stage.exchange_len() * usize::from(stage.window_len(&self.machine).is_some() == has_window))
        };
        (exchanging(true) + exchanging(false)) * self.precision.bytes()
            + self.machine.threads * most(&|stage| stage.table_and_thread_bytes(self.precision).1)
    }

    /// What a rank needs beside its array.
    pub fn working_bytes(&self) -> usize {
        self.table_bytes() + self.buffer_bytes()
    }

    /// The same, for a plan that has prepared another direction too.
    pub fn working_bytes_with(&self, direction: Direction) -> usize {
        let other = self.towards(direction);
        self.table_bytes() + other.table_bytes() + self.buffer_bytes().max(other.buffer_bytes())
    }

    /// All that a rank needs to run the schedule: its array, tables and buffers.
    pub fn bytes(&self) -> usize {
        self.array_bytes() + self.working_bytes()
    }

    /// The time with that of reading the input from a contiguous file and, if it `writes`, of writing the result.
    pub fn seconds_with_files(&self, writes: bool) -> f64 {
        let (machine, (runs, bytes)) = (&self.machine, self.input().file_runs(self.precision));
        let reading = machine.read_seconds(runs, bytes);
        let (runs, bytes) = self.output().file_runs(self.precision);
        reading + self.seconds() + if writes { machine.write_seconds(runs, bytes) } else { 0.0 }
    }

    /// The cost model's time for the slowest rank.
    pub fn seconds(&self) -> f64 {
        self.costs().map(|cost| cost.seconds).sum()
    }

    pub fn costs(&self) -> impl Iterator<Item = StageCost> {
        self.stages.iter().map(|stage| StageCost::of(stage, self.precision, &self.machine))
    }

    /// The schedule of a direction, given that this is the forward one.
    pub fn towards(&self, direction: Direction) -> Self {
        match direction {
            Direction::Forward => self.clone(),
            Direction::Inverse => self.mirrored(LineOp::inverse),
            Direction::Adjoint => self.mirrored(LineOp::adjoint),
            Direction::InverseAdjoint => self.mirrored(LineOp::inverse).mirrored(LineOp::adjoint),
            Direction::Filter => self.filtering(),
        }
    }

    /// The same work, with as many of the last stages as can be working in the output.
    pub fn out_of_place(&self) -> Self {
        let (mut stages, room) = (self.stages.clone(), OutputRoom::of(&self.stages, self.can_run_in_place));
        let stages_in_place = room.arrange(&mut stages, &self.sizes());
        Self { stages_in_place, stages, room: Some(room), ..self.without_stages() }
    }

    /// Whether a state may lie in the output.
    pub fn fit(&self, state: &Distribution) -> Fit {
        self.room.as_ref().map_or(Fit::Not, |room| room.fit(state))
    }

    pub fn keeps_complex_in_real_output(&self) -> bool {
        let states = self.stages[self.stages_in_place..].iter().map(|stage| &stage.before);
        states.filter(|state| self.fit(state) != Fit::Not).any(|state| state.domain != self.output().domain)
    }

    fn without_stages(&self) -> Self {
        Self { stages: Vec::new(), program: Arc::clone(&self.program), room: None, ..*self }
    }

    /// The way back through the same distributions, each transform replaced by its inverse or its adjoint.
    /// The program has no hooks, and at most one transform along each axis.
    fn mirrored(&self, undo: fn(&LineOp) -> LineOp) -> Self {
        Self {
            stages: self.stages.iter().rev().map(|stage| stage.mirrored(undo, &self.sizes())).collect(),
            ..self.without_stages()
        }
    }

    /// The last pass out and the first pass back are one.
    fn filtering(&self) -> Self {
        let mut stages = self.stages.clone();
        // A last transpose would only take the split back, to be undone at once.
        if stages.pop_if(|last| matches!(last.kind, StageKind::Transpose(_))).is_some()
            && let Some(last) = stages.last_mut()
            && let Some(Link { op: Op::Line(axis, line), .. }) = last.chain.links.last_mut()
        {
            (line.output.interleave, last.after.shape[*axis]) = (None, line.output.len);
            last.cut(&self.sizes());
        }
        let mut back = Self { stages: stages.clone(), ..self.without_stages() }.mirrored(LineOp::inverse).stages;
        let is_huge = |stage: &mut Stage| matches!(stage.kind, StageKind::FourStep { .. });
        let (mut middle, undone) = match stages.pop_if(|stage| !is_huge(stage)) {
            Some(last) => (last, back.remove(0).chain.links),
            None => (Stage::local(self.output().clone(), self.output().clone(), Vec::new()), Vec::new()),
        };
        middle.chain.links.last_mut().into_iter().for_each(|last| last.to_buffer = true);
        middle.chain.links.push(Link { op: Op::Hook(0), to_buffer: false });
        middle.chain.links.extend(undone);
        middle.after = middle.before.clone();
        middle.cut(&self.sizes());
        stages.push(middle);
        stages.extend(back);
        Self { stages_in_place: stages.len(), stages, ..self.without_stages() }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let splits: Vec<_> = self
            .splits()
            .iter()
            .filter(|split| split.parts > 1)
            .map(|split| format!("axis {} in {} parts", split.axis, split.parts))
            .collect();
        if splits.is_empty() {
            write!(f, "{} on one rank", self.input().shape)?;
        } else {
            write!(f, "{} split on {}", self.input().shape, splits.join(" and "))?;
        }
        self.stages.iter().zip(1..).try_for_each(|(stage, number)| write!(f, "\n  {number}. {stage}"))
    }
}
