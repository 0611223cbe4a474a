//! A plan's tables and buffers in one precision, and the loop over its stages.

use std::sync::Arc;

use super::four_step::{self, FourStepTables};
use super::hooks::Hooks;
use super::stage::RunningStage;
use super::team::ThreadTeam;
use super::{round_trip, transpose};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::exchange::pipeline::Collective;
use crate::geometry::{Region, View};
use crate::kernel::LineKernel;
use crate::machine::ExchangeMethod;
use crate::memory::{Arena, Borrowed, Buffer, PerThread, Pool, Real, Stores, Strided};
use crate::plan::{Direction, Distribution, Schedule, Stage, StageKind};

/// A direction, and whether it runs out of place.
pub type Way = (Direction, bool);

struct StageTables<T: Real> {
    kernels: Vec<LineKernel<T>>,
    scratch_len: usize,
    four_step: Option<FourStepTables<T>>,
    /// The stage's part of the whole time, by the cost model.
    weight: f64,
}

impl<T: Real> StageTables<T> {
    fn new(stage: &Stage, weight: f64) -> Result<Self> {
        let kernels = stage.kernels().into_iter().map(|(line, dense)| LineKernel::new(&line, dense));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let scratch_len = kernels.iter().map(LineKernel::scratch_len).max().unwrap_or(0).next_multiple_of(16);
        let four_step = match &stage.kind {
            StageKind::FourStep { four_step, .. } => Some(FourStepTables::new(four_step, stage.ways())?),
            _ => None,
        };
        Ok(Self { kernels, scratch_len, four_step, weight })
    }
}

struct Prepared<T: Real> {
    way: Way,
    schedule: Schedule,
    tables: Vec<StageTables<T>>,
}

/// All stages of all ways share the buffers.
pub struct Executor<T: Real> {
    comm: Comm,
    pool: Arc<Pool>,
    prepared: Vec<Prepared<T>>,
    exchange: Buffer<T>,
    threads: PerThread<Buffer<T>>,
    /// Out of place, this has the planner's strides, for the states that do not fit in the output.
    work: Buffer<T>,
    /// For `MPI_Alltoallv`, one for each dimension of the grid. Making them is collective, so the first run does.
    collectives: Vec<Collective>,
}

impl<T: Real> Executor<T> {
    pub fn new(comm: &Comm, pool: &Arc<Pool>) -> Result<Self> {
        let (threads, exchange, work) =
            (PerThread::new(pool.threads(), || Buffer::zeroed(0))?, Buffer::zeroed(0)?, Buffer::zeroed(0)?);
        Ok(Self {
            comm: comm.clone(),
            pool: Arc::clone(pool),
            prepared: Vec::new(),
            exchange,
            threads,
            work,
            collectives: Vec::new(),
        })
    }

    fn number_of(&self, way: Way) -> Option<usize> {
        self.prepared.iter().position(|prepared| prepared.way == way)
    }

    /// Builds a way's tables unless it has them, and makes room for it. `ends` are its input and its output.
    pub fn prepare(&mut self, forward: &Schedule, direction: Direction, ends: Option<[Borrowed<'_>; 2]>) -> Result<()> {
        let way = (direction, ends.is_some());
        if self.number_of(way).is_none() {
            let schedule = forward.towards(direction);
            let schedule = if ends.is_some() { schedule.out_of_place() } else { schedule };
            let total = schedule.seconds();
            let mut tables = Vec::new();
            for (stage, cost) in schedule.stages().iter().zip(schedule.costs()) {
                let (peers, message_len) = stage.open_messages();
                self.comm.reserve(peers, message_len * size_of::<T>());
                tables.push(StageTables::new(stage, cost.seconds / total)?);
            }
            self.prepared.push(Prepared { way, schedule, tables });
        }
        let Prepared { schedule, tables, .. } = &self.prepared[self.number_of(way).expect("it was prepared")];
        let stages = schedule.stages();
        let mut gathered_len = 0;
        if let Some(ends) = ends {
            let [input, output] = self.lent(schedule, ends);
            let order = schedule.input().order;
            if input.view(&order).is_none() {
                let tile = input.region.intersection(&Region { shape: stages[0].chain.tile, ..input.region });
                gathered_len = tile.count() * input.domain.width();
            }
            let is_dense = output.view(&order).is_some();
            if !is_dense && !schedule.can_run_in_place() {
                return Err(Error::invalid("this plan writes its result in C order"));
            }
            if schedule.stages_in_place() > 0 || !is_dense {
                self.work.make_room(schedule.array_len())?;
            }
        } else {
            assert!(schedule.can_run_in_place(), "the schedule was made to run out of place");
        }
        let thread_lens = stages.iter().zip(tables).map(|(stage, tables)| tables.scratch_len + stage.chain.buffer_len);
        let thread_len = thread_lens.max().unwrap_or(0) + gathered_len;
        self.exchange.make_room(stages.iter().map(Stage::exchange_len).max().unwrap_or(0))?;
        self.threads.iter_mut().try_for_each(|buffer| buffer.make_room(thread_len))
    }

    /// Frees each buffer of more than `bytes`.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        let buffers = self.threads.iter_mut().chain([&mut self.exchange, &mut self.work]);
        for buffer in buffers.filter(|buffer| size_of_val(&buffer[..]) > bytes) {
            *buffer = Buffer::zeroed(0)?;
        }
        Ok(())
    }

    fn lent<'a>(&self, schedule: &Schedule, [input, output]: [Borrowed<'a>; 2]) -> [Strided<'a, T>; 2] {
        [(input, schedule.input()), (output, schedule.output())]
            .map(|(memory, end)| Strided::new(memory, end.region(self.comm.rank()), end.domain))
    }

    /// Runs a way that has been prepared for this memory. `view` tells where a distribution lies on this rank.
    ///
    /// # Safety
    /// As [`AnyPlan::run_out_of_place`](super::AnyPlan::run_out_of_place), if the memory is the caller's ends.
    pub unsafe fn run(
        &mut self,
        direction: Direction,
        memory: Memory<'_, T>,
        view: &dyn Fn(&Distribution) -> View,
        hooks: &dyn Hooks<T>,
        progress: &mut dyn FnMut(f64),
    ) {
        let number = self.number_of((direction, matches!(memory, Memory::Ends(_)))).expect("the way was prepared");
        let (array, ends) = match memory {
            Memory::Planned(array) => (array, None),
            Memory::Ends(ends) => {
                let ends = self.lent(&self.prepared[number].schedule, ends);
                (&mut self.work[..], Some(ends))
            }
        };
        let Prepared { schedule, tables, .. } = &mut self.prepared[number];
        let (rank, grid) = (self.comm.rank(), schedule.input());
        if schedule.machine().exchange == ExchangeMethod::Alltoallv && self.collectives.is_empty() {
            self.collectives
                .extend(grid.splits.iter().map(|split| Collective::new(&self.comm, grid.group(split.axis, rank))));
        }
        if rank >= grid.active_ranks() {
            return progress(1.0);
        }
        let (array, exchange) = (Arena::new(array), Arena::new(&mut self.exchange));
        // SAFETY: the output is the caller's to write.
        let output = ends.and_then(|[_, output]| unsafe { output.block(&schedule.input().order) });
        let in_place = if output.is_some() { schedule.stages_in_place() } else { schedule.stages().len() };
        // SAFETY: here and below, nothing else uses the array, and the planner's strides keep every line to itself.
        let in_array = |distribution: &Distribution| unsafe { array.block(0, view(distribution)) };
        let copy = |target: &Strided<'_, T>, source: &Strided<'_, T>| {
            // SAFETY: one is the caller's and the other our own.
            target.for_each_piece(&self.pool, |piece| unsafe { piece.copy_from(source, Stores::Cached) });
        };

        let mut source = match ends {
            Some([input, _]) if schedule.stages()[0].may_read_elsewhere() => input,
            _ => {
                let first = in_array(schedule.input()).strided();
                ends.inspect(|[input, _]| copy(&first, input));
                first
            }
        };
        let mut done = 0.0;
        for (number, (stage, tables)) in schedule.stages().iter().zip(tables).enumerate() {
            let (before, after) = (view(&stage.before), view(&stage.after));
            let target = match &output {
                // SAFETY: the planner has seen to it that this state fits in the output.
                Some(output) if number >= in_place => unsafe { output.shared_part(&after.region) },
                _ => in_array(&stage.after),
            };
            let StageTables { kernels, scratch_len, four_step, weight } = tables;
            let team =
                ThreadTeam { pool: &self.pool, buffers: &self.threads, scratch_len: *scratch_len, kernels, hooks };
            let collective = self.collectives.iter().find(|it| it.group == stage.subgroup(rank));
            let running = RunningStage {
                comm: &self.comm,
                collective,
                team,
                stage,
                source,
                target,
                array: &array,
                before,
                after,
                exchange: &exchange,
            };
            let progress = &mut |fraction: f64| progress(done + *weight * fraction.min(1.0));
            match (&stage.kind, four_step) {
                (StageKind::RoundTrip(trip), _) => round_trip::run(&running, trip, progress),
                (StageKind::Transpose(transpose), _) => transpose::run(&running, transpose, progress),
                (StageKind::FourStep { axis, four_step, strip }, Some(tables)) => {
                    four_step::run(&running, *axis, four_step, *strip, tables, progress);
                }
                // SAFETY: as for the blocks.
                _ => unsafe { running.team.run_chain(&stage.chain, &source, &running.target, progress) },
            }
            source = running.target.strided();
            done += *weight;
        }
        if let Some([_, output]) = ends
            && in_place == schedule.stages().len()
        {
            copy(&output, &source);
        }
        progress(1.0);
    }
}

/// What a run works on.
pub enum Memory<'a, T> {
    /// One array with the planner's strides.
    Planned(&'a mut [T]),
    /// An input and an output with any strides.
    Ends([Borrowed<'a>; 2]),
}
