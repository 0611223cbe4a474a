//! Filling a block from a file's array, which is stored whole or as its real and its imaginary part.

use crate::error::Result;
use crate::geometry::{Domain, Tiling, View};
use crate::memory::{Block, Real};
use crate::store::decode::array::{StoredArray, TILE_BYTES, TILE_VALUES};
use crate::store::describe::selection::Selection;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Numbers,
    /// Those of 64-bit integers, as doubles.
    Bits,
}

pub fn fill<T: Real>(
    arrays: &[StoredArray],
    selection: Option<&Selection>,
    wanted: Wanted,
    block: &mut Block<'_, T>,
) -> Result<()> {
    let fill = |array: &StoredArray, block: &mut Block<'_, T>| {
        let decoding = if wanted == Wanted::Bits { &array.decoding.verbatim() } else { &array.decoding };
        match selection {
            Some(selection) => array.fill_selected(decoding, selection, block),
            None => array.fill(decoding, block),
        }
    };
    fill(&arrays[0], block)?;
    let Some(imaginary) = arrays.get(1) else { return Ok(()) };
    let mut parts = vec![T::zero(); block.region().count().min(TILE_VALUES)];
    for tile in Tiling::of_size(block.region(), TILE_VALUES).tiles() {
        let view = View::packed_in_order(&tile, Domain::Real, &block.view().order);
        fill(imaginary, &mut Block::new(&mut parts, view))?;
        block.part(&tile).for_each_row_mut(|global, row| {
            row.chunks_exact_mut(2).zip(&parts[view.offset(global)..]).for_each(|(value, part)| value[1] = *part);
        });
    }
    Ok(())
}

/// The most memory that this takes beside the block.
pub fn working_bytes(arrays: &[StoredArray], is_selected: bool, threads: usize) -> usize {
    let imaginary_parts = if arrays.len() == 2 { TILE_BYTES / 2 } else { 0 };
    let gathered = if is_selected { arrays.len() * TILE_BYTES } else { 0 };
    arrays.iter().map(|array| array.working_bytes(threads)).sum::<usize>() + threads * (imaginary_parts + gathered)
}
