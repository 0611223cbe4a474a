//! Running a non-uniform job: in each round, every group takes one batch of the stack from file to file.

mod inputs;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use self::inputs::Inputs;
use super::finish::{Finish, out_of_range};
use super::verdict::Soundness;
use crate::check::LevelSums;
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::job::Activity;
use crate::job::compile::CompiledJob;
use crate::job::compile::nufft::{MARGIN, NonUniform};
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::nufft::Batches;
use crate::kernel::spread::{Turns, turn_of};
use crate::memory::{Block, Buffer, Pool, Real};
use crate::nufft::{NufftCheck, NufftDirection, NufftExecutor, Tolerance};
use crate::store::Output;

/// The share of its tolerance that the method's error usually is.
const USUAL_ERROR: f64 = 0.25;

/// The relative errors of the transforms so far.
#[derive(Clone, Copy, Default)]
struct Errors {
    sum_of_squares: f64,
    /// Of those that a finer tolerance would mend.
    worst: f64,
}

/// Of one transform.
#[derive(Clone, Copy, Default)]
struct TransformLevels {
    input: LevelSums,
    result: LevelSums,
    written: LevelSums,
}

/// One rank's part in a group. Its methods are steps, each of which all ranks of the job end together.
struct GroupMember<'a, T: Real> {
    problem: &'a NonUniform,
    inputs: Inputs<'a>,
    plan: &'a Batches,
    finish: Finish,
    group: Comm,
    pool: Arc<Pool>,
    executor: NufftExecutor<T>,
    check: Option<NufftCheck<T>>,
    errors: Errors,
    /// For each transform in hand.
    levels: Vec<TransformLevels>,
    /// The transforms, the points and the modes in hand.
    batch: Range<usize>,
    points: Range<usize>,
    region: Region,
    angles: Buffer<f64>,
    values: Buffer<Complex<T>>,
    modes: Buffer<Complex<T>>,
}

fn turns_at(angles: &[f64], ndim: usize, index: usize) -> Turns {
    std::array::from_fn(|axis| if axis < ndim { turn_of(angles[index * ndim + axis]) } else { 0 })
}

/// Adds the level of each of the planes, which follow one another, to that of its transform's input.
fn measure<T: Real>(planes: &[Complex<T>], levels: &mut [TransformLevels], pool: &Pool) {
    let planes = planes.chunks((planes.len() / levels.len()).max(1));
    pool.for_each_item(levels.iter_mut().zip(planes), |_, (levels, plane)| {
        let view = View::packed(&Region::whole(&Dims::new(&[plane.len()])), Domain::Complex);
        levels.input.add(&Block::lend(cast_slice::<_, T>(plane), view, |block| LevelSums::of(block, Domain::Complex)));
    });
}

impl<'a, T: Real> GroupMember<'a, T> {
    fn new(
        compiled: &CompiledJob,
        inputs: Inputs<'a>,
        plan: &'a Batches,
        group: Comm,
        pool: Arc<Pool>,
    ) -> Result<Self> {
        let problem @ NonUniform { direction, sign, modes, .. } = inputs.problem;
        let region = plan.design.region(group.rank());
        let sample = |index: usize| {
            let mut angles = [0.0; 3];
            inputs.read_points(index..index + 1, &mut angles, &pool).map(|()| (index, angles.map(turn_of)))
        };
        let check = || {
            let sampled = match direction {
                NufftDirection::ToModes => Vec::new(),
                NufftDirection::ToPoints => NufftCheck::<T>::sampled(problem.count),
            };
            let samples = sampled.into_iter().map(sample).collect::<Result<_>>()?;
            NufftCheck::new(&pool, *direction, *sign, problem.tolerance.met, modes, samples)
        };
        Ok(Self {
            problem,
            plan,
            inputs,
            finish: Finish::of(compiled),
            check: compiled.is_checked.then(check).transpose()?,
            errors: Errors::default(),
            levels: Vec::new(),
            executor: NufftExecutor::new(&group, &pool, &plan.design)?,
            group,
            pool,
            batch: 0..0,
            points: 0..0,
            region,
            angles: Buffer::zeroed(plan.given * modes.len())?,
            values: Buffer::zeroed(plan.height * plan.given)?,
            modes: Buffer::zeroed(plan.height * region.count())?,
        })
    }

    fn read_points(&mut self, piece: usize) -> Result<()> {
        self.points = self.plan.points(self.problem, piece, self.group.rank());
        self.inputs.read_points(self.points.clone(), &mut self.angles, &self.pool)
    }

    fn sort_points(&mut self) -> Result<()> {
        let (angles, ndim) = (&*self.angles, self.problem.modes.len());
        let turns = |index: usize| turns_at(angles, ndim, index);
        self.executor.set_points(self.points.len(), &turns, self.plan.capacity)?;
        self.check.iter_mut().try_for_each(|check| check.see_points(self.points.len(), &turns))
    }

    fn read_values(&mut self) -> Result<()> {
        let (batch, ahead) = (self.batch.clone(), self.plan.groups * self.plan.height);
        self.inputs.read_values::<T>(
            batch.clone(),
            self.points.clone(),
            cast_slice_mut(&mut self.values),
            &self.pool,
        )?;
        let next = batch.start + ahead..self.problem.stack.min(batch.end + ahead);
        if self.plan.pieces == 1 && !next.is_empty() {
            self.inputs.expect_values(next, self.points.clone());
        }
        Ok(())
    }

    fn spread(&mut self) -> Result<()> {
        let values = &self.values[..self.batch.len() * self.points.len()];
        self.check.iter().for_each(|check| check.see_values(self.points.clone(), values));
        measure(values, &mut self.levels, &self.pool);
        self.executor.spread(self.problem.sign, self.batch.len(), values)
    }

    fn take_modes(&mut self) -> Result<()> {
        let modes = &mut self.modes[..self.batch.len() * self.region.count()];
        self.executor.take_modes(self.problem.sign, self.batch.len(), modes);
        self.check.iter().for_each(|check| check.see_modes(&self.region, modes));
        self.executor.clear();
        Ok(())
    }

    fn read_modes(&mut self) -> Result<()> {
        let mut block = self.inputs.block::<T>(self.batch.clone(), &self.region, cast_slice_mut(&mut self.modes));
        self.inputs.input.read(&mut block, &self.pool)
    }

    fn give_modes(&mut self) -> Result<()> {
        let modes = &self.modes[..self.batch.len() * self.region.count()];
        self.check.iter().for_each(|check| check.see_modes(&self.region, modes));
        measure(modes, &mut self.levels, &self.pool);
        self.executor.give_modes(self.problem.sign, self.batch.len(), modes);
        Ok(())
    }

    fn interpolate(&mut self) -> Result<()> {
        let values = &mut self.values[..self.batch.len() * self.points.len()];
        self.executor.interpolate(self.problem.sign, self.batch.len(), values)?;
        self.check.iter().for_each(|check| check.see_values(self.points.clone(), values));
        Ok(())
    }

    fn write(&mut self, output: &mut Output) -> Result<()> {
        let points = Region { start: Dims::new(&[self.points.start]), shape: Dims::new(&[self.points.len()]) };
        let (region, planes) = match self.problem.direction {
            NufftDirection::ToModes => (&self.region, &mut self.modes),
            NufftDirection::ToPoints => (&points, &mut self.values),
        };
        for (levels, plane) in self.levels.iter_mut().zip(planes.chunks_mut(region.count().max(1))) {
            let mut plane = Block::new(cast_slice_mut::<_, T>(plane), View::packed(region, Domain::Complex));
            levels.result.add(&LevelSums::of(&plane, Domain::Complex));
            levels.written.add(&self.finish.apply(&mut plane));
        }
        output.write(&self.inputs.block::<T>(self.batch.clone(), region, cast_slice_mut(planes)))
    }

    fn judge(&mut self) -> Result<()> {
        let verdicts = self.check.as_mut().map(|check| check.conclude(&self.group)).unwrap_or_default();
        let mut sums: Vec<_> = self.levels.iter().map(|all| [all.input.0, all.result.0, all.written.0]).collect();
        self.group.sum(sums.as_flattened_mut().as_flattened_mut());
        for (number, sums) in sums.into_iter().enumerate() {
            let [input, result, output] = sums.map(LevelSums);
            let (checked, transform) = (verdicts.get(number), self.batch.start + number);
            if !result.is_finite() || checked.is_some_and(|verdict| verdict.error.is_infinite()) {
                return Err(out_of_range(&format!("the result of transform {transform}"), "overflows", T::PRECISION));
            }
            let (problem, shown) = (self.problem, self.finish.shown(&result).unwrap_or(0.0));
            let usual = USUAL_ERROR * problem.tolerance.met;
            let measured = checked.map_or(usual, |verdict| verdict.error);
            // Both are relative to the result, or to what input with no pattern would give, if that is larger.
            let scale = input.norm().max(result.magnitude().unwrap_or(0.0));
            let relative = |error: f64| if scale > 0.0 { (error * (scale / shown)).min(1.0) } else { 0.0 };
            let (error, is_finest) = (relative(measured.max(usual)), problem.tolerance.met <= finest(problem)?.met);
            if error > MARGIN * problem.wanted && !is_finest {
                self.errors.worst = self.errors.worst.max(error);
                continue;
            }
            if let Some(verdict) = checked.filter(|verdict| is_finest && verdict.error > verdict.limit) {
                return Err(
                    crate::check::failure(verdict.error, verdict.limit).about(format_args!("transform {transform}"))
                );
            }
            // What cancels to the last bit of a double is zero.
            let error = self.finish.judge(Some(shown), if shown > 0.0 { relative(measured) } else { 0.0 }, &output)?;
            if self.group.rank() == 0 {
                self.errors.sum_of_squares += error * error;
            }
        }
        Ok(())
    }
}

fn finest(problem: &NonUniform) -> Result<Tolerance> {
    Tolerance::new(Some(f64::MIN_POSITIVE), problem.modes.len(), Precision::Double)
}

/// The ranks in step. Those that have no group, or no batch in this round, only agree.
struct Lockstep<'a, 'm, T: Real> {
    worker: Option<GroupMember<'a, T>>,
    monitor: &'a mut Monitor<'m>,
}

impl<'a, T: Real> Lockstep<'a, '_, T> {
    fn step(&mut self, account: Account, work: &mut dyn FnMut(&mut GroupMember<'a, T>) -> Result<()>) -> Result<()> {
        let status = self.worker.as_mut().filter(|worker| !worker.batch.is_empty()).map_or(Ok(()), work);
        let status = self.monitor.together(status);
        self.monitor.book(account);
        status
    }

    fn begin(&mut self, batch: Range<usize>) {
        if let Some(worker) = &mut self.worker {
            worker.check.iter_mut().for_each(|check| check.begin(batch.len()));
            worker.levels = vec![TransformLevels::default(); batch.len()];
            worker.batch = batch;
        }
    }

    fn round(&mut self, problem: &NonUniform, plan: &Batches, round: usize, output: &mut Output) -> Result<()> {
        let to_modes = problem.direction == NufftDirection::ToModes;
        if !to_modes {
            self.step(Account::Read, &mut GroupMember::read_modes)?;
            self.step(Account::Transform, &mut GroupMember::give_modes)?;
        }
        for piece in 0..plan.pieces {
            let done = (round as f64 + piece as f64 / plan.pieces as f64) / plan.rounds as f64;
            self.monitor.progress(Activity::Pass { number: 1, of: 1 }, done);
            if plan.pieces > 1 {
                self.step(Account::Read, &mut |worker| worker.read_points(piece))?;
                self.step(Account::Transform, &mut GroupMember::sort_points)?;
            }
            if to_modes {
                self.step(Account::Read, &mut GroupMember::read_values)?;
                self.step(Account::Transform, &mut GroupMember::spread)?;
            } else {
                self.step(Account::Transform, &mut GroupMember::interpolate)?;
                self.step(Account::Write, &mut |worker| worker.write(output))?;
            }
        }
        if to_modes {
            self.step(Account::Transform, &mut GroupMember::take_modes)?;
            self.step(Account::Write, &mut |worker| worker.write(output))?;
        }
        self.monitor.gauge();
        self.step(Account::Transform, &mut |worker| {
            worker.judge().map_err(|error| error.about(worker.inputs.input.name()))
        })
    }
}

/// Collective. The verdict's estimate is the root mean square over the transforms.
pub fn run<T: Real>(
    compiled: &CompiledJob,
    plan: &Batches,
    pool: Arc<Pool>,
    output: &mut Output,
    monitor: &mut Monitor<'_>,
) -> Result<Soundness> {
    let problem = compiled.nufft.as_ref().expect("only a non-uniform transform has batches");
    let inputs = Inputs { problem, points: &compiled.operands[0].source, input: &compiled.array.source };
    let (comm, number) = (monitor.comm, monitor.comm.rank() / plan.design.ranks);
    let group = comm.split(number);
    let worker = (number < plan.groups).then(|| GroupMember::<T>::new(compiled, inputs, plan, group, pool)).transpose();
    let mut ranks = Lockstep { worker: monitor.together(worker)?, monitor };
    ranks.monitor.book(Account::Transform);

    // A bad point shows now, before the long work.
    ranks.begin(plan.batch(problem, 0, number));
    (0..plan.pieces).try_for_each(|piece| ranks.step(Account::Read, &mut |worker| worker.read_points(piece)))?;
    if plan.pieces == 1 {
        ranks.step(Account::Transform, &mut GroupMember::sort_points)?;
    }
    for round in 0..plan.rounds {
        ranks.begin(plan.batch(problem, round, number));
        ranks.round(problem, plan, round, output)?;
    }
    compiled.sequences().try_for_each(|sequence| sequence.source.check_unchanged(comm))?;

    let errors = ranks.worker.map(|worker| worker.errors).unwrap_or_default();
    // The bits of positive numbers are ordered as the numbers are.
    let (mut squares, mut worst) = ([errors.sum_of_squares], [errors.worst.to_bits()]);
    comm.sum(&mut squares);
    comm.max(&mut worst);
    let worst = f64::from_bits(worst[0]);
    if worst == 0.0 {
        return Ok(Soundness::Sound((squares[0] / problem.stack as f64).sqrt()));
    }
    // A result that is nearly all error says nothing of how small the true one is.
    let eps = if worst > 0.1 { f64::MIN_POSITIVE } else { problem.tolerance.met * problem.wanted / worst / MARGIN };
    Tolerance::new(Some(eps), problem.modes.len(), Precision::Double).map(Soundness::NeedsFiner)
}
