//! Rank 0's other job: it follows the backlog, gives jobs to groups, and records how they end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, JobId, Outcome, PendingJob};
use super::group::{Adjust, Assignment, Ended, Instruction, RankGroup, Signals, doze, is_set};
use super::packing::{Need, ReadyJob, group_sizes, place};
use super::precedence::{EarlierFiles, JobFiles, Unwritten};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::exchange::Mailbox;
use crate::job::{self, Control, Event, JobFile, Resources, Spelling};

/// This many jobs, and this many more for each rank, are planned ahead and sorted. The rest wait in their order.
const WINDOW: usize = 256;
const WINDOW_PER_RANK: usize = 2;
/// The backlog is surveyed more seldom the longer it has had nothing new.
const SURVEY_PAUSE: Range<Duration> = Duration::from_millis(5)..Duration::from_millis(250);
/// The batch of a job that may kill the service. It goes last and alone, so that it cannot keep others from running.
const SUSPECTS: u64 = u64::MAX;

/// What one launch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCounts {
    pub done: usize,
    pub failed: usize,
    pub cancelled: usize,
    /// The jobs that were left for later, because it was told to stop.
    pub queued: usize,
}

enum Standing {
    /// It is not planned yet, since its input may be another job's output.
    New,
    Ready(ReadyJob),
    Running {
        group: Range<usize>,
        is_cancelled: bool,
    },
    Elsewhere,
}

struct TrackedJob {
    pending: PendingJob,
    files: JobFiles,
    standing: Standing,
}

struct Dispatcher<'a> {
    backlog: &'a mut dyn Backlog,
    mailbox: &'a mut Mailbox,
    adjust: Adjust<'a>,
    signals: Signals<'a>,
    tell: &'a mut dyn FnMut(Event<'_>),
    /// What each rank may use.
    memory: usize,
    jobs: BTreeMap<JobId, TrackedJob>,
    /// The waiting jobs past the window.
    unseen: usize,
    unwritten: Unwritten,
    busy: Vec<bool>,
    /// The size of the group of each rank's last job.
    last_group: Vec<usize>,
    /// Rank 0's own next job.
    mine: Option<Assignment>,
    batches: u64,
    /// Something has happened that may let a job start.
    has_news: bool,
    last_news: Instant,
    next_survey: Instant,
    is_stopping: bool,
    /// The backlog's failure, which ends the work once the running jobs have ended.
    failure: Option<Error>,
    counts: JobCounts,
}

/// Collective. Runs the jobs of rank 0's backlog until there are no more, or until it is told to stop.
pub(super) fn work_through(
    world: &Comm,
    backlog: Option<&mut dyn Backlog>,
    adjust: Adjust<'_>,
    control: Control<'_>,
) -> Result<JobCounts> {
    let signals = Signals { stop: control.stop, cancel: control.cancel };
    let (mut rank_group, mut mailbox) = (RankGroup::new(world, adjust, signals), Mailbox::new(world));
    let mut on_event = control.on_event;
    let counts = match backlog {
        Some(backlog) => Dispatcher {
            backlog,
            mailbox: &mut mailbox,
            adjust,
            signals,
            tell: &mut |event| on_event.iter_mut().for_each(|hear| hear(event)),
            memory: rank_group.limits.memory,
            jobs: BTreeMap::new(),
            unseen: 0,
            unwritten: Unwritten::default(),
            busy: vec![false; world.size()],
            last_group: vec![0; world.size()],
            mine: None,
            batches: 0,
            has_news: false,
            last_news: Instant::now(),
            next_survey: Instant::now(),
            is_stopping: false,
            failure: None,
            counts: JobCounts::default(),
        }
        .lead(&mut rank_group),
        None => {
            rank_group.work(&mut mailbox);
            Ok(JobCounts::default())
        }
    };
    drop(mailbox);
    world.on_first(|| counts)
}

impl Dispatcher<'_> {
    fn lead(mut self, rank_group: &mut RankGroup<'_>) -> Result<JobCounts> {
        loop {
            self.attend();
            if let Some(assignment) = self.mine.take() {
                let ended = rank_group.run(&assignment, &mut || {
                    self.attend();
                    matches!(self.jobs[&assignment.id].standing, Standing::Running { is_cancelled: true, .. })
                });
                self.end(ended);
            } else if self.is_finished() {
                break;
            } else {
                doze(self.last_news.elapsed());
            }
        }
        (1..self.busy.len()).for_each(|rank| self.mailbox.send(rank, &Instruction::Quit));
        self.counts.queued = self.waiting() + self.unseen;
        self.failure.map_or(Ok(self.counts), Err)
    }

    fn waiting(&self) -> usize {
        self.jobs.values().filter(|job| matches!(job.standing, Standing::New | Standing::Ready(_))).count()
    }

    fn is_finished(&mut self) -> bool {
        let is_idle =
            |this: &Self| this.waiting() + this.unseen == 0 && this.last_news.elapsed() >= this.backlog.patience();
        if self.busy.contains(&true) || !(self.is_stopping || is_idle(self)) {
            return false;
        }
        // A job may have come since the last look.
        self.survey();
        self.is_stopping || is_idle(self)
    }

    /// Does all that can be done without waiting.
    fn attend(&mut self) {
        while let Some((_, ended)) = self.mailbox.collect() {
            self.end(ended);
        }
        if is_set(self.signals.cancel) {
            self.jobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.cancel(id));
        }
        self.is_stopping |= is_set(self.signals.stop) || is_set(self.signals.cancel);
        if Instant::now() >= self.next_survey {
            self.survey();
        }
        while !self.is_stopping && std::mem::take(&mut self.has_news) {
            self.admit();
            self.start_what_fits();
        }
    }

    fn note_news(&mut self) {
        (self.has_news, self.last_news) = (true, Instant::now());
    }

    fn checked<V>(&mut self, result: Result<V>) -> Option<V> {
        self.is_stopping |= result.is_err();
        result.map_err(|error| self.failure.get_or_insert(error)).ok()
    }

    fn survey(&mut self) {
        let began = Instant::now();
        let survey = self.backlog.survey();
        // A long queue on a slow file system must not take more than a little of rank 0's time.
        let pause = (self.last_news.elapsed() / 8).clamp(SURVEY_PAUSE.start, SURVEY_PAUSE.end);
        self.next_survey = Instant::now() + pause.max(began.elapsed() * 20).min(Duration::from_secs(5));
        let Some(survey) = self.checked(survey) else { return };

        let (waiting, elsewhere) = (BTreeSet::from_iter(survey.waiting), BTreeSet::from_iter(survey.elsewhere));
        let is_gone = |(id, job): &(&JobId, &TrackedJob)| {
            !matches!(job.standing, Standing::Running { .. }) && !waiting.contains(id) && !elsewhere.contains(id)
        };
        for id in self.jobs.iter().filter(is_gone).map(|(&id, _)| id).collect::<Vec<_>>() {
            self.forget(id, self.backlog.has_failed(id).then(|| self.backlog.newest()));
        }
        let window = WINDOW + WINDOW_PER_RANK * self.busy.len();
        self.unseen = waiting.len().saturating_sub(window);
        elsewhere.iter().for_each(|&id| self.learn(id, true));
        waiting.iter().take(window).for_each(|&id| self.learn(id, false));
        survey.unwanted.into_iter().for_each(|id| self.cancel(id));
    }

    fn learn(&mut self, id: JobId, is_elsewhere: bool) {
        let standing = if is_elsewhere { Standing::Elsewhere } else { Standing::New };
        match self.jobs.get_mut(&id) {
            Some(TrackedJob { standing: Standing::Running { .. }, .. }) => return,
            Some(job) if matches!(job.standing, Standing::Elsewhere) == is_elsewhere => return,
            Some(job) => job.standing = standing,
            None => {
                let Some(pending) = self.backlog.pending(id) else { return };
                let job = pending.file.as_ref().ok().and_then(|file| file.job().ok());
                let files = job.as_ref().map(JobFiles::of).unwrap_or_default();
                self.jobs.insert(id, TrackedJob { pending, files, standing });
            }
        }
        self.note_news();
    }

    /// Drops a job that has ended. If it failed, the jobs up to `last_reader` that need its outputs will fail too.
    fn forget(&mut self, id: JobId, last_reader: Option<JobId>) {
        let Some(gone) = self.jobs.remove(&id) else { return };
        match last_reader {
            Some(last) => self.unwritten.add_failure(id, gone.files, last),
            None => self.unwritten.add_success(id, &gone.files),
        }
        self.note_news();
    }

    /// Plans the new jobs that no earlier one holds up.
    fn admit(&mut self) {
        let mut earlier = EarlierFiles::default();
        let mut free = Vec::new();
        let last = self.jobs.iter().rfind(|(_, job)| matches!(job.standing, Standing::New)).map_or(0, |(&id, _)| id);
        for (&id, job) in self.jobs.range(..=last) {
            if matches!(job.standing, Standing::New) && !earlier.hold_up(&job.files) {
                free.push(id);
            }
            earlier.add(&job.files);
        }
        self.batches += 1;
        for id in free {
            let TrackedJob { pending, files, .. } = &self.jobs[&id];
            let batch = if pending.is_suspect { SUSPECTS } else { self.batches };
            let file = self.unwritten.check(id, files).and(pending.file.as_ref().map_err(Error::clone));
            match file.and_then(|file| self.need(file)) {
                Ok(need) => self.set_standing(id, Standing::Ready(ReadyJob { id, batch, need })),
                Err(error) => self.refuse(id, Spelling::JobFile.word(error)),
            }
        }
    }

    fn need(&self, file: &JobFile) -> Result<Need> {
        let job = (self.adjust)(file.job()?);
        let mut sizes: Vec<_> = group_sizes(self.busy.len()).collect();
        // A checkpoint serves only the number of ranks that made it.
        if let Some(earlier) = job::checkpoint_ranks(&job).filter(|earlier| sizes.contains(earlier)) {
            sizes = vec![earlier];
        }
        Need::of(&sizes, self.memory, |ranks| job::dry_run(&job, Resources::Ranks { ranks, per_node: None }))
    }

    fn set_standing(&mut self, id: JobId, standing: Standing) {
        self.jobs.get_mut(&id).expect("a known job").standing = standing;
    }

    /// Takes a job from the backlog. One that cannot be had is left alone until the next survey.
    fn take(&mut self, id: JobId) -> bool {
        let taken = self.backlog.take(id);
        let taken = self.checked(taken);
        if taken == Some(false) {
            self.set_standing(id, Standing::Elsewhere);
            self.note_news();
        }
        taken == Some(true)
    }

    fn refuse(&mut self, id: JobId, error: Error) {
        if self.take(id) {
            self.end(Ended { id, outcome: Outcome::Failed(error), notes: Vec::new() });
        }
    }

    fn start_what_fits(&mut self) {
        let is_ready =
            |job: &TrackedJob| if let Standing::Ready(candidate) = job.standing { Some(candidate) } else { None };
        let mut candidates: Vec<_> = self.jobs.values().filter_map(is_ready).collect();
        if candidates.iter().any(|job| job.batch != SUSPECTS) || self.busy.contains(&true) {
            candidates.retain(|job| job.batch != SUSPECTS);
        } else {
            candidates.truncate(1);
        }
        for (id, group) in place(&mut candidates, self.busy.clone()) {
            if !self.take(id) {
                continue;
            }
            let TrackedJob {
                pending: PendingJob { file: Ok(file), .. },
                standing: Standing::Ready(ReadyJob { need, .. }),
                ..
            } = &self.jobs[&id]
            else {
                unreachable!("a placed job was planned")
            };
            let ranks = group.len();
            let memory = (ranks < self.busy.len() && need.bytes_per_rank > self.memory).then_some(self.memory);
            let is_warm = self.last_group[group.clone()].iter().all(|&size| size == ranks);
            let assignment =
                Assignment { id, file: file.clone(), receipt: self.backlog.receipt(id), ranks, memory, is_warm };
            let order = Instruction::Run(assignment.clone());
            group.clone().filter(|&rank| rank > 0).for_each(|rank| self.mailbox.send(rank, &order));
            if group.start == 0 {
                self.mine = Some(assignment);
            }
            self.busy[group.clone()].fill(true);
            self.last_group[group.clone()].fill(ranks);
            self.set_standing(id, Standing::Running { group, is_cancelled: false });
        }
    }

    fn cancel(&mut self, id: JobId) {
        if let Some(TrackedJob { standing: Standing::Running { group, is_cancelled }, .. }) = self.jobs.get_mut(&id)
            && !std::mem::replace(is_cancelled, true)
            && group.start > 0
        {
            self.mailbox.send(group.start, &Instruction::Cancel(id));
        }
    }

    fn end(&mut self, Ended { id, outcome, notes }: Ended) {
        // What is submitted once the failure shows was not waiting for this job.
        let last_reader = (!matches!(outcome, Outcome::Done(_))).then(|| self.backlog.newest());
        let recorded = self.backlog.finish(id, &outcome);
        self.checked(recorded);
        let job = &self.jobs[&id];
        if let Standing::Running { group, .. } = &job.standing {
            self.busy[group.clone()].fill(false);
        }
        let name = job
            .pending
            .file
            .as_ref()
            .map(|file| format!(" ({})", file.matched.as_ref().unwrap_or(&file.path).display()))
            .unwrap_or_default();
        notes.iter().for_each(|note| (self.tell)(Event::Milestone(&format!("job {id}{name}: {note}"))));
        let words = match &outcome {
            Outcome::Done(report) => {
                self.counts.done += 1;
                let seconds = report.seconds.unwrap_or_default().total;
                format!("done in {seconds:.3} s, {} on {} of {} ranks", report.mode, report.ranks, self.busy.len())
            }
            Outcome::Failed(error) => {
                self.counts.failed += 1;
                format!("failed: {}", error.message())
            }
            Outcome::Cancelled => {
                self.counts.cancelled += 1;
                "cancelled".to_owned()
            }
            Outcome::Stopped => "stopped at a checkpoint".to_owned(),
        };
        (self.tell)(Event::Milestone(&format!("job {id}{name} {words}")));
        match outcome {
            Outcome::Stopped => {
                self.is_stopping = true;
                self.set_standing(id, Standing::New);
            }
            _ => self.forget(id, last_reader),
        }
    }
}
