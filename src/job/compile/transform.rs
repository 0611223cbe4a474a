//! The eight transforms as steps. An inverse takes its defaults, axis by axis, from the transforms that it undoes.

use std::mem::discriminant;

use super::CompiledJob;
use crate::error::{Error, Result};
use crate::job::TransformOptions;
use crate::program::{Family, Op, Transform, resolve_axes};
use crate::store::{DROP_RECORD, Order, Record, Spectrum, command_of};

/// A DCT's or DST's `family` carries the default type.
pub fn add(compiled: &mut CompiledJob, family: Family, inverse: bool, options: &TransformOptions) -> Result<()> {
    if options.kind.is_some() && matches!(family, Family::Complex | Family::Real) {
        return Err(Error::invalid("only a DCT or a DST has a type"));
    }
    let (shape, domain) = (compiled.array.shape(), compiled.array.domain());
    if inverse && options.axes.is_none() {
        // An axis that another program has altered would drop out of the default unnoticed.
        (0..shape.len()).try_for_each(|axis| compiled.metadata.spectrum(axis).map(drop))?;
    }
    let count = options.shape.as_ref().map(Vec::len);
    // Lengths of another count name the last axes, as they do with no record.
    let lent = compiled.metadata.axes_to_undo(family).filter(|axes| count.is_none_or(|count| count == axes.len()));
    let is_cut = (0..shape.len()).any(|axis| compiled.metadata.axis(axis).cut.is_some());
    let axes = match lent {
        _ if inverse && options.axes.is_none() && is_cut => axes_of_cut_spectrum(compiled)?,
        Some(axes) if inverse && options.axes.is_none() => axes,
        _ => resolve_axes(options.axes.as_deref(), count, shape.len())?,
    };
    let mut undone = vec![None; shape.len()];
    let half = axes[axes.len() - 1];
    if inverse {
        for &axis in &axes {
            let along = if family == Family::Real && axis != half { Family::Complex } else { family };
            undone[axis] = spectrum_to_undo(compiled, axis, along, options)?;
        }
    }
    // Only the half axis has a length that its spectrum's does not tell.
    let recorded_lengths = undone[half]
        .filter(|spectrum| spectrum.family == Family::Real)
        .map(|spectrum| axes.iter().map(|&axis| if axis == half { spectrum.length } else { shape[axis] }).collect());
    let whole = Transform {
        axes: Some(axes.iter().map(|&axis| axis as isize).collect()),
        lengths: options.shape.clone().or(recorded_lengths),
        ..Transform::new(family, inverse)
    };
    let along = |axis: usize| settled(whole.clone(), options, undone[axis]);

    // Starting on the axis where the last step ended lets the two be fused. `irfft` ends on its half axis.
    let last_axis = compiled.array.program.lines().next_back().map(|line| line.0);
    let follows = last_axis == axes.iter().min().map(|&axis| compiled.array.axes[axis]);
    let ascending = follows || (family == Family::Real && inverse);
    let first = along(axes[0]);
    for (place, (axis, line)) in first.lines(&shape, domain, ascending)?.into_iter().enumerate() {
        let own = along(axis);
        compiled
            .array
            .line(axis, if own == first { line } else { own.lines(&shape, domain, ascending)?.remove(place).1 })?;
    }
    compiled.metadata.transform(Record::of(&first, &shape)?, &shape);
    Ok(())
}

/// Those that hold a spectrum or a part of one, with a half axis last.
fn axes_of_cut_spectrum(compiled: &CompiledJob) -> Result<Vec<usize>> {
    let held = |axis: usize| {
        let known = compiled.metadata.axis(axis);
        Some((axis, known.spectrum().copied().or(known.cut)?))
    };
    let mut held: Vec<_> = (0..compiled.array.shape().len()).filter_map(held).collect();
    if held.iter().any(|(_, spectrum)| spectrum.origin != held[0].1.origin) {
        return Err(
            Error::invalid("select has cut a spectrum of several transforms").with_help("name this step's axes")
        );
    }
    held.sort_by_key(|(_, spectrum)| spectrum.place);
    Ok(held.into_iter().map(|(axis, _)| axis).collect())
}

/// A part of a spectrum, taken as a whole one of its length with the same norm, and centred if that was.
fn as_whole(cut: Spectrum, len: usize) -> Spectrum {
    let length = match cut.family {
        _ if len == cut.len() => cut.length,
        Family::Real => 2 * (len - 1),
        _ => len,
    };
    Spectrum { length, order: if cut.is_centred() { Order::centred(len) } else { Order::default() }, ..cut }
}

/// The transform with the type, norm and shift of one axis: as given, or else as its spectrum was made.
fn settled(transform: Transform, given: &TransformOptions, undone: Option<Spectrum>) -> Transform {
    let made_by = undone.filter(|spectrum| spectrum.norm.is_some()).map(|spectrum| spectrum.family);
    let family = match (transform.family, made_by) {
        (_, Some(Family::Cosine(kind))) | (Family::Cosine(kind), _) => Family::Cosine(given.kind.unwrap_or(kind)),
        (_, Some(Family::Sine(kind))) | (Family::Sine(kind), _) => Family::Sine(given.kind.unwrap_or(kind)),
        (other, _) => other,
    };
    let norm = given.norm.or(undone.and_then(|spectrum| spectrum.norm)).unwrap_or_default();
    let shift = given.shift.unwrap_or(undone.is_some_and(|spectrum| spectrum.is_centred()));
    Transform { family, norm, shift, ..transform }
}

/// The axis's spectrum, if it is of this family. One in an order that no transform takes is read in the plain one.
fn spectrum_to_undo(
    compiled: &mut CompiledJob,
    axis: usize,
    family: Family,
    given: &TransformOptions,
) -> Result<Option<Spectrum>> {
    let cut = compiled.metadata.axis(axis).cut.map(|cut| as_whole(cut, compiled.array.shape()[axis]));
    let Some(spectrum) = compiled.metadata.spectrum(axis)?.or(cut) else { return Ok(None) };
    if discriminant(&spectrum.family) != discriminant(&family) {
        if spectrum.is_from_file() && spectrum.norm.is_some() {
            return Err(Error::invalid(format!("axis {axis} holds {spectrum}, which this transform does not undo"))
                .with_help(format!("use i{}, or {DROP_RECORD}", command_of(spectrum.family))));
        }
        return Ok(None);
    }
    let is_overridden = given.shift.is_some() && family == Family::Complex;
    if is_overridden || spectrum.is_centred() || spectrum.order == Order::default() {
        return Ok(Some(spectrum));
    }
    let stored = compiled.array.axes[axis];
    if !compiled.array.program.ops.iter().all(|op| matches!(op, Op::Line(other, _) if *other != stored)) {
        return Err(Error::invalid(format!("the frequencies of axis {axis} have been reversed or rolled"))
            .with_help("put them back in order, or make this step the first"));
    }
    compiled.array.source.reorder(stored, spectrum.order, Order::default());
    Ok(Some(Spectrum { order: Order::default(), ..spectrum }))
}
