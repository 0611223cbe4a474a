//! The eight transforms as steps. An inverse takes its defaults from the transform that it undoes.

use super::CompiledJob;
use crate::error::Result;
use crate::geometry::Dims;
use crate::job::TransformOptions;
use crate::program::{Family, Norm, Transform};
use crate::store::Record;

const NORMS: [(Norm, &str); 3] = [(Norm::Backward, "backward"), (Norm::Ortho, "ortho"), (Norm::Forward, "forward")];

fn forward_name(family: Family) -> &'static str {
    match family {
        Family::Complex => "fft",
        Family::Real => "rfft",
        Family::Cosine(_) => "dct",
        Family::Sine(_) => "dst",
    }
}

/// A DCT's or DST's `family` carries the default type.
pub fn add(compiled: &mut CompiledJob, family: Family, inverse: bool, options: &TransformOptions) -> Result<()> {
    let (name, shape) = (forward_name(family), compiled.array.shape());
    let fits = |record: &Record| record.transform == name && record.axes.iter().all(|&axis| axis < shape.len());
    let undone = compiled.forwards.iter().rposition(fits).filter(|_| inverse);
    let transform = resolve(family, inverse, options, undone.map(|place| &compiled.forwards[place]), &shape)?;
    let (axes, lengths): (Vec<usize>, Vec<usize>) = transform.axes_and_lengths(&shape)?.into_iter().unzip();

    // Starting on the axis where the last step ended lets the two be fused. `irfft` ends on its half axis.
    let follows = compiled.array.program.lines().last().is_some_and(|line| axes.iter().min() == Some(&line.0));
    let ascending = follows || (family == Family::Real && inverse);
    for (axis, line) in transform.lines(&shape, compiled.array.domain(), ascending)? {
        compiled.array.line(axis, line)?;
    }

    let record = Record {
        transform: format!("{}{name}", if inverse { "i" } else { "" }),
        axes,
        lengths,
        norm: NORMS.iter().find(|norm| norm.0 == transform.norm).map_or("", |norm| norm.1).to_owned(),
        shift: transform.shift,
        kind: if let Family::Cosine(kind) | Family::Sine(kind) = transform.family { Some(kind) } else { None },
    };
    match undone {
        // Axes that this inverse leaves alone wait for another.
        Some(place) => {
            let forward = &mut compiled.forwards[place];
            let pairs = forward.axes.iter().copied().zip(forward.lengths.iter().copied());
            (forward.axes, forward.lengths) = pairs.filter(|pair| !record.axes.contains(&pair.0)).unzip();
            compiled.forwards.retain(|forward| !forward.axes.is_empty());
        }
        None if !inverse => compiled.forwards.push(record.clone()),
        None => {}
    }
    compiled.metadata = compiled.metadata.after(record);
    Ok(())
}

fn resolve(
    family: Family,
    inverse: bool,
    given: &TransformOptions,
    undone: Option<&Record>,
    shape: &Dims,
) -> Result<Transform> {
    let kind = |default: u8| given.kind.or(undone.and_then(|record| record.kind)).unwrap_or(default);
    let family = match family {
        Family::Cosine(default) => Family::Cosine(kind(default)),
        Family::Sine(default) => Family::Sine(kind(default)),
        _ if given.kind.is_some() => return Err(crate::Error::invalid("only a DCT or a DST has a type")),
        other => other,
    };
    // Lengths of another count name the last axes, as they do with no record.
    let lends_axes = |record: &&Record| given.shape.as_ref().is_none_or(|lengths| lengths.len() == record.axes.len());
    let recorded_axes = undone.filter(lends_axes).map(|record| record.axes.iter().map(|&axis| axis as isize).collect());
    let recorded_norm = undone.and_then(|record| NORMS.iter().find(|norm| norm.1 == record.norm)).map(|norm| norm.0);
    let mut transform = Transform {
        family,
        inverse,
        axes: given.axes.clone().or(recorded_axes),
        lengths: given.shape.clone(),
        norm: given.norm.or(recorded_norm).unwrap_or_default(),
        shift: given.shift.or(undone.map(|record| record.shift)).unwrap_or(false),
    };
    // Only the half axis has a length that its spectrum's does not tell.
    if let Some(record) = undone.filter(|_| family == Family::Real && given.shape.is_none()) {
        let axes = crate::program::resolve_axes(transform.axes.as_deref(), None, shape.len())?;
        let half = record.axes.last().zip(record.lengths.last());
        if let Some((&half, &length)) =
            half.filter(|&(half, length)| axes.last() == Some(half) && length / 2 + 1 == shape[*half])
        {
            transform.lengths =
                Some(axes.iter().map(|&axis| if axis == half { length } else { shape[axis] }).collect());
        }
    }
    Ok(transform)
}
