//! An array reduced to a picture: each pixel is the root mean square of the values that it covers.

use super::PreviewOptions;
use super::picture::{self, AxisScale, PlotAxis};
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::memory::{Block, Real};
use crate::program::resolve_axes;

/// The colours span at most this many powers of ten below the brightest pixel.
const DECADES: i32 = 6;

/// The pixels along a shown axis. Pixel p covers the indices i with ⌊i × pixels / len⌋ = p.
#[derive(Clone, Copy, Debug)]
struct Bins {
    axis: usize,
    len: usize,
    pixels: usize,
}

impl Bins {
    fn pixel(&self, index: usize) -> usize {
        (index as u128 * self.pixels as u128 / self.len as u128) as usize
    }

    fn start(&self, pixel: usize) -> usize {
        (pixel as u128 * self.len as u128).div_ceil(self.pixels as u128) as usize
    }
}

#[derive(Clone, Debug)]
pub struct Reduction {
    /// The axis that runs down, if there are two, and the one that runs across.
    shown: Vec<Bins>,
    /// The values behind each index of the shown axes.
    depth: usize,
}

impl Reduction {
    pub fn new(options: &PreviewOptions, shape: &Dims) -> Result<Self> {
        let mut axes = resolve_axes(options.axes.as_deref(), None, shape.len())?;
        if options.axes.is_none() {
            axes.retain(|&axis| shape[axis] > 1 || (shape.product() == 1 && axis == 0));
            axes.drain(..axes.len().saturating_sub(2));
        } else if axes.len() > 2 {
            return Err(Error::invalid(format!("a picture shows one or two axes, not {}", axes.len())));
        }
        let depth = axes.iter().fold(*shape, |rest, &axis| rest.with(axis, 1)).product();
        let lengths = axes.iter().map(|&axis| shape[axis]);
        let longest = lengths.max().unwrap_or(1);
        let bins =
            |axis: usize| Bins { axis, len: shape[axis], pixels: shape[axis].min(picture::side(shape[axis], longest)) };
        Ok(Self { shown: axes.into_iter().map(bins).collect(), depth })
    }

    /// The shape of the sums.
    pub fn pixels(&self) -> Vec<usize> {
        self.shown.iter().map(|bins| bins.pixels).collect()
    }

    /// Adds the squares of a block's values to their pixels.
    pub fn add<T: Real>(&self, block: &Block<'_, T>, sums: &mut [f64]) {
        let (dense, width) = (block.view().dense_axis(), block.view().domain.width());
        let squares = |reals: &[T]| reals.iter().map(|&real| Into::<f64>::into(real).powi(2)).sum::<f64>();
        let along = self.shown.iter().position(|bins| bins.axis == dense);
        let along = along.map(|place| (self.shown[place], self.pixels()[place + 1..].iter().product::<usize>()));
        // The rows of a block all begin and end alike, so they are cut among pixels alike.
        let pieces: Vec<_> = match along {
            Some((bins, step)) if !block.region().is_empty() => {
                let range = block.region().range(dense);
                let (first, last) = (bins.pixel(range.start), bins.pixel(range.end - 1));
                let edge = |pixel: usize| (bins.start(pixel).clamp(range.start, range.end) - range.start) * width;
                (first..=last).map(|pixel| ((pixel - first) * step, edge(pixel)..edge(pixel + 1))).collect()
            }
            _ => vec![(0, 0..block.region().shape[dense] * width)],
        };
        block.for_each_row(|at, row| {
            let first = self.shown.iter().fold(0, |place, bins| place * bins.pixels + bins.pixel(at[bins.axis]));
            pieces.iter().for_each(|(ahead, piece)| sums[first + ahead] += squares(&row[piece.clone()]));
        });
    }

    /// The root mean square of the pixel at a place in the sums.
    fn magnitude(&self, sums: &[f64], place: usize) -> f64 {
        let (count, _) = self.shown.iter().rev().fold((self.depth, place), |(count, place), bins| {
            let pixel = place % bins.pixels;
            (count * (bins.start(pixel + 1) - bins.start(pixel)), place / bins.pixels)
        });
        (sums[place] / count as f64).sqrt()
    }

    /// `names` has one for each of the array's axes.
    pub fn png(&self, title: &str, names: &[String], sums: &[f64]) -> Result<Vec<u8>> {
        if !sums.iter().all(|sum| sum.is_finite()) {
            return Err(Error::failed("the values are too large to draw: their squares overflow"));
        }
        let magnitude = |place: usize| self.magnitude(sums, place);
        let is_reduced = self.depth > 1 || self.shown.iter().any(|bins| bins.pixels < bins.len);
        let name = if is_reduced { "RMS magnitude" } else { "magnitude" }.to_owned();
        let scale = AxisScale::logarithmic((0..sums.len()).map(magnitude), DECADES);
        let name_of = |bins: Bins| names[bins.axis].clone();
        Ok(match self.shown[..] {
            [down, across] => {
                let value = |row, column| magnitude(down.pixel(row) * across.pixels + across.pixel(column));
                picture::map(
                    title,
                    [down.len, across.len],
                    [down, across].map(name_of),
                    &PlotAxis { name, scale },
                    value,
                )
            }
            _ => {
                let bins = self.shown[0];
                let point =
                    |pixel: usize| ((bins.start(pixel) + bins.start(pixel + 1) - 1) as f64 / 2.0, magnitude(pixel));
                let indices = PlotAxis { name: name_of(bins), scale: AxisScale::of_indices(bins.len) };
                picture::curve(title, &indices, &PlotAxis { name, scale: scale.roomier() }, (0..bins.pixels).map(point))
            }
        })
    }
}
