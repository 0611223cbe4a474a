//! The values of flags, as they are typed.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;

/// Lengths of 1 or more: `64,64` or `64x64`.
#[derive(Clone, Debug)]
pub struct Lengths(pub Vec<usize>);

impl FromStr for Lengths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lengths = text.split([',', 'x']).map(|part| count(part.trim()).ok()).collect::<Option<_>>();
        lengths.map(Self).ok_or("expected whole numbers of 1 or more, such as 64,128 or 64x128")
    }
}

/// Axes, of which negative ones count from the end. A flag of this type needs `allow_hyphen_values`.
#[derive(Clone, Debug)]
pub struct Axes(pub Vec<isize>);

impl FromStr for Axes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let axes = text.split(',').map(|part| part.trim().parse().ok()).collect::<Option<_>>();
        axes.map(Self).ok_or("expected axis numbers, such as 0,-1")
    }
}

/// A whole number of 1 or more.
pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number of 1 or more")
}

/// One of the words by which a job file names the variants of `V`.
pub fn word<V>(words: &'static [&'static str]) -> impl TypedValueParser<Value = V>
where
    V: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}
