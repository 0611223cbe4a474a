//! The arrays that hold the coordinates of an axis.

use super::attributes::Attributes;
use crate::error::Result;
use crate::geometry::{Domain, Region, View};
use crate::memory::Block;
use crate::store::decode::array::StoredArray;
use crate::store::describe::dtype::Dtype;
use crate::store::describe::metadata::{Axis, Coordinates, Grid, Listed};
use crate::store::describe::selection::{Pick, Selection};

pub const WINDOW_LEN: usize = 1 << 14;
/// A longer scale than these windows cover is tested in as many, spread evenly.
const MOST_WINDOWS: usize = 1 << 10;
/// Where vastfft wrote the scale, only slicing and sorting are looked for, which a few windows show.
const MOST_OWN_WINDOWS: usize = 1 << 4;
/// A coordinate may be off by this part of a step, as it is when written with few decimals.
const SLACK: f64 = 1e-3;
/// What a scale says of its coordinates, and a copy says too.
const KEPT_TEXTS: [&str; 7] = ["units", "calendar", "long_name", "standard_name", "axis", "positive", "_Encoding"];

/// No more than a window of its coordinates is ever in memory.
pub struct DimensionScale {
    pub listed: Listed,
    /// None where they are strings.
    pub numbers: Option<StoredArray>,
    /// It has the edges of bins, whose middles are the coordinates.
    pub has_edges: bool,
    texts: Vec<(&'static str, String)>,
    most_windows: usize,
}

/// An axis as the file describes it.
#[derive(Default)]
pub struct Dimension {
    /// Without what the scale tells.
    pub axis: Axis,
    pub scale: Option<DimensionScale>,
}

impl Dimension {
    /// The axis, taken to hold samples.
    pub fn into_axis(self) -> Axis {
        let Some(scale) = self.scale else { return self.axis };
        let Ok(grid) = scale.grid() else { return self.axis };
        let listed = Listed { are_uneven: grid.is_none() && scale.numbers.is_some(), ..scale.listed };
        Axis { grid, listed: Some(listed), ..self.axis }
    }
}

impl DimensionScale {
    /// Complex numbers are no coordinates.
    pub fn new(listed: Listed, numbers: Option<StoredArray>, attributes: &dyn Attributes) -> Option<Self> {
        let is_real = numbers.iter().all(|array| array.decoding.element.domain() == Domain::Real);
        let texts = KEPT_TEXTS.into_iter().filter_map(|name| Some((name, attributes.text(name).ok()??))).collect();
        is_real.then_some(Self { listed, numbers, has_edges: false, texts, most_windows: MOST_WINDOWS })
    }

    pub fn picked(mut self, pick: Pick) -> Self {
        self.listed.pick = pick;
        self
    }

    /// Says that vastfft wrote it.
    pub fn trust(&mut self) {
        self.most_windows = MOST_OWN_WINDOWS;
    }

    fn len(&self) -> usize {
        self.listed.pick.count
    }

    /// As [`read`](Coordinates::read), of the stored numbers that stand `later` places on.
    fn read_stored(&self, start: usize, count: usize, later: usize) -> Result<Vec<f64>> {
        let mut numbers = vec![f64::NAN; count];
        if let Some(array) = &self.numbers {
            let pick = Pick { start: self.listed.pick.start + later, ..self.listed.pick };
            let selection = Selection { picks: vec![pick], sources: vec![Some(0)] };
            let view = View::packed(&Region::whole(&array.shape).with(0, start..start + count), Domain::Real);
            array.fill_selected(&array.decoding, &selection, &mut Block::new(&mut numbers, view))?;
        }
        Ok(numbers)
    }

    /// Whether a test holds for each window of coordinates, given the index of its first. Neighbours overlap.
    pub fn all(&self, mut holds: impl FnMut(usize, &[f64]) -> bool) -> Result<bool> {
        let count = self.len().min(WINDOW_LEN);
        let windows = (self.len() - 1).div_ceil(WINDOW_LEN - 1).clamp(1, self.most_windows);
        for number in 0..windows {
            let start = ((self.len() - count) as u128 * number as u128 / (windows - 1).max(1) as u128) as usize;
            if !holds(start, &self.read(start, count)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The distance between the numbers that its type can hold, at up to this size and in steps of this length.
    pub fn rounding(&self, size: f64, step: f64) -> f64 {
        let Some(StoredArray { decoding, .. }) = &self.numbers else { return 0.0 };
        let (factor, offset) = decoding.scaling.unwrap_or((1.0, 0.0));
        let stored = match decoding.element.dtype() {
            // Floating-point coordinates were computed in their type, with a rounding or two.
            Dtype::Float16 => 2.0 * (size + offset.abs()) * half::f16::EPSILON.to_f64(),
            Dtype::Float32 => 2.0 * (size + offset.abs()) * f64::from(f32::EPSILON),
            Dtype::Float64 => 0.0,
            // Among integers that mostly follow one another, a step of 2 is a gap.
            _ if step.abs() < 2.0 * factor.abs() => 0.0,
            _ => factor.abs(),
        };
        stored + 2.0 * size * f64::EPSILON
    }

    pub fn text(&self, attribute: &str) -> Option<String> {
        self.texts.iter().find(|text| text.0 == attribute).map(|text| text.1.clone())
    }
}

impl Coordinates for DimensionScale {
    fn read(&self, start: usize, count: usize) -> Result<Vec<f64>> {
        let mut numbers = self.read_stored(start, count, 0)?;
        if self.has_edges {
            numbers
                .iter_mut()
                .zip(self.read_stored(start, count, 1)?)
                .for_each(|(low, high)| *low = low.midpoint(high));
        }
        Ok(numbers)
    }

    fn texts(&self) -> &[(&'static str, String)] {
        &self.texts
    }

    /// The coordinates and their steps are even if they are so but for rounding.
    fn grid(&self) -> Result<Option<Grid>> {
        let (start, last) = (self.read(0, 1)?[0], self.read(self.len() - 1, 1)?[0]);
        let step = if self.len() > 1 { (last - start) / (self.len() - 1) as f64 } else { 1.0 };
        let rounding = self.rounding(start.abs().max(last.abs()), step);
        let slack = SLACK * step.abs();
        let is_even = |first: usize, window: &[f64]| {
            let is_in_place =
                |(found, at): (&f64, usize)| (found - (start + at as f64 * step)).abs() < slack + rounding;
            // A step that is off by a whole unit of rounding is no rounding of the right one.
            let is_one_step = |pair: &[f64]| (pair[1] - pair[0] - step).abs() < (2.0 * slack).max(rounding);
            window.iter().zip(first..).all(is_in_place) && window.windows(2).all(is_one_step)
        };
        let grid = Grid { start, step, units: self.text("units"), calendar: self.text("calendar") };
        Ok((step.is_normal() && self.all(is_even)?).then_some(grid))
    }
}
