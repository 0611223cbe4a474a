//! What is known of an array beside its values: where its axes' points lie, and which axes hold a spectrum.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use super::selection::Pick;
use super::spectrum::{Origin, Record, Spectrum};
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::program::Family;

/// The way out of each refusal that rests on what a file says of its axes.
pub const DROP_RECORD: &str = "convert it to .npy, which records nothing, to take the values as they stand";

/// Evenly spaced coordinates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grid {
    pub start: f64,
    pub step: f64,
    pub units: Option<String>,
    pub calendar: Option<String>,
}

/// Coordinates that stay in an array of the input's, from which the output copies them.
#[derive(Clone, Debug)]
pub struct Listed {
    /// An HDF5 file, or the folder of a Zarr group.
    pub file: PathBuf,
    pub path: String,
    /// The points of the axis in that file, and those that are left.
    pub len: usize,
    pub pick: Pick,
    /// They are numbers, in unequal steps.
    pub are_uneven: bool,
    /// The format's own way to them.
    pub opener: fn(&Self) -> Result<Box<dyn Coordinates>>,
    /// Those that a step has given lie here and in no file, with their units.
    pub given: Option<(Vec<f64>, &'static str)>,
}

/// Listed coordinates, opened.
pub trait Coordinates {
    /// The `count` from `start` on. Strings and missing ones are NaN.
    fn read(&self, start: usize, count: usize) -> Result<Vec<f64>>;

    /// Their grid, if they are even.
    fn grid(&self) -> Result<Option<Grid>>;

    /// The attributes that say what they are, such as `units`.
    fn texts(&self) -> &[(&'static str, String)];
}

impl Listed {
    /// All `len` of them, taken to be even.
    pub fn new(file: &Path, path: &str, len: usize, opener: fn(&Self) -> Result<Box<dyn Coordinates>>) -> Self {
        Self {
            file: file.to_owned(),
            path: path.to_owned(),
            len,
            pick: Pick::all(len),
            are_uneven: false,
            opener,
            given: None,
        }
    }

    pub fn open(&self) -> Result<Box<dyn Coordinates>> {
        (self.opener)(self)
    }

    pub fn gone(&self) -> Error {
        Error::failed(format!("the coordinates {} are gone from {}", self.path, self.file.display()))
    }
}

impl PartialEq for Listed {
    fn eq(&self, other: &Self) -> bool {
        (&self.file, &self.path, self.pick, &self.given) == (&other.file, &other.path, other.pick, &other.given)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    /// This and the next two are of the samples, also while the axis holds their spectrum.
    pub name: Option<String>,
    pub grid: Option<Grid>,
    pub listed: Option<Listed>,
    /// The transforms along it that are not undone, in their order.
    pub spectra: Vec<Spectrum>,
    /// It held a spectrum, of which another program has left what fits no transform.
    pub is_altered: bool,
    /// That spectrum, if it was a step of the present job that cut it. Later steps take the values as they stand.
    pub cut: Option<Spectrum>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// The last transform, while the array has the shape and the order that it gave.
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

/// The name of the scale of axis `number`.
pub fn label(name: Option<&str>, is_spectrum: bool, number: usize) -> String {
    let name = match name {
        None | Some(".") => format!("axis_{number}"),
        Some(name) => name.replace(['/', '\0'], "_"),
    };
    if is_spectrum { format!("freq_{}", name.strip_prefix("axis_").unwrap_or(&name)) } else { name }
}

impl Grid {
    /// From 0 on, the frequencies of a period of these samples, or the samples of these frequencies.
    pub fn reciprocal(&self, period: usize) -> Self {
        let (step, units) = ((period as f64 * self.step).recip(), self.units.as_deref().map(reciprocal));
        Self { start: 0.0, step, units, calendar: None }
    }
}

impl Axis {
    /// What it holds now, unless that is samples.
    pub fn spectrum(&self) -> Option<&Spectrum> {
        self.spectra.last()
    }

    /// The coordinates after the first `depth` transforms. Those of a spectrum are its frequencies times the step.
    pub fn grid_after(&self, depth: usize) -> Option<Grid> {
        self.spectra[..depth].iter().fold(self.grid.clone(), |samples, spectrum| {
            let grid = samples.unwrap_or(Grid { step: 1.0, ..Grid::default() }).reciprocal(spectrum.period());
            Some(Grid { start: spectrum.frequency(0) * grid.step, ..grid })
        })
    }

    /// Forgets all that holds at the present length only.
    fn resize(&mut self) {
        *self = Self { name: self.name.take(), grid: self.grid_after(self.spectra.len()), ..Self::default() };
    }

    fn forward(&mut self, spectrum: Spectrum, old_len: usize) {
        if spectrum.length != old_len {
            self.resize();
        }
        self.spectra.push(spectrum);
    }

    fn inverse(&mut self, given: Spectrum) {
        let Some(undone) = self.spectra.pop() else {
            // Another program's spectrum, whose coordinates are frequencies.
            let grid = self.grid.as_ref().map(|grid| grid.reciprocal(given.period()));
            return *self =
                Self { name: if grid.is_some() { None } else { self.name.take() }, grid, ..Self::default() };
        };
        if (undone.length, undone.period()) != (given.length, given.period()) {
            self.resize();
            self.grid.iter_mut().for_each(|grid| grid.step *= undone.period() as f64 / given.period() as f64);
        }
    }
}

impl Metadata {
    /// Of centred modes behind some other axes. Their coordinates are the modes' numbers.
    pub fn of_modes(leading: usize, modes: &[usize]) -> Self {
        let grid = |len: &usize| Some(Grid { start: 0.0 - (len / 2) as f64, step: 1.0, ..Grid::default() });
        let grids = std::iter::repeat_n(None, leading).chain(modes.iter().map(grid));
        Self { record: None, axes: grids.map(|grid| Axis { grid, ..Axis::default() }).collect() }
    }

    pub fn axis(&self, axis: usize) -> &Axis {
        static UNKNOWN: Axis =
            Axis { name: None, grid: None, listed: None, spectra: Vec::new(), is_altered: false, cut: None };
        self.axes.get(axis).unwrap_or(&UNKNOWN)
    }

    pub fn axis_mut(&mut self, axis: usize) -> &mut Axis {
        self.axes.resize(self.axes.len().max(axis + 1), Axis::default());
        &mut self.axes[axis]
    }

    /// What the axis holds, for a reader that must know.
    pub fn spectrum(&self, axis: usize) -> Result<Option<Spectrum>> {
        match self.axis(axis) {
            Axis { is_altered: true, cut: None, spectra, .. } if spectra.is_empty() => Err(Error::invalid(format!(
                "its vastfft_ attributes record a spectrum that the length or the coordinates of axis {axis} do not fit: \
                 another program has cut, thinned or shuffled it"
            ))
            .with_help(format!("use the spectrum as it was written, or {DROP_RECORD}"))),
            known => Ok(known.spectrum().copied()),
        }
    }

    /// Whether the record rules out that the axis holds a spectrum.
    pub fn records_samples(&self, axis: usize) -> bool {
        self.record.is_some() && self.axis(axis).spectra.is_empty()
    }

    /// Fails unless the axis may hold samples in even steps. What earlier steps have made of it is their affair.
    pub fn require_samples(&self, axis: usize, operation: &str) -> Result<()> {
        match (self.spectrum(axis)?, &self.axis(axis).listed) {
            (Some(spectrum), _) if spectrum.is_from_file() => {
                Err(Error::invalid(format!("{operation} takes samples, and axis {axis} holds {spectrum}"))
                    .with_help(format!("transform it back first, or {DROP_RECORD}")))
            }
            (None, Some(Listed { path, are_uneven: true, .. })) => Err(Error::invalid(format!(
                "{operation} needs even steps, and the coordinates {path} of axis {axis} are uneven"
            ))
            .with_help(format!("interpolate the array onto even steps, or {DROP_RECORD}"))),
            _ => Ok(()),
        }
    }

    /// The axes of the latest transform that this family's inverse would undo, in their order.
    pub fn axes_to_undo(&self, family: Family) -> Option<Vec<usize>> {
        let mut spectra: Vec<_> =
            self.axes.iter().enumerate().filter_map(|(number, axis)| Some((number, axis.spectrum()?))).collect();
        spectra.retain(|(_, spectrum)| {
            let is_dft = |family| matches!(family, Family::Complex | Family::Real);
            let is_akin = discriminant(&spectrum.family) == discriminant(&family);
            spectrum.norm.is_some() && (is_akin || (is_dft(spectrum.family) && is_dft(family)))
        });
        spectra.sort_by_key(|(_, spectrum)| (spectrum.origin, spectrum.family == Family::Real, spectrum.place));
        let mut transforms = spectra.chunk_by(|one, other| one.1.origin == other.1.origin);
        let latest = transforms.rfind(|axes| discriminant(&axes[axes.len() - 1].1.family) == discriminant(&family))?;
        Some(latest.iter().map(|axis| axis.0).collect())
    }

    /// Follows a transform, forward or inverse, of an array of this shape.
    pub fn transform(&mut self, record: Record, shape: &Dims) {
        let origin = match self.axes.iter().filter_map(|axis| Some(axis.spectrum()?.origin)).max() {
            Some(Origin::Job(latest)) => Origin::Job(latest + 1),
            _ => Origin::Job(0),
        };
        for &axis in &record.axes {
            let spectrum = Spectrum { origin, ..record.spectrum(axis).expect("the axis is the record's") };
            let known = self.axis_mut(axis);
            if record.inverse { known.inverse(spectrum) } else { known.forward(spectrum, shape[axis]) }
        }
        self.record = Some(record);
    }

    /// Follows a change of an axis's length that is no transform, after which its samples lie on the changed grid.
    pub fn regrid(&mut self, axis: usize, change: impl FnOnce(&mut Grid)) {
        self.record.take_if(|record| record.axes.contains(&axis));
        let known = self.axis_mut(axis);
        if known.spectra.is_empty() {
            known.resize();
            known.grid.as_mut().map(change);
        } else {
            *known = Axis::default();
        }
    }
}
