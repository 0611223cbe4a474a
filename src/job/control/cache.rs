//! What one job leaves warm for the next: its threads, and its executor and array if they are small.

use std::any::Any;
use std::sync::Arc;

use crate::comm::Comm;
use crate::error::Result;
use crate::exec::Executor;
use crate::memory::{Buffer, Pool, Real};
use crate::plan::Schedule;

/// What is kept counts against the next job's cap, and larger jobs gain little from it.
const MOST_BYTES: usize = 32 << 20;

/// What one job leaves warm for the next. Dropping it is local to a rank.
#[derive(Default)]
pub struct Cache {
    pool: Option<Arc<Pool>>,
    /// Engines with their bytes, the last used last.
    engines: Vec<(Box<dyn Any>, usize)>,
}

impl Cache {
    pub(in crate::job) fn pool(cache: Option<&mut Self>, threads: usize) -> Result<Arc<Pool>> {
        let Some(cache) = cache else { return Pool::new(threads).map(Arc::new) };
        if cache.pool.as_ref().is_none_or(|pool| pool.threads() != threads) {
            *cache = Self { pool: Some(Arc::new(Pool::new(threads)?)), engines: Vec::new() };
        }
        Ok(Arc::clone(cache.pool.as_ref().expect("it was just made")))
    }

    /// Frees the plans and buffers, for a job that has a cap of its own or needs the room.
    pub(in crate::job) fn empty(&mut self) {
        self.engines.clear();
        crate::memory::return_freed_memory();
    }
}

/// An executor with an array for it.
pub struct Engine<T: Real> {
    pub executor: Executor<T>,
    pub array: Buffer<T>,
}

impl<T: Real> Engine<T> {
    /// Local. The array holds any values.
    pub fn take(cache: Option<&mut Cache>, comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        let serves =
            |kept: &dyn Any| kept.downcast_ref::<Self>().is_some_and(|engine| engine.executor.schedule() == schedule);
        if let Some(cache) = cache.filter(|_| comm.size() == 1)
            && let Some(place) = cache.engines.iter().position(|kept| serves(&*kept.0))
        {
            return Ok(*cache.engines.remove(place).0.downcast().expect("it has this type"));
        }
        // An executor that is kept must not keep its caller's communicator alive.
        let comm = if comm.size() == 1 { &Comm::alone() } else { comm };
        Ok(Self { executor: Executor::new(comm, pool, schedule)?, array: Buffer::zeroed(schedule.array_len())? })
    }

    pub fn give_back(self, cache: Option<&mut Cache>, comm: &Comm) {
        let bytes = self.executor.schedule().array_bytes() + self.executor.schedule().working_bytes();
        let Some(cache) = cache.filter(|_| comm.size() == 1 && bytes <= MOST_BYTES) else { return };
        cache.engines.push((Box::new(self), bytes));
        while cache.engines.iter().map(|kept| kept.1).sum::<usize>() > MOST_BYTES {
            cache.engines.remove(0);
        }
    }
}
