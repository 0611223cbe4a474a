//! What every rank does: it runs the jobs that rank 0 sends it, with the other ranks of their groups.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::backlog::{JobId, Outcome};
use super::packing::group_sizes;
use crate::comm::Comm;
use crate::error::ErrorKind;
use crate::exchange::Mailbox;
use crate::job::{self, Cache, Control, Event, Job, JobFile, Spelling};
use crate::memory::{Limits, forget_peak};
use crate::store::Receipt;

/// Applies the command's own options to each job.
pub type Adjust<'a> = &'a dyn Fn(Job) -> Job;

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub id: JobId,
    pub file: JobFile,
    pub receipt: Option<Receipt>,
    /// The size of the group, which tells each of its ranks which group it is.
    pub ranks: usize,
    /// A cap for a job that gives none and would otherwise outgrow its ranks' share.
    pub memory: Option<usize>,
    /// The last job of all its ranks ran on this same group.
    pub is_warm: bool,
}

/// A letter from rank 0.
#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Run(Assignment),
    /// To the first rank of the job's group. The job may have ended meanwhile.
    Cancel(JobId),
    Quit,
}

/// The letter from a group's first rank.
#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub id: JobId,
    pub outcome: Outcome,
    pub notes: Vec<String>,
}

/// How the caller stops or cancels all jobs.
#[derive(Clone, Copy)]
pub struct Signals<'a> {
    pub stop: Option<&'a AtomicBool>,
    pub cancel: Option<&'a AtomicBool>,
}

pub fn is_set(flag: Option<&AtomicBool>) -> bool {
    flag.is_some_and(|flag| flag.load(Relaxed))
}

/// Sleeps a small part of the time already waited: news of short jobs is heard soon, and idle ranks cost nothing.
pub fn doze(waited: Duration) {
    std::thread::sleep((waited / 16).clamp(Duration::from_micros(50), Duration::from_millis(10)));
}

/// One rank's part in the groups that run jobs.
pub struct RankGroup<'a> {
    rank: usize,
    /// This rank's group of each size, smallest first.
    groups: Vec<(usize, Comm)>,
    pub limits: Limits,
    adjust: Adjust<'a>,
    signals: Signals<'a>,
    cache: Cache,
}

impl<'a> RankGroup<'a> {
    /// Collective.
    pub fn new(world: &Comm, adjust: Adjust<'a>, signals: Signals<'a>) -> Self {
        let rank = world.rank();
        // A rank alone needs no MPI, and opens its files sooner without.
        let group = |size| (size, if size == 1 { Comm::alone() } else { world.split(rank / size) });
        let groups = group_sizes(world.size()).map(group).collect();
        Self { rank, groups, limits: Limits::of(world), adjust, signals, cache: Cache::default() }
    }

    /// Runs this rank's part of a job. `attend` is called now and then, and says whether to cancel.
    pub fn run(&mut self, assignment: &Assignment, attend: &mut dyn FnMut() -> bool) -> Ended {
        let (_, comm) = self.groups.iter().find(|(size, _)| *size == assignment.ranks).expect("a group's size");
        if !assignment.is_warm {
            self.cache = Cache::default();
        }
        forget_peak();
        let (cancel, mut notes) = (AtomicBool::new(false), Vec::new());
        let mut on_event = |event: Event<'_>| {
            if let Event::Note(note) = event {
                notes.push(note.to_owned());
            }
            cancel.fetch_or(attend() || is_set(self.signals.cancel), Relaxed);
        };
        let control = Control {
            on_event: Some(&mut on_event),
            stop: self.signals.stop,
            cancel: Some(&cancel),
            cache: Some(&mut self.cache),
            receipt: assignment.receipt.as_ref(),
        };
        let result = assignment.file.job().map(self.adjust).and_then(|job| {
            // A group cannot tell that it shares its nodes with others.
            let (threads, memory) = (job.threads.or(Some(self.limits.threads)), job.memory.or(assignment.memory));
            job::run(comm, &Job { threads, memory, ..job }, control)
        });
        let is_vetoed = || assignment.receipt.as_ref().is_some_and(|receipt| receipt.veto.exists());
        let outcome = match result {
            Ok(report) => Outcome::Done(Box::new(report)),
            Err(_) if cancel.into_inner() || is_vetoed() => Outcome::Cancelled,
            Err(error) if error.kind() == ErrorKind::Stopped => Outcome::Stopped,
            Err(error) => Outcome::Failed(Spelling::JobFile.word(error)),
        };
        Ended { id: assignment.id, outcome, notes }
    }

    /// The life of every rank but 0.
    pub fn work(&mut self, mailbox: &mut Mailbox) {
        let mut idle_since = Instant::now();
        loop {
            match mailbox.collect() {
                None => doze(idle_since.elapsed()),
                Some((_, Instruction::Quit)) => return,
                Some((_, Instruction::Cancel(_))) => {}
                Some((_, Instruction::Run(assignment))) => {
                    // Only the first rank can be sure that no order for its next job has been sent.
                    let is_first = self.rank.is_multiple_of(assignment.ranks);
                    let mut attend = || {
                        is_first
                            && matches!(mailbox.collect(), Some((_, Instruction::Cancel(id))) if id == assignment.id)
                    };
                    let ended = self.run(&assignment, &mut attend);
                    if is_first {
                        mailbox.send(0, &ended);
                    }
                    idle_since = Instant::now();
                }
            }
        }
    }
}
