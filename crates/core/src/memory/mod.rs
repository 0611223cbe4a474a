//! Memory and the threads that share it: aligned buffers, strided blocks of them, and a pool of workers.

mod arena;
mod block;
mod buffer;
mod copy;
mod limits;
mod pool;
mod relabel;
mod resident;
mod stores;
mod stretches;
mod strided;

pub use arena::Arena;
pub use block::Block;
pub use buffer::{Buffer, advise_huge_pages};
pub use limits::{Limits, USABLE};
pub use pool::{PerThread, Pool};
pub use resident::{forget_peak, peak_resident_bytes, resident_bytes, return_freed_memory};
pub use rustix::param::page_size as page_bytes;
pub use stores::{StoreRace, Stores};
pub use strided::{Borrowed, Strided};

pub use crate::geometry::Real;
pub use crate::simd::prefetch;
