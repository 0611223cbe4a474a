//! The `vastfft_` attributes, which tell of the transforms that made an array. The types here are those of the
//! stored format: a later version may add fields, and renames none.

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use crate::error::{Error, Result};
use crate::geometry::{MAX_DIMS, MAX_VALUES};
use crate::program::{Family, Norm};
use crate::store::describe::attribute::{Attribute, AttributeMap};
use crate::store::describe::metadata::{Axis, Grid, Metadata};
use crate::store::describe::spectrum::{Order, Origin, Record, Spectrum, command_of};

const FORMAT: usize = 1;
const NORMS: [(Norm, &str); 3] = [(Norm::Backward, "backward"), (Norm::Ortho, "ortho"), (Norm::Forward, "forward")];
/// The axes as JSON: the scales alone cannot tell where the samples began, nor of earlier transforms.
const COORDINATES: &str = "vastfft_coordinates";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WrittenAxis {
    pub name: Option<String>,
    /// Of the samples.
    grid: Option<WrittenGrid>,
    spectrum: Option<WrittenSpectrum>,
    /// vastfft 0.1 wrote neither of these, and left out the last axes if it knew nothing of them.
    pub len: Option<usize>,
    #[serde(default)]
    pub altered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct WrittenGrid {
    start: f64,
    step: f64,
    units: Option<String>,
    calendar: Option<String>,
}

/// Entry k has the frequency (k + `first`) / (`period` × the grid's step).
#[derive(Clone, Serialize, Deserialize)]
struct WrittenSpectrum {
    period: usize,
    first: f64,
    /// Entries from the middle on stand a period lower, as in `fftfreq`.
    wraps: bool,
    /// The command, its type, its length and its norm. vastfft 0.1 wrote none.
    made: Option<(String, Option<u8>, usize, String)>,
}

fn type_of(family: Family) -> Option<u8> {
    if let Family::Cosine(kind) | Family::Sine(kind) = family { Some(kind) } else { None }
}

/// The family of a forward command, if it can have this type and these lengths.
fn family_of(command: &str, kind: Option<u8>, lengths: &[usize]) -> Option<Family> {
    let kind = kind.unwrap_or(2);
    let families = [Family::Complex, Family::Real, Family::Cosine(kind), Family::Sine(kind)];
    let family = families.into_iter().find(|&family| command_of(family) == command)?;
    let possible = if family == Family::Cosine(1) { 2 } else { 1 }..=MAX_VALUES;
    ((1..=4).contains(&kind) && lengths.iter().all(|length| possible.contains(length))).then_some(family)
}

fn name_of(norm: Norm) -> &'static str {
    NORMS.iter().find(|known| known.0 == norm).expect("each norm has a name").1
}

fn norm_of(name: &str) -> Option<Norm> {
    NORMS.iter().find(|known| known.1 == name).map(|known| known.0)
}

impl WrittenAxis {
    fn of(axis: &Axis, len: usize) -> Self {
        let grid = axis.grid_after(axis.spectra.len().saturating_sub(1));
        let spectrum = axis.spectrum().map(|spectrum @ &Spectrum { family, length, .. }| WrittenSpectrum {
            period: spectrum.period(),
            first: spectrum.frequency(0),
            wraps: family == Family::Complex && !spectrum.is_centred(),
            made: spectrum.norm.map(|norm| (command_of(family).into(), type_of(family), length, name_of(norm).into())),
        });
        Self {
            name: axis.name.clone(),
            grid: grid.map(|Grid { start, step, units, calendar }| WrittenGrid { start, step, units, calendar }),
            altered: axis.is_altered && spectrum.is_none(),
            spectrum,
            len: Some(len),
        }
    }

    pub fn grid(&self) -> Option<Grid> {
        self.grid.clone().map(|WrittenGrid { start, step, units, calendar }| Grid { start, step, units, calendar })
    }

    pub fn holds_spectrum(&self) -> bool {
        self.spectrum.is_some()
    }

    /// Its spectrum, if that is a possible one. Where no command is named, one is guessed that gives `len` entries.
    pub fn spectrum(&self, len: usize) -> Option<Spectrum> {
        let WrittenSpectrum { period, first, wraps, made } = self.spectrum.clone()?;
        let (family, length, norm) = match (made, first) {
            (Some((command, kind, length, norm)), _) => {
                (family_of(&command, kind, &[length])?, length, Some(norm_of(&norm)?))
            }
            _ if !(1..=MAX_VALUES).contains(&period) => return None,
            _ if wraps || first < 0.0 => (Family::Complex, period, None),
            (_, 0.0) if period == 2 * len => (Family::Cosine(2), len, None),
            (_, 0.0) => (Family::Real, period, None),
            (_, 1.0) => (Family::Sine(if period == 2 * len { 2 } else { 1 }), len, None),
            _ => (Family::Cosine(4), len, None),
        };
        let order = if family == Family::Complex && !wraps { Order::centred(length) } else { Order::default() };
        Some(Spectrum { family, length, norm, order, origin: Origin::Earlier, place: 0 })
    }
}

pub fn attributes(metadata: &Metadata, shape: &[usize]) -> AttributeMap {
    let counts = |counts: &[usize]| counts.iter().map(|&count| count as i64).collect::<Vec<_>>().into();
    let mut attributes: Vec<(&str, Attribute)> = vec![("vastfft_format", (FORMAT as i64).into())];
    let axes: Vec<_> = shape.iter().enumerate().map(|(axis, &len)| WrittenAxis::of(metadata.axis(axis), len)).collect();
    if axes.iter().any(|axis| axis.spectrum.is_some() || axis.grid.is_some() || axis.altered) {
        attributes.push((COORDINATES, serde_json::to_string(&axes).expect("axes are plain data").into()));
    }
    if let Some(record) = &metadata.record {
        let command = format!("{}{}", if record.inverse { "i" } else { "" }, command_of(record.family));
        attributes.extend([
            ("vastfft_transform", command.into()),
            ("vastfft_axes", counts(&record.axes)),
            ("vastfft_lengths", counts(&record.lengths)),
            ("vastfft_norm", name_of(record.norm).into()),
            ("vastfft_shift", i64::from(record.shift).into()),
        ]);
        attributes.extend(type_of(record.family).map(|kind| ("vastfft_type", i64::from(kind).into())));
    }
    attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The last transform and the axes as they were written, whether or not they fit the array. None if they are garbled.
pub fn read(array: &dyn Attributes) -> Result<Option<(Option<Record>, Vec<WrittenAxis>)>> {
    if let Some(format) = array.number("vastfft_format")?.filter(|&format| format != FORMAT as f64) {
        return Err(Error::invalid(format!("its vastfft_format is {format}, and this version knows {FORMAT}"))
            .with_help("read it with the vastfft that wrote it, or a later one"));
    }
    let Ok(axes) = serde_json::from_str(array.text(COORDINATES)?.as_deref().unwrap_or("[]")) else { return Ok(None) };
    let Some(command) = array.text("vastfft_transform")? else { return Ok(Some((None, axes))) };
    Ok(read_record(array, &command).map(|record| (Some(record), axes)))
}

fn read_record(array: &dyn Attributes, command: &str) -> Option<Record> {
    let counts = |name| -> Option<Vec<usize>> {
        let count = |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
        array.numbers(name).ok()?.into_iter().map(count).collect()
    };
    let (axes, lengths) = (counts("vastfft_axes")?, counts("vastfft_lengths")?);
    let is_new = |place: usize| axes[place] < MAX_DIMS && !axes[..place].contains(&axes[place]);
    if axes.is_empty() || axes.len() != lengths.len() || !(0..axes.len()).all(is_new) {
        return None;
    }
    let kind = array.number("vastfft_type").ok()?.map(|kind| kind as u8);
    Some(Record {
        family: family_of(command.strip_prefix('i').unwrap_or(command), kind, &lengths)?,
        inverse: command.starts_with('i'),
        norm: norm_of(&array.text("vastfft_norm").ok()??)?,
        shift: array.number("vastfft_shift").ok()?.is_some_and(|shift| shift != 0.0),
        axes,
        lengths,
    })
}
