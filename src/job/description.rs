//! A job as its user states it: plain data, whether it came from flags, a job file or Python.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::NufftOptions;
use crate::geometry::Precision;
use crate::ops::{ConvolveOptions, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions, ResampleOptions};
use crate::program::Norm;

/// An input, the steps that act on it, and where the result goes. With no steps, the array is converted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// An array's name as it is typed: `file.h5:/path`, `file.npy` or `noise:64x64:float32`.
    pub input: String,
    /// The output's name.
    pub output: String,
    /// What is done to the array, in order.
    pub steps: Vec<Step>,
    /// The cap on each rank's peak resident bytes; by default, its share of what the machine allows.
    pub memory: Option<usize>,
    /// The folder in which a job over its cap keeps data; by default, the output's.
    pub scratch: Option<PathBuf>,
    /// The process grid; by default, the planner's choice.
    pub grid: Option<Vec<usize>>,
    /// Threads in each rank; by default, the cores that are its alone.
    pub threads: Option<usize>,
    /// Whether an output file that exists is replaced.
    pub overwrite: bool,
    /// By default, as SciPy would compute.
    pub precision: Option<Precision>,
    /// Stands in for missing and non-finite cells, which are otherwise an error.
    pub fill: Option<f64>,
    /// A real quantity to write in place of the result.
    pub emit: Option<Emit>,
    /// Whether the built-in check runs.
    pub check: bool,
    /// The job file that states the job. It is one of the files that the job reads, but no part of what the job is.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Job {
    /// A job with every option at its default.
    pub fn new(input: impl Into<String>, output: impl Into<String>, steps: Vec<Step>) -> Self {
        Self {
            input: input.into(),
            output: output.into(),
            steps,
            memory: None,
            scratch: None,
            grid: None,
            threads: None,
            overwrite: false,
            precision: None,
            fill: None,
            emit: None,
            check: true,
            file: None,
        }
    }
}

/// One step. It is serialized as a job file spells it: `op`, beside the step's other keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Step {
    /// `scipy.fft.fftn`.
    Fft(TransformOptions),
    /// `scipy.fft.ifftn`.
    Ifft(TransformOptions),
    /// `scipy.fft.rfftn`.
    Rfft(TransformOptions),
    /// `scipy.fft.irfftn`.
    Irfft(TransformOptions),
    /// `scipy.fft.dctn`.
    Dct(TransformOptions),
    /// `scipy.fft.idctn`.
    Idct(TransformOptions),
    /// `scipy.fft.dstn`.
    Dst(TransformOptions),
    /// `scipy.fft.idstn`.
    Idst(TransformOptions),
    /// `scipy.signal.fftconvolve`, or a circular convolution.
    Convolve(ConvolveOptions),
    /// The product with a second array.
    Multiply(MultiplyOptions),
    /// `scipy.signal.resample` along each axis.
    Resample(ResampleOptions),
    /// A wave field carried over a distance by the angular spectrum method.
    Propagate(PropagateOptions),
    /// The power spectrum, as a table. No step can follow it.
    Power(PowerOptions),
    /// A picture of the magnitudes. No step can follow it.
    Preview(PreviewOptions),
    /// From values at points to modes. It is the only step of its job.
    Nufft1(NufftOptions),
    /// From modes to values at points, likewise.
    Nufft2(NufftOptions),
}

/// What a transform is told. An inverse takes what is left out from the transform that it undoes, if that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformOptions {
    /// Negative axes count from the end.
    pub axes: Option<Vec<isize>>,
    /// SciPy's `s`.
    pub shape: Option<Vec<usize>>,
    /// Which direction is scaled.
    pub norm: Option<Norm>,
    /// Whether the spectrum is centred.
    pub shift: Option<bool>,
    /// The type of a DCT or DST, 1 to 4.
    #[serde(rename = "type")]
    pub kind: Option<u8>,
}

/// A real quantity of each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
