//! What each operation is told. A field is at once a flag, a key of a job file and a keyword of Python, and its
//! comment is their help.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::ValueHint::FilePath;
use serde::{Serialize, Serializer};
use strum::{EnumString, VariantNames};

use super::ranges::{BandList, Edges};
use super::taper::Taper;
use crate::error::Error;
use crate::formula::Formula;
use crate::length::{Distances, Metres, Pitches};
use crate::store::Index;
use crate::values::{Axes, Lengths, axes, count, lengths, number, whole_number, word};

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct ConvolveOptions {
    /// A second array, with as many axes as the input, or one for each of --axes
    #[arg(long, value_name = "KERNEL", value_hint = FilePath)]
    pub with: String,
    /// Which part of the result is kept; circular takes the input as periodic
    #[arg(long, default_value = "full", value_parser = word::<ConvolveMode>())]
    pub mode: ConvolveMode,
    /// Axes to work along, such as -2,-1; the others are broadcast [default: all]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
}

/// Which part of a convolution is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ConvolveMode {
    /// Every value that the two arrays reach.
    Full,
    /// The middle of that, of the input's shape.
    Same,
    /// The values that owe nothing to padding.
    Valid,
    /// The input is periodic, and the kernel is cropped or padded to its lengths.
    Circular,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct MultiplyOptions {
    /// The other factor; the two are broadcast as in NumPy
    #[arg(long, value_hint = FilePath)]
    pub with: Option<String>,
    /// The other factor as a formula of the coordinates, such as exp(-k^2)
    #[arg(long, allow_hyphen_values = true)]
    pub formula: Option<Formula>,
    /// The axes of the formula's r and k [default: all that have one, less the job's batch axes]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
}

pub enum Multiplicand<'a> {
    /// Its name.
    Array(&'a str),
    Formula(&'a Formula),
}

impl MultiplyOptions {
    pub fn factor(&self) -> Result<Multiplicand<'_>, Error> {
        let why = match (&self.with, &self.formula, &self.axes) {
            (Some(name), None, None) => return Ok(Multiplicand::Array(name)),
            (None, Some(formula), _) => return Ok(Multiplicand::Formula(formula)),
            (Some(_), None, Some(_)) => "has `axes`, which are a formula's: an array is broadcast as in NumPy",
            (Some(_), Some(_), _) => "has both `with` and `formula`",
            (None, None, _) => "has no `with` and no `formula`",
        };
        Err(Error::invalid(format!("this step {why}")).with_help("give it one factor: with = ... or formula = ..."))
    }
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct SelectOptions {
    /// NumPy's basic index, such as [3, 0:256, ::2]
    #[arg(long, value_parser = index, allow_hyphen_values = true)]
    #[serde(serialize_with = "as_typed")]
    pub index: Index,
}

fn index(text: &str) -> Result<Index, String> {
    text.parse().map_err(|error: Error| error.help().unwrap_or(error.message()).to_owned())
}

fn as_typed<S: Serializer>(index: &Index, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(index)
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct ResampleOptions {
    /// The new lengths, such as 512,512
    #[arg(long, value_parser = lengths)]
    pub shape: Lengths,
    /// The axes that they are for [default: the last ones]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct PropagateOptions {
    /// The wavelength in the medium, such as 633nm; a plain number is in metres
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    pub wavelength: Metres,
    /// The distance between neighbouring values, such as 2um, or one for each of the two axes
    /// [default: the spacing, or the input's scales]
    #[arg(long, value_name = "L[,L]", allow_hyphen_values = true)]
    pub pitch: Option<Pitches>,
    /// How far the field travels, such as 20mm; backwards if negative. A list adds a first axis
    #[arg(long, value_name = "L[,L,..]", allow_hyphen_values = true)]
    pub distance: Distances,
    /// Zero-pad the field to this many times its size; with 1 the field is periodic
    #[arg(long, value_name = "FACTOR", value_parser = number, default_value = "2")]
    pub pad: f64,
    /// Use the transfer function alone at every distance, so that light wraps round the padded window
    #[arg(long)]
    pub no_band_limit: bool,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct ZoomOptions {
    /// The frequencies from LOW up to HIGH, in cycles per unit of the spacing; one band for all axes, or one for each
    #[arg(long, value_name = "LOW:HIGH", allow_hyphen_values = true)]
    pub band: BandList,
    /// The number of frequencies, for all axes or for each
    #[arg(long, value_name = "N,..", value_parser = lengths)]
    pub shape: Lengths,
    /// The axes that they are for [default: the last ones]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct WelchOptions {
    /// The axis of time; the others are channels [default: the last]
    #[arg(long, value_name = "AXIS", value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
    /// The samples in a segment
    #[arg(long, value_name = "N", value_parser = count)]
    pub segment: usize,
    /// The samples that a segment shares with the next [default: half of them]
    #[arg(long, value_name = "N", value_parser = whole_number, allow_hyphen_values = true)]
    pub overlap: Option<usize>,
    /// SciPy's name for a window, such as hamming, boxcar or kaiser:8 [default: hann]
    #[arg(long, value_name = "NAME")]
    pub taper: Option<Taper>,
    /// Write each segment's spectrum along a new last axis, as scipy.signal.spectrogram
    #[arg(long)]
    pub keep_segments: bool,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct PowerOptions {
    /// The box's side, or one for each axis: 1000 or 1000,1000,500 [default: by the spacing, or the input's scales]
    #[arg(long = "box", value_name = "L", allow_hyphen_values = true)]
    #[serde(rename = "box")]
    pub sides: Option<Sides>,
    /// The field's axes; along the others lie more fields [default: all]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
    /// What becomes of the power of those fields [default: mean]
    #[arg(long, value_parser = word::<Over>())]
    pub over: Option<Over>,
    /// For a field that is not periodic: SciPy's name for a window, such as hann
    #[arg(long, value_name = "NAME")]
    pub taper: Option<Taper>,
    /// Measure the cross spectrum with this field, of the same shape
    #[arg(long, value_name = "B", value_hint = FilePath)]
    pub cross: Option<String>,
    /// Edges in k, as E0,E1,.., or N bins from A to B, as lin:A:B:N or log:A:B:N [default: of width 2π / box]
    #[arg(long, value_name = "EDGES", allow_hyphen_values = true)]
    pub bins: Option<Edges>,
    /// Divide out the smoothing of this mass assignment
    #[arg(long, value_parser = word::<Window>())]
    pub window: Option<Window>,
    /// Also draw the spectrum
    #[arg(long, value_name = "P.png", value_hint = FilePath)]
    pub plot: Option<PathBuf>,
}

/// How the power of several fields is put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Over {
    Mean,
    Sum,
}

/// How particles were assigned to cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Window {
    /// Nearest grid point.
    Ngp = 1,
    /// Cloud in cell.
    Cic = 2,
    /// Triangular-shaped cloud.
    Tsc = 3,
    /// Piecewise cubic spline.
    Pcs = 4,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct PreviewOptions {
    /// The axes that run down and across, or one for a curve; the others are averaged
    /// [default: the last two that are longer than 1]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    pub axes: Option<Axes>,
    /// What is drawn [default: magnitude]
    #[arg(long, value_parser = word::<Quantity>())]
    pub show: Option<Quantity>,
    /// How values become colours [default: log for magnitude and intensity, else linear]
    #[arg(long, value_parser = word::<ColourScale>())]
    pub scale: Option<ColourScale>,
}

/// What a pixel shows of the values that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Quantity {
    /// Their root mean square.
    Magnitude,
    /// Their mean square.
    Intensity,
    /// The angle of their mean.
    Phase,
    Real,
    Imag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ColourScale {
    Log,
    Linear,
}

/// The sides of a box: one for all axes, or one for each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sides(pub Vec<Metres>);

impl FromStr for Sides {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split([',', 'x', 'X']).map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}
