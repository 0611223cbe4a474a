//! Shapes, boxes, splits and the types of values. Pure arithmetic; `usize` is 64 bits wide on every supported target.

mod dims;
mod notation;
mod number;
mod real;
mod region;
mod view;

pub use dims::{Dims, MAX_DIMS, MAX_VALUES, checked_shape, parse_lengths};
pub use notation::Notation;
pub use number::{Bytes, Domain, Precision};
pub use real::Real;
pub use region::{Region, Tiling, part};
pub use view::View;

#[cfg(not(target_pointer_width = "64"))]
compile_error!("vastfft needs a 64-bit target: its indices and counts are `usize`");
