//! Which axes a job works along, and which are only a batch. An axis keeps its role where steps add or drop others.

use crate::job::Step;
use crate::program::resolve_axes;
use crate::store::{Index, Metadata};

/// For the input and then after each of its `indices` and each step: the axes that some step transforms, in the order
/// in which the steps list them. A job that transforms none has no batch.
pub fn working_axes(indices: &[Index], steps: &[Step], input: &Metadata, ndim: usize) -> Vec<Vec<usize>> {
    // At each point the axes have tags, and a new axis gets a new one.
    let (mut points, mut fresh) = (vec![Vec::from_iter(0..ndim)], ndim..);
    let mut follow = |tags: &[usize], sources: Vec<Option<usize>>| -> Vec<usize> {
        sources.into_iter().filter_map(|source| source.map(|axis| tags[axis]).or_else(|| fresh.next())).collect()
    };
    for (number, index) in indices.iter().enumerate() {
        points.push(follow(&points[number], index.sources(points[number].len())));
    }
    let recorded: Vec<_> = (0..ndim).filter(|&axis| input.axis(axis).spectrum().is_some()).collect();
    let mut working = Vec::new();
    for step in steps {
        let tags = &points[points.len() - 1];
        let own = match undoes_by_default(step) {
            true if !working.is_empty() || !recorded.is_empty() => recorded.clone(),
            _ => axes_of(step, tags.len()).into_iter().map(|axis| tags[axis]).collect(),
        };
        let new: Vec<_> = own.into_iter().filter(|tag| !working.contains(tag)).collect();
        working.extend(new);
        points.push(follow(tags, sources_of(step, tags.len())));
    }
    let axes = |tags: Vec<usize>| match working.is_empty() {
        true => (0..tags.len()).collect(),
        false => working.iter().filter_map(|tag| tags.iter().position(|own| own == tag)).collect(),
    };
    points.into_iter().map(axes).collect()
}

/// Whether it is an inverse that takes its axes from an earlier transform, if there is one.
fn undoes_by_default(step: &Step) -> bool {
    matches!(step, Step::Ifft(it) | Step::Irfft(it) | Step::Idct(it) | Step::Idst(it) if it.axes.is_none())
}

/// The axes that a step transforms. Where it names wrong ones, the step itself will say so.
fn axes_of(step: &Step, ndim: usize) -> Vec<usize> {
    let (axes, count) = match step {
        Step::Fft(options) | Step::Rfft(options) | Step::Dct(options) | Step::Dst(options) => {
            (&options.axes, options.shape.as_ref().map(Vec::len))
        }
        Step::Ifft(options) | Step::Irfft(options) | Step::Idct(options) | Step::Idst(options) => {
            (&options.axes, options.shape.as_ref().map(Vec::len))
        }
        Step::Convolve(options) | Step::Correlate(options) => (&options.axes, None),
        Step::Resample(options) => (&options.axes, Some(options.shape.len())),
        Step::Propagate(_) => (&None, Some(ndim.min(2))),
        Step::Zoom(options) => (&options.axes, Some(options.axis_count())),
        Step::Welch(options) => (&options.axes, Some(1)),
        Step::Power(options) => (&options.axes, None),
        _ => return Vec::new(),
    };
    resolve_axes(axes.as_deref(), count, ndim).unwrap_or_default()
}

/// For each axis after a step, the one that it was before, unless it is new.
fn sources_of(step: &Step, ndim: usize) -> Vec<Option<usize>> {
    let same = (0..ndim).map(Some);
    match step {
        Step::Select(options) => options.index.sources(ndim),
        Step::Propagate(options) if options.distance.is_list => [None].into_iter().chain(same).collect(),
        Step::Welch(options) if options.keep_segments => same.chain([None]).collect(),
        _ => same.collect(),
    }
}
