//! Boxes in any memory layout, against values that are a known function of the index. What other programs write is
//! tested through the command, in tests/test_files.py.

mod reading;
mod writing;

use std::path::Path;

use fastrand::Rng;

use super::{ArrayName, Source};
use crate::geometry::{Dims, Domain, Region, View};
use crate::memory::{Block, Pool};

fn name(path: &Path) -> ArrayName {
    ArrayName::File { path: path.to_owned(), dataset: None }
}

/// A small integer, which every type holds, for each part of each cell.
fn truth(global: &[usize], part: usize) -> f64 {
    (global.iter().fold(part * 5 + 1, |mixed, at| (mixed * 31 + at) % 1_000_003) % 127) as f64
}

fn random_shape(rng: &mut Rng) -> Dims {
    let ndim = rng.usize(1..=4);
    (0..ndim).map(|_| rng.usize(1..=[100_000, 500, 60, 20][ndim - 1])).collect()
}

fn random_box(rng: &mut Rng, shape: &Dims) -> Region {
    (0..shape.len()).fold(Region::whole(shape), |region, axis| {
        let start = rng.usize(..shape[axis]);
        if rng.bool() { region } else { region.with(axis, start..rng.usize(start..shape[axis]) + 1) }
    })
}

/// The box with its axes nested in any order, and perhaps with gaps.
fn random_view(rng: &mut Rng, region: &Region, domain: Domain) -> View {
    let (mut order, mut padded): (Dims, _) = ((0..region.ndim()).collect(), *region);
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    if rng.bool() {
        padded.shape.iter_mut().for_each(|len| *len += rng.usize(..3));
    }
    View { region: *region, ..View::packed_in_order(&padded, domain, &order) }
}

/// The reals of a view that holds the truth in `parts` parts of each value, with `gap` between its rows.
fn true_reals(view: &View, parts: usize, gap: f64) -> Vec<f64> {
    let (mut reals, axis, width) = (vec![gap; view.span()], view.dense_axis(), view.domain.width());
    Block::new(&mut reals, *view).for_each_row_mut(|global, row| {
        for (at, real) in row.iter_mut().enumerate() {
            let (cell, part) = (global.with(axis, global[axis] + at / width), at % width);
            *real = if part < parts { truth(&cell, part) } else { 0.0 };
        }
    });
    reals
}

/// Reading must give the truth, and leave the gaps alone.
fn assert_reads_truth(source: &Source, view: &View, pool: &Pool) {
    let expected = true_reals(view, source.dtype().domain().width(), -1.0);
    let (mut doubles, mut singles) = (vec![-1.0f64; view.span()], vec![-1.0f32; view.span()]);
    source.read(&mut Block::new(&mut doubles, *view), pool).unwrap();
    source.read(&mut Block::new(&mut singles, *view), pool).unwrap();
    assert!(doubles == expected, "{view:?} of {} in double precision", source.shape());
    assert!(singles.into_iter().map(f64::from).eq(expected), "{view:?} of {} in single precision", source.shape());
}
