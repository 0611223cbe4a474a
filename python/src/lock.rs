//! Python moves objects between threads, and a communicator may be used by one thread at a time. So everything that
//! holds a communicator is reached, and dropped, only by the thread that has its lock.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

pub fn lock<S>(mutex: &Mutex<S>) -> MutexGuard<'_, S> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Orphan(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Any>);

// SAFETY: an orphan is only moved, until the thread that has its lock drops it.
unsafe impl Send for Orphan {}

#[derive(Default)]
struct LockState {
    holder: Option<ThreadId>,
    /// What was let go of while the lock was held. Waiting for it could hold the GIL against its holder.
    orphans: Vec<Orphan>,
}

#[derive(Default)]
pub struct CommLock {
    state: Mutex<LockState>,
    freed: Condvar,
}

/// Proof that this thread has the lock.
pub struct CommGuard<'a> {
    comm_lock: &'a Arc<CommLock>,
    stays_on_its_thread: std::marker::PhantomData<*const ()>,
}

impl CommLock {
    /// Waits for the lock, which must be done without the GIL. Gives none to a thread that has it already.
    pub fn take(self: &Arc<Self>) -> Option<CommGuard<'_>> {
        let me = Some(std::thread::current().id());
        let state = Some(lock(&self.state)).filter(|state| state.holder != me)?;
        let state = self.freed.wait_while(state, |state| state.holder.is_some());
        state.unwrap_or_else(PoisonError::into_inner).holder = me;
        Some(CommGuard { comm_lock: self, stays_on_its_thread: std::marker::PhantomData })
    }
}

impl CommGuard<'_> {
    /// # Safety
    /// Whatever `value` shares with other values, such as an `Rc`, is held under this lock too.
    pub unsafe fn hold<V: 'static>(&self, value: V) -> Held<V> {
        Held { comm_lock: Arc::clone(self.comm_lock), value: Some(RefCell::new(value)) }
    }
}

impl Drop for CommGuard<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.comm_lock.state);
        state.orphans.clear();
        state.holder = None;
        self.comm_lock.freed.notify_one();
    }
}

pub struct Held<V: 'static> {
    comm_lock: Arc<CommLock>,
    /// Taken only when dropped.
    value: Option<RefCell<V>>,
}

// SAFETY: the value, and all that it shares, is touched by one thread at a time, with a mutex between them.
unsafe impl<V> Send for Held<V> {}
// SAFETY: as above.
unsafe impl<V> Sync for Held<V> {}

impl<V> Held<V> {
    pub fn comm_lock(&self) -> &Arc<CommLock> {
        &self.comm_lock
    }

    pub fn get<'a>(&'a self, guard: &'a CommGuard<'_>) -> RefMut<'a, V> {
        assert!(Arc::ptr_eq(&self.comm_lock, guard.comm_lock), "the guard is for this value");
        self.value.as_ref().expect("present until dropped").borrow_mut()
    }
}

impl<V> Drop for Held<V> {
    fn drop(&mut self) {
        // While the state is locked, no thread can take the lock.
        let mut state = lock(&self.comm_lock.state);
        let value = self.value.take();
        if state.holder.is_some() {
            state.orphans.push(Orphan(Box::new(value)));
        } else {
            drop(value);
        }
    }
}
