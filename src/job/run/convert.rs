//! Running a job that only copies its values.

use std::time::{Duration, Instant};

use crate::comm::Comm;
use crate::error::Result;
use crate::job::Activity;
use crate::job::checkpoint::format::Position;
use crate::job::checkpoint::journal::Journal;
use crate::job::control::monitor::Monitor;
use crate::job::run::callbacks::Callbacks;
use crate::memory::Real;
use crate::store::{Conversion, Copier, Output, Source};

/// A conversion's rounds are short, so not each of them ends with a checkpoint.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(2);

/// Tells when the next checkpoint is due.
pub struct Checkpoints(Instant);

impl Checkpoints {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// Collective.
    pub fn is_due(&self, comm: &Comm) -> bool {
        comm.largest((self.0.elapsed() > BETWEEN_CHECKPOINTS).into()) > 0
    }
}

/// Collective. Goes on from the journal's position to the end.
pub fn run<T: Real>(
    conversion: &Conversion,
    source: &Source,
    callbacks: &Callbacks<T>,
    output: &mut Output,
    journal: &mut Journal,
    monitor: &mut Monitor<'_>,
) -> Result<()> {
    let (comm, rounds, activity) = (monitor.comm, conversion.rounds(), Activity::Pass { number: 1, of: 1 });
    let (meter, mut checkpoints) = (callbacks.meter(0), Checkpoints::new());
    let mut copier = monitor.together(Copier::new(source, &callbacks.pool, &meter))?;
    for done in journal.position().rounds_done(0, rounds) + 1..=rounds {
        let copied = conversion.shares_of(comm.rank(), done - 1).try_for_each(|share| copier.copy(&share, output));
        source.check_unchanged(comm)?;
        monitor.together(copied)?;
        journal.add(callbacks.drain());
        let (must_stop, fraction) = (monitor.must_stop() && done < rounds, done as f64 / rounds as f64);
        let is_wanted = if done < rounds {
            must_stop || checkpoints.is_due(comm)
        } else {
            journal.has_work() || output.is_staged()
        };
        if is_wanted {
            output.sync()?;
            journal.add_checksums(&[output.take_checksum()]);
            journal.commit(Position::after(0, done, rounds))?;
            checkpoints = Checkpoints::new();
        }
        monitor.gauge();
        monitor.book_copying(std::mem::take(&mut copier.read_seconds));
        monitor.progress(activity, fraction);
        if must_stop {
            return Err(journal.stopped(activity, fraction));
        }
    }
    Ok(())
}
