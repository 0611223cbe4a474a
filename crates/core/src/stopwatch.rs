//! Where the time of a rank's calling thread goes.

use std::cell::Cell;
use std::time::Instant;

/// The parts of a call's time on this rank, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// Transforming lines.
    pub compute: f64,
    /// Packing, posting and unpacking messages, and copying between arrays.
    pub exchange: f64,
    /// Waiting for messages. Inside a node, MPI copies them meanwhile.
    pub wait: f64,
}

thread_local! {
    static COMPUTED: Cell<f64> = const { Cell::new(0.0) };
    static WAITED: Cell<f64> = const { Cell::new(0.0) };
}

fn seconds_of(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub(crate) fn computing(work: impl FnOnce()) {
    COMPUTED.set(seconds_of(work) + COMPUTED.get());
}

pub(crate) fn waiting(work: impl FnOnce()) {
    WAITED.set(seconds_of(work) + WAITED.get());
}

/// Runs the work, and tells its parts.
pub fn timed(work: impl FnOnce()) -> Timing {
    let before = [COMPUTED.get(), WAITED.get()];
    let total = seconds_of(work);
    let (compute, wait) = (COMPUTED.get() - before[0], WAITED.get() - before[1]);
    Timing { compute, exchange: (total - compute - wait).max(0.0), wait }
}
