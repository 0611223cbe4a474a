//! An array reduced to a picture. A pixel shows the mean of the values that it covers, or the mean of their squares.

use std::f64::consts::PI;

use super::picture::{self, AxisScale, Palette, PlotAxis, Ruler};
use super::{ColourScale, PreviewOptions, Quantity};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain};
use crate::memory::{Block, Real};
use crate::program::resolve_axes;
use crate::store::Metadata;

/// The colours span at most this many powers of ten below the brightest pixel, or half as many for each sign.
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
    domain: Domain,
    quantity: Quantity,
    scale: ColourScale,
}

impl Quantity {
    fn is_of_squares(self) -> bool {
        matches!(self, Self::Magnitude | Self::Intensity)
    }

    /// A phase is that of the mean value, since a mean of angles is wrong where they wrap.
    fn sums_per_pixel(self) -> usize {
        if self == Self::Phase { 2 } else { 1 }
    }

    /// `is_reduced` says that a pixel covers several values.
    fn name(self, domain: Domain, is_reduced: bool) -> &'static str {
        let names = match self {
            Self::Magnitude => ["magnitude", "RMS magnitude"],
            Self::Intensity => ["intensity", "mean intensity"],
            Self::Phase => ["phase (rad)", "phase of the mean (rad)"],
            Self::Real if domain == Domain::Real => ["value", "mean value"],
            Self::Real => ["real part", "mean real part"],
            Self::Imag => ["imaginary part", "mean imaginary part"],
        };
        names[usize::from(is_reduced)]
    }
}

impl Reduction {
    pub fn new(options: &PreviewOptions, shape: &Dims, domain: Domain) -> Result<Self> {
        let quantity = options.show.unwrap_or(Quantity::Magnitude);
        let scale =
            options.scale.unwrap_or(if quantity.is_of_squares() { ColourScale::Log } else { ColourScale::Linear });
        if (quantity, scale) == (Quantity::Phase, ColourScale::Log) {
            return Err(Error::invalid("a phase has no logarithmic scale").with_remedy("scale", "linear", ""));
        }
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
        Ok(Self { shown: axes.into_iter().map(bins).collect(), depth, domain, quantity, scale })
    }

    /// The picture's shape.
    pub fn pixels(&self) -> Vec<usize> {
        self.shown.iter().map(|bins| bins.pixels).collect()
    }

    pub fn sums(&self) -> usize {
        self.pixels().iter().product::<usize>() * self.quantity.sums_per_pixel()
    }

    /// Adds a block's values to their pixels.
    pub fn add<T: Real>(&self, block: &Block<'_, T>, sums: &mut [f64]) {
        let width = block.view().domain.width();
        let squares = |reals: &[T]| reals.iter().map(|&real| Into::<f64>::into(real).powi(2)).sum::<f64>();
        let part = |part: usize, reals: &[T]| match part < self.domain.width() {
            true => reals.iter().skip(part).step_by(width).map(|&real| real.into()).sum(),
            false => 0.0,
        };
        match self.quantity {
            Quantity::Magnitude | Quantity::Intensity => {
                self.for_each_piece(block, |pixel, reals| sums[pixel] += squares(reals))
            }
            Quantity::Real => self.for_each_piece(block, |pixel, reals| sums[pixel] += part(0, reals)),
            Quantity::Imag => self.for_each_piece(block, |pixel, reals| sums[pixel] += part(1, reals)),
            Quantity::Phase => self.for_each_piece(block, |pixel, reals| {
                sums[2 * pixel] += part(0, reals);
                sums[2 * pixel + 1] += part(1, reals);
            }),
        }
    }

    /// Cuts a block's rows among the pixels.
    fn for_each_piece<T: Real>(&self, block: &Block<'_, T>, mut visit: impl FnMut(usize, &[T])) {
        let (dense, width) = (block.view().dense_axis(), block.view().domain.width());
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
            pieces.iter().for_each(|(ahead, piece)| visit(first + ahead, &row[piece.clone()]));
        });
    }

    /// The root mean square of the values, as far as the pixels show them. White noise keeps its own.
    pub fn level(&self, sums: &[f64]) -> Option<f64> {
        let count = self.shown.iter().fold(self.depth, |count, bins| count * bins.len) as f64;
        match self.quantity {
            Quantity::Magnitude | Quantity::Intensity => Some((sums.iter().sum::<f64>() / count).sqrt()),
            Quantity::Imag if self.domain == Domain::Real => None,
            _ => Some(sums.iter().fold(0.0, |norm: f64, &sum| norm.hypot(sum)) / count.sqrt()),
        }
    }

    /// What the pixel of this number shows.
    fn value(&self, sums: &[f64], pixel: usize) -> f64 {
        let (count, _) = self.shown.iter().rev().fold((self.depth, pixel), |(count, place), bins| {
            let along = place % bins.pixels;
            (count * (bins.start(along + 1) - bins.start(along)), place / bins.pixels)
        });
        match self.quantity {
            Quantity::Magnitude => (sums[pixel] / count as f64).sqrt(),
            Quantity::Phase => sums[2 * pixel + 1].atan2(sums[2 * pixel]),
            _ => sums[pixel] / count as f64,
        }
    }

    /// Values of both signs have 0 in the middle.
    fn colours(&self, values: impl Iterator<Item = f64> + Clone) -> (AxisScale, Palette) {
        let (low, high) = (values.clone().fold(f64::MAX, f64::min), values.clone().fold(f64::MIN, f64::max));
        let largest = high.max(-low);
        match self.scale {
            _ if self.quantity == Quantity::Phase => (AxisScale::linear(-PI, PI), Palette::Cyclic),
            ColourScale::Log if low < 0.0 => (AxisScale::signed_logarithmic(largest, DECADES / 2), Palette::Diverging),
            ColourScale::Log => (AxisScale::logarithmic(values, DECADES), Palette::Rising),
            _ if low < 0.0 && high > 0.0 => (AxisScale::spanning(-largest, largest), Palette::Diverging),
            _ if self.quantity.is_of_squares() => (AxisScale::spanning(0.0, high), Palette::Rising),
            _ => (AxisScale::spanning(low, high), Palette::Rising),
        }
    }

    pub fn png(&self, title: &str, metadata: &Metadata, sums: &[f64]) -> Result<Vec<u8>> {
        if !sums.iter().all(|sum| (4.0 * sum).is_finite()) {
            return Err(Error::failed("the values are too large to draw: their sums overflow"));
        }
        let value = |pixel: usize| self.value(sums, pixel);
        let is_reduced = self.depth > 1 || self.shown.iter().any(|bins| bins.pixels < bins.len);
        let name = self.quantity.name(self.domain, is_reduced);
        let (scale, palette) = self.colours((0..self.pixels().iter().product()).map(value));
        let ruler = |bins: Bins| Ruler::new(metadata.axis(bins.axis), bins.axis, bins.len);
        Ok(match self.shown[..] {
            [down, across] => {
                let value = |row, column| value(down.pixel(row) * across.pixels + across.pixel(column));
                picture::map(title, [down, across].map(ruler), &PlotAxis::of_values(name, scale), palette, value)
            }
            _ => {
                let bins = self.shown[0];
                let point = |pixel: usize| ((bins.start(pixel) + bins.start(pixel + 1) - 1) as f64 / 2.0, value(pixel));
                let (x, y) = (PlotAxis::of_cells(ruler(bins)), PlotAxis::of_values(name, scale.roomier()));
                picture::curve(title, &x, &y, (0..bins.pixels).map(point))
            }
        })
    }
}
