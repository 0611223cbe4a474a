//! What works on the values in every mode: the steps' hooks and the check's probes, with their sums.

use std::sync::Arc;

use super::finish::Finish;
use crate::check::{Check, Findings, LevelSums};
use crate::error::Result;
use crate::exec::Hooks;
use crate::geometry::Domain;
use crate::job::compile::CompiledJob;
use crate::job::compile::hook::{Apply, Visit};
use crate::job::compile::viewpoint::Viewpoint;
use crate::job::plan::wiring;
use crate::memory::{Block, Buffer, PerThread, Pool, Real};
use crate::store::{ReadObserver, Source};

struct PreparedHook<T> {
    apply: Apply<T>,
    viewpoint: Viewpoint,
    sums: PerThread<Buffer<f64>>,
    count: usize,
}

pub struct Callbacks<T> {
    pub pool: Arc<Pool>,
    /// One for each sequence, or none.
    checks: Vec<Check>,
    hooks: Vec<PreparedHook<T>>,
    /// Of each input, of the result and of the output. One that is known from elsewhere stays empty.
    levels: PerThread<Vec<LevelSums>>,
    finish: Finish,
    /// The sequence and the place of the result.
    end: (usize, usize),
}

/// The sums of a whole job, told apart.
pub struct JobSums<'a> {
    pub are_finite: bool,
    pub checks: Vec<Findings>,
    pub hooks: Vec<&'a [f64]>,
    pub inputs: Vec<LevelSums>,
    pub result: LevelSums,
    pub written: LevelSums,
    pub finish: Finish,
}

impl<T: Real> Callbacks<T> {
    pub fn new(compiled: &CompiledJob, pool: Arc<Pool>) -> Result<Self> {
        let threads = pool.threads();
        let checks = compiled.checked_sequences().map(|sequence| Check::new(&sequence.program, threads));
        let checks = checks.collect::<Result<_>>()?;
        let hooks = compiled.hooks.iter().map(|step| {
            let count = step.hook.sums();
            Ok(PreparedHook {
                apply: step.hook.prepare(threads)?,
                viewpoint: step.viewpoint.clone(),
                sums: PerThread::new(threads, || Buffer::zeroed(count))?,
                count,
            })
        });
        let hooks = hooks.collect::<Result<_>>()?;
        crate::memory::return_freed_memory();
        let levels = PerThread::new(threads, || Ok(vec![LevelSums::default(); wiring::levels(compiled)]))?;
        let end = (compiled.operands.len(), compiled.array.program.ops.len());
        Ok(Self { pool, checks, hooks, levels, finish: Finish::of(compiled), end })
    }

    /// Shows a block of a sequence, as it is after `place` ops, to the check.
    fn look(&self, sequence: usize, place: usize, thread: usize, block: &Block<'_, T>) {
        self.checks.get(sequence).into_iter().for_each(|check| check.look(place, thread, block));
    }

    /// Makes a tile of the result one of the output, and measures both while they are in cache.
    pub fn finish(&self, thread: usize, tile: &mut Block<'_, T>) {
        let ((sequence, place), levels) = (self.end, &mut *self.levels.get(thread));
        let check = self.check_at(sequence, place);
        check.into_iter().for_each(|check| check.look(place, thread, tile));
        if check.is_none() || self.finish.takes_a_part() {
            levels[sequence + 1].add(&LevelSums::of(tile, self.finish.domain));
        }
        levels[sequence + 2].add(&self.finish.apply(tile));
    }

    fn check_at(&self, sequence: usize, place: usize) -> Option<&Check> {
        self.checks.get(sequence).filter(|check| check.looks_at(place))
    }

    /// Measures an input as it is read.
    pub fn meter(&self, sequence: usize) -> Meter<'_> {
        Meter { levels: &self.levels, sequence }
    }

    /// Fills a block from a sequence's input, and shows it to the check. The block may have extra leading axes.
    pub fn read(&self, sequence: usize, source: &Source, block: &mut Block<'_, T>) -> Result<()> {
        if block.region().is_empty() {
            return Ok(());
        }
        if block.region().ndim() > source.shape().len() {
            return self.read(sequence, source, &mut block.without_axis(0));
        }
        match self.check_at(sequence, 0) {
            Some(check) => source.read_with(block, &self.pool, check),
            None => source.read_with(block, &self.pool, &self.meter(sequence)),
        }
    }

    /// The hooks of a sequence's wired program. `operands` has an entry for each of the steps' hooks that needs one,
    /// in their order.
    pub fn hooks<'a>(&'a self, sequence: usize, operands: &'a [(usize, Block<'a, T>)]) -> impl Hooks<T> + 'a {
        Wiring { callbacks: self, sequence, operands }
    }

    /// What this rank has summed since the last call: for the checks, for the hooks, and the levels.
    pub fn drain(&self) -> Vec<f64> {
        let (mut all, threads) = (Vec::new(), self.pool.threads());
        self.checks.iter().for_each(|check| all.extend(check.drain(threads)));
        for hook in &self.hooks {
            let first = all.len();
            all.resize(first + hook.count, 0.0);
            for thread in 0..threads {
                let parts = &mut **hook.sums.get(thread);
                all[first..].iter_mut().zip(parts).for_each(|(sum, part)| *sum += std::mem::take(part));
            }
        }
        for number in 0..=self.end.0 + 2 {
            let mut level = LevelSums::default();
            (0..threads).for_each(|thread| level.add(&std::mem::take(&mut self.levels.get(thread)[number])));
            all.extend(level.0);
        }
        all
    }

    pub fn split<'a>(&self, mut sums: &'a [f64]) -> JobSums<'a> {
        let (all, written) = sums.split_last_chunk().expect("the output's level comes last");
        let are_finite = all.iter().all(|sum| sum.is_finite());
        let mut next = |count: usize| sums.split_off(..count).expect("the counts add up");
        let checks = self.checks.iter().map(|check| check.findings(next(check.sums()))).collect();
        let hooks = self.hooks.iter().map(|hook| next(hook.count)).collect();
        let mut level = || LevelSums(next(LevelSums::SUMS).try_into().expect("it has that length"));
        let inputs = (0..=self.end.0).map(|_| level()).collect();
        JobSums {
            are_finite,
            checks,
            hooks,
            inputs,
            result: level(),
            written: LevelSums(*written),
            finish: self.finish,
        }
    }
}

pub struct Meter<'a> {
    levels: &'a PerThread<Vec<LevelSums>>,
    sequence: usize,
}

impl<T: Real> ReadObserver<T> for Meter<'_> {
    fn takes_unchecked(&self, thread: usize, piece: &Block<'_, T>) -> bool {
        let level = LevelSums::of(piece, Domain::Complex);
        if level.is_finite() {
            self.levels.get(thread)[self.sequence].add(&level);
        }
        level.is_finite()
    }

    fn take(&self, thread: usize, piece: &Block<'_, T>) {
        self.takes_unchecked(thread, piece);
    }
}

impl<T: Real> ReadObserver<T> for Check {
    fn takes_unchecked(&self, thread: usize, piece: &Block<'_, T>) -> bool {
        self.look_if_finite(thread, piece)
    }

    fn take(&self, thread: usize, piece: &Block<'_, T>) {
        self.look(0, thread, piece);
    }
}

struct Wiring<'a, T> {
    callbacks: &'a Callbacks<T>,
    sequence: usize,
    operands: &'a [(usize, Block<'a, T>)],
}

impl<T: Real> Hooks<T> for Wiring<'_, T> {
    fn apply(&self, number: usize, thread: usize, block: &mut Block<'_, T>) {
        let hooks = &self.callbacks.hooks;
        let Some(hook) = hooks.get(number) else {
            return self.callbacks.look(self.sequence, number - hooks.len(), thread, block);
        };
        let operand = self.operands.binary_search_by_key(&number, |operand| operand.0).ok();
        let operand = operand.map(|place| &self.operands[place].1);
        hook.viewpoint.show(Visit { thread, block, operand, sums: &mut hook.sums.get(thread) }, &hook.apply);
    }
}
