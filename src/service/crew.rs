//! What every rank does: it runs the jobs that rank 0 sends it, with the other ranks of their groups.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::packing::group_sizes;
use super::{Adjust, Id, Outcome, Ticket, doze};
use crate::comm::{Comm, Mailbox};
use crate::error::{Error, ErrorKind};
use crate::job::{self, Cache, Control, Event, Job, JobFile};
use crate::memory::{Limits, forget_peak};

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub id: Id,
    pub file: JobFile,
    pub ticket: Ticket,
    /// The size of the group, which tells each of its ranks which group it is.
    pub ranks: usize,
    /// A cap for a job that gives none and would otherwise outgrow its ranks' share.
    pub memory: Option<usize>,
    /// The last job of all its ranks ran on this same group.
    pub is_warm: bool,
}

/// A letter from rank 0.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Run(Assignment),
    /// To the first rank of the job's group. The job may have ended meanwhile.
    Cancel(Id),
    Quit,
}

/// The letter from a group's first rank.
#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub id: Id,
    pub outcome: Outcome,
    pub notes: Vec<String>,
}

/// The caller's flags.
#[derive(Clone, Copy)]
pub struct Flags<'a> {
    pub stop: Option<&'a AtomicBool>,
    pub cancel: Option<&'a AtomicBool>,
}

pub fn is_set(flag: Option<&AtomicBool>) -> bool {
    flag.is_some_and(|flag| flag.load(Relaxed))
}

pub struct Crew<'a> {
    rank: usize,
    /// This rank's group of each size, smallest first.
    groups: Vec<(usize, Comm)>,
    pub limits: Limits,
    adjust: Adjust<'a>,
    flags: Flags<'a>,
    cache: Cache,
}

impl<'a> Crew<'a> {
    /// Collective.
    pub fn new(world: &Comm, adjust: Adjust<'a>, flags: Flags<'a>) -> Self {
        let rank = world.rank();
        // A rank alone needs no MPI, and opens its files sooner without.
        let group = |size| (size, if size == 1 { Comm::alone() } else { world.split(rank / size) });
        let groups = group_sizes(world.size()).map(group).collect();
        Self { rank, groups, limits: Limits::of(world), adjust, flags, cache: Cache::default() }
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
            cancel.fetch_or(attend() || is_set(self.flags.cancel), Relaxed);
        };
        let control = Control {
            on_event: Some(&mut on_event),
            stop: self.flags.stop,
            cancel: Some(&cancel),
            cache: Some(&mut self.cache),
            receipt: assignment.ticket.receipt.as_ref(),
        };
        let result = assignment.file.job().map(self.adjust).and_then(|job| {
            // A group cannot tell that it shares its nodes with others.
            let (threads, memory) = (job.threads.or(Some(self.limits.threads)), job.memory.or(assignment.memory));
            job::run(comm, &Job { threads, memory, ..job }, control)
        });
        let outcome = match result {
            Ok(report) => Outcome::Done(Box::new(report)),
            Err(_) if cancel.into_inner() => Outcome::Cancelled,
            Err(error) if error.kind() == ErrorKind::Stopped => Outcome::Stopped,
            Err(error) => Outcome::Failed(in_words_of_job_files(error)),
        };
        Ended { id: assignment.id, outcome, notes }
    }

    /// The life of every rank but 0.
    pub fn work(&mut self, mailbox: &mut Mailbox) {
        let mut idle_since = Instant::now();
        loop {
            match mailbox.collect() {
                None => doze(idle_since.elapsed()),
                Some((_, Order::Quit)) => return,
                Some((_, Order::Cancel(_))) => {}
                Some((_, Order::Run(assignment))) => {
                    // Only the first rank can be sure that no order for its next job has been sent.
                    let is_first = self.rank.is_multiple_of(assignment.ranks);
                    let mut attend =
                        || is_first && matches!(mailbox.collect(), Some((_, Order::Cancel(id))) if id == assignment.id);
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

/// Advice names flags, which a job file spells as keys.
pub fn in_words_of_job_files(error: Error) -> Error {
    job::Spelling::JobFile.word(error)
}
