//! Running a non-uniform job: in each round, every group takes one batch of the stack from file to file.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice_mut;
use num_complex::Complex;

use super::plan::Plan;
use super::problem::Problem;
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Region};
use crate::job::control::monitor::{Account, Monitor};
use crate::job::{Activity, Cache, Emit, Event, Job};
use crate::kernel::spread::{Turns, turn_of};
use crate::memory::{Buffer, Pool, Real};
use crate::nufft::{NufftCheck, NufftDirection, NufftExecutor};
use crate::store::{Claim, Output};

/// What the check has found so far.
#[derive(Clone, Copy, Default)]
struct Findings {
    /// The sum of the transforms' squared errors, and how many of them are past the tolerance.
    squares: f64,
    inexact: usize,
}

/// One rank's part in a group. Its methods are steps, each of which all ranks of the job end together.
struct Worker<'a, T: Real> {
    problem: &'a Problem,
    plan: &'a Plan,
    emit: Option<Emit>,
    group: Comm,
    pool: Arc<Pool>,
    executor: NufftExecutor<T>,
    check: Option<NufftCheck<T>>,
    findings: Findings,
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

impl<'a, T: Real> Worker<'a, T> {
    fn new(problem: &'a Problem, plan: &'a Plan, job: &Job, group: Comm, pool: Arc<Pool>) -> Result<Self> {
        let (Problem { direction, sign, modes, .. }, region) = (problem, plan.design.region(group.rank()));
        let sample = |index: usize| {
            let mut angles = [0.0; 3];
            problem.read_points(index..index + 1, &mut angles, &pool).map(|()| (index, angles.map(turn_of)))
        };
        let check = || {
            let sampled =
                NufftCheck::<T>::sampled(problem.count).into_iter().filter(|_| *direction == NufftDirection::ToPoints);
            NufftCheck::new(
                &pool,
                *direction,
                *sign,
                problem.tolerance.met,
                modes,
                sampled.map(sample).collect::<Result<_>>()?,
            )
        };
        Ok(Self {
            problem,
            plan,
            emit: job.emit,
            check: job.check.then(check).transpose()?,
            findings: Findings::default(),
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
        self.problem.read_points(self.points.clone(), &mut self.angles, &self.pool)
    }

    fn sort_points(&mut self) -> Result<()> {
        let (angles, ndim) = (&*self.angles, self.problem.modes.len());
        let turns = |index: usize| turns_at(angles, ndim, index);
        self.executor.set_points(self.points.len(), &turns, self.plan.capacity)?;
        self.check.iter_mut().try_for_each(|check| check.see_points(self.points.len(), &turns))
    }

    fn read_values(&mut self) -> Result<()> {
        let (batch, ahead) = (self.batch.clone(), self.plan.groups * self.plan.height);
        self.problem.read_values::<T>(
            batch.clone(),
            self.points.clone(),
            cast_slice_mut(&mut self.values),
            &self.pool,
        )?;
        let next = batch.start + ahead..self.problem.stack.min(batch.end + ahead);
        if self.plan.pieces == 1 && !next.is_empty() {
            self.problem.expect_values(next, self.points.clone());
        }
        Ok(())
    }

    fn spread(&mut self) -> Result<()> {
        let values = &self.values[..self.batch.len() * self.points.len()];
        self.check.iter().for_each(|check| check.see_values(self.points.clone(), values));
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
        let mut block = self.problem.block::<T>(self.batch.clone(), &self.region, cast_slice_mut(&mut self.modes));
        self.problem.input.read(&mut block, &self.pool)
    }

    fn give_modes(&mut self) -> Result<()> {
        let modes = &self.modes[..self.batch.len() * self.region.count()];
        self.check.iter().for_each(|check| check.see_modes(&self.region, modes));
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
        let mut block = self.problem.block::<T>(self.batch.clone(), region, cast_slice_mut(planes));
        crate::job::run::finish::Finish {
            emit: self.emit,
            domain: Domain::Complex,
            working: T::PRECISION,
            output: T::PRECISION,
        }
        .apply(&mut block);
        output.write(&block)
    }

    fn judge(&mut self) -> Result<()> {
        let Some(check) = &mut self.check else { return Ok(()) };
        for (verdict, transform) in check.conclude(&self.group).into_iter().zip(self.batch.clone()) {
            let (name, error, limit) = (self.problem.input.name(), verdict.error, verdict.limit);
            if error.is_infinite() {
                return Err(Error::failed(format!("{name}: the result of transform {transform} overflows"))
                    .with_help("scale the input down, or pass --precision double"));
            }
            if error > limit {
                return Err(Error::failed(format!(
                    "{name}: transform {transform} fails the check: its estimated error is {error:.1e}, over {limit:.1e}"
                ))
                .with_help("run it again, with a smaller --eps or --precision double; --no-check keeps such a result"));
            }
            if self.group.rank() == 0 {
                self.findings.squares += error * error;
                self.findings.inexact += usize::from(error > verdict.expected);
            }
        }
        Ok(())
    }
}

/// The ranks in step. Those that have no group, or no batch in this round, only agree.
struct Run<'a, 'm, T: Real> {
    worker: Option<Worker<'a, T>>,
    monitor: &'a mut Monitor<'m>,
}

impl<'a, T: Real> Run<'a, '_, T> {
    fn step(&mut self, account: Account, work: &mut dyn FnMut(&mut Worker<'a, T>) -> Result<()>) -> Result<()> {
        let status = self.worker.as_mut().filter(|worker| !worker.batch.is_empty()).map_or(Ok(()), work);
        let status = self.monitor.together(status);
        self.monitor.book(account);
        status
    }

    fn begin(&mut self, batch: Range<usize>) {
        if let Some(worker) = &mut self.worker {
            worker.check.iter_mut().for_each(|check| check.begin(batch.len()));
            worker.batch = batch;
        }
    }

    fn round(&mut self, problem: &Problem, plan: &Plan, round: usize, output: &mut Output) -> Result<()> {
        let to_modes = problem.direction == NufftDirection::ToModes;
        if !to_modes {
            self.step(Account::Read, &mut Worker::read_modes)?;
            self.step(Account::Transform, &mut Worker::give_modes)?;
        }
        for piece in 0..plan.pieces {
            let done = (round as f64 + piece as f64 / plan.pieces as f64) / plan.rounds as f64;
            self.monitor.progress(Activity::Pass { number: 1, of: 1 }, done);
            if plan.pieces > 1 {
                self.step(Account::Read, &mut |worker| worker.read_points(piece))?;
                self.step(Account::Transform, &mut Worker::sort_points)?;
            }
            if to_modes {
                self.step(Account::Read, &mut Worker::read_values)?;
                self.step(Account::Transform, &mut Worker::spread)?;
            } else {
                self.step(Account::Transform, &mut Worker::interpolate)?;
                self.step(Account::Write, &mut |worker| worker.write(output))?;
            }
        }
        if to_modes {
            self.step(Account::Transform, &mut Worker::take_modes)?;
            self.step(Account::Write, &mut |worker| worker.write(output))?;
        }
        self.monitor.gauge();
        self.step(Account::Transform, &mut Worker::judge)
    }
}

/// Collective. Returns the check's estimate: the root mean square over the transforms.
pub fn run<T: Real>(
    problem: &Problem,
    plan: &Plan,
    job: &Job,
    claim: &Claim,
    monitor: &mut Monitor<'_>,
) -> Result<Option<f64>> {
    let comm = monitor.comm;
    let number = comm.rank() / plan.design.ranks;
    let (group, pool) = (comm.split(number), Cache::pool(monitor.cache(), plan.budget.threads));
    let worker = pool
        .and_then(|pool| (number < plan.groups).then(|| Worker::<T>::new(problem, plan, job, group, pool)).transpose());
    let mut run = Run { worker: monitor.together(worker)?, monitor };
    run.monitor.book(Account::Transform);

    // A bad point shows now, before the long work.
    run.begin(plan.batch(problem, 0, number));
    (0..plan.pieces).try_for_each(|piece| run.step(Account::Read, &mut |worker| worker.read_points(piece)))?;
    if plan.pieces == 1 {
        run.step(Account::Transform, &mut Worker::sort_points)?;
    }
    let mut output = Output::create(claim, &problem.contents)?;
    run.monitor.book(Account::Write);
    for round in 0..plan.rounds {
        run.begin(plan.batch(problem, round, number));
        run.round(problem, plan, round, &mut output)?;
    }

    problem.points.check_unchanged(comm)?;
    problem.input.check_unchanged(comm)?;

    let findings = run.worker.take().map(|worker| worker.findings).unwrap_or_default();
    let mut sums = [findings.squares, findings.inexact as f64];
    comm.sum(&mut sums);
    if sums[1] > 0.0 {
        run.monitor.tell(Event::Note(&format!(
            "warning: {} transform(s) miss the tolerance, as happens when the input mostly cancels in the result; pass a smaller --eps",
            sums[1]
        )));
    }
    output.publish()?;
    run.monitor.book(Account::Write);
    Ok(job.check.then(|| (sums[0] / problem.stack as f64).sqrt()))
}
