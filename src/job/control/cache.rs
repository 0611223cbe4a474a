//! What one job leaves warm for the next: its threads, and its plan and array if they are small.

use std::sync::Arc;

use crate::comm::Comm;
use crate::error::Result;
use crate::exec::AnyPlan;
use crate::memory::{Buffer, Pool};
use crate::plan::Schedule;

/// What is kept counts against the next job's cap, and larger jobs gain little from it.
const MOST_BYTES: usize = 32 << 20;

/// What one job leaves warm for the next. Dropping it is local to a rank.
#[derive(Default)]
pub struct Cache {
    pool: Option<Arc<Pool>>,
    /// The last used comes last.
    plans: Vec<WarmPlan>,
}

impl Cache {
    pub(in crate::job) fn pool(cache: Option<&mut Self>, threads: usize) -> Result<Arc<Pool>> {
        let Some(cache) = cache else { return Pool::new(threads).map(Arc::new) };
        if cache.pool.as_ref().is_none_or(|pool| pool.threads() != threads) {
            *cache = Self { pool: Some(Arc::new(Pool::new(threads)?)), plans: Vec::new() };
        }
        Ok(Arc::clone(cache.pool.as_ref().expect("it was just made")))
    }

    /// Frees the plans and buffers, for a job that has a cap of its own or needs the room.
    pub(in crate::job) fn empty(&mut self) {
        self.plans.clear();
        crate::memory::return_freed_memory();
    }
}

/// A plan with an array for it.
pub struct WarmPlan {
    pub plan: AnyPlan,
    pub array: Buffer<u8>,
}

impl WarmPlan {
    /// Local. The array holds any values.
    pub fn take(cache: Option<&mut Cache>, comm: &Comm, pool: &Arc<Pool>, schedule: &Schedule) -> Result<Self> {
        if comm.size() == 1
            && let Some(cache) = cache
            && let Some(place) = cache.plans.iter().position(|kept| kept.plan.schedule() == schedule)
        {
            return Ok(cache.plans.remove(place));
        }
        // A plan that is kept must not keep its caller's communicator alive.
        let comm = if comm.size() == 1 { &Comm::alone() } else { comm };
        Ok(Self { plan: AnyPlan::in_place(comm, pool, schedule)?, array: Buffer::zeroed(schedule.array_bytes())? })
    }

    pub fn give_back(self, cache: Option<&mut Cache>, comm: &Comm) {
        let bytes = |kept: &Self| kept.plan.schedule().bytes();
        if comm.size() == 1
            && bytes(&self) <= MOST_BYTES
            && let Some(cache) = cache
        {
            cache.plans.push(self);
            while cache.plans.iter().map(bytes).sum::<usize>() > MOST_BYTES {
                cache.plans.remove(0);
            }
        }
    }
}
