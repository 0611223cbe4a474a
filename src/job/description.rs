//! A job as its user states it, and the one schema of its options.
//!
//! Each option is a field, here or in `ops/options.rs`, with its parser, and with its help as its comment. The command
//! takes the fields as flags. `keys.rs` turns a job file's keys and Python's keywords into those same flags.

use std::path::PathBuf;

use clap::ValueHint::{DirPath, FilePath};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, FromArgMatches, Subcommand};
use serde::Serialize;
use strum::{EnumString, VariantNames};

use crate::geometry::Precision;
use crate::nufft::Sign;
use crate::ops::{
    ConvolveOptions, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions, ResampleOptions, SelectOptions,
    Spacing, WelchOptions, ZoomOptions,
};
use crate::program::Norm;
use crate::store::Compression;
use crate::values::{Axes, Lengths, axes, count, lengths, number, size, word};

/// An input, the steps that act on it, and where the result goes. With no steps, the array is converted.
#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct Job {
    /// file.h5:/path, file.h5 if it holds one array, a .npy, Zarr, FITS or MRC file, raw:SHAPE:DTYPE:PATH,
    /// formula:SHAPE:DTYPE:TEXT, or noise:SHAPE:DTYPE or normal:SHAPE:DTYPE with an optional :SEED.
    /// A path with * stacks files, and NumPy's index at the end takes a part
    #[arg(long, value_name = "IN", value_hint = FilePath)]
    pub input: String,
    /// file.h5, file.h5:/path, file.npy or store.zarr
    #[arg(long, value_name = "OUT", value_hint = FilePath)]
    pub output: String,
    /// What is done to the array, in order.
    #[arg(skip)]
    pub steps: Vec<Step>,
    /// Precision to compute and write in [default: single for float16, float32 and complex64, else double]
    #[arg(long, value_parser = word::<Precision>())]
    pub precision: Option<Precision>,
    /// Write this real quantity, not the complex result
    #[arg(long, value_parser = word::<Emit>())]
    pub emit: Option<Emit>,
    /// The value for missing and non-finite cells, which are otherwise an error
    #[arg(long, value_name = "X", value_parser = number, allow_hyphen_values = true)]
    pub fill: Option<f64>,
    /// The steps of the input's axes, over its scales: one for all or one for each, such as 0.5 or 2um,1um
    /// [default: the scales, or 1]
    #[arg(long, value_name = "L,..", allow_hyphen_values = true)]
    pub spacing: Option<Spacing>,
    /// Replace the output file, unless it is an input or holds other arrays; with --append, the dataset
    #[arg(long)]
    pub overwrite: bool,
    /// Add the dataset, with its groups, to an HDF5 file that may exist and may be the input
    #[arg(long)]
    pub append: bool,
    /// Write compressed chunks: gzip or zstd, with an optional :LEVEL
    #[arg(long, value_name = "CODEC")]
    #[serde(skip)]
    pub compress: Option<Compression>,
    /// Write chunks of this shape [default: rows of about 1 MiB, in a compressed or Zarr output]
    #[arg(long, value_name = "N,..", value_parser = lengths)]
    pub chunks: Option<Lengths>,
    /// Copy the input's own attributes, but for those that describe its storage
    #[arg(long)]
    pub keep_attrs: bool,
    /// Start afresh if an earlier run's checkpoint cannot be resumed
    #[arg(long)]
    #[serde(skip)]
    pub restart: bool,
    /// Whether the built-in check runs.
    #[arg(long = "no-check", action = ArgAction::SetFalse, help = "Skip the built-in check of the result")]
    pub check: bool,
    /// Cap on each rank's peak resident memory, such as 4GiB [default: from SLURM, the cgroup or free memory]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Resources")]
    pub memory: Option<usize>,
    /// Where a job over its cap keeps data [default: beside the output]
    #[arg(long, value_name = "DIR", value_hint = DirPath, help_heading = "Resources")]
    pub scratch: Option<PathBuf>,
    /// The process grid: one number for slabs, two (4x8) for pencils [default: chosen]
    #[arg(long, value_parser = lengths, help_heading = "Resources")]
    pub grid: Option<Lengths>,
    /// Threads in each rank [default: the cores that are the rank's alone]
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Resources")]
    pub threads: Option<usize>,
    /// The site's rates, as `tune` writes them [default: $VASTFFT_MACHINE, or assumed]
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = "Resources")]
    #[serde(skip)]
    pub machine: Option<PathBuf>,
    /// The job file that states the job. It is one of the files that the job reads, but no part of what the job is.
    #[arg(skip)]
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// One step. It is serialized as a job file spells it: `op`, beside the step's other keys.
#[derive(Subcommand, Clone, Debug, PartialEq, Serialize, VariantNames)]
#[serde(tag = "op", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    /// Fourier transform, as scipy.fft.fftn
    Fft(TransformOptions),
    /// Inverse Fourier transform, as scipy.fft.ifftn
    Ifft(TransformOptions),
    /// Fourier transform of real values, as scipy.fft.rfftn
    Rfft(TransformOptions),
    /// Inverse of rfft, as scipy.fft.irfftn
    Irfft(TransformOptions),
    /// Cosine transform, as scipy.fft.dctn
    Dct(TransformOptions),
    /// Inverse cosine transform, as scipy.fft.idctn
    Idct(TransformOptions),
    /// Sine transform, as scipy.fft.dstn
    Dst(TransformOptions),
    /// Inverse sine transform, as scipy.fft.idstn
    Idst(TransformOptions),
    /// Convolve with a kernel, as scipy.signal.fftconvolve
    Convolve(ConvolveOptions),
    /// Correlate with a kernel, as scipy.signal.correlate
    Correlate(ConvolveOptions),
    /// Multiply by a second array or a formula
    Multiply(MultiplyOptions),
    /// Keep a part of the array, by NumPy's basic indexing
    Select(SelectOptions),
    /// Change the number of samples, as scipy.signal.resample
    Resample(ResampleOptions),
    /// Carry a wave field over a distance in free space
    Propagate(PropagateOptions),
    /// The spectrum in a band, as scipy.signal.zoom_fft
    Zoom(ZoomOptions),
    /// Power spectral density of each channel, as scipy.signal.welch
    Welch(WelchOptions),
    /// Power spectrum P(k) of a field in a periodic box
    Power(PowerOptions),
    /// Draw an array's magnitude, intensity, phase or parts as a PNG picture
    Preview(PreviewOptions),
    /// Non-uniform transform from values at points to modes
    Nufft1(NufftOptions),
    /// Non-uniform transform from modes to values at points
    Nufft2(NufftOptions),
}

/// What a transform is told. An inverse takes what is left out from the transform that it undoes, if that is known.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize)]
#[command(arg = Arg::new("no_shift").long("no-shift").action(ArgAction::SetTrue).value_parser(clap::value_parser!(bool))
    .help("The spectrum is not centred, whatever the input's attributes say"))]
pub struct TransformOptions {
    /// Axes to transform, such as 0,-1; the others are a batch. A real transform halves the last one listed
    /// [default: all]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
    /// Crop or zero-pad the axes to these lengths first (SciPy's s). Without --axes, it names the last axes. For
    /// irfft, the output's lengths
    #[arg(long, value_parser = lengths)]
    pub shape: Option<Lengths>,
    /// Which direction is scaled [default: backward]
    #[arg(long, value_parser = word::<Norm>())]
    pub norm: Option<Norm>,
    /// The spectrum is centred, as by fftshift, except along a real transform's half axis
    #[arg(long, num_args = 0, default_missing_value = "true")]
    #[arg(overrides_with = "no_shift", default_value_if("no_shift", "true", "false"))]
    pub shift: Option<bool>,
    /// The transform's type, 1 to 4 [default: 2]
    #[arg(long = "type", value_name = "TYPE", value_parser = transform_type)]
    #[serde(rename = "type")]
    pub kind: Option<u8>,
}

fn transform_type(text: &str) -> Result<u8, &'static str> {
    text.parse().ok().filter(|kind| (1..=4).contains(kind)).ok_or("expected 1, 2, 3 or 4")
}

/// What a non-uniform transform is told. The job's input is the values for type 1, and the modes for type 2.
#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct NufftOptions {
    /// Angles in radians, of shape (M, d) or (..., d), for d = 1 to 3 axes of modes
    #[arg(long, value_hint = FilePath)]
    pub points: String,
    /// The number of modes along each axis, such as 32,32,32
    #[arg(long, value_parser = lengths, required = true)]
    pub modes: Option<Lengths>,
    /// The relative error to keep to [default: 1e-5 in single precision, 1e-9 in double]
    #[arg(long, value_name = "E", value_parser = number, allow_hyphen_values = true)]
    pub eps: Option<f64>,
    /// The sign in exp(±i k·x) [default: plus for nufft1, minus for nufft2]
    #[arg(long, value_parser = word::<Sign>())]
    pub sign: Option<Sign>,
}

/// A real quantity of each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Emit {
    /// The real part.
    Real,
    /// The imaginary part.
    Imag,
    /// The magnitude.
    Abs,
    /// The squared magnitude.
    Intensity,
    /// The angle, in radians from −π to π.
    Phase,
}

impl Step {
    /// A command for each operation, with just the options that it has.
    pub fn operations() -> impl Iterator<Item = Command> {
        let all = Self::augment_subcommands(Command::default());
        let steps = Self::VARIANTS.iter().map(move |&name| {
            let lacking: &[_] = match name {
                "fft" | "ifft" | "rfft" | "irfft" => &["kind"],
                "dct" | "idct" | "dst" | "idst" => &["shift", "no_shift"],
                "nufft2" => &["modes"],
                _ => &[],
            };
            with_options(Command::new(name), all.find_subcommand(name).expect("each step is a command"), lacking)
        });
        steps.chain([Command::new("convert").about("Write the same values in another format")])
    }

    /// The step of the operation that was matched. Converting is what a job does with no step at all.
    pub fn matched(matches: &ArgMatches) -> Option<Self> {
        let is_step = Self::has_subcommand(matches.subcommand_name()?);
        is_step.then(|| Self::from_arg_matches(matches).expect("the flags are the step's"))
    }
}

impl Job {
    /// `command` with the options of a job, but for the fields that it is `lacking`.
    pub fn with_options(command: Command, lacking: &[&'static str]) -> Command {
        with_options(command, &Self::augment_args(Command::default()), lacking)
    }

    /// The job with the flags that were given in place of its own settings.
    pub fn overridden_by(mut self, flags: &ArgMatches) -> Self {
        let mut given = flags.clone();
        for id in flags.ids().map(clap::Id::as_str) {
            if flags.value_source(id) == Some(clap::parser::ValueSource::DefaultValue) {
                given.try_clear_id(id).expect("the flag was matched");
            }
        }
        self.update_from_arg_matches(&given).expect("the flags are a job's");
        self
    }
}

fn with_options(command: Command, source: &Command, lacking: &[&'static str]) -> Command {
    let kept = source.get_arguments().filter(|option| !lacking.contains(&option.get_id().as_str()));
    let about = command.get_about().or(source.get_about()).cloned().unwrap_or_default();
    // The derived code asks for every field by name. A group with no members answers that it was not given.
    let absent = lacking.iter().map(ArgGroup::new);
    command.about(about).args(kept.map(|option| option.clone().display_order(None))).groups(absent)
}
