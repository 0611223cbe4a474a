//! Where an array's points lie, for a step or a formula that needs numbers: with defaults, and in the units it wants.

use std::f64::consts::TAU;

use super::metadata::{Grid, Metadata};
use crate::error::{Error, Result};
use crate::formula::{AxisValues, Realm, Scope};
use crate::geometry::Dims;
use crate::length::{Length, Unit};

const WITH_SPACING: &str = "with the distance between its values, such as 2um";

/// The axes that `r` and `k` are taken over.
pub enum NormAxes {
    Named(Vec<usize>),
    /// Those of these that are in the right realm.
    Among(Vec<usize>),
}

pub struct Sampling {
    pub shape: Dims,
    pub metadata: Metadata,
    /// The step of the axes that have no scale.
    pub default_step: Option<Length>,
    pub norm_axes: NormAxes,
}

impl Grid {
    /// Of `len` points with the middle one at 0.
    pub fn centred(len: usize, step: Length) -> Self {
        let units = step.has_unit.then(|| "m".to_owned());
        Self { start: 0.0 - (len / 2) as f64 * step.value, step: step.value, units, calendar: None }
    }

    fn units(&self) -> &str {
        self.units.as_deref().unwrap_or_default().trim()
    }

    /// In metres, or for frequencies in their reciprocal. A scale with no units is in metres, as a plain number is.
    fn in_metres(&self, realm: Realm, axis: usize) -> Result<Self> {
        let length = if realm == Realm::Space { self.units() } else { self.units().trim_start_matches("1/") };
        let Some(per_metre) = Length::per_metre(length) else {
            let message = format!("the scale of axis {axis} is in `{}`, which is no known length", self.units());
            return Err(Error::invalid(message).with_remedy("spacing", "L", WITH_SPACING));
        };
        let (start, step, units) = match realm {
            Realm::Space => (self.start / per_metre, self.step / per_metre, "m"),
            Realm::Frequency => (self.start * per_metre, self.step * per_metre, "1/m"),
        };
        Ok(Self { start, step, units: Some(units.to_owned()), calendar: None })
    }

    /// Its points times a factor. If one of them is at 0 they are whole multiples of the step, and so symmetric.
    fn values(&self, factor: f64) -> AxisValues {
        let (step, whole) = (self.step, (self.start / self.step).round());
        let has_zero = (whole * step - self.start).abs() <= 1e-9 * step.abs();
        let (first, origin) = if has_zero { (whole, 0.0) } else { (0.0, self.start) };
        Box::new(move |start, values| {
            let first = first + start as f64;
            for (value, ahead) in values.iter_mut().zip(0..) {
                *value = factor * (origin + (first + f64::from(ahead)) * step);
            }
        })
    }
}

impl Sampling {
    /// Of an array of which nothing else is known.
    pub fn plain(shape: Dims) -> Self {
        let norm_axes = NormAxes::Among((0..shape.len()).collect());
        Self { shape, metadata: Metadata::default(), default_step: None, norm_axes }
    }

    /// The origin and the step of an axis's samples; of one in frequency, those of the samples that it is the spectrum
    /// of. With no scale the middle is at 0, and with no step either that is 1, but metres are refused. So are uneven
    /// coordinates.
    pub fn grid(&self, axis: usize, unit: Unit) -> Result<Grid> {
        let known = self.metadata.axis(axis);
        if let Some(listed) = known.listed.as_ref().filter(|listed| listed.are_uneven) {
            return Err(Error::invalid(format!("the coordinates {} of axis {axis} are uneven", listed.path))
                .with_remedy("spacing", "L", "to take them as even"));
        }
        let samples = known.spectrum().map_or(self.shape[axis], |spectrum| spectrum.length);
        let own = known.grid_after(known.spectra.len().saturating_sub(1));
        match (own.or(self.default_step.map(|step| Grid::centred(samples, step))), unit) {
            (Some(grid), Unit::AsGiven) => Ok(grid),
            (Some(grid), Unit::Metres) => grid.in_metres(Realm::Space, axis),
            (None, Unit::Metres) if samples > 1 => {
                Err(Error::invalid(format!("axis {axis} has neither a scale nor a spacing, so its length is unknown"))
                    .with_remedy("spacing", "L", WITH_SPACING))
            }
            (None, _) => Ok(Grid::centred(samples, Length { value: 1.0, has_unit: false })),
        }
    }

    /// The frequencies of an axis that holds a part of a spectrum, which no transform undoes.
    fn band(&self, axis: usize) -> Option<&Grid> {
        let known = self.metadata.axis(axis);
        let is_band = known.spectra.is_empty() && known.name.as_deref()?.starts_with("freq_");
        if is_band { known.grid.as_ref() } else { None }
    }

    fn realm(&self, axis: usize) -> Result<Realm> {
        let is_cut = self.metadata.axis(axis).cut.is_some();
        let is_spectrum = is_cut || self.band(axis).is_some() || self.metadata.spectrum(axis)?.is_some();
        Ok(if is_spectrum { Realm::Frequency } else { Realm::Space })
    }

    /// Whether a scale has units that are no length nor its reciprocal, as one of time has.
    fn has_other_units(&self, axis: usize) -> Result<bool> {
        Ok(Length::per_metre(self.grid(axis, Unit::AsGiven)?.units().trim_start_matches("1/")).is_none())
    }
}

impl Scope for Sampling {
    fn values(&self, realm: Realm, axis: usize, unit: Unit) -> Result<AxisValues> {
        if axis >= self.shape.len() {
            return Err(Error::invalid(format!("the array of shape {} has no axis {axis}", self.shape)));
        }
        match (realm, self.realm(axis)?) {
            (Realm::Space, Realm::Frequency) => {
                return Err(Error::invalid(format!("axis {axis} is in frequency, so it has no x{axis}"))
                    .with_help(format!("use its wave number k{axis}, or transform it back first")));
            }
            (Realm::Frequency, Realm::Space) => {
                return Err(Error::invalid(format!("axis {axis} is in space, so it has no k{axis}"))
                    .with_help(format!("use its coordinate x{axis}, or transform it first")));
            }
            _ => {}
        }
        let unit = if self.has_other_units(axis)? { Unit::AsGiven } else { unit };
        match (self.band(axis), self.metadata.axis(axis).spectrum()) {
            (Some(band), _) if unit == Unit::Metres => Ok(band.in_metres(Realm::Frequency, axis)?.values(TAU)),
            (Some(band), _) => Ok(band.values(TAU)),
            (None, None) if realm == Realm::Frequency => {
                Err(Error::invalid(format!("the frequencies that select has left of axis {axis} jump in the middle"))
                    .with_help("multiply before that step, or centre the spectrum with shift"))
            }
            (None, None) => Ok(self.grid(axis, unit)?.values(1.0)),
            (None, Some(&spectrum)) => {
                let step = self.grid(axis, unit)?.reciprocal(spectrum.period()).step;
                Ok(Box::new(move |start, values| {
                    for (value, at) in values.iter_mut().zip(start..) {
                        *value = TAU * (spectrum.frequency(at) * step);
                    }
                }))
            }
        }
    }

    fn norm_axes(&self, realm: Realm, unit: Unit) -> Result<Vec<usize>> {
        let axes = match &self.norm_axes {
            NormAxes::Named(axes) => axes.clone(),
            NormAxes::Among(axes) => {
                let realms = axes.iter().map(|&axis| Ok((axis, self.realm(axis)?))).collect::<Result<Vec<_>>>()?;
                realms.into_iter().filter(|own| own.1 == realm).map(|own| own.0).collect()
            }
        };
        match realm {
            _ if !axes.is_empty() => {}
            Realm::Space => {
                return Err(Error::invalid("r has no axis: each is in frequency, or a batch axis of the job")
                    .with_help("use k, or name the step's axes"));
            }
            Realm::Frequency => {
                return Err(Error::invalid("k has no axis: each is in space, or a batch axis of the job")
                    .with_help("use r, or transform the array first"));
            }
        }
        let mut kinds = Vec::new();
        for &axis in axes.iter().filter(|&&axis| self.shape[axis] > 1) {
            let units = self.grid(axis, Unit::AsGiven)?.units().trim_start_matches("1/").to_owned();
            match Length::per_metre(&units) {
                Some(_) if unit == Unit::Metres => {}
                None if unit == Unit::Metres => drop(self.grid(axis, unit)?),
                _ if units.is_empty() => {}
                per_metre => kinds.push((per_metre.ok_or(units.clone()), units, axis)),
            }
        }
        if let Some([first, second]) = kinds.windows(2).find(|pair| pair[0].0 != pair[1].0) {
            let (one, other) = (format!("{} is in `{}`", first.2, first.1), format!("{} in `{}`", second.2, second.1));
            return Err(Error::invalid(format!(
                "the scale of axis {one} and that of axis {other}, so they have no norm"
            ))
            .with_help("name the step's axes, or write a length with a unit, which turns lengths into metres"));
        }
        Ok(axes)
    }
}
