//! Lengths as people write them, and the units of files' scales.

use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A length, written as a number of metres or with a unit: `633nm`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metres(pub f64);

/// A plain number, or a length that had a unit and is now in metres.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Length {
    pub value: f64,
    pub has_unit: bool,
}

/// What coordinates are wanted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The numbers of the scale or the spacing.
    AsGiven,
    Metres,
}

/// The steps of the axes: one for all, or one for each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spacing(pub Vec<Length>);

/// Of a field's two axes: one length for both, or one for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pitches {
    pub metres: [f64; 2],
}

/// One length, or a list. That of one length ends in a comma.
#[derive(Clone, Debug, PartialEq)]
pub struct Distances {
    pub metres: Vec<f64>,
    pub is_list: bool,
}

const MOST_DISTANCES: usize = 4096;

/// With their powers of ten.
const UNITS: [(&str, i32); 9] =
    [("pm", -12), ("nm", -9), ("um", -6), ("µm", -6), ("μm", -6), ("mm", -3), ("cm", -2), ("km", 3), ("m", 0)];

/// What files also call them.
const LONG_UNITS: [(&str, i32); 13] = [
    ("picometre", -12),
    ("angstrom", -10),
    ("ångström", -10),
    ("ångstrom", -10),
    ("å", -10),
    ("nanometre", -9),
    ("micrometre", -6),
    ("micron", -6),
    ("millimetre", -3),
    ("centimetre", -2),
    ("kilometre", 3),
    ("metre", 0),
    ("", 0),
];

fn may_be_mega(text: &str) -> bool {
    text.contains("Mm") || text.contains("Pm")
}

impl Length {
    /// How many of a scale's units make a metre, if they are a length.
    pub fn per_metre(units: &str) -> Option<f64> {
        let name = units.to_lowercase().replace("meter", "metre");
        let singular = name.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&name);
        let (_, power) = UNITS.iter().chain(&LONG_UNITS).find(|unit| unit.0 == singular && !may_be_mega(units))?;
        Some(10f64.powi(-power))
    }
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if may_be_mega(text) {
            return Err("a capital M or P may mean mega or peta: write mm or pm, or plain metres");
        }
        let text = text.trim().to_lowercase();
        let with_unit = UNITS.iter().find_map(|&(unit, power)| Some((text.strip_suffix(unit)?.trim_end(), power)));
        let (number, power) = with_unit.unwrap_or((&text, 0));
        let (digits, exponent) = number.split_once('e').unwrap_or((number, "0"));
        // The unit moves the exponent, so that 633nm is 633e-9 to the last bit: a phase multiplies any difference.
        let exponent = exponent.parse::<i32>().ok().and_then(|exponent| exponent.checked_add(power));
        match exponent.and_then(|exponent| format!("{digits}e{exponent}").parse::<f64>().ok()) {
            Some(value) if value.is_finite() => Ok(Self { value, has_unit: with_unit.is_some() }),
            _ => Err("expected a length, such as \"633nm\", \"2um\", \"20mm\" or plain metres"),
        }
    }
}

impl FromStr for Metres {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(|length: Length| Self(length.value))
    }
}

impl FromStr for Spacing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let steps = list(text, &[',', 'x', 'X'])?;
        if steps.iter().all(|step| step.value > 0.0 && step.value.is_normal()) {
            Ok(Self(steps))
        } else {
            Err("expected steps above zero, such as \"0.5\" or \"2um,1um\"")
        }
    }
}

/// In `1,5um` the comma may be a decimal one, or the unit meant for both. A last comma says that it is a list.
fn list(text: &str, separators: &[char]) -> Result<Vec<Length>, &'static str> {
    let items = text.trim_end().strip_suffix(',').unwrap_or(text).split(separators);
    let lengths: Vec<Length> = items.map(str::parse).collect::<Result<_, _>>()?;
    if let [whole, fraction] = text.split(',').collect::<Vec<_>>()[..]
        && whole.parse::<i64>().is_ok()
        && fraction.starts_with(|letter: char| letter.is_ascii_digit())
        && lengths[1].has_unit
    {
        return Err("expected decimals after a point, or a unit for each length, as in \"1um,5um\"");
    }
    Ok(lengths)
}

fn list_of_metres(text: &str) -> Result<Vec<f64>, &'static str> {
    Ok(list(text, &[','])?.into_iter().map(|length| length.value).collect())
}

impl FromStr for Pitches {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match list_of_metres(text)?[..] {
            [both] => Ok(Self { metres: [both; 2] }),
            [down, across] => Ok(Self { metres: [down, across] }),
            _ => Err("expected one length, or one for each of the last two axes"),
        }
    }
}

impl Serialize for Pitches {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [down, across] = self.metres;
        if down == across { down.serialize(serializer) } else { self.metres.serialize(serializer) }
    }
}

impl FromStr for Distances {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let metres = list_of_metres(text)?;
        if metres.len() > MOST_DISTANCES {
            return Err("expected at most 4096 distances");
        }
        Ok(Self { metres, is_list: text.contains(',') })
    }
}

impl Serialize for Distances {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_list { self.metres.serialize(serializer) } else { self.metres[0].serialize(serializer) }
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

    #[test]
    fn a_scales_units_are_known_by_their_usual_names() {
        for (units, count) in [("um", 1e6), ("Microns", 1e6), ("nanometers", 1e9), ("Å", 1e10), ("m", 1.0), ("", 1.0)]
        {
            assert_eq!(Length::per_metre(units), Some(count), "{units}");
        }
        for units in ["s", "ms", "Mm", "Mpc", "1/m"] {
            assert_eq!(Length::per_metre(units), None, "{units}");
        }
    }
}
