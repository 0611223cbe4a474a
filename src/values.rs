//! The parsers of options' values. Their examples are quoted, which suits a shell, a job file and Python alike.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::geometry::parse_lengths;
use crate::settings::Parsed;
pub use crate::settings::{count, duration, size};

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

pub fn whole_number(text: &str) -> Parsed<usize> {
    text.trim().parse().or(Err("expected a whole number of 0 or more"))
}

pub fn number(text: &str) -> Parsed<f64> {
    text.parse().or(Err("expected a number"))
}

/// The name of one of an enum's variants.
pub fn word<V>() -> impl TypedValueParser<Value = V>
where
    V: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(V::VARIANTS).try_map(|word| word.parse::<V>())
}
