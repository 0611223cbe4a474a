//! Operations built on the transform, each as the ops of a program and the hook that runs among them.

mod options;

pub use options::{
    ConvolveMode, ConvolveOptions, Metres, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions,
    ResampleOptions, Sides, Window,
};
