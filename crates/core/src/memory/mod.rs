//! Memory and the threads that share it: aligned buffers, strided blocks of them, and a pool of workers.

mod block;
mod buffer;
mod copy;
mod limits;
mod pool;
mod real;
mod relabel;
mod resident;
mod stores;
mod stretches;

pub use block::Block;
pub use buffer::Buffer;
pub use copy::prefetch;
pub use limits::{Limits, USABLE, page_bytes};
pub use pool::{PerThread, Pool};
pub use real::Real;
pub use resident::{forget_peak, peak_resident_bytes, resident_bytes, return_freed_memory};
pub use stores::{StoreRace, Stores};
