//! What an output says of its axes, in any format.

use super::conventions::reconcile::LONGEST_SCALE;
use super::conventions::record;
use super::interface::Contents;
use crate::store::describe::attribute::AttributeMap;
use crate::store::describe::metadata::{Axis, Grid, Listed, label};

/// Where the coordinates of an output's axis come from.
pub enum Positions<'a> {
    /// None are written.
    Unknown,
    Even(EvenPositions<'a>),
    Listed(&'a Listed),
}

/// Samples on a grid, or a spectrum's frequencies.
pub struct EvenPositions<'a> {
    axis: &'a Axis,
    grid: Grid,
}

pub struct OutputAxis<'a> {
    pub label: String,
    pub len: usize,
    pub positions: Positions<'a>,
    /// The label is more than the axis's number.
    pub is_named: bool,
}

impl EvenPositions<'_> {
    pub fn read(&self, start: usize, count: usize) -> Vec<f64> {
        let coordinate = |at: usize| match self.axis.spectrum() {
            Some(spectrum) => spectrum.frequency(at) * self.grid.step,
            None => self.grid.start + at as f64 * self.grid.step,
        };
        (start..start + count).map(coordinate).collect()
    }

    /// The attributes that say what they are.
    pub fn texts(&self) -> Vec<(&'static str, String)> {
        let texts = [("units", &self.grid.units), ("calendar", &self.grid.calendar)];
        texts.into_iter().filter_map(|(name, text)| Some((name, text.clone()?))).collect()
    }
}

impl<'a> Positions<'a> {
    fn of(axis: &'a Axis, len: usize) -> Self {
        match (axis.grid_after(axis.spectra.len()), &axis.listed) {
            (Some(_), _) if len > LONGEST_SCALE => Self::Unknown,
            (_, Some(listed)) if axis.spectrum().is_none() => Self::Listed(listed),
            (Some(grid), _) => Self::Even(EvenPositions { axis, grid }),
            (None, _) => Self::Unknown,
        }
    }
}

impl OutputAxis<'_> {
    pub fn has_positions(&self) -> bool {
        !matches!(self.positions, Positions::Unknown)
    }
}

impl Contents {
    pub fn axes(&self) -> impl Iterator<Item = OutputAxis<'_>> {
        self.shape.iter().enumerate().map(|(number, &len)| {
            let axis = self.metadata.axis(number);
            let label = label(axis.name.as_deref(), axis.spectrum().is_some(), number);
            OutputAxis { label, len, positions: Positions::of(axis, len), is_named: axis.name.is_some() }
        })
    }

    /// The user's, the record of the transforms, and the grids of axes that are too long for their coordinates.
    pub fn all_attributes(&self) -> AttributeMap {
        let mut attributes = self.attributes.clone();
        attributes.extend(record::attributes(&self.metadata, &self.shape));
        for number in (0..self.shape.len()).filter(|&number| self.shape[number] > LONGEST_SCALE) {
            let (axis, name) = (self.metadata.axis(number), |what| format!("vastfft_axis{number}_{what}"));
            let Some(grid) = axis.grid_after(axis.spectra.len()) else { continue };
            attributes.extend([(name("start"), grid.start.into()), (name("step"), grid.step.into())]);
            attributes.extend(grid.units.map(|units| (name("units"), units.into())));
        }
        attributes
    }
}
