//! The eight transforms, and `convert`.

use clap::Args;

use super::flags::{Files, JobFlags};
use super::values::{Axes, Lengths, word};
use super::{Answer, Call};
use crate::error::Result;
use crate::job::{Step, TransformOptions};
use crate::program::Norm;

#[derive(Args)]
struct TransformFlags {
    /// Axes to transform, such as 0,-1; the others are a batch. A real transform halves the last one listed
    /// [default: all]
    #[arg(long, allow_hyphen_values = true)]
    axes: Option<Axes>,
    /// Crop or zero-pad the axes to these lengths first (SciPy's s). Without --axes, it names the last axes. For
    /// irfft, the output's lengths
    #[arg(long)]
    shape: Option<Lengths>,
    /// Which direction is scaled [default: backward]
    #[arg(long, value_parser = word::<Norm>(&["backward", "ortho", "forward"]))]
    norm: Option<Norm>,
}

impl TransformFlags {
    fn options(self) -> TransformOptions {
        TransformOptions {
            axes: self.axes.map(|axes| axes.0),
            shape: self.shape.map(|shape| shape.0),
            norm: self.norm,
            ..TransformOptions::default()
        }
    }
}

#[derive(Args)]
pub struct Fourier {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    transform: TransformFlags,
    /// The spectrum is centred, as by fftshift, except along a real transform's half axis
    #[arg(long, overrides_with = "no_shift")]
    shift: bool,
    /// The spectrum is not centred, whatever the input's attributes say
    #[arg(long)]
    no_shift: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Fourier {
    pub fn run(self, step: fn(TransformOptions) -> Step, call: Call<'_, '_>) -> Result<Answer> {
        let shift = (self.shift || self.no_shift).then_some(self.shift);
        self.job.run(self.files, vec![step(TransformOptions { shift, ..self.transform.options() })], call)
    }
}

#[derive(Args)]
pub struct Trigonometric {
    #[command(flatten)]
    files: Files,
    /// The transform's type, 1 to 4 [default: 2]
    #[arg(long = "type", value_name = "TYPE", value_parser = clap::value_parser!(u8).range(1..=4))]
    kind: Option<u8>,
    #[command(flatten)]
    transform: TransformFlags,
    #[command(flatten)]
    job: JobFlags,
}

impl Trigonometric {
    pub fn run(self, step: fn(TransformOptions) -> Step, call: Call<'_, '_>) -> Result<Answer> {
        self.job.run(self.files, vec![step(TransformOptions { kind: self.kind, ..self.transform.options() })], call)
    }
}

#[derive(Args)]
pub struct Convert {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    job: JobFlags,
}

impl Convert {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        self.job.run(self.files, Vec::new(), call)
    }
}
