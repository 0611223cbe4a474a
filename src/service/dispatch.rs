//! Rank 0's other job: it follows the backlog, gives jobs to groups, and records how they end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::crew::{Assignment, Crew, Ended, Flags, Order, in_words_of_job_files, is_set};
use super::packing::{Candidate, Need, place};
use super::precedence::{Earlier, Touches};
use super::{Adjust, Backlog, Entry, Id, Outcome, doze};
use crate::comm::{Comm, Mailbox};
use crate::error::{Error, Result};
use crate::job::{self, Control, Event, JobFile, Resources};

/// This many jobs, and this many more for each rank, are planned ahead and sorted. The rest wait in their order.
const WINDOW: usize = 256;
const WINDOW_PER_RANK: usize = 2;
/// The backlog is surveyed more seldom the longer it has had nothing new.
const SURVEY_PAUSE: Range<Duration> = Duration::from_millis(5)..Duration::from_millis(250);

/// What one launch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub done: usize,
    pub failed: usize,
    pub cancelled: usize,
    /// The jobs that were left for later, because it was told to stop.
    pub queued: usize,
}

enum Stage {
    /// It is not planned yet, since its input may be another job's output.
    New,
    Ready(Candidate),
    Running {
        group: Range<usize>,
        is_cancelled: bool,
    },
    Elsewhere,
}

struct Known {
    entry: Entry,
    touches: Touches,
    stage: Stage,
}

struct Dispatcher<'a> {
    backlog: &'a mut dyn Backlog,
    mailbox: &'a mut Mailbox,
    adjust: Adjust<'a>,
    flags: Flags<'a>,
    tell: &'a mut dyn FnMut(Event<'_>),
    /// What each rank may use.
    memory: usize,
    jobs: BTreeMap<Id, Known>,
    /// The waiting jobs past the window.
    unseen: usize,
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
    tally: Tally,
}

/// Collective. Runs the jobs of rank 0's backlog until there are no more, or until it is told to stop.
pub(super) fn work_through(
    world: &Comm,
    backlog: Option<&mut dyn Backlog>,
    adjust: Adjust<'_>,
    control: Control<'_>,
) -> Result<Tally> {
    let flags = Flags { stop: control.stop, cancel: control.cancel };
    let (mut crew, mut mailbox) = (Crew::new(world, adjust, flags), Mailbox::new(world));
    let mut on_event = control.on_event;
    let tally = match backlog {
        Some(backlog) => Dispatcher {
            backlog,
            mailbox: &mut mailbox,
            adjust,
            flags,
            tell: &mut |event| on_event.iter_mut().for_each(|hear| hear(event)),
            memory: crew.limits.memory,
            jobs: BTreeMap::new(),
            unseen: 0,
            busy: vec![false; world.size()],
            last_group: vec![0; world.size()],
            mine: None,
            batches: 0,
            has_news: false,
            last_news: Instant::now(),
            next_survey: Instant::now(),
            is_stopping: false,
            failure: None,
            tally: Tally::default(),
        }
        .lead(&mut crew),
        None => {
            crew.work(&mut mailbox);
            Ok(Tally::default())
        }
    };
    drop(mailbox);
    world.on_first(|| tally)
}

impl Dispatcher<'_> {
    fn lead(mut self, crew: &mut Crew<'_>) -> Result<Tally> {
        loop {
            self.attend();
            if let Some(assignment) = self.mine.take() {
                let ended = crew.run(&assignment, &mut || {
                    self.attend();
                    matches!(self.jobs[&assignment.id].stage, Stage::Running { is_cancelled: true, .. })
                });
                self.end(ended);
            } else if self.is_finished() {
                break;
            } else {
                doze(self.last_news.elapsed());
            }
        }
        (1..self.busy.len()).for_each(|rank| self.mailbox.send(rank, &Order::Quit));
        self.tally.queued = self.waiting() + self.unseen;
        self.failure.map_or(Ok(self.tally), Err)
    }

    fn waiting(&self) -> usize {
        self.jobs.values().filter(|job| matches!(job.stage, Stage::New | Stage::Ready(_))).count()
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
        if is_set(self.flags.cancel) {
            self.jobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.cancel(id));
        }
        self.is_stopping |= is_set(self.flags.stop) || is_set(self.flags.cancel);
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
        let is_gone = |(id, job): &(&Id, &Known)| {
            !matches!(job.stage, Stage::Running { .. }) && !waiting.contains(id) && !elsewhere.contains(id)
        };
        for id in self.jobs.iter().filter(is_gone).map(|(&id, _)| id).collect::<Vec<_>>() {
            self.forget(id, self.backlog.has_failed(id));
        }
        let window = WINDOW + WINDOW_PER_RANK * self.busy.len();
        self.unseen = waiting.len().saturating_sub(window);
        elsewhere.iter().for_each(|&id| self.learn(id, true));
        waiting.iter().take(window).for_each(|&id| self.learn(id, false));
        survey.unwanted.into_iter().for_each(|id| self.cancel(id));
    }

    fn learn(&mut self, id: Id, is_elsewhere: bool) {
        let stage = if is_elsewhere { Stage::Elsewhere } else { Stage::New };
        match self.jobs.get_mut(&id) {
            Some(Known { stage: Stage::Running { .. }, .. }) => return,
            Some(job) if matches!(job.stage, Stage::Elsewhere) == is_elsewhere => return,
            Some(job) => job.stage = stage,
            None => {
                let Some(entry) = self.backlog.entry(id) else { return };
                let job = entry.file.as_ref().ok().and_then(|file| file.job().ok());
                let touches = job.as_ref().map(Touches::of).unwrap_or_default();
                self.jobs.insert(id, Known { entry, touches, stage });
            }
        }
        self.note_news();
    }

    /// Drops a job that has ended. If it failed, the jobs that wait for its outputs fail too: a file of that name
    /// would be an old one.
    fn forget(&mut self, id: Id, has_failed: bool) {
        let Some(gone) = self.jobs.remove(&id) else { return };
        self.note_news();
        for file in gone.touches.writes.iter().filter(|_| has_failed) {
            for (_, job) in self.jobs.range_mut(id..) {
                if job.touches.reads.contains(file) && matches!(job.stage, Stage::New) {
                    let cause =
                        format!("its input {} was to be written by job {id}, which did not end well", file.display());
                    job.entry.file = Err(Error::invalid(cause).with_help("run it again after that job"));
                }
                if job.touches.writes.contains(file) {
                    break;
                }
            }
        }
    }

    /// Plans the new jobs that no earlier one holds up.
    fn admit(&mut self) {
        let mut earlier = Earlier::default();
        let mut free = Vec::new();
        let last = self.jobs.iter().rfind(|(_, job)| matches!(job.stage, Stage::New)).map_or(0, |(&id, _)| id);
        for (&id, job) in self.jobs.range(..=last) {
            if matches!(job.stage, Stage::New) && !earlier.hold_up(&job.touches) {
                free.push(id);
            }
            earlier.add(&job.touches);
        }
        self.batches += 1;
        for id in free {
            let entry = &self.jobs[&id].entry;
            // A suspect goes last, so that it cannot keep the others from ever running.
            let batch = if entry.is_suspect { u64::MAX } else { self.batches };
            match entry.file.as_ref().map_err(Error::clone).and_then(|file| self.need(file)) {
                Ok(need) => self.set_stage(id, Stage::Ready(Candidate { id, batch, need })),
                Err(error) => self.refuse(id, in_words_of_job_files(error)),
            }
        }
    }

    fn need(&self, file: &JobFile) -> Result<Need> {
        let job = (self.adjust)(file.job()?);
        Need::of(self.busy.len(), self.memory, |ranks| Ok(job::dry_run(&job, Resources::Ranks(ranks))?.report))
    }

    fn set_stage(&mut self, id: Id, stage: Stage) {
        self.jobs.get_mut(&id).expect("a known job").stage = stage;
    }

    /// Takes a job from the backlog. One that cannot be had is left alone until the next survey.
    fn take(&mut self, id: Id) -> Option<super::Ticket> {
        let ticket = self.backlog.take(id);
        let ticket = self.checked(ticket)?;
        if ticket.is_none() {
            self.set_stage(id, Stage::Elsewhere);
            self.note_news();
        }
        ticket
    }

    fn refuse(&mut self, id: Id, error: Error) {
        if self.take(id).is_some() {
            self.end(Ended { id, outcome: Outcome::Failed(error), notes: Vec::new() });
        }
    }

    fn start_what_fits(&mut self) {
        let is_ready = |job: &Known| if let Stage::Ready(candidate) = job.stage { Some(candidate) } else { None };
        let mut candidates: Vec<_> = self.jobs.values().filter_map(is_ready).collect();
        if candidates.iter().any(|job| job.batch < u64::MAX) || self.busy.contains(&true) {
            candidates.retain(|job| job.batch < u64::MAX);
        } else {
            candidates.truncate(1);
        }
        for (id, group) in place(&mut candidates, self.busy.clone()) {
            let Some(ticket) = self.take(id) else { continue };
            let Known { entry: Entry { file: Ok(file), .. }, stage: Stage::Ready(Candidate { need, .. }), .. } =
                &self.jobs[&id]
            else {
                unreachable!("a placed job was planned")
            };
            let ranks = group.len();
            let memory = (ranks < self.busy.len() && need.bytes_per_rank > self.memory).then_some(self.memory);
            let is_warm = self.last_group[group.clone()].iter().all(|&size| size == ranks);
            let assignment = Assignment { id, file: file.clone(), ticket, ranks, memory, is_warm };
            let order = Order::Run(assignment.clone());
            group.clone().filter(|&rank| rank > 0).for_each(|rank| self.mailbox.send(rank, &order));
            if group.start == 0 {
                self.mine = Some(assignment);
            }
            self.busy[group.clone()].fill(true);
            self.last_group[group.clone()].fill(ranks);
            self.set_stage(id, Stage::Running { group, is_cancelled: false });
        }
    }

    fn cancel(&mut self, id: Id) {
        if let Some(Known { stage: Stage::Running { group, is_cancelled }, .. }) = self.jobs.get_mut(&id)
            && !std::mem::replace(is_cancelled, true)
            && group.start > 0
        {
            self.mailbox.send(group.start, &Order::Cancel(id));
        }
    }

    fn end(&mut self, Ended { id, outcome, notes }: Ended) {
        let recorded = self.backlog.finish(id, &outcome);
        self.checked(recorded);
        let job = &self.jobs[&id];
        if let Stage::Running { group, .. } = &job.stage {
            self.busy[group.clone()].fill(false);
        }
        let name = job.entry.file.as_ref().map(|file| format!(" ({})", file.path.display())).unwrap_or_default();
        notes.iter().for_each(|note| (self.tell)(Event::Milestone(&format!("job {id}{name}: {note}"))));
        let words = match &outcome {
            Outcome::Done(report) => {
                self.tally.done += 1;
                let seconds = report.seconds.unwrap_or_default().total;
                format!("done in {seconds:.3} s, {} on {} of {} ranks", report.mode, report.ranks, self.busy.len())
            }
            Outcome::Failed(error) => {
                self.tally.failed += 1;
                format!("failed: {}", error.message())
            }
            Outcome::Cancelled => {
                self.tally.cancelled += 1;
                "cancelled".to_owned()
            }
            Outcome::Stopped => "stopped at a checkpoint".to_owned(),
        };
        (self.tell)(Event::Milestone(&format!("job {id}{name} {words}")));
        match outcome {
            Outcome::Stopped => {
                self.is_stopping = true;
                self.set_stage(id, Stage::New);
            }
            _ => self.forget(id, !matches!(outcome, Outcome::Done(_))),
        }
    }
}
