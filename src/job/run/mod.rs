//! Running a planned job: the values go from the inputs, past the hooks and the check, to the output.

pub mod callbacks;
pub mod convert;
mod feed;
pub mod finish;
mod in_memory;
mod passes;
mod sink;
pub mod verdict;
