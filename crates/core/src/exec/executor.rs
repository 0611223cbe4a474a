//! Schedules with their tables, the buffers that they share, and the loop over a schedule's stages.

use std::sync::Arc;

use super::four_step::{self, FourStepTables};
use super::hooks::Hooks;
use super::stage::RunningStage;
use super::team::{Parts, ThreadTeam};
use super::{round_trip, shared_trip, transpose};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::exchange::Window;
use crate::exchange::pipeline::Collective;
use crate::geometry::{Domain, Region, View};
use crate::kernel::LineKernel;
use crate::machine::ExchangeMethod;
use crate::memory::{Arena, Block, Buffer, PerThread, Pool, Real, Stores, Strided};
use crate::plan::{Distribution, Fit, Schedule, Stage, StageKind};

struct StageTables<T: Real> {
    kernels: Vec<LineKernel<T>>,
    scratch_len: usize,
    four_step: Option<FourStepTables<T>>,
    window: Option<Window>,
    /// The stage's part of the whole time, by the cost model.
    weight: f64,
}

impl<T: Real> StageTables<T> {
    fn new(stage: &Stage, window: Option<Window>, weight: f64) -> Result<Self> {
        let kernels = stage.kernels().into_iter().map(|(line, dense)| LineKernel::new(&line, dense));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let scratch_len = kernels.iter().map(LineKernel::scratch_len).max().unwrap_or(0).next_multiple_of(16);
        let four_step = match &stage.kind {
            StageKind::FourStep { four_step, striping, .. } => Some(FourStepTables::new(four_step, striping)?),
            _ => None,
        };
        Ok(Self { kernels, scratch_len, four_step, window, weight })
    }
}

/// A schedule with its tables, on ranks that are in the order of its grid.
pub struct Prepared<T: Real> {
    comm: Comm,
    pub schedule: Schedule,
    tables: Vec<StageTables<T>>,
    /// For `MPI_Alltoallv`, one for each dimension of the grid. Making them is collective, so the first run does.
    collectives: Vec<Collective>,
    /// If it stands for a piece of a larger array: that piece, whose ranges count on the axes that are not transformed.
    pub piece: Option<Region>,
}

impl<T: Real> Prepared<T> {
    /// Local.
    pub fn new(comm: &Comm, schedule: Schedule) -> Result<Self> {
        assert!(schedule.input().active_ranks() <= comm.size(), "the schedule was made for these ranks");
        let (total, mut tables) = (schedule.seconds(), Vec::new());
        for (stage, cost) in schedule.stages().iter().zip(schedule.costs()) {
            let (peers, message_len) = stage.open_messages();
            comm.reserve(peers, message_len * size_of::<T>());
            let window = stage.window_len(schedule.machine());
            let window = window.map(|len| Window::new(comm, stage.subgroup(comm.rank()), len * size_of::<T>()));
            tables.push(StageTables::new(stage, window, cost.seconds / total)?);
        }
        Ok(Self { comm: comm.clone(), schedule, tables, collectives: Vec::new(), piece: None })
    }

    /// Where a state lies in an array with the planner's strides.
    pub fn view(&self, state: &Distribution) -> View {
        self.schedule.view_of_piece(state, self.comm.rank(), self.piece.as_ref())
    }

    /// Whether the first stage reads the input where it lies. A schedule may store real values as complex ones.
    fn reads(&self, input: Option<Strided<'_, T>>) -> bool {
        let first = &self.schedule.stages()[0];
        input.is_some_and(|input| input.domain == first.before.domain) && first.may_read_elsewhere()
    }

    /// The output as a block, if stages can work in it.
    ///
    /// # Safety
    /// As [`Block::from_raw`].
    unsafe fn workable<'a>(&self, output: Option<&Strided<'a, T>>) -> Option<Block<'a, T>> {
        // SAFETY: the caller's promise.
        let block = unsafe { output?.block(&self.schedule.input().order) }?;
        if block.view().domain != self.schedule.output().domain {
            return None;
        }
        let View { region, strides, .. } = block.view();
        let has_even_rows = (0..region.ndim())
            .all(|axis| axis == block.view().dense_axis() || region.shape[axis] < 2 || strides[axis] % 2 == 0);
        (has_even_rows || !self.schedule.keeps_complex_in_real_output()).then_some(block)
    }
}

/// What a run works on.
#[derive(Clone, Copy)]
pub struct Ends<'a, T> {
    /// None if the values are in their [first place](Executor::first_place) already.
    pub input: Option<Strided<'a, T>>,
    /// None if they stay in the array with the planner's strides.
    pub output: Option<Strided<'a, T>>,
}

impl<T> Ends<'_, T> {
    pub const IN_PLACE: Self = Self { input: None, output: None };
}

/// The buffers that all stages of all a plan's schedules share.
pub struct Executor<T: Real> {
    pub pool: Arc<Pool>,
    exchange: Buffer<T>,
    threads: PerThread<Buffer<T>>,
    /// The last column of a half spectrum that lies in a real output.
    spill: Buffer<T>,
}

impl<T: Real> Executor<T> {
    pub fn new(pool: &Arc<Pool>) -> Result<Self> {
        let threads = PerThread::new(pool.threads(), || Buffer::zeroed(0))?;
        Ok(Self { pool: Arc::clone(pool), exchange: Buffer::zeroed(0)?, threads, spill: Buffer::zeroed(0)? })
    }

    /// Grows the buffers for a run, and tells the reals that its array needs: none if it can do without.
    pub fn make_room(&mut self, prepared: &Prepared<T>, ends: &Ends<'_, T>) -> Result<usize> {
        let (schedule, stages) = (&prepared.schedule, prepared.schedule.stages());
        // SAFETY: the block is only looked at.
        let works_in_output = unsafe { prepared.workable(ends.output.as_ref()) }.is_some();
        if ends.output.is_some_and(|output| output.view(&schedule.input().order).is_none())
            && !schedule.can_run_in_place()
        {
            return Err(Error::invalid("this plan writes its result in C order"));
        }
        let spills = works_in_output && schedule.keeps_complex_in_real_output();
        let is_scattered = ends.input.is_some_and(|input| input.view(&schedule.input().order).is_none());
        let mut thread_len = 0;
        for (number, (stage, tables)) in stages.iter().zip(&prepared.tables).enumerate() {
            let (before, is_gathered) =
                (&stage.before, if number == 0 && ends.input.is_some() { is_scattered } else { spills });
            let tile: usize =
                before.fullest().iter().zip(&*stage.chain.tile).map(|(len, tile)| len.min(tile)).product();
            let gathered = if is_gathered && !matches!(stage.kind, StageKind::RoundTrip(_)) {
                tile * before.domain.width()
            } else {
                0
            };
            thread_len = thread_len.max(tables.scratch_len + stage.chain.buffer_len + gathered);
        }
        self.threads.iter_mut().try_for_each(|buffer| buffer.make_room(thread_len))?;
        self.exchange.make_room(stages.iter().map(Stage::exchange_len).max().unwrap_or(0))?;
        let last = schedule.output();
        self.spill.make_room(if spills { 2 * last.fullest().with(last.dense_axis(), 1).product() } else { 0 })?;
        let starts_elsewhere = prepared.reads(ends.input) || schedule.fit(schedule.input()) != Fit::Not;
        let is_idle = prepared.comm.rank() >= last.active_ranks();
        let needs_none = is_idle || (works_in_output && schedule.stages_in_place() == 0 && starts_elsewhere);
        Ok(if needs_none { 0 } else { schedule.array_len() })
    }

    /// Frees each buffer of more than `bytes`.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        self.threads.iter_mut().chain([&mut self.exchange, &mut self.spill]).try_for_each(|buffer| buffer.shrink(bytes))
    }

    /// Where a run that is given no input takes its values from.
    ///
    /// # Safety
    /// As [`run`](Self::run). The parts are used only until that is called.
    pub unsafe fn first_place<'a>(
        &mut self,
        prepared: &Prepared<T>,
        array: &mut [T],
        output: Option<&Strided<'a, T>>,
    ) -> Parts<'a, T> {
        let schedule = &prepared.schedule;
        // SAFETY: the caller's promise.
        unsafe {
            let homes = Homes {
                prepared,
                array: Arena::new(array),
                output: prepared.workable(output),
                spill: Arena::new(&mut self.spill),
            };
            let is_active = prepared.comm.rank() < schedule.input().active_ranks();
            let is_in_output =
                is_active && schedule.stages_in_place() == 0 && schedule.fit(schedule.input()) != Fit::Not;
            let (main, spill) = homes.of(schedule.input(), is_in_output);
            Parts { main: main.strided().unbound(), spill: spill.map(|spill| spill.strided().unbound()) }
        }
    }

    /// Collective. `progress` is told the fraction that is done, on this thread.
    ///
    /// # Safety
    /// [`make_room`](Self::make_room) was last called for these ends, and the array is as long as it said. The ends hold
    /// this rank's boxes, and are apart or the very same. Nothing else writes either, or reads the output.
    pub unsafe fn run(
        &mut self,
        prepared: &mut Prepared<T>,
        array: &mut [T],
        ends: &Ends<'_, T>,
        hooks: &dyn Hooks<T>,
        progress: &mut dyn FnMut(f64),
    ) {
        let (rank, grid) = (prepared.comm.rank(), prepared.schedule.input());
        if prepared.schedule.machine().exchange == ExchangeMethod::Alltoallv && prepared.collectives.is_empty() {
            let groups = grid.splits.iter().map(|split| grid.group(split.axis, rank));
            prepared.collectives = groups.map(|group| Collective::new(&prepared.comm, group)).collect();
        }
        if rank >= grid.active_ranks() {
            return progress(1.0);
        }
        let is_read_in_place = prepared.reads(ends.input);
        let mut source = match ends.input {
            Some(input) if is_read_in_place => Parts::whole(input),
            // SAFETY: the caller's promise.
            _ => unsafe { self.first_place(prepared, array, ends.output.as_ref()) },
        };
        if let Some(input) = ends.input.filter(|_| !is_read_in_place) {
            self.copy(&source.main, &input);
        }

        let mut tables = std::mem::take(&mut prepared.tables);
        let (Prepared { comm, schedule, collectives, .. }, exchange) = (&*prepared, Arena::new(&mut self.exchange));
        // SAFETY: the output is the caller's to write.
        let output = unsafe { prepared.workable(ends.output.as_ref()) };
        let in_place = if output.is_some() { schedule.stages_in_place() } else { schedule.stages().len() };
        let homes = Homes { prepared, array: Arena::new(array), output, spill: Arena::new(&mut self.spill) };
        let mut done = 0.0;
        for (number, (stage, tables)) in schedule.stages().iter().zip(&mut tables).enumerate() {
            let StageTables { kernels, scratch_len, four_step, window, weight } = tables;
            // SAFETY: the stage has the memory to itself, and the planner has seen to it that each state fits.
            let (target, spill) = unsafe { homes.of(&stage.after, number >= in_place) };
            let running = RunningStage {
                comm,
                collective: collectives.iter().find(|it| it.group == stage.subgroup(rank)),
                team: ThreadTeam {
                    pool: &self.pool,
                    buffers: &self.threads,
                    scratch_len: *scratch_len,
                    kernels,
                    hooks,
                },
                stage,
                source,
                target,
                spill,
                array: &homes.array,
                before: prepared.view(&stage.before),
                after: prepared.view(&stage.after),
                exchange: &exchange,
                window: window.as_mut().and_then(Window::open),
            };
            let progress = &mut |fraction: f64| progress(done + *weight * fraction.min(1.0));
            match (&stage.kind, four_step) {
                (StageKind::RoundTrip(trip), _) => match running.window {
                    Some(window) => shared_trip::run(&running, trip, window, progress),
                    None => round_trip::run(&running, trip, progress),
                },
                (StageKind::Transpose(transpose), _) => transpose::run(&running, transpose, progress),
                (StageKind::FourStep { axis, four_step, striping }, Some(tables)) => {
                    four_step::run(&running, *axis, four_step, striping, tables, progress);
                }
                _ => running.run_locally(progress),
            }
            // SAFETY: the memory outlives this call.
            source = unsafe { running.results().unbound() };
            done += *weight;
        }
        if let Some(output) = ends.output.filter(|_| in_place == schedule.stages().len()) {
            self.copy(&output, &source.main);
        }
        prepared.tables = tables;
        progress(1.0);
    }

    fn copy(&self, target: &Strided<'_, T>, source: &Strided<'_, T>) {
        // SAFETY: one is the caller's and the other our own.
        target.for_each_piece(&self.pool, |piece| unsafe { piece.copy_from(source, Stores::Cached) });
    }
}

/// The memory in which a run's states lie.
struct Homes<'a, T: Real> {
    prepared: &'a Prepared<T>,
    array: Arena<'a, T>,
    output: Option<Block<'a, T>>,
    spill: Arena<'a, T>,
}

impl<'a, T: Real> Homes<'a, T> {
    /// A state's values, and those that spill.
    ///
    /// # Safety
    /// As [`Block::alias`].
    unsafe fn of(&self, state: &Distribution, is_in_output: bool) -> (Block<'a, T>, Option<Block<'a, T>>) {
        let planned = self.prepared.view(state);
        // SAFETY: the caller's promise.
        unsafe {
            let output = match &self.output {
                Some(output) if is_in_output => output,
                _ => return (self.array.block(0, planned), None),
            };
            let (dense, rows) = (planned.dense_axis(), *output.view());
            let view = View { region: planned.region, ..rows };
            if state.domain == rows.domain {
                return (output.alias(0, view), None);
            }
            let (columns, fitting) = (state.shape[dense], rows.region.shape[dense] / 2);
            let last = View::packed_in_order(&rows.region.with(dense, 0..1), Domain::Complex, &rows.order);
            let spilt = View { region: planned.region.with(dense, fitting..columns), ..last };
            let main = output.alias(0, view.transformed(dense, 0..columns.min(fitting), Domain::Complex));
            (main, (columns > fitting).then(|| self.spill.block(0, spilt)))
        }
    }
}
