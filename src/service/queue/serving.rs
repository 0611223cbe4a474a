//! A queue as a service's backlog.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::folder::Queue;
use super::lease::{self, Lease};
use super::record::{JobRecord, JobState, RecordLine};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::job::{Control, Event};
use crate::service::backlog::{Backlog, JobId, Outcome, PendingJob, Survey};
use crate::service::dispatch::{JobCounts, work_through};
use crate::service::group::Adjust;
use crate::store::Receipt;
use crate::store::liveness::{MISSED, TERM};

/// A job that was running at the death of this many services may be what killed them.
const SUSPICIOUS: usize = 3;

pub(super) struct Serving {
    queue: Queue,
    pub(super) lease: Lease,
    idle_exit: Duration,
    /// How long it may take to learn that another service which has jobs is dead.
    doubt: Duration,
}

/// Collective. Runs a queue's jobs until it has been idle for `idle_exit`, or is told to stop.
pub fn serve(
    world: &Comm,
    folder: &Path,
    idle_exit: Duration,
    adjust: Adjust<'_>,
    mut control: Control<'_>,
) -> Result<JobCounts> {
    let mut serving = None;
    let own =
        world.on_first(|| Ok(serving.insert(Serving::new(Queue::create(folder)?, idle_exit)?).lease.folder.clone()))?;
    let joined = if world.rank() == 0 { Ok(()) } else { lease::join(&own) };
    world.together(joined.map_err(|cause| {
        Error::invalid(format!("rank {} cannot open the queue {}: {cause}", world.rank(), folder.display()))
            .with_help("put the queue on a file system that all nodes share")
    }))?;
    if let Some(hear) = &mut control.on_event {
        hear(Event::Milestone(&format!("serving {}", folder.display())));
    }
    work_through(world, serving.as_mut().map(|serving| serving as &mut dyn Backlog), adjust, control)
}

impl Serving {
    pub(super) fn new(queue: Queue, idle_exit: Duration) -> Result<Self> {
        Ok(Self { lease: queue.io(Lease::new(&queue.folder))?, queue, idle_exit, doubt: Duration::ZERO })
    }

    fn own(&self, id: JobId) -> PathBuf {
        self.lease.folder.join(id.to_string())
    }

    fn confirm(&self) -> Result<()> {
        if self.lease.is_held() {
            return Ok(());
        }
        Err(Error::failed(format!("this service has lost its place in the queue {}", self.queue.folder.display()))
            .with_help("if it was stalled for so long that it was taken for dead, its jobs are queued: start it again"))
    }
}

impl Backlog for Serving {
    fn survey(&mut self) -> Result<Survey> {
        self.confirm()?;
        let queue = &self.queue;
        queue.recover(Some(&self.lease.folder))?;
        // A listing may show a job that came while it was made and miss an earlier one, which that job may need.
        let next = queue.next_id()?;
        let mut survey =
            Survey { waiting: queue.ids_in("queued")?, unwanted: queue.ids_in("cancel")?, elsewhere: Vec::new() };
        self.doubt = Duration::ZERO;
        for service in queue.services()?.iter().filter(|&service| *service != self.lease.folder) {
            let jobs = queue.ids_in(service)?;
            if !jobs.is_empty() {
                self.doubt = self.doubt.max(if lease::is_missed(service) { TERM + MISSED } else { 2 * MISSED });
            }
            survey.elsewhere.extend(jobs);
        }
        survey.waiting.retain(|id| *id < next && !survey.elsewhere.contains(id));
        Ok(survey)
    }

    fn pending(&self, id: JobId) -> Option<PendingJob> {
        match self.queue.find(id) {
            Ok(Some((state, record))) if !state.has_ended() => {
                Some(PendingJob { is_suspect: record.interruptions >= SUSPICIOUS, file: record.file() })
            }
            Ok(_) => None,
            Err(error) => Some(PendingJob { file: Err(error), is_suspect: false }),
        }
    }

    fn take(&mut self, id: JobId) -> Result<bool> {
        let (queue, own) = (&self.queue, self.own(id));
        // NFS can repeat a rename whose answer was lost, and report that the second failed.
        if !queue.rename(&queue.path("queued", id), &own)? && !own.exists() {
            return Ok(false);
        }
        let Some(record) = JobRecord::read(&own, JobState::Running)? else { return Ok(false) };
        match queue.state_due(id, &record) {
            JobState::Queued => {}
            state => return queue.settle(id, &own, state, &record).map(|_| false),
        }
        if record.starts > 0
            && let Some(job) = record.job().filter(|job| !job.overwrite)
        {
            // A job that died between its two outputs would now be refused for the first.
            for output in job.output_files().iter().filter(|output| queue.has_published(id, output)) {
                _ = output.canonicalize().and_then(fs::remove_file);
            }
        }
        queue.io(RecordLine::Started.append_to(&own)).map(|()| true)
    }

    fn finish(&mut self, id: JobId, outcome: &Outcome) -> Result<()> {
        self.confirm()?;
        let (own, state) = (self.own(id), JobState::after(outcome));
        self.queue.io(RecordLine::Ended(outcome.into()).append_to(&own))?;
        // A job that heard of its cancellation only as it was about to publish has kept its checkpoint.
        if state == JobState::Cancelled
            && let Some(job) = JobRecord::read(&own, state)?.and_then(|record| record.job())
        {
            crate::job::discard(&job);
        }
        self.queue.file_under(state, id, &own).map(drop)
    }

    fn newest(&self) -> JobId {
        self.queue.next_id().map_or(JobId::MAX, |next| next - 1)
    }

    fn receipt(&self, id: JobId) -> Option<Receipt> {
        Some(Receipt {
            path: self.queue.path("receipts", id),
            warrant: self.own(id),
            veto: self.queue.path("cancel", id),
        })
    }

    fn has_failed(&self, id: JobId) -> bool {
        [JobState::Failed, JobState::Cancelled].iter().any(|state| self.queue.path(state.name(), id).exists())
    }

    fn patience(&self) -> Duration {
        self.idle_exit.max(self.doubt)
    }
}
