//! Bringing a job's values to an output that is packed, as its [`PackingPlan`] says.

use crate::error::{Error, Result};
use crate::geometry::Region;
use crate::job::checkpoint::format::Position;
use crate::job::checkpoint::journal::Journal;
use crate::job::compile::CompiledJob;
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::packing::PackingPlan;
use crate::job::run::callbacks::Callbacks;
use crate::job::run::convert::Checkpoints;
use crate::job::run::sink;
use crate::job::{Activity, Cache};
use crate::memory::{Block, Real};
use crate::store::{Claim, Contents, Copier, Output, Packer, Source};

pub struct PackedOutput<'a> {
    plan: PackingPlan,
    claim: &'a Claim,
    contents: Contents,
    /// Of a job with checkpoints.
    job: Option<u32>,
    threads: usize,
    /// It is opened only once there are values, since that keeps other jobs from appending to the file.
    packer: Option<Packer>,
}

impl<'a> PackedOutput<'a> {
    pub fn new(plan: PackingPlan, compiled: &CompiledJob, claim: &'a Claim, journal: &Journal, threads: usize) -> Self {
        let contents = compiled.contents().expect("what is packed is an array");
        Self { plan, claim, contents, job: journal.job_number(), threads, packer: None }
    }

    fn open(&self, monitor: &mut Monitor<'_>) -> Result<Packer> {
        let mut waiting = monitor.waiting_for(self.claim.path(), self.job.is_some());
        Packer::open(self.claim, &self.contents, (self.plan.packing, self.plan.shares), self.job, &mut waiting)
    }

    /// Collective: packs the ranks' parts of a result, whose values are spent.
    pub fn pack_result<T: Real>(
        &mut self,
        callbacks: &Callbacks<T>,
        result: &mut Block<'_, T>,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        sink::finish(callbacks, result);
        let packer = self.open(monitor)?;
        self.packer.insert(packer).pack_distributed(result, &callbacks.pool, &mut |done| {
            monitor.gauge();
            monitor.progress(Activity::Writing, done);
            monitor.together(Ok(()))
        })?;
        monitor.book(Account::Write);
        Ok(())
    }

    /// Collective: packs the input of a conversion. What the journal has as done is only checked, if it is whole.
    pub fn pack_input<T: Real>(
        &mut self,
        source: &Source,
        callbacks: &Callbacks<T>,
        journal: &mut Journal,
        monitor: &mut Monitor<'_>,
    ) -> Result<()> {
        let (shares, dtype, meter) = (self.plan.shares, self.contents.dtype, callbacks.meter(0));
        let (rounds, activity) = (shares.rounds(), Activity::Pass { number: 1, of: 1 });
        let mut copier = monitor.together(Copier::new(source, &callbacks.pool, &meter))?;
        let (mut packer, mut checkpoints) = (self.open(monitor)?, Checkpoints::new());
        let earlier = journal.position().rounds_done(0, rounds);
        for done in 1..=rounds {
            let mut fill = |share: &Region, values: &mut [u8]| copier.fill(share, dtype, values);
            let packed = shares
                .steps_of(done - 1)
                .try_for_each(|step| packer.pack(step, done <= earlier, &callbacks.pool, &mut fill));
            source.check_unchanged(monitor.comm)?;
            monitor.together(packed)?;
            let (sums, must_stop) = (callbacks.drain(), monitor.must_stop() && done < rounds);
            if done > earlier {
                journal.add(sums);
                let is_wanted =
                    if done < rounds { checkpoints.is_due(monitor.comm) || must_stop } else { journal.has_work() };
                if is_wanted {
                    journal.commit(Position::after(0, done, rounds))?;
                    checkpoints = Checkpoints::new();
                }
            }
            monitor.gauge();
            monitor.book_copying(std::mem::take(&mut copier.read_seconds));
            monitor.progress(activity, done as f64 / rounds as f64);
            if must_stop {
                return Err(suspended(packer, journal, activity, done as f64 / rounds as f64));
            }
        }
        self.packer = Some(packer);
        Ok(())
    }

    /// Collective: packs the plain file, if the values have gone there, and publishes the output.
    pub fn publish(mut self, staged: Option<Output>, journal: &Journal, monitor: &mut Monitor<'_>) -> Result<()> {
        let Some(mut staged) = staged else { return self.packer.take().expect("the job has packed it").publish() };
        staged.sync()?;
        let pool = Cache::pool(monitor.cache(), self.threads);
        let (pool, steps) = (monitor.together(pool)?, self.plan.shares.steps());
        let mut packer = self.open(monitor)?;
        for done in 1..=steps {
            packer.pack(done - 1, true, &pool, &mut |share, values| staged.read(share, values))?;
            monitor.gauge();
            monitor.progress(Activity::Writing, done as f64 / steps as f64);
            monitor.together(Ok(()))?;
            if self.job.is_some() && monitor.must_stop() && done < steps {
                return Err(suspended(packer, journal, Activity::Writing, done as f64 / steps as f64));
            }
        }
        packer.publish()
    }
}

fn suspended(packer: Packer, journal: &Journal, activity: Activity, done: f64) -> Error {
    packer.suspend();
    journal.stopped(activity, done)
}
