//! A job whose array the ranks hold between them: read it, run one schedule, write it.

use super::compile::Draft;
use super::monitor::{Account, Monitor};
use super::sink::Sink;
use super::workshop::{self, Workshop, needed};
use super::{Activity, cache};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Domain, Region, Tiling, View};
use crate::memory::{Block, Buffer, Real};
use crate::plan::{Layouts, Request, Schedule, cost, schedule};
use crate::store::{self, Output};

/// An operand goes to the ranks that need it in messages of this many values.
const MESSAGE_VALUES: usize = 1 << 16;
/// The input is read in about this many pieces, so that progress can be told, and in none much smaller than this.
const READS: usize = 32;
const SMALLEST_READ: usize = 1 << 23;

pub struct InMemory {
    /// One for each track. An operand that is only read has none.
    pub schedules: Vec<Option<Schedule>>,
}

impl InMemory {
    pub fn plan(draft: &Draft, ranks: usize, threads: usize, grid: Option<&[usize]>) -> Result<Self> {
        let request = Request { layout: Layouts::Either, for_files: true, ..Request::new(ranks, threads) };
        let operands = draft.operands.iter().map(|operand| {
            (!operand.program.ops.is_empty()).then(|| schedule(&workshop::wired(draft, operand), &request)).transpose()
        });
        let mut schedules = operands.collect::<Result<Vec<_>>>()?;
        let request = Request { grid: grid.map(<[usize]>::to_vec), ..request };
        schedules.push(Some(schedule(&workshop::wired(draft, &draft.array), &request)?));
        Ok(Self { schedules })
    }

    /// The schedule of the job's own array.
    pub fn main(&self) -> &Schedule {
        self.schedules.last().and_then(Option::as_ref).expect("the array has a schedule")
    }

    /// What a rank keeps of an operand while the array is transformed.
    fn kept(&self, draft: &Draft, operand: usize, rank: usize) -> View {
        let (hook, shape, array_shape) = draft.use_of(operand);
        View::packed(
            &needed(&shape, &array_shape, &self.main().hook_region(hook, rank)),
            draft.operands[operand].domain(),
        )
    }

    /// The most memory that arrays and executors take on a rank. Rank 0 holds the most.
    pub fn bytes(&self, draft: &Draft) -> usize {
        let (real, mut kept, mut most) = (draft.precision().bytes(), 0, 0);
        for (track, schedule) in self.schedules.iter().enumerate() {
            let mut running = schedule.as_ref().map_or(0, |schedule| schedule.array_bytes() + schedule.working_bytes());
            if track < draft.operands.len() {
                kept += self.kept(draft, track, 0).span() * real;
                running += 4 * MESSAGE_VALUES * real;
            }
            most = most.max(kept + running);
        }
        most
    }

    /// The cost model's time.
    pub fn seconds(&self, draft: &Draft) -> f64 {
        let precision = draft.precision();
        let track = |schedule: &Schedule| cost::read_seconds(schedule.input(), precision) + schedule.seconds();
        let writing = if draft.summary.is_none() { cost::write_seconds(self.main().output(), precision) } else { 0.0 };
        self.schedules.iter().flatten().map(track).sum::<f64>() + writing
    }

    pub fn run<T: Real>(
        &self,
        draft: &Draft,
        workshop: &Workshop<T>,
        output: Option<&mut Output>,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let rank = monitor.comm.rank();
        let reserved = output.as_ref().map_or(Ok(()), |output| output.reserve(&self.main().output_region(rank)));
        monitor.together(reserved)?;
        monitor.book(Account::Write);

        let mut kept = Vec::new();
        for (track, operand) in draft.operands.iter().enumerate() {
            let view = self.kept(draft, track, rank);
            let mut reals = monitor.together(Buffer::zeroed(view.span()))?;
            let mut block = Block::new(&mut reals, view);
            match &self.schedules[track] {
                None => monitor.together(workshop.read(track, &operand.source, &mut block))?,
                Some(schedule) => transform(draft, track, schedule, workshop, &[], monitor, &mut |result, monitor| {
                    let (held, wanted) =
                        (|rank| schedule.output_region(rank), |rank| self.kept(draft, track, rank).region);
                    redistribute(monitor.comm, (result, &held), (&mut block, &wanted))
                })?,
            }
            operand.source.release();
            monitor.book(Account::Read);
            kept.push((draft.use_of(track).0, reals, view));
        }

        let operands: Vec<_> = kept.iter_mut().map(|(hook, reals, view)| (*hook, Block::new(reals, *view))).collect();
        let mut sink = output.map(|output| Sink::new(draft, output));
        transform(draft, draft.operands.len(), self.main(), workshop, &operands, monitor, &mut |result, monitor| {
            let Some(sink) = &mut sink else { return Ok(()) };
            monitor.progress(Activity::Writing, 0.0);
            let written = sink.write(workshop, result, &mut |fraction| monitor.progress(Activity::Writing, fraction));
            monitor.book(Account::Write);
            written
        })
    }
}

/// Reads and transforms a track, and hands this rank's part of the result to `finish`.
fn transform<T: Real>(
    draft: &Draft,
    track: usize,
    schedule: &Schedule,
    workshop: &Workshop<T>,
    operands: &[(usize, Block<'_, T>)],
    monitor: &mut Monitor<'_>,
    finish: &mut dyn FnMut(&mut Block<'_, T>, &mut Monitor<'_>) -> Result<()>,
) -> Result<()> {
    let comm = monitor.comm;
    let engine = cache::Engine::take(monitor.cache(), comm, &workshop.pool, schedule);
    let mut engine = monitor.together(engine)?;
    let cache::Engine { executor, array } = &mut engine;
    monitor.book(Account::Transform);

    monitor.progress(Activity::Reading, 0.0);
    let (source, mut input) = (&draft.track(track).source, executor.input(array));
    let region = *input.region();
    let values = (region.count() / READS).max(SMALLEST_READ);
    let pieces = store::tiles(&region, &source.grain(), &source.order(), input.view().dense_axis(), values);
    let read = pieces.tiles().zip(1..).try_for_each(|(piece, done)| {
        workshop.read(track, source, &mut input.part(&piece.intersection(&region)))?;
        monitor.progress(Activity::Reading, f64::from(done) / pieces.count() as f64);
        Ok(())
    });
    monitor.gauge();
    source.release();
    monitor.together(read)?;
    monitor.book(Account::Read);

    monitor.progress(Activity::Transforming, 0.0);
    executor.run(array, &workshop.hooks(track, operands), &mut |done| monitor.progress(Activity::Transforming, done));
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
