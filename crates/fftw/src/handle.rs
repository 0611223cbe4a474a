//! What a program holds as an `fftw_plan`: made, told from the serial library's, run and freed.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::io::Write;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use vastfft_core::comm::fingerprint;
use vastfft_core::comm::guest::{self, RawComm};
use vastfft_core::error::{Error, ErrorKind, Result};
use vastfft_core::geometry::Precision;
use vastfft_core::memory::advise_huge_pages;

use crate::plan::FftwPlan;
use crate::problem::PlanCall;
use crate::serial;
use crate::step::Starts;
use crate::team::KeptTeam;

/// Our plans start with this one's address, which no plan of FFTW's can hold.
static MARK: u8 = 0;

/// What `fftw_plan_with_nthreads` has last said, in each precision.
static THREADS: [AtomicUsize; 2] = [const { AtomicUsize::new(1) }; 2];

thread_local! {
    /// Why the last null plan was null. Few programs look for one, so this is told if it is executed.
    static REFUSAL: RefCell<Option<Error>> = const { RefCell::new(None) };
}

pub fn set_threads(precision: Precision, threads: usize) {
    THREADS[precision as usize].store(threads.max(1), Ordering::Relaxed);
}

/// For a failure that FFTW's interface has no way to report.
pub fn or_abort<V>(result: Result<V>) -> V {
    result.unwrap_or_else(|error| guest::abort_job_with(&format!("vastfft: {error}")))
}

#[repr(C)]
pub struct PlanHandle {
    mark: *const u8,
    plan: RefCell<FftwPlan>,
    /// The arrays that it was planned with.
    pub starts: Starts,
    /// This rank's share of them.
    pub operations: f64,
    pub description: CString,
}

impl PlanHandle {
    /// Null on all ranks, or on none. Collective.
    ///
    /// # Safety
    /// As [`guest::join`].
    pub unsafe fn create(call: &PlanCall<'_>, starts: Starts, communicator: RawComm) -> *mut c_void {
        or_abort(serial::check_order(call.precision));
        // SAFETY: the caller's promise.
        let kept = or_abort(unsafe { KeptTeam::of(communicator) });
        let (comm, threads) = (kept.comm(), THREADS[call.precision as usize].load(Ordering::Relaxed));
        let description = format!("{call}, on {} of {}", counted(comm.size(), "rank"), counted(threads, "thread"));
        let (team, problem) = (kept.with_threads(threads), call.checked(comm.size()));
        let arguments = fingerprint(&problem.as_ref().ok());
        let made = problem.and_then(|problem| {
            let mut plan = FftwPlan::new(&team?, &problem)?;
            plan.prepare(starts).map(|()| (plan, problem))
        });
        let made = comm.agree("an FFTW planner", arguments, made);

        let is_verbose = std::env::var_os("VASTFFT_VERBOSE").is_some_and(|value| !value.is_empty() && value != "0");
        match &made {
            _ if comm.rank() > 0 => {}
            Ok(_) if is_verbose => say(&description),
            Err(error) if is_verbose || error.kind() != ErrorKind::Invalid => {
                say(&format!("no plan for the {description}: {}", error.message()));
            }
            _ => {}
        }
        let (plan, problem) = match made {
            Ok(made) => made,
            Err(error) => {
                REFUSAL.set(Some(error.about(format_args!("the {call} got a null plan, which was then executed"))));
                return std::ptr::null_mut();
            }
        };
        // A plan that is only ever given new arrays may have none.
        let arrays = starts.into_iter().zip(problem.bytes(comm.rank())).filter(|(start, _)| !start.is_null());
        arrays.for_each(|(start, bytes)| advise_huge_pages(start, bytes));
        let handle = Self {
            mark: &raw const MARK,
            plan: RefCell::new(plan),
            starts,
            operations: problem.operations() / comm.size() as f64,
            description: CString::new(format!("(vastfft: {description})")).expect("the text has no zero byte"),
        };
        Rc::into_raw(Rc::new(handle)).cast_mut().cast()
    }

    /// None for a null plan, and for one of FFTW's.
    ///
    /// # Safety
    /// The plan is null or live. FFTW's are records of a pointer's size or more.
    pub unsafe fn of<'a>(plan: *mut c_void) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        unsafe { (!plan.is_null() && *plan.cast::<*const u8>() == &raw const MARK).then(|| &*plan.cast::<Self>()) }
    }

    /// The same, for a plan that is to be executed.
    ///
    /// # Safety
    /// As [`of`](Self::of).
    pub unsafe fn to_execute<'a>(plan: *mut c_void) -> Option<&'a Self> {
        if plan.is_null() {
            return or_abort(Err(REFUSAL.take().unwrap_or_else(|| Error::invalid("a null plan was executed"))));
        }
        // SAFETY: the caller's promise.
        unsafe { Self::of(plan) }
    }

    /// Collective.
    ///
    /// # Safety
    /// As [`FftwPlan::run`].
    pub unsafe fn execute(&self, starts: Starts) {
        // SAFETY: the caller's promise.
        or_abort(unsafe { self.plan.borrow_mut().run(starts) });
    }

    /// Counts one more owner of a plan.
    ///
    /// # Safety
    /// The plan is ours and live.
    pub unsafe fn retain(plan: *mut c_void) {
        // SAFETY: the caller's promise.
        unsafe { Rc::increment_strong_count(plan.cast::<Self>()) }
    }

    /// Counts one less. The last frees it.
    ///
    /// # Safety
    /// As [`retain`](Self::retain).
    pub unsafe fn release(plan: *mut c_void) {
        // SAFETY: the caller's promise.
        unsafe { Rc::decrement_strong_count(plan.cast::<Self>()) }
    }
}

/// In one write, which other ranks' lines do not cut. A closed stderr is no reason to stop.
fn say(line: &str) {
    _ = std::io::stderr().write_all(format!("vastfft: {line}\n").as_bytes());
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
