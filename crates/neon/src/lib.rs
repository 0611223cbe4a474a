//! The core's kernels with their tests, and nothing that needs MPI, so that any machine can build them for Arm.
//!
//! `launch/test neon` runs them in an emulator. For other processors this crate is empty.

#![cfg(all(test, target_arch = "aarch64"))]
#![allow(unused, reason = "the rest of the core is left out")]

#[path = "../../core/src"]
mod sources {
    pub mod caches;
    pub mod error;
    pub mod geometry;
    pub mod kernel;
    pub mod program;
    pub mod simd;

    pub mod memory {
        mod block;
        mod buffer;
        mod pool;

        pub use block::Block;
        pub use buffer::Buffer;
        pub use pool::{PerThread, Pool};

        pub use crate::geometry::Real;
    }
}

use sources::{caches, error, geometry, kernel, memory, program, simd};
