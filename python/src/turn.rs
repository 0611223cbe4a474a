//! Python moves objects between threads, and a communicator may be used by one thread at a time. So everything that
//! holds a communicator is reached, and dropped, only by the thread whose turn it is.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

pub fn lock<S>(mutex: &Mutex<S>) -> MutexGuard<'_, S> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Orphan(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Any>);

// SAFETY: an orphan is only moved, until the thread whose turn it is drops it.
unsafe impl Send for Orphan {}

#[derive(Default)]
struct State {
    holder: Option<ThreadId>,
    /// What was let go of during a turn. Waiting for the turn to end could hold the GIL against its holder.
    orphans: Vec<Orphan>,
}

#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    freed: Condvar,
}

/// Proof that it is this thread's turn.
pub struct Turn<'a> {
    turns: &'a Arc<Turns>,
    stays_on_its_thread: std::marker::PhantomData<*const ()>,
}

impl Turns {
    /// Waits for a turn, which must be done without the GIL. Gives none to a thread that is in the middle of one.
    pub fn take(self: &Arc<Self>) -> Option<Turn<'_>> {
        let me = Some(std::thread::current().id());
        let state = Some(lock(&self.state)).filter(|state| state.holder != me)?;
        let state = self.freed.wait_while(state, |state| state.holder.is_some());
        state.unwrap_or_else(PoisonError::into_inner).holder = me;
        Some(Turn { turns: self, stays_on_its_thread: std::marker::PhantomData })
    }
}

impl Turn<'_> {
    /// # Safety
    /// Whatever `value` shares with other values, such as an `Rc`, is held under these turns too.
    pub unsafe fn hold<V: 'static>(&self, value: V) -> Held<V> {
        Held { turns: Arc::clone(self.turns), value: Some(RefCell::new(value)) }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        state.orphans.clear();
        state.holder = None;
        self.turns.freed.notify_one();
    }
}

pub struct Held<V: 'static> {
    turns: Arc<Turns>,
    /// Taken only when dropped.
    value: Option<RefCell<V>>,
}

// SAFETY: the value, and all that it shares, is touched by one thread at a time, with a mutex between them.
unsafe impl<V> Send for Held<V> {}
// SAFETY: as above.
unsafe impl<V> Sync for Held<V> {}

impl<V> Held<V> {
    pub fn turns(&self) -> &Arc<Turns> {
        &self.turns
    }

    pub fn get<'a>(&'a self, turn: &'a Turn<'_>) -> RefMut<'a, V> {
        assert!(Arc::ptr_eq(&self.turns, turn.turns), "the turn is for this value");
        self.value.as_ref().expect("present until dropped").borrow_mut()
    }
}

impl<V> Drop for Held<V> {
    fn drop(&mut self) {
        // While the state is locked, no turn can begin.
        let mut state = lock(&self.turns.state);
        let value = self.value.take();
        if state.holder.is_some() {
            state.orphans.push(Orphan(Box::new(value)));
        } else {
            drop(value);
        }
    }
}
