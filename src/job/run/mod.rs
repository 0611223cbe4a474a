//! Running a planned job: the values go from the inputs, past the hooks and the check, to the output.

pub mod callbacks;
mod feed;
mod in_memory;
mod passes;
mod sink;
