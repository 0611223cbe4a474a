//! The parsers of options' values. Their examples are quoted, which suits a shell, a job file and Python alike.

use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::geometry::{Bytes, parse_lengths};

/// A value, or what was expected in its place.
type Parsed<V> = Result<V, &'static str>;

/// Lengths of 1 or more. By this name clap takes the list as one value, and leaves it whole to [`lengths`].
pub type Lengths = Vec<usize>;

/// Axes, of which negative ones count from the end.
pub type Axes = Vec<isize>;

pub fn lengths(text: &str) -> Parsed<Lengths> {
    parse_lengths(text).or(Err("expected whole numbers of 1 or more, such as \"64,128\" or \"64x128\""))
}

pub fn axes(text: &str) -> Parsed<Axes> {
    text.split(',').map(|axis| axis.trim().parse().or(Err("expected axis numbers, such as \"0,-1\""))).collect()
}

pub fn count(text: &str) -> Parsed<usize> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number of 1 or more")
}

pub fn number(text: &str) -> Parsed<f64> {
    text.parse().or(Err("expected a number"))
}

pub fn size(text: &str) -> Parsed<usize> {
    text.parse().map(|Bytes(bytes)| bytes).or(Err("expected a size, such as \"4GiB\" or \"500MB\""))
}

/// A plain number is in seconds.
pub fn duration(text: &str) -> Parsed<Duration> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    duration.ok_or("expected a time, such as 60s, 10m or 2h")
}

/// The name of one of an enum's variants.
pub fn word<V>() -> impl TypedValueParser<Value = V>
where
    V: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(V::VARIANTS).try_map(|word| word.parse::<V>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_unit_or_is_in_seconds() {
        for (text, milliseconds) in [("60s", 60_000), ("1.5", 1500), ("2M", 120_000), ("0.5 h", 1_800_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "s", "-1s", "nan", "inf", "1e99h", "3 ages"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
