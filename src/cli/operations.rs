//! `convolve`, `resample`, `propagate`, `power` and `preview`.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::flags::{Files, INPUT_HELP, JobFlags};
use super::values::{Axes, Lengths, word};
use super::{Answer, Call};
use crate::error::Result;
use crate::job::Step;
use crate::ops::{
    ConvolveMode, ConvolveOptions, Metres, PowerOptions, PreviewOptions, PropagateOptions, ResampleOptions, Sides,
    Window,
};

#[derive(Args)]
pub struct Convolve {
    #[arg(value_name = "IN", value_hint = ValueHint::FilePath, help = INPUT_HELP)]
    input: String,
    /// A second array, with as many axes
    #[arg(value_hint = ValueHint::FilePath)]
    kernel: String,
    /// file.h5, file.h5:/path or file.npy
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: String,
    /// Which part of the result is kept; circular takes the input as periodic
    #[arg(long, default_value = "full", value_parser = word::<ConvolveMode>(&["full", "same", "valid", "circular"]))]
    mode: ConvolveMode,
    /// Axes to convolve along, such as -2,-1; the others are broadcast [default: all]
    #[arg(long, allow_hyphen_values = true)]
    axes: Option<Axes>,
    #[command(flatten)]
    job: JobFlags,
}

impl Convolve {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let options = ConvolveOptions { with: self.kernel, mode: self.mode, axes: self.axes.map(|axes| axes.0) };
        self.job.run(Files { input: self.input, output: self.output }, vec![Step::Convolve(options)], call)
    }
}

#[derive(Args)]
pub struct Resample {
    #[command(flatten)]
    files: Files,
    /// The new lengths, such as 512,512
    #[arg(long)]
    shape: Lengths,
    /// The axes that they are for [default: the last ones]
    #[arg(long, allow_hyphen_values = true)]
    axes: Option<Axes>,
    #[command(flatten)]
    job: JobFlags,
}

impl Resample {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let options = ResampleOptions { shape: self.shape.0, axes: self.axes.map(|axes| axes.0) };
        self.job.run(self.files, vec![Step::Resample(options)], call)
    }
}

#[derive(Args)]
pub struct Propagate {
    #[command(flatten)]
    files: Files,
    /// The wavelength in the medium, such as 633nm; a plain number is in metres
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    wavelength: Metres,
    /// The distance between neighbouring values, such as 2um
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    pitch: Metres,
    /// How far the field travels, such as 20mm; backwards if negative
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    distance: Metres,
    /// Zero-pad the field to this many times its size, so that light does not wrap round
    #[arg(long, value_name = "FACTOR", default_value_t = PropagateOptions::default_pad())]
    pad: f64,
    /// Keep the frequencies at which the transfer function is undersampled
    #[arg(long)]
    no_band_limit: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Propagate {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let Self { files, wavelength, pitch, distance, pad, no_band_limit, job } = self;
        job.run(
            files,
            vec![Step::Propagate(PropagateOptions { wavelength, pitch, distance, pad, no_band_limit })],
            call,
        )
    }
}

#[derive(Args)]
#[command(mut_arg("emit", |emit| emit.hide(true)))]
#[command(mut_arg("output", |output| output.value_name("OUT.csv").help("The table, with the columns k,power,modes")))]
pub struct Power {
    #[command(flatten)]
    files: Files,
    /// The box's side, or one for each axis: 1000 or 1000,1000,500
    #[arg(long = "box", value_name = "L", allow_hyphen_values = true)]
    sides: Sides,
    /// Divide out the smoothing of this mass assignment
    #[arg(long, value_parser = word::<Window>(&["ngp", "cic", "tsc", "pcs"]))]
    window: Option<Window>,
    /// Also draw the spectrum
    #[arg(long, value_name = "P.png", value_hint = ValueHint::FilePath)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

impl Power {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let Self { files, sides, window, plot, job } = self;
        job.run(files, vec![Step::Power(PowerOptions { sides, window, plot })], call)
    }
}

#[derive(Args)]
#[command(mut_arg("emit", |emit| emit.hide(true)))]
#[command(mut_arg("output", |output| output.value_name("OUT.png").help("The picture")))]
pub struct Preview {
    #[command(flatten)]
    files: Files,
    /// The axes that run down and across, or one for a curve; the others are averaged
    /// [default: the last two that are longer than 1]
    #[arg(long, allow_hyphen_values = true)]
    axes: Option<Axes>,
    #[command(flatten)]
    job: JobFlags,
}

impl Preview {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        self.job.run(self.files, vec![Step::Preview(PreviewOptions { axes: self.axes.map(|axes| axes.0) })], call)
    }
}
