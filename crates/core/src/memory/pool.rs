//! A rank's threads.
//!
//! The calling thread is thread 0 and takes its share of the tasks, so it can poll MPI between them. Handing out
//! work allocates nothing, which a work-stealing pool cannot promise.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::error::{Error, Result};

/// A thread is not woken for light work on fewer reals than this.
const SMALLEST_TASK: usize = 1 << 14;

type Work = dyn Fn(usize) + Sync;

#[derive(Default)]
struct Posting {
    /// Counts the times that work was posted.
    generation: u64,
    work: Option<&'static Work>,
    busy: usize,
    panic: Option<Box<dyn Any + Send>>,
    closing: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<Posting>,
    posted: Condvar,
    finished: Condvar,
}

#[doc(hidden)]
pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// Held for the length of a call, since the workers serve one at a time.
    caller: Mutex<()>,
    process: u32,
}

fn lock<S>(mutex: &Mutex<S>) -> MutexGuard<'_, S> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        let process = std::process::id();
        let mut pool = Self { shared: Arc::default(), workers: Vec::new(), caller: Mutex::default(), process };
        let (starting, all_started) = std::sync::mpsc::channel::<()>();
        for thread in 1..threads {
            let (shared, starting) = (Arc::clone(&pool.shared), starting.clone());
            let worker = std::thread::Builder::new().spawn(move || {
                drop(starting);
                serve(&shared, thread);
            });
            pool.workers
                .push(worker.map_err(|cause| Error::failed(format!("cannot start {threads} threads: {cause}")))?);
        }
        // A thread allocates as it starts, which must be over before the first transform.
        drop(starting);
        _ = all_started.recv();
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Into how many tasks to cut light work on this many reals.
    pub fn tasks_for(&self, reals: usize) -> usize {
        self.threads().min(reals / SMALLEST_TASK).max(1)
    }

    /// Calls `task(thread, number)` for each number below `count`, on whichever thread is free.
    /// A task must not use the pool itself.
    pub fn for_each(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        self.for_each_polling(count, task, &mut || ());
    }

    /// Calls `task(thread, item)` for each item, in turn on whichever thread is free. Items may borrow uniquely.
    pub fn for_each_item<I: ExactSizeIterator + Send>(&self, items: I, task: impl Fn(usize, I::Item) + Sync) {
        let (threads, items) = (items.len().min(self.threads()), Mutex::new(items));
        let next = || lock(&items).next();
        self.for_each(threads, &|thread, _| std::iter::from_fn(next).for_each(|item| task(thread, item)));
    }

    /// As [`for_each`](Self::for_each); the calling thread also runs `poll` after each of its tasks.
    pub fn for_each_polling(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync), poll: &mut dyn FnMut()) {
        // Neighbouring tasks share cache lines and pages, so a thread takes a run of them at a time.
        let run = (count / (16 * self.threads())).max(1);
        let next = AtomicUsize::new(0);
        let drain = |thread: usize, poll: &mut dyn FnMut()| {
            while let first = next.fetch_add(run, Ordering::Relaxed)
                && first < count
            {
                for number in first..count.min(first + run) {
                    task(thread, number);
                    poll();
                }
            }
        };
        if self.workers.is_empty() || count < 2 {
            return drain(0, poll);
        }
        let _caller = lock(&self.caller);
        let work: &(dyn Fn(usize) + Sync) = &|thread| drain(thread, &mut || ());
        // SAFETY: only the lifetime changes. The reference is withdrawn below, and this call does not end, by
        // unwinding neither, until every worker that took it has finished.
        let work = unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static Work>(work) };
        let mut state = lock(&self.shared.state);
        (state.work, state.generation) = (Some(work), state.generation + 1);
        drop(state);
        self.shared.posted.notify_all();

        let mine = catch_unwind(AssertUnwindSafe(|| drain(0, poll)));
        let mut state = lock(&self.shared.state);
        state.work = None;
        let mut state =
            self.shared.finished.wait_while(state, |state| state.busy > 0).unwrap_or_else(PoisonError::into_inner);
        if let Some(panic) = state.panic.take().or(mine.err()) {
            drop(state);
            resume_unwind(panic);
        }
    }
}

fn serve(shared: &Shared, thread: usize) {
    let (mut state, mut seen) = (lock(&shared.state), 0);
    loop {
        state = shared
            .posted
            .wait_while(state, |state| state.generation == seen && !state.closing)
            .unwrap_or_else(PoisonError::into_inner);
        if state.closing {
            return;
        }
        seen = state.generation;
        let Some(work) = state.work else { continue };
        state.busy += 1;
        drop(state);
        let panic = catch_unwind(AssertUnwindSafe(|| work(thread))).err();
        state = lock(&shared.state);
        state.busy -= 1;
        state.panic = state.panic.take().or(panic);
        shared.finished.notify_one();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A forked child has none of the threads, and would wait for them for ever.
        if self.process != std::process::id() {
            return std::mem::forget(std::mem::take(&mut self.workers));
        }
        lock(&self.shared.state).closing = true;
        self.shared.posted.notify_all();
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}

/// One value for each thread of a pool, each on cache lines of its own.
pub struct PerThread<S>(Vec<Padded<S>>);

#[repr(align(128))]
struct Padded<S>(Mutex<S>);

impl<S> PerThread<S> {
    pub fn new(threads: usize, mut make: impl FnMut() -> Result<S>) -> Result<Self> {
        (0..threads).map(|_| Ok(Padded(Mutex::new(make()?)))).collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, thread: usize) -> MutexGuard<'_, S> {
        lock(&self.0[thread].0)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut S> {
        self.0.iter_mut().map(|slot| slot.0.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}
