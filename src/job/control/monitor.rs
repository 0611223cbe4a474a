//! A running job's dealings with its caller: news, flags, and the clocks and gauges for its report.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Activity, Cache, Control, Event, Seconds};
use crate::memory::{peak_resident_bytes, resident_bytes};

pub struct Monitor<'a> {
    pub comm: &'a Comm,
    control: Control<'a>,
    began: Instant,
    lap: Instant,
    seconds: Seconds,
    /// The process's peak before the job, and the most that the job was seen to hold.
    earlier_peak: usize,
    seen_peak: usize,
}

/// What a stretch of time is booked to.
#[derive(Clone, Copy)]
pub enum Account {
    Read,
    Transform,
    Write,
}

impl<'a> Monitor<'a> {
    pub fn new<'b: 'a>(comm: &'a Comm, control: Control<'b>) -> Self {
        // A trait object's lifetime shortens only by a cast.
        let on_event = control.on_event.map(|on_event| on_event as &mut dyn FnMut(Event<'_>));
        let control = Control {
            on_event,
            stop: control.stop,
            cancel: control.cancel,
            cache: control.cache,
            receipt: control.receipt,
        };
        let (began, earlier_peak) = (Instant::now(), peak_resident_bytes());
        Self { comm, control, began, lap: began, seconds: Seconds::default(), earlier_peak, seen_peak: 0 }
    }

    pub fn tell(&mut self, event: Event<'_>) {
        self.control.on_event.iter_mut().for_each(|on_event| on_event(event));
    }

    pub fn progress(&mut self, activity: Activity, fraction: f64) {
        self.tell(Event::Progress(activity, fraction));
    }

    pub fn cache(&mut self) -> Option<&mut Cache> {
        self.control.cache.as_deref_mut()
    }

    /// Books the time since the last call.
    pub fn book(&mut self, account: Account) {
        let spent = std::mem::replace(&mut self.lap, Instant::now()).elapsed().as_secs_f64();
        *match account {
            Account::Read => &mut self.seconds.read,
            Account::Transform => &mut self.seconds.transform,
            Account::Write => &mut self.seconds.write,
        } += spent;
    }

    /// Books the time since the last call, of which `read` seconds went on reading and the rest on writing.
    pub fn book_copying(&mut self, read: f64) {
        self.book(Account::Write);
        self.seconds.read += read;
        self.seconds.write = (self.seconds.write - read).max(0.0);
    }

    /// Books the time since the last call, of which `computing` seconds went on transforms and the rest on reading.
    pub fn book_deriving(&mut self, computing: f64) {
        self.book(Account::Read);
        self.seconds.transform += computing;
        self.seconds.read = (self.seconds.read - computing).max(0.0);
    }

    /// Starts the clocks of the accounts, once the job is planned.
    pub fn start(&mut self) {
        self.lap = Instant::now();
    }

    /// To be called when the most memory is in use.
    pub fn gauge(&mut self) {
        self.seen_peak = self.seen_peak.max(resident_bytes());
    }

    fn is_raised(flag: Option<&AtomicBool>) -> bool {
        flag.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// Whether this rank has been told to cancel.
    pub fn is_cancelled(&self) -> bool {
        Self::is_raised(self.control.cancel)
    }

    /// Collective: ends a piece of work. Fails on all ranks if it failed on one, or if one was told to cancel.
    pub fn together<V>(&self, status: Result<V>) -> Result<V> {
        self.comm.together(if self.is_cancelled() { Err(Error::failed("the job was cancelled")) } else { status })
    }

    /// Collective: whether any rank was told to stop.
    pub fn must_stop(&self) -> bool {
        self.comm.largest(Self::is_raised(self.control.stop).into()) > 0
    }

    /// What to call, on all ranks, while another job has a file that this one appends to.
    pub fn waiting_for(&mut self, file: &Path, may_stop: bool) -> impl FnMut() -> Result<()> + use<'a, '_> {
        let (wait, mut is_told) = (format!("waiting for another job that is writing {}", file.display()), false);
        move || {
            if !std::mem::replace(&mut is_told, true) {
                self.tell(Event::Note(&wait));
            }
            self.progress(Activity::Writing, 0.0);
            if may_stop && self.must_stop() {
                let error = Error::new(ErrorKind::Stopped, format!("the job was stopped while {wait}"));
                return Err(error.with_help("run the same command again to go on"));
            }
            self.together(Ok(()))
        }
    }

    /// Collective: the largest of the ranks' times and peaks.
    pub fn readings(&mut self) -> (Seconds, usize) {
        self.gauge();
        // In a process that has run larger jobs before, the system's peak says nothing of this one.
        let peak =
            Some(peak_resident_bytes()).filter(|&peak| peak > self.earlier_peak).unwrap_or(0).max(self.seen_peak);
        let Seconds { read, transform, write, .. } = self.seconds;
        // The bits of positive numbers are ordered as the numbers are.
        let mut times = [read, transform, write, self.began.elapsed().as_secs_f64()].map(f64::to_bits);
        self.comm.max(&mut times);
        let [read, transform, write, total] = times.map(f64::from_bits);
        (Seconds { read, transform, write, total }, self.comm.largest(peak))
    }
}
