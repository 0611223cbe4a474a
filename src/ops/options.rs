//! What each operation is told. A field is at once a flag, a key of a job file and a keyword of Python, and its
//! comment is their help.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::ValueHint::FilePath;
use serde::Serialize;
use strum::{EnumString, VariantNames};

use crate::values::{Axes, Lengths, axes, lengths, number, word};

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct ConvolveOptions {
    /// A second array, with as many axes
    #[arg(long, value_name = "KERNEL", value_hint = FilePath)]
    pub with: String,
    /// Which part of the result is kept; circular takes the input as periodic
    #[arg(long, default_value = "full", value_parser = word::<ConvolveMode>())]
    pub mode: ConvolveMode,
    /// Axes to convolve along, such as -2,-1; the others are broadcast [default: all]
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
    pub with: String,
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
    /// The distance between neighbouring values, such as 2um
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    pub pitch: Metres,
    /// How far the field travels, such as 20mm; backwards if negative
    #[arg(long, value_name = "L", allow_hyphen_values = true)]
    pub distance: Metres,
    /// Zero-pad the field to this many times its size; with 1 the field is periodic
    #[arg(long, value_name = "FACTOR", value_parser = number, default_value = "2")]
    pub pad: f64,
    /// Use the transfer function alone at every distance, so that light wraps round the padded window
    #[arg(long)]
    pub no_band_limit: bool,
}

#[derive(Args, Clone, Debug, PartialEq, Serialize)]
pub struct PowerOptions {
    /// The box's side, or one for each axis: 1000 or 1000,1000,500
    #[arg(long = "box", value_name = "L", allow_hyphen_values = true)]
    #[serde(rename = "box")]
    pub sides: Sides,
    /// Divide out the smoothing of this mass assignment
    #[arg(long, value_parser = word::<Window>())]
    pub window: Option<Window>,
    /// Also draw the spectrum
    #[arg(long, value_name = "P.png", value_hint = FilePath)]
    pub plot: Option<PathBuf>,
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
}

/// A length, written as a number of metres or with a unit: `633nm`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metres(pub f64);

const UNITS: [(&str, i32); 9] =
    [("pm", -12), ("nm", -9), ("um", -6), ("µm", -6), ("μm", -6), ("mm", -3), ("cm", -2), ("km", 3), ("m", 0)];

impl FromStr for Metres {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains("Mm") || text.contains("Pm") {
            return Err("a capital M or P may mean mega or peta: write mm or pm, or plain metres");
        }
        let text = text.trim().to_lowercase();
        let with_unit = UNITS.iter().find_map(|&(unit, power)| Some((text.strip_suffix(unit)?.trim_end(), power)));
        let (number, power) = with_unit.unwrap_or((&text, 0));
        let (digits, exponent) = number.split_once('e').unwrap_or((number, "0"));
        // The unit moves the exponent, so that 633nm is 633e-9 to the last bit: a phase multiplies any difference.
        let exponent = exponent.parse::<i32>().ok().and_then(|exponent| exponent.checked_add(power));
        let metres = exponent.and_then(|exponent| format!("{digits}e{exponent}").parse::<f64>().ok());
        let metres = metres.filter(|metres| metres.is_finite());
        metres.map(Self).ok_or("expected a length, such as \"633nm\", \"2um\", \"20mm\" or plain metres")
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_gives_the_same_bits_as_an_exponent() {
        for (text, metres) in [("633NM", 633e-9), ("2 µm", 2e-6), ("-20mm", -0.02), ("6.33E2nm", 633e-9), ("0.1", 0.1)]
        {
            assert_eq!(text.parse(), Ok(Metres(metres)), "{text}");
        }
        for text in ["", "nm", "1 parsec", "inf", "nan", "1e999", "1e2147483647km", "6Mm"] {
            assert!(text.parse::<Metres>().is_err(), "{text}");
        }
    }
}
