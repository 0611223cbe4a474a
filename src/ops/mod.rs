//! Operations built on the transform: the line ops of each, and what it does to the values between them.

mod convolve;
mod frequencies;
mod last_transform;
mod options;
mod picture;
mod power;
mod preview;
mod profile;
mod propagate;
mod ranges;
mod resample;
mod segments;
mod taper;
mod zoom;

pub use convolve::{Convolved, KernelUse, broadcasting, convolution};
use frequencies::Frequencies;
pub use last_transform::LastTransform;
pub use options::{
    ColourScale, ConvolveMode, ConvolveOptions, Multiplicand, MultiplyOptions, Over, PowerOptions, PreviewOptions,
    PropagateOptions, Quantity, ResampleOptions, SelectOptions, WelchOptions, ZoomOptions,
};
pub use picture::DRAWING_BYTES;
pub use power::{Series, Shells, Table, take_products};
pub use preview::Reduction;
pub use profile::Profile;
pub use propagate::{Planes, Propagation, SampledKernel, TransferFunction};
pub use resample::resampling;
pub use segments::{Derivation, Recording, Segments};
use taper::Taper;
pub use zoom::{Band, Zoom};

pub use crate::length::{Metres, Spacing, Unit};
