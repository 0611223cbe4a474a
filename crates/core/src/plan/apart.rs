//! The passes of a transform in one process, from one array to another whose strides are not ours to choose.

use super::{Distribution, Link, Sizes, Stage, fusion};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::program::{LineOp, Norm, Op, Transform};

/// The part of the input that the transform reads, and its lines, which then need not crop.
fn cropped_lines(
    shape: &Dims,
    domain: Domain,
    transform: &Transform,
    orthogonalize: bool,
) -> Result<(Dims, Vec<(usize, LineOp)>)> {
    let lengths = transform.axes_and_lengths(shape)?.into_iter().map(|(_, length)| length).collect();
    let transform = Transform { lengths: Some(lengths), ..transform.clone() };
    let scaled = transform.lines(shape, domain, false)?;
    let read = scaled
        .iter()
        .fold(*shape, |read, (axis, line)| read.with(*axis, read[*axis].min(line.core.logical_lengths(line.length).0)));
    let norm = if orthogonalize { Norm::Ortho } else { Norm::Backward };
    let mut lines = Transform { norm, ..transform }.lines(&read, domain, false)?;
    lines.iter_mut().zip(scaled).for_each(|(line, scaled)| line.1.scale = scaled.1.scale);
    Ok((read, lines))
}

/// The first pass reads the input and writes the result, in which the others work. As in SciPy, `orthogonalize`
/// weighs the ends of a DCT or DST whatever the norm.
///
/// Complex values do not fit in a real result, so they wait in a third array until the last pass.
/// Each layout has the strides of the array that it lies in, taking the input to be in C order.
pub fn passes_apart(
    shape: &Dims,
    domain: Domain,
    precision: Precision,
    transform: &Transform,
    orthogonalize: bool,
    threads: usize,
) -> Result<Vec<Stage>> {
    let (shape, lines) = cropped_lines(shape, domain, transform, orthogonalize)?;
    let sizes = Sizes::new(&crate::machine::Machine::new(1, threads), precision);
    let mut states = vec![(shape, domain)];
    for (axis, line) in &lines {
        states.push((states[states.len() - 1].0.with(*axis, line.output.len), line.output.domain));
    }
    let (last, ndim) = (lines.len(), shape.len());
    let dense = (0..ndim).rfind(|&axis| shape[axis].max(states[last].0[axis]) > 1).unwrap_or(ndim - 1);
    let order: Dims = (0..ndim).filter(|&axis| axis != dense).chain([dense]).collect();
    let home = |state: usize| match state {
        0 => 0,
        _ if states[state].1 == states[last].1 => last,
        _ => last - 1,
    };
    let layout = |state: usize| {
        let ((shape, domain), whole) = (states[state], Region::whole(&states[home(state)].0));
        let strides = View::packed_in_order(&whole, domain, &order).strides;
        Distribution { shape, domain, splits: Vec::new(), strides, order }
    };
    let mut stages: Vec<Stage> = Vec::new();
    for (state, (axis, line)) in lines.into_iter().enumerate() {
        let link = Link { op: Op::Line(axis, line), to_buffer: false };
        let stage = Stage::local(layout(state), layout(state + 1), vec![link]);
        let same_array = stages.last().filter(|_| home(state) == home(state + 1));
        match same_array.and_then(|earlier| fusion::joined(earlier, &stage, &sizes)) {
            Some(both) => *stages.last_mut().expect("it was joined") = both,
            None => stages.push(stage),
        }
    }
    stages.iter_mut().for_each(|stage| stage.cut(&sizes));
    Ok(stages)
}
