//! Operations built on the transform: the line ops of each, and what it does to the values between them.

mod convolve;
mod frequencies;
mod last_transform;
mod length;
mod options;
mod picture;
mod power;
mod preview;
mod propagate;
mod resample;

pub use convolve::{broadcasting, convolution};
use frequencies::Frequencies;
pub use last_transform::LastTransform;
pub use length::{Length, Metres, Spacing, Unit};
pub use options::{
    ColourScale, ConvolveMode, ConvolveOptions, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions,
    Quantity, ResampleOptions,
};
pub use picture::DRAWING_BYTES;
pub use power::{Series, Shells, Table};
pub use preview::Reduction;
pub use propagate::{Multiplier, Propagation, SampledKernel, TransferFunction};
pub use resample::resampling;
