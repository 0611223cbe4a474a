//! Runs a schedule on this rank's array, stage by stage, in place and without allocating.

mod arena;
mod chain;
mod direct;
mod four_step;
mod roots;
mod round_trip;
mod strips;
mod team;
#[cfg(test)]
mod tests;
mod transpose;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arena::Arena;
pub use direct::{AnyDirect, Strided};
use four_step::FourStepTables;
pub use roots::Roots;
use team::ThreadTeam;

use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Region, View};
use crate::kernel::LineKernel;
use crate::memory::{Block, Buffer, PerThread, Pool, Real};
use crate::plan::{Distribution, Schedule, Stage, StageKind};

/// What a program's hooks do. Each value is shown to each hook once, in blocks whose axes may nest in any order.
pub trait Hooks<T>: Sync {
    fn apply(&self, hook: usize, thread: usize, block: &mut Block<'_, T>);
}

/// For a program that has no hooks.
pub struct NoHooks;

impl<T> Hooks<T> for NoHooks {
    fn apply(&self, _hook: usize, _thread: usize, _block: &mut Block<'_, T>) {}
}

/// The buffers that stages, and sibling executors, take turns with.
struct Workspace<T> {
    exchange: Buffer<T>,
    /// Each thread's kernel scratch, followed by its tile buffer.
    threads: PerThread<Buffer<T>>,
}

/// A stage's tables.
struct Prepared<T: Real> {
    kernels: Vec<LineKernel<T>>,
    scratch_len: usize,
    long: Option<FourStepTables<T>>,
    /// The stage's part of the whole time, by the cost model.
    weight: f64,
}

pub struct Executor<T: Real> {
    comm: Comm,
    pool: Arc<Pool>,
    schedule: Schedule,
    prepared: Vec<Prepared<T>>,
    workspace: Rc<RefCell<Workspace<T>>>,
    placed: Option<Region>,
}

impl<T: Real> Executor<T> {
    /// Takes the schedule's working bytes. Local.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        let threads = PerThread::new(pool.threads(), || Buffer::zeroed(0))?;
        Self::sharing(comm, pool, schedule, Rc::new(RefCell::new(Workspace { exchange: Buffer::zeroed(0)?, threads })))
    }

    /// An executor of another schedule that shares this one's buffers, which grow if they must. Local.
    pub fn sibling(&self, schedule: &Schedule) -> Result<Self> {
        Self::sharing(&self.comm, &self.pool, schedule, Rc::clone(&self.workspace))
    }

    fn sharing(comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule, shared: Rc<RefCell<Workspace<T>>>) -> Result<Self> {
        assert!(schedule.input().active_ranks() <= comm.size(), "the schedule was made for these ranks");
        let total = schedule.seconds();
        let prepare = |(stage, seconds): (&Stage, f64)| {
            let kernels = stage.kernels().into_iter().map(|(line, dense)| LineKernel::new(&line, dense));
            let kernels = kernels.collect::<Result<Vec<_>>>()?;
            let scratch_len = kernels.iter().map(LineKernel::scratch_len).max().unwrap_or(0).next_multiple_of(16);
            let long = match &stage.kind {
                StageKind::FourStep { four_step, .. } => Some(FourStepTables::new(four_step, stage.ways())?),
                _ => None,
            };
            let (peers, message_len) = stage.open_messages();
            comm.reserve(peers, message_len * size_of::<T>());
            Ok(Prepared { kernels, scratch_len, long, weight: seconds / total })
        };
        let stages = schedule.stages();
        let prepared = stages.iter().zip(schedule.stage_seconds()).map(prepare).collect::<Result<Vec<_>>>()?;

        let grow = |buffer: &mut Buffer<T>, len: Option<usize>| match len {
            Some(len) if len > buffer.len() => Buffer::zeroed(len).map(|larger| *buffer = larger),
            _ => Ok(()),
        };
        let thread_len = stages.iter().zip(&prepared).map(|(stage, it)| it.scratch_len + stage.chain.buffer_len).max();
        let mut workspace = shared.borrow_mut();
        grow(&mut workspace.exchange, stages.iter().map(Stage::exchange_len).max())?;
        workspace.threads.iter_mut().try_for_each(|buffer| grow(buffer, thread_len))?;
        drop(workspace);
        let (comm, pool, schedule) = (comm.clone(), Arc::clone(pool), schedule.clone());
        Ok(Self { comm, pool, schedule, prepared, workspace: shared, placed: None })
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Where the input goes, in an array of the schedule's length.
    pub fn input<'a>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.view(self.schedule.input()))
    }

    /// Where the result is.
    pub fn output<'a>(&self, array: &'a mut [T]) -> Block<'a, T> {
        Block::new(array, self.view(self.schedule.output()))
    }

    /// Makes a one-rank schedule stand for a piece of a larger array. On the axes that it does not transform, `region`
    /// gives the piece's global range, which is no longer than planned.
    pub fn place(&mut self, region: &Region) {
        let planned = self.schedule.input();
        assert_eq!(planned.active_ranks(), 1, "only a one-rank schedule is placed");
        assert!(self.batch_axes().all(|axis| region.shape[axis] <= planned.shape[axis]), "the piece fits the plan");
        self.placed = Some(*region);
    }

    fn batch_axes(&self) -> impl Iterator<Item = usize> {
        let is_batch = |axis: &usize| self.schedule.stages().iter().all(|stage| !stage.chain.transforms(*axis));
        (0..self.schedule.input().shape.len()).filter(is_batch)
    }

    fn view(&self, layout: &Distribution) -> View {
        let mut view = layout.view(self.comm.rank());
        if let Some(placed) = &self.placed {
            view.region = self.batch_axes().fold(view.region, |region, axis| region.with(axis, placed.range(axis)));
        }
        view
    }

    /// Collective. `progress` is told the fraction that is done, on this thread.
    pub fn run(&mut self, array: &mut [T], hooks: &dyn Hooks<T>, progress: &mut dyn FnMut(f64)) {
        assert!(array.len() >= self.schedule.array_len(), "the array has the schedule's length");
        let workspace = &mut *self.workspace.borrow_mut();
        let (array, exchange) = (Arena::new(array), Arena::new(&mut workspace.exchange));
        let is_active = self.comm.rank() < self.schedule.input().active_ranks();
        let mut done = 0.0;
        for (number, stage) in self.schedule.stages().iter().enumerate().filter(|_| is_active) {
            let (before, after) = (self.view(&stage.before), self.view(&stage.after));
            let Prepared { kernels, scratch_len, long, weight } = &mut self.prepared[number];
            let team =
                ThreadTeam { pool: &self.pool, buffers: &workspace.threads, scratch_len: *scratch_len, kernels, hooks };
            let pass = Pass { comm: &self.comm, team, stage, array: &array, exchange: &exchange, before, after };
            let progress = &mut |fraction: f64| progress(done + *weight * fraction.min(1.0));
            match (&stage.kind, long) {
                (StageKind::RoundTrip(trip), _) => round_trip::run(&pass, trip, progress),
                (StageKind::Transpose(swap), _) => transpose::run(&pass, swap, progress),
                (StageKind::FourStep { axis, four_step, strip }, Some(tables)) => {
                    four_step::run(&pass, *axis, four_step, *strip, tables, progress);
                }
                _ => pass.run_locally(progress),
            }
            done += *weight;
        }
        progress(1.0);
    }
}

/// One stage as it runs on this rank. It has the array and the exchange buffer to itself.
struct Pass<'a, T: Real> {
    comm: &'a Comm,
    team: ThreadTeam<'a, T>,
    stage: &'a Stage,
    array: &'a Arena<'a, T>,
    exchange: &'a Arena<'a, T>,
    before: View,
    after: View,
}

impl<T: Real> Pass<'_, T> {
    fn run_locally(&self, progress: &mut dyn FnMut(f64)) {
        // SAFETY: nothing else uses the array, and the planner's strides keep every line to itself.
        let (source, target) = unsafe { (self.array.block(0, self.before), self.array.block(0, self.after)) };
        self.team.run_chain(&self.stage.chain, source, target, progress);
    }
}
