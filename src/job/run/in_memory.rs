//! A job whose array the ranks hold between them: read it, run one schedule, write it.

use crate::error::Result;
use crate::exchange::Reshaper;
use crate::job::Activity;
use crate::job::compile::CompiledJob;
use crate::job::control::cache;
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::in_memory::InMemory;
use crate::job::run::callbacks::Callbacks;
use crate::job::run::packing::PackedOutput;
use crate::job::run::regrouping::{Flow, Regrouper};
use crate::job::run::sink::Sink;
use crate::memory::{Block, Buffer, Real};
use crate::plan::{Direction, Reshape, Schedule};
use crate::store::Output;

/// The input is read in about this many pieces, so that progress can be told, and in none much smaller than this.
const READS: usize = 32;
const SMALLEST_READ: usize = 1 << 23;

impl InMemory {
    pub fn run<T: Real>(
        &self,
        compiled: &CompiledJob,
        callbacks: &Callbacks<T>,
        output: Option<&mut Output>,
        mut packed: Option<&mut PackedOutput<'_>>,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let rank = monitor.comm.rank();
        let reserved = output.as_ref().map_or(Ok(()), |output| output.reserve());
        monitor.together(reserved)?;
        monitor.book(Account::Write);

        let mut kept = Vec::new();
        for (sequence, operand) in compiled.operands.iter().enumerate() {
            let view = self.kept(compiled, sequence, rank);
            let mut reals = monitor.together(Buffer::zeroed(view.span()))?;
            let mut block = Block::new(&mut reals, view);
            match &self.schedules[sequence] {
                None => {
                    let read = callbacks.read(sequence, &operand.source, &mut block);
                    operand.source.check_unchanged(monitor.comm)?;
                    monitor.together(read)?;
                }
                Some(schedule) => {
                    transform(compiled, sequence, schedule, callbacks, &[], monitor, &mut |result, monitor| {
                        let (held, wanted) =
                            (|rank| schedule.output_region(rank), |rank| self.kept(compiled, sequence, rank).region);
                        let (comm, values) = (monitor.comm, (view.domain, T::PRECISION));
                        let reshape =
                            Reshape::new(&schedule.output().shape, values, &held, &wanted, rank, schedule.machine());
                        let mut reshaper = comm.together(Reshaper::new(comm, &callbacks.pool, reshape))?;
                        // SAFETY: both blocks are borrowed uniquely, and hold the boxes that were named.
                        unsafe { reshaper.copy(&result.strided(), &block.strided()) };
                        Ok(())
                    })?
                }
            }
            operand.source.release();
            monitor.book(Account::Read);
            kept.push((compiled.use_of(sequence).0, reals, view));
        }

        let operands: Vec<_> = kept.iter_mut().map(|(hook, reals, view)| (*hook, Block::new(reals, *view))).collect();
        let mut sink = output.map(|output| Sink { output, outlet: compiled.outlet() });
        transform(
            compiled,
            compiled.operands.len(),
            self.main(),
            callbacks,
            &operands,
            monitor,
            &mut |result, monitor| {
                if let (Some(packed), None) = (&mut packed, &sink) {
                    return packed.pack_result(callbacks, result, monitor);
                }
                let Some(sink) = &mut sink else { return Ok(()) };
                monitor.progress(Activity::Writing, 0.0);
                let comm = monitor.comm;
                let mut progress = |fraction| monitor.progress(Activity::Writing, fraction);
                let written = match &self.writing {
                    None => sink.write(callbacks, result, &mut progress),
                    Some(regrouping) => {
                        let regrouper = Regrouper { regrouping, flow: Flow::ToFile, comm, pool: &callbacks.pool };
                        let held = |rank| Some(self.main().output_region(rank)).filter(|held| !held.is_empty());
                        regrouper.run(0..regrouping.tiles().count(), &held, Some(result), &mut |portion, done| {
                            sink.write(callbacks, portion, &mut |_| progress(done))
                        })
                    }
                };
                monitor.book(Account::Write);
                written
            },
        )
    }
}

/// Reads and transforms a sequence, and hands this rank's part of the result to `finish`.
fn transform<T: Real>(
    compiled: &CompiledJob,
    sequence: usize,
    schedule: &Schedule,
    callbacks: &Callbacks<T>,
    operands: &[(usize, Block<'_, T>)],
    monitor: &mut Monitor<'_>,
    finish: &mut dyn FnMut(&mut Block<'_, T>, &mut Monitor<'_>) -> Result<()>,
) -> Result<()> {
    let comm = monitor.comm;
    let warm = cache::WarmPlan::take(monitor.cache(), comm, &callbacks.pool, schedule);
    let mut warm = monitor.together(warm)?;
    let (plan, array) = (&mut warm.plan, bytemuck::cast_slice_mut::<u8, T>(&mut warm.array));
    monitor.book(Account::Transform);

    monitor.progress(Activity::Reading, 0.0);
    let (source, mut input) = (&compiled.sequence(sequence).source, plan.input(array));
    let region = *input.region();
    let values = (region.count() / READS).max(SMALLEST_READ);
    let pieces = source.reads(&region, input.view().dense_axis(), values);
    let read = pieces.iter().zip(1..).try_for_each(|(piece, done)| {
        callbacks.read(sequence, source, &mut input.part(piece))?;
        monitor.progress(Activity::Reading, f64::from(done) / pieces.len() as f64);
        Ok(())
    });
    monitor.gauge();
    source.release();
    source.check_unchanged(comm)?;
    monitor.together(read)?;
    monitor.book(Account::Read);

    monitor.progress(Activity::Transforming, 0.0);
    plan.run(Direction::Forward, array, &callbacks.hooks(sequence, operands), &mut |done| {
        monitor.progress(Activity::Transforming, done)
    });
    monitor.together(compiled.check_hooks())?;
    monitor.book(Account::Transform);

    let finished = finish(&mut plan.output(array), monitor);
    monitor.gauge();
    warm.give_back(monitor.cache(), comm);
    monitor.together(finished)
}
