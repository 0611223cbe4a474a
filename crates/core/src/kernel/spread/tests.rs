use std::f64::consts::TAU;

use super::*;
use crate::geometry::{Domain, Region, View};

/// Calls `visit` with each cell of a point's window, halo included, and the window's exact value there.
fn for_each_cell(stencil: &Stencil, angles: &[f64], mut visit: impl FnMut(&Dims, f64)) {
    let (shape, width) = (stencil.shape, stencil.width);
    for step in 0..width.pow(shape.len() as u32) {
        let (mut cell, mut weight) = (shape, 1.0);
        for (axis, &len) in shape.iter().enumerate() {
            let position = angles[axis] / TAU * len as f64;
            let (first, step) = ((position - width as f64 / 2.0).ceil(), step / width.pow(axis as u32) % width);
            weight *= window::value(width, USUAL_FINENESS, first + step as f64 - position);
            cell[axis] = first.rem_euclid(len as f64) as usize + step;
            cell[axis] %= if axis > 0 { len } else { usize::MAX };
        }
        visit(&cell, weight);
    }
}

fn distance<T: Real>(found: &[T], truth: &[f64]) -> f64 {
    let squares: f64 = found.iter().zip(truth).map(|(&found, truth)| (found.into() - truth).powi(2)).sum();
    (squares / truth.iter().map(|truth| truth * truth).sum::<f64>()).sqrt()
}

fn compare<T: Real>(shape: &[usize], width: usize, lanes: usize, count: usize) {
    if !crate::kernel::tests::is_in_sample(&mut fastrand::Rng::with_seed(
        (count + 100 * width + 10 * lanes + shape.len()) as u64,
    )) {
        return;
    }
    let (mut random, pool) = (fastrand::Rng::with_seed(width as u64), Pool::new(2).unwrap());
    let stencil = Stencil { shape: Dims::new(shape), width, fineness: USUAL_FINENESS, lanes, precision: T::PRECISION };
    let cell = stencil.cell_len();
    // Two in three points crowd into one cell or two.
    let mut angle = |index: usize| (random.f64() - 0.5) * if index.is_multiple_of(3) { 20.0 } else { 1e-3 };
    let angles: Vec<[f64; 3]> = (0..count).map(|index| [0; 3].map(|_| angle(index))).collect();
    let mut slab = View::packed(&Region::whole(&stencil.shape.with(0, shape[0] + width - 1)), Domain::Real);
    slab.strides.iter_mut().for_each(|stride| *stride *= cell);
    let mut noise = |len: usize| -> Vec<T> { (0..len).map(|_| T::nearest(random.f64() - 0.5)).collect() };
    let (values, grid) = (noise(count * cell), noise(slab.region.count() * cell));

    let (mut spread, mut interpolated) = (vec![0.0; grid.len()], vec![0.0; values.len()]);
    for (index, angles) in angles.iter().enumerate() {
        for_each_cell(&stencil, angles, |at, weight| {
            for (in_grid, in_values) in (slab.offset(at)..).zip(index * cell..).take(cell) {
                spread[in_grid] += weight * values[in_values].into();
                interpolated[in_values] += weight * grid[in_grid].into();
            }
        });
    }
    let bound = aliasing(width, USUAL_FINENESS).max(500.0 * T::epsilon().into());
    for isa in Isa::available() {
        let mut spreader = Spreader::<T>::with_isa(&stencil, 0..shape[0], 2, isa).unwrap();
        spreader.set_points(&pool, count, &|index| angles[index].map(turn_of)).unwrap();
        let (mut onto, mut from) = (vec![T::zero(); grid.len()], values.clone());
        // What a call leaves in the buffers must not reach the next.
        spreader.spread(&pool, &vec![T::nan(); values.len()], &mut onto.clone(), &slab.strides);
        spreader.interpolate(&pool, &grid, &slab.strides, &mut from);
        spreader.spread(&pool, &values, &mut onto, &slab.strides);
        let errors = [distance(&onto, &spread), distance(&from, &interpolated)];
        assert!(errors.iter().all(|&error| error < bound), "{stencil:?} on {isa:?}: {errors:?}");
    }
}

#[test]
fn every_width_matches_the_window_on_every_instruction_set() {
    for width in 2..=MAX_WIDTH {
        for shape in [&[45][..], &[33, 40], &[32, 35, 36]] {
            let count = if shape.len() < 3 || width < 6 { 500 } else { 40 };
            [1, 4].into_iter().for_each(|lanes| compare::<f64>(shape, width, lanes, count));
            [1, 8].into_iter().filter(|_| width <= 8).for_each(|lanes| compare::<f32>(shape, width, lanes, count));
        }
    }
}

#[test]
fn many_tiles_and_crowded_tasks_add_up() {
    compare::<f32>(&[70_000], 6, 1, 60_000);
    compare::<f32>(&[300, 420], 5, 8, 60_000);
}

#[test]
fn an_angle_of_any_size_keeps_its_fraction_of_a_turn() {
    for exponent in (-1074..1024).step_by(7) {
        for radians in [1.0, -1.2345678901234567].map(|mantissa| mantissa * 2f64.powi(exponent)) {
            let reduced = turn_of(radians) as i64 as f64 * TAU / 2f64.powi(64);
            let error = (reduced.sin() - radians.sin()).hypot(reduced.cos() - radians.cos());
            assert!(error < 1e-15, "{radians:e}: {error:e}");
        }
    }
}
