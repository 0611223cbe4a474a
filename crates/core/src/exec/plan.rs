//! The one plan behind every front end: a schedule made ready to run, in either precision.

use std::any::Any;
use std::sync::Arc;

use super::between::BetweenBoxes;
use super::executor::{Ends, Executor, Prepared};
use super::hooks::{Factors, Hooks};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Precision, Region, View};
use crate::memory::{Block, Borrowed, Buffer, Pool, Real, Stores, Strided};
use crate::plan::{BoxSchedule, Boxes, Direction, Distribution, PlanRequest, Schedule};

/// It owns tables and buffers, and no array. Preparing is local and may fail; running is collective and cannot.
///
/// *In place*, it works in one array of the schedule's length, with the planner's strides. *Out of place*, it goes
/// from an input to an output of any strides, and takes an array of its own only for states that fit in neither.
pub struct AnyPlan {
    typed: Typed,
    comm: Comm,
    schedule: Schedule,
    piece: Option<Region>,
    /// The signal's boxes and the spectrum's, each with the ranks in the order of its grid. The schedule's own are
    /// listed only when they are first needed.
    ends: Option<[(Boxes, Comm); 2]>,
}

enum Typed {
    Single(TypedPlan<f32>),
    Double(TypedPlan<f64>),
}

macro_rules! either {
    ($plan:ident, $typed:ident => $body:expr) => {
        match &mut $plan.typed {
            Typed::Single($typed) => $body,
            Typed::Double($typed) => $body,
        }
    };
}

/// Each list has an entry for each direction.
struct TypedPlan<T: Real> {
    executor: Executor<T>,
    in_place: [Option<Prepared<T>>; 5],
    out_of_place: [Option<BetweenBoxes<T>>; 5],
    work: Buffer<T>,
    /// A copy of an input that the output would overwrite too early.
    kept: Buffer<T>,
}

impl<T: Real> TypedPlan<T> {
    fn new(pool: &Arc<Pool>) -> Result<Self> {
        let (executor, work, kept) = (Executor::new(pool)?, Buffer::zeroed(0)?, Buffer::zeroed(0)?);
        Ok(Self { executor, in_place: Default::default(), out_of_place: Default::default(), work, kept })
    }

    fn prepare(&mut self, direction: Direction, comm: &Comm, forward: &Schedule) -> Result<()> {
        let prepared = match &mut self.in_place[direction as usize] {
            Some(prepared) => prepared,
            none => none.insert(Prepared::new(comm, forward.towards(direction))?),
        };
        self.executor.make_room(prepared, &Ends::IN_PLACE).map(drop)
    }

    /// The arrays as the run takes them, and the caller's input if that must first be copied to the one that it takes.
    fn lent<'a>(&self, direction: Direction, arrays: &Arrays<'a>) -> ([Strided<'a, T>; 2], Option<Strided<'a, T>>) {
        let [input, output] =
            [0, 1].map(|end| Strided::new(arrays.memory[end], arrays.boxes[end].region, arrays.boxes[end].domain));
        let way = self.out_of_place[direction as usize].as_ref().expect("the direction was prepared");
        if !input.may_overlap(&output) || (input.is(&output) && way.can_overwrite()) {
            return ([input, output], None);
        }
        // SAFETY: the buffer is grown before the copy's address is used.
        let copy = unsafe { Block::from_raw(self.kept.as_ptr().cast_mut(), arrays.boxes[0]) };
        ([copy.strided(), output], Some(input))
    }

    fn make_room(&mut self, direction: Direction, arrays: &Arrays<'_>) -> Result<()> {
        let ([input, output], original) = self.lent(direction, arrays);
        self.kept.make_room(original.map_or(0, |_| arrays.boxes[0].span()))?;
        let way = self.out_of_place[direction as usize].as_ref().expect("the direction was prepared");
        self.work.make_room(way.make_room(&mut self.executor, input, output)?)
    }

    /// # Safety
    /// As [`AnyPlan::run_out_of_place`].
    unsafe fn run_out_of_place(&mut self, direction: Direction, arrays: &Arrays<'_>, hooks: &dyn Hooks<T>) {
        let ([input, output], original) = self.lent(direction, arrays);
        let way = self.out_of_place[direction as usize].as_mut().expect("the direction was prepared");
        // SAFETY: the caller's promise, and the copy is our own.
        unsafe {
            original.inspect(|original| input.copy_from(original, Stores::Cached));
            way.run(&mut self.executor, &mut self.work, (input, output), hooks);
        }
    }
}

/// An input and an output: their memory, and their boxes as if packed.
struct Arrays<'a> {
    memory: [Borrowed<'a>; 2],
    boxes: [View; 2],
}

impl AnyPlan {
    /// A plan with no direction prepared.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        let typed = match schedule.precision() {
            Precision::Single => Typed::Single(TypedPlan::new(pool)?),
            Precision::Double => Typed::Double(TypedPlan::new(pool)?),
        };
        Ok(Self { typed, comm: comm.clone(), schedule: schedule.clone(), piece: None, ends: None })
    }

    /// A plan that is ready to run forward in place. It takes the schedule's working bytes.
    pub fn in_place(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        let mut plan = Self::new(comm, pool, schedule)?;
        plan.prepare(Direction::Forward).map(|()| plan)
    }

    /// Out of place, signal and spectrum lie in these boxes and not in the schedule's. Collective.
    pub fn set_boxes(&mut self, boxes: [Boxes; 2]) {
        self.ends = Some(boxes.map(|boxes| {
            let comm = boxes.grid.as_ref().map_or(self.comm.clone(), |grid| self.comm.reordered(&grid.places));
            (boxes, comm)
        }));
    }

    /// The forward schedule.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// This rank's box of the signal or of the spectrum out of place, as if it were packed.
    pub fn packed(&self, of_spectrum: bool) -> View {
        let (program, rank) = (self.schedule.program(), self.comm.rank());
        let (state, domain) = if of_spectrum {
            (self.schedule.output(), program.output().1)
        } else {
            (self.schedule.input(), program.domain)
        };
        View::packed(
            &self.ends.as_ref().map_or_else(|| state.region(rank), |ends| ends[usize::from(of_spectrum)].0.all[rank]),
            domain,
        )
    }

    /// This rank's way out of place, with the ranks in the order of its grid.
    pub fn between(&mut self, direction: Direction) -> Result<(BoxSchedule, Comm)> {
        let Self { comm, schedule, ends, .. } = self;
        let own = |state: &Distribution| (Boxes::of(state, (0..comm.size()).collect()), comm.clone());
        let ends = ends.get_or_insert_with(|| [own(schedule.input()), own(schedule.output())]);
        let ends =
            [direction.takes_spectrum(), direction.gives_spectrum()].map(|is_spectrum| &ends[usize::from(is_spectrum)]);
        let request = PlanRequest { in_place: schedule.can_run_in_place(), ..PlanRequest::new(*schedule.machine()) };
        let between =
            BoxSchedule::new(&direction.program(schedule.program()), ends.map(|end| &end.0), &request, comm.rank())?;
        let grid = between.grid_of.map_or(comm.clone(), |end| ends[end].1.clone());
        Ok((between, grid))
    }

    /// Readies a direction to run in place. A second call allocates nothing.
    pub fn prepare(&mut self, direction: Direction) -> Result<()> {
        assert!(self.schedule.can_run_in_place(), "the schedule was made to run out of place");
        either!(self, typed => typed.prepare(direction, &self.comm, &self.schedule))
    }

    fn arrays<'a>(&self, direction: Direction, memory: [Borrowed<'a>; 2]) -> Arrays<'a> {
        Arrays { memory, boxes: [self.packed(direction.takes_spectrum()), self.packed(direction.gives_spectrum())] }
    }

    /// Readies it to run from an input to an output that lie so. A second call allocates nothing.
    pub fn prepare_out_of_place(&mut self, direction: Direction, memory: [Borrowed<'_>; 2]) -> Result<()> {
        if either!(self, typed => typed.out_of_place[direction as usize].is_none()) {
            let (between, grid) = self.between(direction)?;
            either!(self, typed => {
                typed.out_of_place[direction as usize] = Some(BetweenBoxes::new(between, &self.comm, &grid, &typed.executor)?);
            });
        }
        let arrays = self.arrays(direction, memory);
        either!(self, typed => typed.make_room(direction, &arrays))
    }

    /// Frees each buffer of more than `bytes`. The next run must be prepared anew.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        either!(self, typed => typed.executor.shrink(bytes).and_then(|()| typed.work.shrink(bytes)))
    }

    /// Where the forward input goes, in an array of the schedule's length.
    pub fn input<'a, T: Real>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.schedule.view_of_piece(self.schedule.input(), self.comm.rank(), self.piece.as_ref()))
    }

    /// Where its result is.
    pub fn output<'a, T: Real>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.schedule.view_of_piece(self.schedule.output(), self.comm.rank(), self.piece.as_ref()))
    }

    /// Makes a one-rank schedule stand for a piece of a larger array. On the axes that it does not transform, `region`
    /// gives the piece's global range, which is no longer than planned.
    pub fn place(&mut self, region: &Region) {
        assert_eq!(self.schedule.input().active_ranks(), 1, "only a one-rank schedule is placed");
        self.piece = Some(*region);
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
        let typed: &mut dyn Any = either!(self, typed => typed);
        let TypedPlan::<T> { executor, in_place, .. } =
            typed.downcast_mut().expect("the array has the plan's precision");
        let prepared = in_place[direction as usize].as_mut().expect("the direction was prepared");
        prepared.piece = self.piece;
        // SAFETY: the array is borrowed uniquely, and is all that the run works on.
        unsafe { executor.run(prepared, array, &Ends::IN_PLACE, hooks, progress) }
    }

    /// The same, for a caller that has only aligned bytes. Only a filter asks for the `factors`.
    pub fn run_on_bytes(&mut self, direction: Direction, array: &mut [u8], factors: &Factors<'_>) {
        match self.schedule.precision() {
            Precision::Single => self.run::<f32>(direction, bytemuck::cast_slice_mut(array), factors, &mut |_| ()),
            Precision::Double => self.run::<f64>(direction, bytemuck::cast_slice_mut(array), factors, &mut |_| ()),
        }
    }

    /// Leaves the input as it is, but where the output overlaps it. Unless they are the very same, that costs a copy.
    ///
    /// # Safety
    /// The plan was last prepared for this memory. It holds this rank's boxes in the direction's types, and no two of
    /// the output's values overlap. Nothing else writes either array, or reads the output.
    pub unsafe fn run_out_of_place(&mut self, direction: Direction, memory: [Borrowed<'_>; 2], factors: &Factors<'_>) {
        let arrays = self.arrays(direction, memory);
        // SAFETY: the caller's promise.
        either!(self, typed => unsafe { typed.run_out_of_place(direction, &arrays, factors) })
    }
}
