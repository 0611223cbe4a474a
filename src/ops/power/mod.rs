//! The power spectrum: |δ|² summed in shells of |k|. Frequencies beyond the last shell are never stored.

mod bins;
mod modes;
mod series;
mod table;

use std::f64::consts::TAU;

use self::bins::{Binning, NUDGE};
pub use self::modes::take_products;
pub use self::series::Series;
pub use self::table::Table;
use super::ranges::Edges;
use super::{Frequencies, Over, PowerOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain};
use crate::program::LineOp;

/// Of |k|, of the power and of the modes.
const SUMS_PER_ROW: usize = 3;

/// One direction of the box.
#[derive(Clone, Copy, Debug)]
struct BoxAxis {
    axis: usize,
    frequencies: Frequencies,
    /// Its own fundamental.
    step: f64,
}

/// Wavenumbers are counted in units of the fundamental, 2π over the longest side.
#[derive(Clone, Debug)]
pub struct Shells {
    /// In the order of their axes.
    dimensions: Vec<BoxAxis>,
    /// The shape of δ.
    stored: Dims,
    /// The number of fields, which lie along the other axes.
    fields: usize,
    longest: f64,
    /// From the mean of |δ|² over a row's modes and all fields to its power.
    scale: f64,
    /// The power of sinc by which the field was smoothed.
    window: i32,
    binning: Binning,
    is_cross: bool,
}

impl Shells {
    /// `sides` has each axis that is a dimension of the box, with its side.
    pub fn new(options: &PowerOptions, shape: &Dims, domain: Domain, mut sides: Vec<(usize, f64)>) -> Result<Self> {
        let lengths: Vec<f64> = sides.iter().map(|side| side.1).collect();
        let (longest, volume) = (lengths.iter().copied().fold(0.0, f64::max), lengths.iter().product::<f64>());
        if !lengths.iter().all(|side| side.is_normal() && *side > 0.0) || !volume.is_normal() {
            return Err(Error::invalid(format!(
                "the box needs positive sides and a finite volume, and has the sides {lengths:?}"
            )));
        }
        let (binning, last_edge) = match &options.bins {
            Some(edges) if !sides.is_empty() => given_bins(edges, shape, &sides, longest)?,
            _ => whole_bins(shape, &sides, longest)?,
        };
        sides.sort_by_key(|side| side.0);
        let dimension = |(&(axis, side), number): (&(usize, f64), usize)| {
            let highest = if options.bins.is_some() { shape[axis] / 2 } else { (shape[axis] - 1) / 2 };
            let reach = ((last_edge * side / longest) as usize).min(highest);
            let is_half = domain == Domain::Real && number == sides.len();
            BoxAxis { axis, frequencies: Frequencies::within(reach, shape[axis], is_half), step: longest / side }
        };
        let dimensions: Vec<_> = sides.iter().zip(1..).map(dimension).collect();
        let stored = dimensions.iter().fold(*shape, |stored, one| stored.with(one.axis, one.frequencies.stored));
        let fields = dimensions.iter().fold(*shape, |others, one| others.with(one.axis, 1)).product();
        let scale = if options.over == Some(Over::Sum) { volume * fields as f64 } else { volume };
        let (window, is_cross) = (options.window.map_or(0, |window| window as i32), options.cross.is_some());
        Ok(Self { dimensions, stored, fields, longest, scale, window, binning, is_cross })
    }

    /// The transforms that give δ.
    pub fn lines(&self) -> impl Iterator<Item = (usize, LineOp)> {
        self.dimensions.iter().rev().map(|&BoxAxis { axis, frequencies, .. }| {
            let (length, domain) =
                (frequencies.length, if frequencies.is_half { Domain::Real } else { Domain::Complex });
            (axis, LineOp { scale: (length as f64).recip(), ..frequencies.forward(length, domain) })
        })
    }

    /// The bins, of which the empty ones get no row.
    pub fn rows(&self) -> usize {
        self.binning.count()
    }

    pub fn filled_rows(&self, sums: &[f64]) -> usize {
        match self.binning {
            Binning::Whole { count, .. } => count,
            Binning::Between(_) => self.row_sums(sums).iter().filter(|row| row[2] > 0.0).count(),
        }
    }

    /// For a cross spectrum, each row's sums of both fields' |δ|² follow.
    pub fn sums(&self) -> usize {
        self.rows() * if self.is_cross { SUMS_PER_ROW + 2 } else { SUMS_PER_ROW }
    }

    fn row_sums<'a>(&self, sums: &'a [f64]) -> &'a [[f64; SUMS_PER_ROW]] {
        sums[..SUMS_PER_ROW * self.rows()].as_chunks().0
    }

    /// The root mean square of δ in all shells, and in the weakest. For a cross spectrum, each is multiplied by that of
    /// the other field in all shells.
    pub fn levels(&self, sums: &[f64]) -> [Option<f64>; 2] {
        let (rows, own) = (self.row_sums(sums), &sums[SUMS_PER_ROW * self.rows()..]);
        let levels = |power: &dyn Fn(usize) -> f64| {
            let filled = || (0..rows.len()).filter(|&row| rows[row][2] > 0.0);
            let weakest = filled().map(|row| power(row) / rows[row][2]).reduce(f64::min)?;
            let mean = filled().map(power).sum::<f64>() / filled().map(|row| rows[row][2]).sum::<f64>();
            Some([mean.sqrt(), weakest.sqrt()])
        };
        let both = match self.is_cross {
            true => (levels(&|row| own[2 * row]).zip(levels(&|row| own[2 * row + 1])))
                .map(|(a, b)| [a[0] * b[0], (a[1] * b[0]).min(a[0] * b[1])]),
            false => levels(&|row| rows[row][1]),
        };
        both.map_or([None; 2], |both| both.map(Some))
    }
}

/// A bin for each whole number up to the smallest Nyquist frequency, and the last edge.
fn whole_bins(shape: &Dims, sides: &[(usize, f64)], longest: f64) -> Result<(Binning, f64)> {
    let nyquist = |&(axis, side): &(usize, f64)| ((shape[axis] as f64 / 2.0 * longest / side * NUDGE) as usize, axis);
    let (edge, coarsest) = sides.iter().map(nyquist).min().unwrap_or_default();
    if edge < 2 {
        return Err(Error::invalid(format!(
            "axis {coarsest} of shape {shape} is too coarse for even one row of a power spectrum"
        ))
        .with_help("no cell may be longer than a quarter of the box's longest side"));
    }
    Ok((Binning::Whole { first: 1, count: edge - 1 }, edge as f64))
}

/// The user's bins, and the last edge. Bins that miss the box's wavenumbers altogether are in other units.
fn given_bins(edges: &Edges, shape: &Dims, sides: &[(usize, f64)], longest: f64) -> Result<(Binning, f64)> {
    let fundamental = TAU / longest;
    let corner = sides.iter().fold(0.0, |k: f64, &(axis, side)| k.hypot((shape[axis] / 2) as f64 * TAU / side));
    let (first, last) = (edges.0[0], edges.0[edges.0.len() - 1]);
    if first > corner * NUDGE || (first > 0.0 && last <= fundamental) {
        return Err(Error::invalid(format!(
            "the bins go from {first:?} to {last:?}, and the box's wavenumbers from {fundamental:.4e} to {corner:.4e}"
        ))
        .with_help("give the edges as 2π over a length, in the units of the box"));
    }
    Ok((Binning::Between(edges.0.iter().map(|edge| edge / fundamental).collect()), last / fundamental * NUDGE))
}
