//! Running passes. In a round each rank takes one unit; the ranks then agree, and the round enters the journal.
//!
//! A round is synced only once the next has been computed, so the disk works while the cores do.

use crate::comm::Comm;
use crate::error::Result;
use crate::exec::{AnyPlan, Hooks, Roots};
use crate::geometry::{Region, Tiling, View};
use crate::job::Activity;
use crate::job::checkpoint::format::Position;
use crate::job::checkpoint::journal::Journal;
use crate::job::compile::CompiledJob;
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::passes::factor::{FIRST_FACTOR, Factor};
use crate::job::plan::passes::feed::FeedStart;
use crate::job::plan::passes::unit::lent_region;
use crate::job::plan::passes::{Pass, Passes, Target};
use crate::job::run::callbacks::Callbacks;
use crate::job::run::feed::{FeedReader, scale};
use crate::job::run::regrouping::{Flow, Regrouper};
use crate::job::run::sink::Sink;
use crate::memory::{Block, Buffer, Real, return_freed_memory};
use crate::plan::Direction;
use crate::store::{Output, Scratch, Staging};

impl Passes {
    /// Collective. Goes on from the journal's position to the end, and leaves the job's sums in the journal.
    pub fn run<T: Real>(
        &self,
        compiled: &CompiledJob,
        callbacks: &Callbacks<T>,
        output: Option<&mut Output>,
        journal: &mut Journal,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let comm = monitor.comm;
        if !journal.has_work() && !self.scratch.is_empty() {
            journal.make_scratch()?;
        }
        let scratch = journal.scratch_arrays(self);
        let staging = monitor.together(Staging::new(callbacks.pool.threads()))?;
        let reader =
            FeedReader { compiled, callbacks, scratch: &scratch, staging: &staging, deriving: Default::default() };
        let mut sink = output.map(|output| Sink { output, outlet: compiled.outlet() });
        if let Some(sink) = &mut sink {
            sink.output.replaces_scratch = !self.scratch.is_empty();
        }
        // A run that was killed may have left what it had used up.
        self.free(&scratch, journal.position(), comm);

        for (number, pass) in self.passes.iter().enumerate().skip(journal.position().pass) {
            let (first, rounds) = (journal.position().round, pass.rounds());
            let activity = Activity::Pass { number: number + 1, of: self.passes.len() };
            monitor.progress(activity, first as f64 / rounds as f64);
            if let (Some(array), 0) = (pass.writes(), first) {
                comm.on_first(|| scratch[array].create(comm.size()))?;
            }
            let mut worker = monitor.together(Worker::new(comm, pass, &reader))?;
            let pieces = |round: usize| {
                let unit = pass.unit_of(comm.rank(), round);
                unit.into_iter().flat_map(|unit| Tiling::new(&unit, &pass.unit.piece).tiles())
            };
            let commit = |done: usize, sink: &mut Option<Sink<'_>>, journal: &mut Journal| -> Result<()> {
                match (&pass.target, sink) {
                    (Target::Scratch { number, .. }, _) => comm.together(scratch[*number].sync())?,
                    (Target::Output(_), Some(sink)) => sink.output.sync()?,
                    _ => {}
                }
                let position = Position::after(number, done, rounds);
                journal.commit(position)?;
                self.free(&scratch, position, comm);
                Ok(())
            };

            for round in first..rounds {
                let (mut ahead, mut later) = (pieces(round).chain(pieces(round + 1)).skip(1), pieces(round));
                let piece = later.next();
                let computed = worker.compute(round, piece, ahead.next(), monitor);
                if round > first {
                    commit(round, &mut sink, journal)?;
                }
                let computed = if pass.cost.writing.is_some() { comm.together(computed) } else { computed };
                let written = computed.and_then(|()| {
                    worker.write(round, piece.is_some(), sink.as_mut())?;
                    // Only a unit that is not regrouped has more pieces.
                    later.try_for_each(|piece| {
                        monitor.book(Account::Write);
                        worker.compute(round, Some(piece), ahead.next(), monitor)?;
                        worker.write(round, true, sink.as_mut())
                    })
                });
                monitor.gauge();
                let kernel = compiled.sequence(pass.sequence).derived.as_ref().and_then(|derived| derived.kernel);
                kernel.iter().try_for_each(|&kernel| compiled.sequence(kernel).source.check_unchanged(comm))?;
                for feed in pass.feeds() {
                    if let FeedStart::Input(sequence) = feed.origin {
                        compiled.sequence(sequence).source.check_unchanged(comm)?;
                    }
                }
                monitor.together(written)?;
                journal.add(callbacks.drain());
                match (&pass.target, &mut sink) {
                    (Target::Scratch { number, .. }, _) => journal.add_checksums(&scratch[*number].take_checksums()),
                    (Target::Output(_), Some(sink)) => journal.add_checksums(&[sink.output.take_checksum()]),
                    _ => {}
                }

                let is_over = round + 1 == rounds && number + 1 == self.passes.len();
                let must_stop = monitor.must_stop() && !is_over;
                if must_stop || round + 1 == rounds {
                    commit(round + 1, &mut sink, journal)?;
                }
                monitor.book(Account::Write);
                monitor.progress(activity, (round + 1) as f64 / rounds as f64);
                if must_stop {
                    return Err(journal.stopped(activity, (round + 1) as f64 / rounds as f64));
                }
            }
            drop(worker);
            compiled.sequences().for_each(|sequence| sequence.source.release());
            return_freed_memory();
        }
        Ok(())
    }

    /// Removes this rank's share of the scratch that a job at this position has used up.
    fn free(&self, scratch: &[Scratch], at: Position, comm: &Comm) {
        for (number, array) in scratch.iter().enumerate() {
            array.remove_before(self.sections_used(number, at.pass, at.round), comm.rank(), comm.size());
        }
        // What is written next is counted on to take that room.
        comm.barrier();
    }
}

/// One rank's means for the units of one pass.
struct Worker<'a, T: Real> {
    comm: &'a Comm,
    pass: &'a Pass,
    reader: &'a FeedReader<'a, T>,
    executor: AnyPlan,
    array: Buffer<T>,
    roots: Vec<Roots>,
    /// For each operand, its buffer and what that holds.
    lent: Vec<(Buffer<T>, Option<View>)>,
}

impl<'a, T: Real> Worker<'a, T> {
    fn new(comm: &'a Comm, pass: &'a Pass, reader: &'a FeedReader<'a, T>) -> Result<Self> {
        let schedule = &pass.unit.schedule;
        let executor = AnyPlan::in_place(&Comm::alone(), &reader.callbacks.pool, schedule)?;
        let largest = Tiling::new(&pass.units().tile(0), &pass.unit.piece).tile(0);
        let lent = lent_views(pass, &largest).map(|view| Ok((Buffer::zeroed(view.span())?, None)));
        let (lent, roots) = (lent.collect::<Result<_>>()?, pass.factors.iter().map(Factor::roots).collect());
        Ok(Self { comm, pass, reader, executor, array: Buffer::zeroed(schedule.array_len())?, roots, lent })
    }

    /// Reads and transforms a box of a round, if this rank has one, while the disk fetches the next.
    fn compute(
        &mut self,
        round: usize,
        region: Option<Region>,
        next: Option<Region>,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let (comm, pass, reader) = (self.comm, self.pass, self.reader);
        region.iter().for_each(|region| self.executor.place(region));
        let mut input = region.map(|_| self.executor.input(&mut self.array));
        if let Some(regrouping) = &pass.cost.reading {
            let regrouper = Regrouper { regrouping, flow: Flow::FromFile, comm, pool: &reader.callbacks.pool };
            let (units, unit_of) = (pass.round(round), |rank| pass.unit_of(rank, round));
            regrouper.run(units, &unit_of, input.as_mut(), &mut |portion, _| reader.read(&pass.feed, portion))?;
        } else if let Some(input) = &mut input {
            reader.read(&pass.feed, input)?;
        }
        let Some(region) = region else { return Ok(()) };
        for ((lent, view), (reals, held)) in pass.lent.iter().zip(lent_views(pass, &region)).zip(&mut self.lent) {
            if held.replace(view) != Some(view) {
                reader.read(&lent.feed, &mut Block::new(reals, view))?;
            }
        }
        if let Some(next) = next {
            reader.read_ahead(&pass.feed, &next);
        }
        monitor.book_deriving(reader.deriving.take().as_secs_f64());
        self.transform();
        monitor.book(Account::Transform);
        reader.compiled.check_hooks()
    }

    fn transform(&mut self) {
        let lent = self.pass.lent.iter().zip(&mut self.lent);
        let operands: Vec<_> =
            lent.filter_map(|(lent, (reals, view))| Some((lent.hook, Block::new(reals, (*view)?)))).collect();
        let steps = self.reader.callbacks.hooks(self.pass.sequence, &operands);
        let hooks = PassHooks { steps: &steps, factors: &self.pass.factors, roots: &self.roots, operands: &operands };
        self.executor.run(Direction::Forward, &mut self.array, &hooks, &mut |_| ());
    }

    /// Writes what was computed last, if this rank has computed anything in the round.
    fn write(&mut self, round: usize, has_result: bool, mut sink: Option<&mut Sink<'_>>) -> Result<()> {
        let (comm, pass, reader) = (self.comm, self.pass, self.reader);
        let mut result = has_result.then(|| self.executor.output(&mut self.array));
        let mut write = |block: &mut Block<'_, T>, _| write(&pass.target, reader, sink.as_deref_mut(), block);
        let Some(regrouping) = &pass.cost.writing else {
            return result.map_or(Ok(()), |mut result| write(&mut result, 1.0));
        };
        let regrouper = Regrouper { regrouping, flow: Flow::ToFile, comm, pool: &reader.callbacks.pool };
        let result_of = |rank| pass.unit_of(rank, round).map(|unit| pass.result(&unit));
        regrouper.run(pass.round(round), &result_of, result.as_mut(), &mut write)
    }
}

fn write<T: Real>(
    target: &Target,
    reader: &FeedReader<'_, T>,
    sink: Option<&mut Sink<'_>>,
    block: &mut Block<'_, T>,
) -> Result<()> {
    let FeedReader { callbacks, scratch, staging, .. } = *reader;
    match (target, sink) {
        (&Target::Scratch { number, swapped: Some(axis), .. }, _) => {
            scratch[number].write(&block.swapped(axis), staging, &callbacks.pool)
        }
        (&Target::Scratch { number, swapped: None, .. }, _) => scratch[number].write(block, staging, &callbacks.pool),
        (Target::Output(None), Some(sink)) => sink.write(callbacks, block, &mut |_| ()),
        (Target::Output(Some(unfolding)), Some(sink)) => unfolding.rows(*block.region()).try_for_each(|row| {
            let (axis, mut values) = (unfolding.axis, block.part(&row.folded));
            scale(&mut values, row.weight);
            sink.write(callbacks, &mut values.without_axis(axis).moved(axis, row.unfolded.start[axis]), &mut |_| ())
        }),
        (Target::Nowhere, _) | (Target::Output(_), None) => Ok(()),
    }
}

/// What each of a pass's hooks is lent for the unit read from `region`.
fn lent_views(pass: &Pass, region: &Region) -> impl Iterator<Item = View> {
    pass.lent.iter().map(|lent| View::packed(&lent_region(&pass.program, lent.hook, &lent.shape, region), lent.domain))
}

struct PassHooks<'a, T> {
    steps: &'a dyn Hooks<T>,
    factors: &'a [Factor],
    roots: &'a [Roots],
    operands: &'a [(usize, Block<'a, T>)],
}

impl<T: Real> Hooks<T> for PassHooks<'_, T> {
    fn apply(&self, hook: usize, thread: usize, block: &mut Block<'_, T>) {
        match hook.checked_sub(FIRST_FACTOR) {
            Some(factor) => {
                self.factors[factor].apply(&self.roots[factor], block, self.operands.first().map(|operand| &operand.1))
            }
            None => self.steps.apply(hook, thread, block),
        }
    }
}
