//! The one plan behind every front end: a schedule made ready to run, in either precision.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::executor::{Executor, Memory};
use super::hooks::{Factors, Hooks, NoHooks};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Precision, Region, View};
use crate::memory::{Block, Borrowed, Pool, Real};
use crate::plan::{Direction, Distribution, Schedule};

/// It owns tables and buffers, and no array. Preparing is local and may fail; running is collective and cannot.
///
/// *In place*, it works in one array of the schedule's length, with the planner's strides. *Out of place*, it goes
/// from an input to an output of any strides, and takes an array of its own only for states that fit in neither.
pub struct AnyPlan {
    executor: Typed,
    schedule: Schedule,
    piece: Piece,
}

enum Typed {
    Single(Executor<f32>),
    Double(Executor<f64>),
}

macro_rules! either {
    ($plan:ident, $executor:ident => $body:expr) => {
        match &mut $plan.executor {
            Typed::Single($executor) => $body,
            Typed::Double($executor) => $body,
        }
    };
}

/// What this rank has of each distribution.
struct Piece {
    rank: usize,
    /// Axes along which it has other indices than were planned.
    moved: Vec<(usize, Range<usize>)>,
}

impl Piece {
    fn view(&self, distribution: &Distribution) -> View {
        let mut view = distribution.view(self.rank);
        view.region = self.moved.iter().fold(view.region, |region, (axis, range)| region.with(*axis, range.clone()));
        view
    }
}

impl AnyPlan {
    /// A plan with no direction prepared.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        assert!(schedule.input().active_ranks() <= comm.size(), "the schedule was made for these ranks");
        let executor = match schedule.precision() {
            Precision::Single => Typed::Single(Executor::new(comm, pool)?),
            Precision::Double => Typed::Double(Executor::new(comm, pool)?),
        };
        Ok(Self { executor, schedule: schedule.clone(), piece: Piece { rank: comm.rank(), moved: Vec::new() } })
    }

    /// A plan that is ready to run forward in place. It takes the schedule's working bytes.
    pub fn in_place(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        let mut plan = Self::new(comm, pool, schedule)?;
        plan.prepare(Direction::Forward).map(|()| plan)
    }

    /// The forward schedule.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Readies a direction to run in place. A second call allocates nothing.
    pub fn prepare(&mut self, direction: Direction) -> Result<()> {
        either!(self, executor => executor.prepare(&self.schedule, direction, None))
    }

    /// Readies it to run between arrays of these strides. A second call allocates nothing.
    pub fn prepare_out_of_place(
        &mut self,
        direction: Direction,
        input: Borrowed<'_>,
        output: Borrowed<'_>,
    ) -> Result<()> {
        either!(self, executor => executor.prepare(&self.schedule, direction, Some([input, output])))
    }

    /// Frees each buffer of more than `bytes`. The next run must be prepared anew.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        either!(self, executor => executor.shrink(bytes))
    }

    /// Where the forward input goes, in an array of the schedule's length.
    pub fn input<'a, T: Real>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.piece.view(self.schedule.input()))
    }

    /// Where its result is.
    pub fn output<'a, T: Real>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.piece.view(self.schedule.output()))
    }

    /// Makes a one-rank schedule stand for a piece of a larger array. On the axes that it does not transform, `region`
    /// gives the piece's global range, which is no longer than planned.
    pub fn place(&mut self, region: &Region) {
        let planned = self.schedule.input();
        assert_eq!(planned.active_ranks(), 1, "only a one-rank schedule is placed");
        let is_batch = |axis: &usize| self.schedule.stages().iter().all(|stage| !stage.chain.transforms(*axis));
        self.piece.moved.clear();
        for axis in (0..region.ndim()).filter(is_batch) {
            assert!(region.shape[axis] <= planned.shape[axis], "the piece fits the plan");
            self.piece.moved.push((axis, region.range(axis)));
        }
    }

    /// Runs in place. `T` is the schedule's precision. `progress` is told the fraction that is done, on this thread.
    pub fn run<T: Real>(
        &mut self,
        direction: Direction,
        array: &mut [T],
        hooks: &dyn Hooks<T>,
        progress: &mut dyn FnMut(f64),
    ) {
        assert!(array.len() >= self.schedule.array_len(), "the array has the schedule's length");
        let executor: &mut dyn Any = either!(self, executor => executor);
        let executor: &mut Executor<T> = executor.downcast_mut().expect("the array has the plan's precision");
        // SAFETY: the memory is borrowed uniquely.
        unsafe { executor.run(direction, Memory::Planned(array), &|it| self.piece.view(it), hooks, progress) }
    }

    /// The same, for a caller that has only aligned bytes. Only a filter asks for the `factors`.
    pub fn run_on_bytes(&mut self, direction: Direction, array: &mut [u8], factors: &Factors<'_>) {
        match self.schedule.precision() {
            Precision::Single => self.run::<f32>(direction, bytemuck::cast_slice_mut(array), factors, &mut |_| ()),
            Precision::Double => self.run::<f64>(direction, bytemuck::cast_slice_mut(array), factors, &mut |_| ()),
        }
    }

    /// Leaves the input as it is, unless it is the output too.
    ///
    /// # Safety
    /// The plan was last prepared for these arrays. They hold this rank's boxes in the direction's types, and are
    /// apart or the very same. No two of the output's values overlap. Nothing else writes either, or reads the output.
    pub unsafe fn run_out_of_place(&mut self, direction: Direction, input: Borrowed<'_>, output: Borrowed<'_>) {
        let (ends, view) = ([input, output], |it: &Distribution| self.piece.view(it));
        // SAFETY: the caller's promise.
        either!(self, executor => unsafe { executor.run(direction, Memory::Ends(ends), &view, &NoHooks, &mut |_| ()) })
    }
}
