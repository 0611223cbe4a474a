//! Reading an array with some axes rolled or reversed.

use super::array::TILE_VALUES;
use crate::error::Result;
use crate::geometry::{Dims, Region, Tiling, View};
use crate::memory::{Block, Real};
use crate::store::describe::spectrum::Order;

/// Fills the block so that its entry `at` along each axis is the stored one at `places[axis].index(at)`.
pub fn fill<T: Real>(
    block: &mut Block<'_, T>,
    shape: &Dims,
    places: &[Order],
    read: impl Fn(&mut Block<'_, T>) -> Result<()>,
) -> Result<()> {
    let View { region, domain, order, .. } = *block.view();
    let (dense, width) = (block.view().dense_axis(), domain.width());
    let stored_at = |global: &Dims| -> Dims {
        (0..shape.len()).map(|axis| places[axis].index(global[axis], shape[axis])).collect()
    };
    // The stored index wraps round once along an axis. Between those seams, a box is stored as a box.
    let mut boxes = vec![region];
    for (axis, place) in places.iter().enumerate() {
        let seam = if place.is_reversed { place.first + 1 } else { shape[axis] - place.first };
        let halves = [0..seam, seam..shape[axis]].map(|half| region.with(axis, half));
        boxes = boxes.iter().flat_map(|part| halves.map(|half| half.intersection(part))).collect();
        boxes.retain(|part| !part.is_empty());
    }
    let mut reals = vec![T::zero(); region.count().min(TILE_VALUES) * width];
    for tile in boxes.iter().flat_map(|part| Tiling::in_order(part, &order, TILE_VALUES).tiles()) {
        let lowest = |axis: usize| tile.start[axis] + if places[axis].is_reversed { tile.shape[axis] - 1 } else { 0 };
        let stored = Region { start: stored_at(&(0..shape.len()).map(lowest).collect()), shape: tile.shape };
        let view = View::packed_in_order(&stored, domain, &order);
        read(&mut Block::new(&mut reals, view))?;
        block.part(&tile).for_each_row_mut(|global, row| {
            let first = view.offset(&stored_at(global));
            for (step, value) in (0..).step_by(width).zip(row.chunks_exact_mut(width)) {
                let offset = if places[dense].is_reversed { first - step } else { first + step };
                value.copy_from_slice(&reals[offset..][..width]);
            }
        });
    }
    Ok(())
}
