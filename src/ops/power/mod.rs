//! The power spectrum: |δ|² summed in shells of |k|. Frequencies beyond the last shell are never stored.

mod series;
mod table;

use std::f64::consts::PI;

pub use self::series::Series;
pub use self::table::Table;
use super::{Frequencies, PowerOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Region};
use crate::memory::{Block, Real};
use crate::program::LineOp;

/// A wavenumber that is on a shell's inner edge but for rounding is in that shell.
const NUDGE: f64 = 1.0 + 8.0 * f64::EPSILON;
/// Of |k|, of |δ|² and of the modes.
const SUMS_PER_ROW: usize = 3;

/// Wavenumbers are counted in units of the fundamental, 2π over the longest side.
#[derive(Clone, Debug)]
pub struct Shells {
    frequencies: Vec<Frequencies>,
    /// Each axis's own fundamental.
    steps: Vec<f64>,
    longest: f64,
    volume: f64,
    /// The power of sinc by which the field was smoothed.
    window: i32,
    rows: usize,
}

/// Each axis that is a dimension of the box, with its side. An axis of length 1 is none.
fn dimensions(options: &PowerOptions, shape: &Dims) -> Result<Vec<(usize, f64)>> {
    let (given, axes) = (&options.sides.0, Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] > 1)));
    let sides: Vec<f64> = match given.len() {
        1 if axes.len() > 3 => {
            return Err(Error::invalid(format!(
                "its shape is {shape}, and a box with one side has at most three axes"
            ))
            .with_help("give one field at a time, or a side for each axis if all are directions in space"));
        }
        1 => vec![given[0].0; axes.len()],
        count if count == axes.len() => given.iter().map(|side| side.0).collect(),
        count if count == shape.len() => axes.iter().map(|&axis| given[axis].0).collect(),
        count => {
            return Err(Error::invalid(format!("the box has {count} sides, and the array the shape {shape}"))
                .with_help("give one side for all axes, or one for each"));
        }
    };
    if !sides.iter().all(|side| side.is_normal() && *side > 0.0) || !sides.iter().product::<f64>().is_normal() {
        return Err(Error::invalid(format!(
            "the box needs positive sides and a finite volume, and has the sides {sides:?}"
        )));
    }
    Ok(axes.into_iter().zip(sides).collect())
}

impl Shells {
    pub fn new(options: &PowerOptions, shape: &Dims, domain: Domain) -> Result<Self> {
        let dimensions = dimensions(options, shape)?;
        let sides = || dimensions.iter().map(|dimension| dimension.1);
        let longest = sides().fold(0.0, f64::max);
        let nyquist =
            |&(axis, side): &(usize, f64)| ((shape[axis] as f64 / 2.0 * longest / side * NUDGE) as usize, axis);
        let (edge, coarsest) = dimensions.iter().map(nyquist).min().unwrap_or_default();
        if edge < 2 {
            return Err(Error::invalid(format!(
                "axis {coarsest} of shape {shape} is too coarse for even one row of a power spectrum"
            ))
            .with_help("no cell may be longer than a quarter of the box's longest side"));
        }
        let (mut frequencies, mut steps) = (vec![Frequencies::all(1, false); shape.len()], vec![0.0; shape.len()]);
        for (&(axis, side), number) in dimensions.iter().zip(1..) {
            let reach = ((edge as f64 * side / longest) as usize).min((shape[axis] - 1) / 2);
            let is_half = domain == Domain::Real && number == dimensions.len();
            (frequencies[axis], steps[axis]) = (Frequencies::within(reach, shape[axis], is_half), longest / side);
        }
        let window = options.window.map_or(0, |window| window as i32);
        Ok(Self { frequencies, steps, longest, volume: sides().product(), window, rows: edge - 1 })
    }

    /// The transforms that give δ.
    pub fn lines(&self) -> impl Iterator<Item = (usize, LineOp)> {
        self.frequencies.iter().enumerate().rev().filter(|axis| axis.1.length > 1).map(|(axis, frequencies)| {
            let (length, domain) =
                (frequencies.length, if frequencies.is_half { Domain::Real } else { Domain::Complex });
            (axis, LineOp { scale: (length as f64).recip(), ..frequencies.forward(length, domain) })
        })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn sums(&self) -> usize {
        SUMS_PER_ROW * self.rows
    }

    pub fn binning_bytes(&self) -> usize {
        self.frequencies.iter().map(|axis| axis.stored * size_of::<AxisMode>()).sum()
    }

    pub fn binning(&self) -> Binning {
        self.binning_of(&Region::whole(&self.frequencies.iter().map(|axis| axis.stored).collect()), 1)
    }

    /// For a box of δ, and for sums that begin with this row.
    fn binning_of(&self, region: &Region, first_row: usize) -> Binning {
        let modes = self.frequencies.iter().zip(&self.steps).enumerate().map(|(number, (axis, step))| {
            let mode = |index: usize| {
                let (n, angle) = (axis.at(index), PI * axis.at(index) / axis.length as f64);
                let count = if axis.is_half && n > 0.0 { 2.0 } else { 1.0 };
                let is_sharp = n == 0.0 || self.window == 0;
                let sharpening = if is_sharp { 1.0 } else { (angle / angle.sin()).powi(2 * self.window) };
                AxisMode { square: (n * step).powi(2), weight: count * sharpening, count }
            };
            region.range(number).map(mode).collect()
        });
        Binning { modes: modes.collect(), start: region.start, first_row }
    }

    /// The root mean square of δ in all shells, and in the weakest.
    pub fn levels(sums: &[f64]) -> [Option<f64>; 2] {
        let rows = || sums.as_chunks::<SUMS_PER_ROW>().0.iter();
        let [power, modes] = [1, 2].map(|column| rows().map(|row| row[column]).sum::<f64>());
        [Some((power / modes).sqrt()), rows().map(|row| (row[1] / row[2]).sqrt()).reduce(f64::min)]
    }
}

/// What one axis contributes to a stored value.
#[derive(Clone, Copy)]
struct AxisMode {
    square: f64,
    /// The count, over the window's square.
    weight: f64,
    /// 2 if it also stands for its mirror image.
    count: f64,
}

impl AxisMode {
    #[inline]
    fn and(self, other: Self) -> Self {
        Self { square: self.square + other.square, weight: self.weight * other.weight, count: self.count * other.count }
    }
}

pub struct Binning {
    /// Along each axis, from `start` on.
    modes: Vec<Vec<AxisMode>>,
    start: Dims,
    first_row: usize,
}

impl Binning {
    /// Adds a block of δ to the sums.
    pub fn add<T: Real>(&self, block: &Block<'_, T>, sums: &mut [f64]) {
        let (dense, rows) = (block.view().dense_axis(), sums.as_chunks_mut::<SUMS_PER_ROW>().0);
        block.for_each_row(|at, values| {
            let modes = |axis: usize| &self.modes[axis][at[axis] - self.start[axis]..];
            let others = (0..at.len()).filter(|&axis| axis != dense).map(|axis| modes(axis)[0]);
            let across = others.fold(AxisMode { square: 0.0, weight: 1.0, count: 1.0 }, AxisMode::and);
            for (&[re, im], along) in values.as_chunks().0.iter().zip(modes(dense)) {
                let mode = across.and(*along);
                let (k, re, im): (f64, f64, f64) = (mode.square.sqrt(), re.into(), im.into());
                if let Some(row) = rows.get_mut(((k * NUDGE) as usize).wrapping_sub(self.first_row)) {
                    *row = [row[0] + mode.count * k, row[1] + mode.weight * (re * re + im * im), row[2] + mode.count];
                }
            }
        });
    }
}
