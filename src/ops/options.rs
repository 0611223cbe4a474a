//! What each operation is told. The fields are the keys of its step in a job file.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// The options of `convolve`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConvolveOptions {
    /// The kernel's name, as an input's is typed.
    pub with: String,
    /// Which part of the result is kept.
    #[serde(default)]
    pub mode: ConvolveMode,
    /// The axes to convolve along; by default all. The others are broadcast.
    pub axes: Option<Vec<isize>>,
}

/// Which part of a convolution is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConvolveMode {
    /// Every value that the two arrays reach.
    #[default]
    Full,
    /// The middle of that, of the input's shape.
    Same,
    /// The values that owe nothing to padding.
    Valid,
    /// The input is periodic, and the kernel is cropped or padded to its lengths.
    Circular,
}

/// The options of `multiply`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MultiplyOptions {
    /// The other factor's name, as an input's is typed. The two are broadcast as in NumPy.
    pub with: String,
}

/// The options of `resample`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResampleOptions {
    /// The new lengths.
    pub shape: Vec<usize>,
    /// The axes that they are for; by default the last ones.
    pub axes: Option<Vec<isize>>,
}

/// The options of `propagate`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PropagateOptions {
    /// The wavelength in the medium.
    pub wavelength: Metres,
    /// The distance between neighbouring values.
    pub pitch: Metres,
    /// How far the field travels; backwards if negative.
    pub distance: Metres,
    /// The field is zero-padded to this many times its size.
    #[serde(default = "PropagateOptions::default_pad")]
    pub pad: f64,
    /// Keeps the frequencies at which the transfer function is undersampled.
    #[serde(default)]
    pub no_band_limit: bool,
}

impl PropagateOptions {
    pub(crate) fn default_pad() -> f64 {
        2.0
    }
}

/// The options of `power`, which ends a job: the output is a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PowerOptions {
    /// The sides of the box.
    #[serde(rename = "box")]
    pub sides: Sides,
    /// The mass assignment whose smoothing is divided out.
    pub window: Option<Window>,
    /// A PNG file to draw the spectrum in.
    pub plot: Option<PathBuf>,
}

/// How particles were assigned to cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

/// The options of `preview`, which ends a job: the output is a picture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PreviewOptions {
    /// The one or two axes that are shown; by default the last two that are longer than 1.
    pub axes: Option<Vec<isize>>,
}

/// A length, written as a number of metres or with a unit: `633nm`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metres(pub f64);

const UNITS: [(&str, i32); 9] =
    [("pm", -12), ("nm", -9), ("um", -6), ("µm", -6), ("μm", -6), ("mm", -3), ("cm", -2), ("km", 3), ("m", 0)];
const A_LENGTH: &str = "a length, such as 633nm, 2um, 20mm or plain metres";

impl FromStr for Metres {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let with_unit = UNITS.iter().find_map(|&(unit, power)| Some((text.strip_suffix(unit)?.trim_end(), power)));
        let (number, power) = with_unit.unwrap_or((text, 0));
        let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        // The unit moves the exponent, so that 633nm is 633e-9 to the last bit: a phase multiplies any difference.
        let exponent = exponent.parse::<i32>().ok().and_then(|exponent| exponent.checked_add(power));
        let metres = exponent.and_then(|exponent| format!("{digits}e{exponent}").parse::<f64>().ok());
        metres.filter(|metres| metres.is_finite()).map(Self).ok_or_else(|| format!("expected {A_LENGTH}"))
    }
}

/// The sides of a box: one for all axes, or one for each. Written as a length, a list, or `L,L,L`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sides(pub Vec<Metres>);

impl FromStr for Sides {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split([',', 'x']).map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl<'de> Deserialize<'de> for Metres {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Sides::deserialize(deserializer)?.0[..] {
            [length] => Ok(length),
            _ => Err(de::Error::invalid_type(de::Unexpected::Seq, &A_LENGTH)),
        }
    }
}

impl<'de> Deserialize<'de> for Sides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SidesVisitor)
    }
}

struct SidesVisitor;

impl<'de> Visitor<'de> for SidesVisitor {
    type Value = Sides;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(A_LENGTH)
    }

    fn visit_f64<E: de::Error>(self, metres: f64) -> Result<Sides, E> {
        Ok(Sides(vec![Metres(metres)]))
    }

    fn visit_i64<E: de::Error>(self, metres: i64) -> Result<Sides, E> {
        self.visit_f64(metres as f64)
    }

    fn visit_u64<E: de::Error>(self, metres: u64) -> Result<Sides, E> {
        self.visit_f64(metres as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Sides, E> {
        text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Sides, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Sides)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_gives_the_same_bits_as_an_exponent() {
        for (text, metres) in [("633nm", 633e-9), ("2 µm", 2e-6), ("-20mm", -0.02), ("6.33e2nm", 633e-9), ("0.1", 0.1)]
        {
            assert_eq!(text.parse(), Ok(Metres(metres)), "{text}");
        }
        for text in ["", "nm", "1 parsec", "inf", "nan", "1e999", "1e2147483647km"] {
            assert!(text.parse::<Metres>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_box_is_a_number_a_list_or_text() {
        let sides = |value: &str| toml::from_str::<PowerOptions>(&format!("box = {value}")).unwrap().sides.0;
        assert_eq!(sides("1000"), [Metres(1000.0)]);
        assert_eq!(sides("[1, 2.5, '3mm']"), [Metres(1.0), Metres(2.5), Metres(3e-3)]);
        assert_eq!(sides("'1,2'"), [Metres(1.0), Metres(2.0)]);
    }
}
