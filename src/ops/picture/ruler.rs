//! The labels along one of an array's axes: its coordinates, or else its indices.

use super::AxisScale;
use crate::program::Family;
use crate::store::{Axis, Coordinates, Grid, Order, label};

/// Metres are shown in the largest of these units of which the axis spans a few.
const LENGTHS: [(&str, f64); 4] = [("m", 1.0), ("mm", 1e3), ("um", 1e6), ("nm", 1e9)];
/// Coordinates that differ by less than this share of their size cannot be told apart.
const RESOLUTION: f64 = 1e-12;

pub struct Ruler {
    pub name: String,
    pub len: usize,
    marks: Marks,
}

enum Marks {
    Indices,
    /// They go on from `start` at index `first`, and round the end of the axis, as an uncentred spectrum's do.
    Even {
        start: f64,
        step: f64,
        first: usize,
    },
    Listed(Box<dyn Coordinates>),
}

impl Ruler {
    /// Of the array's axis `number`. Coordinates that cannot be read or shown leave the indices.
    pub fn new(axis: &Axis, number: usize, len: usize) -> Self {
        let name = match (&axis.name, axis.spectrum()) {
            (None, None) => format!("axis {number}"),
            (None, Some(_)) => format!("frequency along axis {number}"),
            (Some(name), spectrum) => label(Some(name), spectrum.is_some(), number),
        };
        let known = match axis.grid_after(axis.spectra.len()) {
            Some(grid) => Marks::even(axis, grid, len),
            None => Marks::listed(axis),
        };
        match known {
            Some((marks, Some(units))) => Self { name: format!("{name} ({units})"), len, marks },
            Some((marks, None)) => Self { name, len, marks },
            None if axis.name.is_some() => Self { name: format!("{name} (index)"), len, marks: Marks::Indices },
            None => Self { name, len, marks: Marks::Indices },
        }
    }

    /// About `most` labels at the most, each with its index, which may lie between two.
    pub fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        let len = self.len as f64;
        match self.marks {
            Marks::Indices => AxisScale::of_indices(self.len).ticks(most),
            Marks::Even { start, step, first } => {
                let ends = [start - step / 2.0, start + (len - 0.5) * step];
                let index = |value: f64| ((value - start) / step + first as f64 + 0.5).rem_euclid(len) - 0.5;
                let ticks = AxisScale::linear(ends[0].min(ends[1]), ends[0].max(ends[1])).ticks(most);
                let inside = ticks.into_iter().filter(|(value, _)| (value - start) / step < len - 0.501);
                inside.map(|(value, label)| (index(value), label)).collect()
            }
            Marks::Listed(ref coordinates) => {
                let labelled = |(index, _): (f64, String)| {
                    let value = *coordinates.read(index as usize, 1).ok()?.first()?;
                    let rounded: f64 = format!("{value:.6e}").parse().ok()?;
                    Some((index, format!("{rounded:?}").trim_end_matches(".0").to_owned()))
                };
                AxisScale::of_indices(self.len).ticks(most).into_iter().filter_map(labelled).collect()
            }
        }
    }
}

/// Both give the units too.
impl Marks {
    fn even(axis: &Axis, grid: Grid, len: usize) -> Option<(Self, Option<String>)> {
        let Grid { mut start, mut step, mut units, .. } = grid;
        let mut first = 0;
        if let Some(spectrum) = axis.spectrum() {
            let rising = if spectrum.family == Family::Complex { Order::centred(len) } else { Order::default() };
            first = spectrum.order.places_of(rising, len).first;
            if spectrum.order.is_reversed {
                first = (first + 1) % len;
            }
            start = spectrum.frequency(first) * step;
            step *= if spectrum.order.is_reversed { -1.0 } else { 1.0 };
        }
        let span = (step * len as f64).abs();
        if !span.is_normal() || !start.is_finite() || span < RESOLUTION * start.abs() {
            return None;
        }
        if units.as_deref() == Some("m") {
            let (unit, count) = LENGTHS.into_iter().find(|unit| span * unit.1 >= 2.0).unwrap_or(LENGTHS[0]);
            (start, step, units) = (start * count, step * count, Some(unit.to_owned()));
        }
        Some((Self::Even { start, step, first }, units))
    }

    fn listed(axis: &Axis) -> Option<(Self, Option<String>)> {
        let coordinates = axis.listed.as_ref()?.open().ok()?;
        let are_numbers = coordinates.read(0, 1).ok()?.first()?.is_finite();
        let units = coordinates.texts().iter().find(|text| text.0 == "units").map(|text| text.1.clone());
        are_numbers.then(|| (Self::Listed(coordinates), units))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::Norm;
    use crate::store::Record;

    fn labels(axis: &Axis, len: usize) -> String {
        let ruler = Ruler::new(axis, 0, len);
        let ticks = ruler.ticks(5).into_iter().map(|(index, label)| format!(" {label}@{index:.0}"));
        format!("{}:{}", ruler.name, ticks.collect::<String>())
    }

    #[test]
    fn labels_stand_at_their_coordinates() {
        let grid = Grid { start: 5e-5, step: -1e-6, units: Some("m".into()), calendar: None };
        let samples = Axis { name: Some("x".into()), grid: Some(grid), ..Axis::default() };
        assert_eq!(labels(&samples, 80), "x (um): -20@70 0@50 20@30 40@10");

        let (family, norm) = (Family::Complex, Norm::Backward);
        let record = Record { family, inverse: false, axes: vec![0], lengths: vec![10], norm, shift: false };
        let mut spectrum = Axis { spectra: Vec::from_iter(record.spectrum(0)), ..Axis::default() };
        assert_eq!(labels(&spectrum, 10), "frequency along axis 0: -0.4@6 -0.2@8 0@0 0.2@2 0.4@4");
        spectrum.spectra[0].order = Order { first: 9, is_reversed: true };
        assert_eq!(labels(&spectrum, 10), "frequency along axis 0: -0.4@3 -0.2@1 0@9 0.2@7 0.4@5");
    }
}
