//! What works on the values in every mode: the steps' hooks and the check's probes, with their sums.

use std::sync::Arc;

use crate::check::{self, Check};
use crate::error::Result;
use crate::exec::Hooks;
use crate::job::compile::CompiledJob;
use crate::job::compile::hook::{Apply, Visit};
use crate::memory::{Block, Buffer, PerThread, Pool, Real};
use crate::store::{ReadObserver, Source};

struct Prepared<T> {
    apply: Apply<T>,
    sums: PerThread<Buffer<f64>>,
    count: usize,
}

pub struct Callbacks<T> {
    pub pool: Arc<Pool>,
    /// One for each track, or none.
    checks: Vec<Check>,
    hooks: Vec<Prepared<T>>,
}

impl<T: Real> Callbacks<T> {
    pub fn new(compiled: &CompiledJob, pool: Arc<Pool>) -> Result<Self> {
        let threads = pool.threads();
        let checks =
            compiled.sequences().filter(|_| compiled.is_checked).map(|sequence| Check::new(&sequence.program, threads));
        let checks = checks.collect::<Result<_>>()?;
        let hooks = compiled.hooks.iter().map(|step| {
            let count = step.hook.sums();
            Ok(Prepared {
                apply: step.hook.prepare(threads)?,
                sums: PerThread::new(threads, || Buffer::zeroed(count))?,
                count,
            })
        });
        let hooks = hooks.collect::<Result<_>>()?;
        crate::memory::return_freed_memory();
        Ok(Self { pool, checks, hooks })
    }

    /// Shows a block of a track, as it is after `place` ops, to the check.
    pub fn look(&self, sequence: usize, place: usize, thread: usize, block: &Block<'_, T>) {
        self.checks.get(sequence).into_iter().for_each(|check| check.look(place, thread, block));
    }

    /// Fills a block from a track's input, and shows it to the check. The block may have extra leading axes.
    pub fn read(&self, sequence: usize, source: &Source, block: &mut Block<'_, T>) -> Result<()> {
        if block.region().is_empty() {
            return Ok(());
        }
        if block.region().ndim() > source.shape().len() {
            return self.read(sequence, source, &mut block.without_axis(0));
        }
        match self.checks.get(sequence) {
            Some(check) => source.read_with(block, &self.pool, check),
            None => source.read(block, &self.pool),
        }
    }

    /// The hooks of a track's wired program. `operands` has an entry for each of the steps' hooks that needs one.
    pub fn hooks<'a>(&'a self, sequence: usize, operands: &'a [(usize, Block<'a, T>)]) -> impl Hooks<T> + 'a {
        Wiring { callbacks: self, sequence, operands }
    }

    /// The number of sums: those of the checks, and then those of the hooks.
    pub fn sums(&self) -> usize {
        self.checks.iter().map(Check::sums).chain(self.hooks.iter().map(|hook| hook.count)).sum()
    }

    /// What this rank has summed since the last call.
    pub fn drain(&self) -> Vec<f64> {
        let (mut all, threads) = (vec![0.0; self.sums()], self.pool.threads());
        let mut rest = &mut all[..];
        let mut next = |count: usize| rest.split_off_mut(..count).expect("the counts add up");
        self.checks.iter().for_each(|check| check.drain(threads, next(check.sums())));
        for hook in &self.hooks {
            let sums = next(hook.count);
            for thread in 0..threads {
                sums.iter_mut().zip(&mut **hook.sums.get(thread)).for_each(|(sum, part)| *sum += std::mem::take(part));
            }
        }
        all
    }

    /// From the sums of the whole job: the check's estimate, if it ran. Fails if that is too large.
    pub fn judge(&self, mut sums: &[f64]) -> Result<Option<f64>> {
        let mut next = |count: usize| sums.split_off(..count).expect("the counts add up");
        let worst = self.checks.iter().map(|check| check.estimate(next(check.sums()))).reduce(f64::max);
        worst.map(|estimate| check::judge(estimate, T::PRECISION)).transpose()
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
        let operand = self.operands.iter().find(|operand| operand.0 == number).map(|operand| &operand.1);
        (hook.apply)(Visit { thread, block, operand, sums: &mut hook.sums.get(thread) });
    }
}
