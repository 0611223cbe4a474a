//! Stopping at a checkpoint: the signals that ask for it, and what a batch script is told.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::job::Event;

/// Names a file that a batch script has made, and reads to know whether to requeue its job. The exit code does not
/// tell: `srun` may give that of a rank that it has killed, and at the time limit there is none.
const STATE_VARIABLE: &str = "VASTFFT_STATE_FILE";

pub static STOP: AtomicBool = AtomicBool::new(false);
/// Until there is work to save, SIGTERM ends the process as it does any other.
static STOPS_ON_SIGTERM: AtomicBool = AtomicBool::new(false);

extern "C" fn on_signal(signal: libc::c_int) {
    if signal != libc::SIGTERM || STOPS_ON_SIGTERM.load(Relaxed) {
        return STOP.store(true, Relaxed);
    }
    // SAFETY: both calls are allowed in a signal's handler, and touch no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// To be called before MPI starts, which may take a while, and may take SIGUSR1 for itself.
pub fn handle_signals() {
    // SAFETY: the handler uses only atomics and calls that are allowed at any moment.
    unsafe {
        for signal in [libc::SIGUSR1, libc::SIGUSR2, libc::SIGTERM] {
            libc::signal(signal, on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t);
        }
        // A write past `ulimit -f` then fails like any other, and does not kill.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// For a command that runs many jobs, and can always be taken up again.
pub fn stop_on_sigterm() {
    STOPS_ON_SIGTERM.store(true, Relaxed);
}

/// Follows one rank's news.
pub struct StopState {
    pub is_first_rank: bool,
    /// The rounds, or the jobs of many, that have ended.
    pub steps: usize,
}

impl StopState {
    pub fn hear(&mut self, event: Event<'_>) {
        match event {
            Event::Planned(outline) => {
                let has_checkpoints = outline.report.checkpoints;
                STOPS_ON_SIGTERM.store(has_checkpoints, Relaxed);
                // A later run must get somewhere first, or a job that hangs would be requeued for ever.
                if has_checkpoints && std::env::var("SLURM_RESTART_COUNT").unwrap_or_default().is_empty() {
                    self.tell_script("resumable");
                }
            }
            Event::Progress(..) | Event::Milestone(_) if STOPS_ON_SIGTERM.load(Relaxed) => {
                self.steps += 1;
                // A round is entered in the journal during the next.
                if self.steps == 2 {
                    self.tell_script("resumable");
                }
            }
            _ => {}
        }
    }

    /// Writes `resumable`, `stopped` or `ended`. A script that hears nothing goes by the exit code.
    pub fn tell_script(&self, state: &str) {
        if self.is_first_rank
            && let Some(path) = std::env::var_os(STATE_VARIABLE)
            && std::path::Path::new(&path).exists()
        {
            _ = std::fs::write(path, state);
        }
    }
}
