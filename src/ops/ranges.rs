//! Ranges of frequency as people write them: the bands of a zoom, and the bins of a power spectrum.

use std::str::FromStr;

use serde::Serialize;

const MOST_BINS: usize = 1 << 16;

/// The low and the high end of each band.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BandList(pub(super) Vec<[f64; 2]>);

impl FromStr for BandList {
    type Err = &'static str;

    /// Python's pairs arrive with no colons.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected LOW:HIGH in cycles, or one for each axis, such as \"-0.1:0.1,0:0.25\"";
        let number = |word: &str| word.trim().parse().ok().filter(|end: &f64| end.is_finite()).ok_or(EXPECTED);
        let ends: Vec<f64> = text.split([',', ':']).map(number).collect::<Result<_, _>>()?;
        let are_pairs = !text.contains(':') || text.split(',').all(|band| band.matches(':').count() == 1);
        match ends.as_chunks() {
            (bands, []) if are_pairs && bands.iter().all(|[low, high]| low < high) => Ok(Self(bands.to_vec())),
            (_, []) if are_pairs => Err("expected LOW:HIGH, with LOW below HIGH"),
            _ => Err(EXPECTED),
        }
    }
}

/// The edges of bins in k, which rise from 0 or more.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edges(pub(super) Vec<f64>);

impl FromStr for Edges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected edges such as \"0.1,0.2,0.5\", or lin:A:B:N or log:A:B:N for N bins from A to B";
        const TOO_MANY: &str = "expected 1 to 65536 bins";
        let number = |word: &str| word.trim().parse().ok().filter(|edge: &f64| edge.is_finite()).ok_or(EXPECTED);
        let edges: Vec<f64> = match text.trim().to_lowercase().split(':').collect::<Vec<_>>()[..] {
            [list] => list.split(',').map(number).collect::<Result<_, _>>()?,
            [law @ ("lin" | "log"), low, high, count] => {
                let (low, high, count) = (number(low)?, number(high)?, count.trim().parse().or(Err(EXPECTED))?);
                if !(1..=MOST_BINS).contains(&count) {
                    return Err(TOO_MANY);
                }
                if law == "log" && low <= 0.0 {
                    return Err("expected log:A:B:N with A above 0");
                }
                let edge = |number: usize| match (law, number as f64 / count as f64) {
                    ("lin", share) => low + (high - low) * share,
                    (_, share) => low * (high / low).powf(share),
                };
                (0..count).map(edge).chain([high]).collect()
            }
            _ => return Err(EXPECTED),
        };
        match edges.len() - 1 {
            0 => Err(EXPECTED),
            1..=MOST_BINS if edges[0] >= 0.0 && edges.is_sorted_by(|low, high| low < high) => Ok(Self(edges)),
            1..=MOST_BINS => Err("expected edges that rise, from 0 or more"),
            _ => Err(TOO_MANY),
        }
    }
}
