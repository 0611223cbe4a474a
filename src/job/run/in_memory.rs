//! A job whose array the ranks hold between them: read it, run one schedule, write it.

use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Domain, Region, Tiling, View};
use crate::job::Activity;
use crate::job::compile::CompiledJob;
use crate::job::control::cache;
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::in_memory::{InMemory, MESSAGE_VALUES};
use crate::job::run::callbacks::Callbacks;
use crate::job::run::sink::Sink;
use crate::memory::{Block, Buffer, Real};
use crate::plan::Schedule;
use crate::store::{self, Output};

/// The input is read in about this many pieces, so that progress can be told, and in none much smaller than this.
const READS: usize = 32;
const SMALLEST_READ: usize = 1 << 23;

impl InMemory {
    pub fn run<T: Real>(
        &self,
        compiled: &CompiledJob,
        callbacks: &Callbacks<T>,
        output: Option<&mut Output>,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let rank = monitor.comm.rank();
        let reserved = output.as_ref().map_or(Ok(()), |output| output.reserve(&self.main().output_region(rank)));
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
                        redistribute(monitor.comm, (result, &held), (&mut block, &wanted))
                    })?
                }
            }
            operand.source.release();
            monitor.book(Account::Read);
            kept.push((compiled.use_of(sequence).0, reals, view));
        }

        let operands: Vec<_> = kept.iter_mut().map(|(hook, reals, view)| (*hook, Block::new(reals, *view))).collect();
        let mut sink = output.map(|output| Sink::new(compiled, output));
        transform(
            compiled,
            compiled.operands.len(),
            self.main(),
            callbacks,
            &operands,
            monitor,
            &mut |result, monitor| {
                let Some(sink) = &mut sink else { return Ok(()) };
                monitor.progress(Activity::Writing, 0.0);
                let written =
                    sink.write(callbacks, result, &mut |fraction| monitor.progress(Activity::Writing, fraction));
                monitor.book(Account::Write);
                written
            },
        )
    }
}

/// Reads and transforms a track, and hands this rank's part of the result to `finish`.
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
    let engine = cache::Engine::take(monitor.cache(), comm, &callbacks.pool, schedule);
    let mut engine = monitor.together(engine)?;
    let cache::Engine { executor, array } = &mut engine;
    monitor.book(Account::Transform);

    monitor.progress(Activity::Reading, 0.0);
    let (source, mut input) = (&compiled.sequence(sequence).source, executor.input(array));
    let region = *input.region();
    let values = (region.count() / READS).max(SMALLEST_READ);
    let pieces = store::tiles(&region, &source.chunk_shape(), &source.order(), input.view().dense_axis(), values);
    let read = pieces.tiles().zip(1..).try_for_each(|(piece, done)| {
        callbacks.read(sequence, source, &mut input.part(&piece.intersection(&region)))?;
        monitor.progress(Activity::Reading, f64::from(done) / pieces.count() as f64);
        Ok(())
    });
    monitor.gauge();
    source.release();
    source.check_unchanged(comm)?;
    monitor.together(read)?;
    monitor.book(Account::Read);

    monitor.progress(Activity::Transforming, 0.0);
    executor
        .run(array, &callbacks.hooks(sequence, operands), &mut |done| monitor.progress(Activity::Transforming, done));
    monitor.together(Ok(()))?;
    monitor.book(Account::Transform);

    let finished = finish(&mut executor.output(array), monitor);
    monitor.gauge();
    engine.give_back(monitor.cache(), comm);
    monitor.together(finished)
}

/// A rank's block, and the region that any rank has in its place.
type Shares<'a, B> = (B, &'a dyn Fn(usize) -> Region);

/// Collective: copies a distributed array into the boxes that the ranks want, which may overlap.
fn redistribute<T: Real>(
    comm: &Comm,
    (source, held): Shares<'_, &Block<'_, T>>,
    (target, wanted): Shares<'_, &mut Block<'_, T>>,
) -> Result<()> {
    let (me, size, domain): (_, _, Domain) = (comm.rank(), comm.size(), target.view().domain);
    target.copy_from(source);
    let buffer = || Buffer::<T>::zeroed(if size > 1 { 2 * MESSAGE_VALUES } else { 0 });
    let (mut outgoing, mut incoming) = comm.together(buffer().and_then(|first| Ok((first, buffer()?))))?;
    for ahead in 1..size {
        let (to, from) = ((me + ahead) % size, (me + size - ahead) % size);
        let messages = |holder, wanter| Tiling::of_size(&held(holder).intersection(&wanted(wanter)), MESSAGE_VALUES);
        let (sent, received) = (messages(me, to), messages(from, me));
        for number in 0..sent.count().max(received.count()) {
            let view =
                |messages: &Tiling| (number < messages.count()).then(|| View::packed(&messages.tile(number), domain));
            let (sent, received) = (view(&sent), view(&received));
            let len = |view: Option<View>| view.map_or(0, |view| view.span());
            sent.into_iter().for_each(|view| Block::new(&mut outgoing, view).copy_from(source));
            comm.send_receive(to, &outgoing[..len(sent)], from, &mut incoming[..len(received)]);
            received.into_iter().for_each(|view| target.copy_from(&Block::new(&mut incoming, view)));
        }
    }
    Ok(())
}
