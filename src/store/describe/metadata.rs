//! What is known of an array beside its values: the transform that made it, and where its axes' points lie.

use serde::{Deserialize, Serialize};

/// The transform that made an array, as its attributes record it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    /// The command's name.
    pub transform: String,
    /// In the order listed, so a real transform's half axis is the last.
    pub axes: Vec<usize>,
    pub lengths: Vec<usize>,
    pub norm: String,
    pub shift: bool,
    /// The type of a DCT or DST.
    pub kind: Option<u8>,
}

/// Evenly spaced coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct Grid {
    pub start: f64,
    pub step: f64,
    pub units: Option<String>,
    pub calendar: Option<String>,
}

/// The frequencies along a transformed axis: entry k has (k + `first`) / (`period` × the grid's step).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct Spectrum {
    pub period: usize,
    pub first: f64,
    /// Entries from the middle on stand a period lower, as in `fftfreq`.
    pub wraps: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct Axis {
    pub name: Option<String>,
    /// Of the samples, also while the axis holds their spectrum.
    pub grid: Option<Grid>,
    pub spectrum: Option<Spectrum>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub record: Option<Record>,
    /// Nothing is known of axes past the end.
    pub(in crate::store) axes: Vec<Axis>,
}

/// `1/m` for `m` and the other way round; `days since 1900` counts as `days`.
fn reciprocal(units: &str) -> String {
    let units = units.split(" since ").next().unwrap_or(units).trim();
    let is_word = |text: &str| text.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    match units.strip_prefix("1/") {
        Some(word) if is_word(word) => word.to_owned(),
        _ if is_word(units) => format!("1/{units}"),
        _ => format!("1/({units})"),
    }
}

impl Axis {
    /// The name of the scale of axis `number`.
    pub fn label(&self, number: usize) -> String {
        match (
            self.name.as_deref().map(|name| name.replace(['/', '\0'], "_")).filter(|name| name != "."),
            self.spectrum,
        ) {
            (Some(name), None) => name,
            (Some(name), Some(_)) => format!("freq_{name}"),
            (None, None) => format!("axis_{number}"),
            (None, Some(_)) => format!("freq_{number}"),
        }
    }

    /// The coordinates of the entries as they stand, before any wrap.
    pub fn scale(&self) -> Option<Grid> {
        let Some(spectrum) = self.spectrum else { return self.grid.clone() };
        let step = (spectrum.period as f64 * self.grid.as_ref().map_or(1.0, |grid| grid.step)).recip();
        let units = self.grid.as_ref().and_then(|grid| grid.units.as_deref()).map(reciprocal);
        Some(Grid { start: spectrum.first * step, step, units, calendar: None })
    }

    /// The coordinate of entry `at`, given this axis's [`scale`](Self::scale).
    pub fn coordinate(&self, scale: &Grid, at: usize) -> f64 {
        match self.spectrum {
            Some(Spectrum { period, wraps: true, .. }) if at >= period.div_ceil(2) => {
                -((period - at) as f64) * scale.step
            }
            Some(spectrum) => (at as f64 + spectrum.first) * scale.step,
            None => scale.start + at as f64 * scale.step,
        }
    }

    fn forward(&mut self, spectrum: Spectrum) {
        (self.grid, self.spectrum) = (self.scale(), Some(spectrum));
    }

    fn inverse(&mut self, period: usize) {
        match (self.spectrum.take(), &mut self.grid) {
            (Some(spectrum), Some(grid)) => grid.step *= spectrum.period as f64 / period as f64,
            // Another program's spectrum, whose coordinates are frequencies.
            (None, Some(grid)) => {
                let units = grid.units.as_deref().map(reciprocal);
                *grid = Grid { start: 0.0, step: (period as f64 * grid.step).recip(), units, calendar: None };
                self.name = None;
            }
            (_, None) => {}
        }
    }
}

impl Record {
    /// The frequencies that the forward transform gives along its axis number `place`.
    fn spectrum(&self, place: usize) -> Spectrum {
        let n = self.lengths[place];
        let (period, first, wraps) = match (self.transform.trim_start_matches('i'), self.kind.unwrap_or(2)) {
            ("dct", 1) => (2 * (n - 1), 0.0, false),
            ("dst", 1) => (2 * (n + 1), 1.0, false),
            ("dct", 2) => (2 * n, 0.0, false),
            ("dst", 2) => (2 * n, 1.0, false),
            ("dct" | "dst", _) => (2 * n, 0.5, false),
            ("rfft", _) if place + 1 == self.axes.len() => (n, 0.0, false),
            _ if self.shift => (n, -((n / 2) as f64), false),
            _ => (n, 0.0, true),
        };
        Spectrum { period, first, wraps }
    }
}

impl Metadata {
    /// Of centred modes behind some other axes. Their coordinates are the modes' numbers.
    pub fn of_modes(leading: usize, modes: &[usize]) -> Self {
        let grid = |len: &usize| Some(Grid { start: 0.0 - (len / 2) as f64, step: 1.0, ..Grid::default() });
        let grids = std::iter::repeat_n(None, leading).chain(modes.iter().map(grid));
        Self { record: None, axes: grids.map(|grid| Axis { grid, ..Axis::default() }).collect() }
    }

    fn axis_mut(&mut self, axis: usize) -> &mut Axis {
        self.axes.resize(self.axes.len().max(axis + 1), Axis::default());
        &mut self.axes[axis]
    }

    /// What holds once this transform, forward or inverse, has run.
    pub fn after(&self, record: Record) -> Self {
        let mut next = self.clone();
        for (place, &axis) in record.axes.iter().enumerate() {
            let (axis, spectrum) = (next.axis_mut(axis), record.spectrum(place));
            if record.transform.starts_with('i') { axis.inverse(spectrum.period) } else { axis.forward(spectrum) }
        }
        Self { record: Some(record), ..next }
    }

    /// What holds once `axis` covers the same span with another number of points.
    pub fn resampled(&self, axis: usize, old_len: usize, new_len: usize) -> Self {
        self.regridded(axis, old_len != new_len, |grid| grid.step *= old_len as f64 / new_len as f64)
    }

    /// What holds once index 0 of `axis` is where index `cells` was.
    pub fn shifted(&self, axis: usize, cells: isize) -> Self {
        self.regridded(axis, cells != 0, |grid| grid.start += cells as f64 * grid.step)
    }

    fn regridded(&self, axis: usize, differs: bool, change: impl FnOnce(&mut Grid)) -> Self {
        let mut next = self.clone();
        match next.axes.get_mut(axis).filter(|_| differs) {
            Some(Axis { grid: Some(grid), spectrum: None, .. }) => change(grid),
            Some(axis @ Axis { spectrum: Some(_), .. }) => *axis = Axis::default(),
            _ => {}
        }
        next
    }
}
