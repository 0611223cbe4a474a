//! What an array's axes hold now, by the attributes that were written and the coordinates that are found.
//!
//! A program that sorts, cuts or transposes an array carries our attributes along unchanged, and its coordinates
//! with the values. So the coordinates tell which axis is which, and in what order its entries stand.

use super::attributes::Attributes;
use super::record::{self, WrittenAxis};
use super::scale::{Dimension, DimensionScale};
use crate::error::Result;
use crate::program::Family;
use crate::store::describe::metadata::{Axis, Coordinates, Grid, Metadata, label};
use crate::store::describe::spectrum::{Order, Origin, Spectrum};

/// A longer axis has a start and a step, and no scale.
pub const LONGEST_SCALE: usize = 1 << 24;

pub fn metadata(array: &dyn Attributes, mut found: Vec<Dimension>, shape: &[usize]) -> Result<Metadata> {
    if array.has("vastfft_format") == Ok(true) {
        found.iter_mut().flat_map(|dimension| &mut dimension.scale).for_each(DimensionScale::trust);
    }
    let Some((record, mut written)) = record::read(array)? else {
        return Ok(Metadata { record: None, axes: found.into_iter().map(altered).collect() });
    };
    let forward = record.as_ref().filter(|record| !record.inverse);
    if written.iter().all(|axis| axis.len.is_none()) {
        let least = forward.and_then(|record| record.axes.iter().max()).map_or(0, |last| last + 1);
        written.resize(written.len().max(least).max(shape.len()), WrittenAxis::default());
    }
    let recorded = |number: usize| forward.and_then(|record| record.spectrum(number));
    let is_spectrum = |number: usize| written[number].holds_spectrum() || recorded(number).is_some();
    let labels = (0..written.len()).map(|number| label(written[number].name.as_deref(), is_spectrum(number), number));
    let numbers = written_numbers(&found, labels.collect());
    let has_lost_spectrum = (0..written.len()).any(|number| is_spectrum(number) && !numbers.contains(&Some(number)));
    let is_transposed = !numbers.iter().flatten().is_sorted();

    let axis = |((dimension, &number), &len): ((Dimension, &Option<usize>), &usize)| match number {
        None if has_lost_spectrum => altered(dimension),
        None => without_record(dimension, len),
        Some(number) if !is_spectrum(number) => samples(dimension, &written[number], len),
        Some(number) => {
            let mut axis = spectrum(dimension, &written[number], recorded(number), len);
            if is_transposed {
                axis.name.get_or_insert_with(|| label(None, false, number));
            }
            // A slice of a half spectrum lacks the mirror images of its entries.
            if has_lost_spectrum && axis.spectrum().is_some_and(|spectrum| spectrum.family == Family::Real) {
                axis = Axis { is_altered: true, ..Axis::default() };
            }
            axis
        }
    };
    let axes: Vec<Axis> = found.into_iter().zip(&numbers).zip(shape).map(axis).collect();
    let is_as_written = |(&axis, &length): (&usize, &usize)| {
        numbers.get(axis) == Some(&Some(axis))
            && axes[axis].spectrum().copied() == recorded(axis)
            && (forward.is_some() || shape[axis] == length)
    };
    let fits = record.as_ref().is_some_and(|record| record.axes.iter().zip(&record.lengths).all(is_as_written));
    Ok(Metadata { record: if fits { record } else { None }, axes })
}

/// The number that each axis had when it was written: by its scale's name, or else by its place among the others.
fn written_numbers(found: &[Dimension], labels: Vec<String>) -> Vec<Option<usize>> {
    let mut left: Vec<_> = labels.iter().enumerate().collect();
    let mut by_name = |dimension: &Dimension| {
        // A name that was taken had underscores added.
        let name = dimension.axis.name.as_deref()?.trim_end_matches('_');
        Some(left.remove(left.iter().position(|(_, label)| label.trim_end_matches('_') == name)?).0)
    };
    let mut numbers: Vec<_> = found.iter().map(&mut by_name).collect();
    let unnamed: Vec<_> = numbers.iter_mut().filter(|number| number.is_none()).collect();
    if unnamed.len() == left.len() {
        unnamed.into_iter().zip(left).for_each(|(slot, (number, _))| *slot = Some(number));
    }
    numbers
}

fn altered(dimension: Dimension) -> Axis {
    Axis { is_altered: true, ..dimension.into_axis() }
}

fn samples(dimension: Dimension, written: &WrittenAxis, len: usize) -> Axis {
    if written.altered {
        return altered(dimension);
    }
    let mut axis = without_record(dimension, len);
    if len > LONGEST_SCALE && axis.listed.is_none() && written.len.is_none_or(|written| written == len) {
        axis.grid = axis.grid.or(written.grid());
    }
    axis
}

/// A scale with a name like ours and the frequencies of a whole spectrum tells that spectrum's order, at least.
fn without_record(mut dimension: Dimension, len: usize) -> Axis {
    dimension.axis.name.take_if(|name| name.strip_prefix("axis_").is_some_and(|rest| rest.parse::<u8>().is_ok()));
    let name = dimension.axis.name.as_deref().and_then(|name| name.strip_prefix("freq_"));
    let (Some(name), Some(scale), 3..) = (name, &dimension.scale, len) else { return dimension.into_axis() };
    let (order, origin) = (Order::default(), Origin::Earlier);
    let whole = Spectrum { family: Family::Complex, length: len, norm: None, order, origin, place: 0 };
    let fit = [1.0, -1.0].into_iter().filter_map(|step| fit(scale, whole, step)).find(|fit| !fit.0.order.is_reversed);
    let Some((spectrum, step)) = fit else { return dimension.into_axis() };
    let grid = Grid { step, units: scale.text("units"), ..Grid::default() }.reciprocal(len);
    let name = name.parse::<u8>().is_err().then(|| name.to_owned());
    Axis { name, grid: Some(grid), spectra: vec![spectrum], ..Axis::default() }
}

fn spectrum(dimension: Dimension, written: &WrittenAxis, recorded: Option<Spectrum>, len: usize) -> Axis {
    let from_json = written.spectrum(len);
    let Some(spectrum) = recorded.or(from_json).filter(|spectrum| spectrum.len() == len) else {
        return altered(dimension);
    };
    let mut axis =
        Axis { name: written.name.clone(), grid: written.grid(), spectra: vec![spectrum], ..Axis::default() };
    let Some(scale) = &dimension.scale else { return axis };
    let expected = axis.grid_after(1).expect("a spectrum has frequencies").step;
    // Whoever changes the attribute and not the scale has made the two contradict each other.
    let is_edited = from_json.is_some_and(|from_json| from_json.order != spectrum.order);
    match fit(scale, spectrum, expected) {
        Some((found, step)) if !is_edited || found.order == spectrum.order => {
            if step != expected {
                axis.grid =
                    Some(Grid { step, units: scale.text("units"), ..Grid::default() }.reciprocal(found.period()));
            }
            Axis { spectra: vec![found], ..axis }
        }
        // Another program has transformed it back.
        None if dimension.axis.name.is_some() && dimension.axis.name == written.name => dimension.into_axis(),
        _ => altered(dimension),
    }
}

/// The spectrum in the order that a scale's frequencies have, and their step: the expected one, or one of its sign.
fn fit(scale: &DimensionScale, spectrum: Spectrum, expected: f64) -> Option<(Spectrum, f64)> {
    let (len, period) = (spectrum.len(), spectrum.period() as f64);
    let plain = Spectrum { order: Order::default(), ..spectrum };
    let is_whole = spectrum.family == Family::Complex;
    let highest = plain.frequency(if is_whole { len / 2 } else { len - 1 }).abs();
    let first = scale.read(0, 1).ok()?[0];
    let in_order = |step: f64, is_reversed: bool| {
        let first = (first / step - plain.frequency(0)).round().rem_euclid(len as f64) as usize % len;
        let found = Spectrum { order: Order { first, is_reversed }, ..spectrum };
        let slack = 0.01 + scale.rounding(highest * step.abs(), step) / step.abs();
        let is_in_place = |(frequency, at): (&f64, usize)| {
            let off = (frequency / step - found.frequency(at)).abs();
            // The highest frequency of an even length may have either sign.
            off < slack || (is_whole && 2.0 * found.frequency(at).abs() == period && (off - period).abs() < slack)
        };
        scale.all(|start, window| window.iter().zip(start..).all(is_in_place)).ok()?.then_some((found, step))
    };
    let with_step = |step: f64| in_order(step, false).or_else(|| in_order(step, true));
    with_step(expected).or_else(|| {
        let mut largest = 0f64;
        let widen = |_, window: &[f64]| {
            largest = window.iter().fold(largest, |largest, frequency| largest.max(frequency.abs()));
            true
        };
        scale.all(widen).ok()?;
        with_step((largest / highest).copysign(expected))
    })
}
