//! Reading a selection. Boxes around its values are staged, and the values gathered from them as they are stored.

use super::array::{Access, StoredArray, TILE_BYTES, TILE_VALUES, Workspace, deliver};
use super::decoding::Decoding;
use super::flat::LONGEST_GAP_READ;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Region, Tiling, View};
use crate::memory::{Block, Real};
use crate::store::describe::selection::Selection;

/// A selection of under this share of a flat array is small: it can afford a call for each run, and so reads no more
/// than `MOST_WASTE` times its own bytes. Gaps of a few cache lines are read all the same.
const SMALL_SHARE: f64 = 0.02;
const MOST_WASTE: f64 = 2.5;
const NEGLIGIBLE_GAP: usize = 256;

/// What one staged box takes of a stored axis.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stretch {
    /// One picked entry.
    Single,
    /// From the first picked entry to the last.
    Span,
    Whole,
}

impl StoredArray {
    /// As [`fill`](Self::fill), for a box of the selection.
    pub fn fill_selected<T: Real>(
        &self,
        decoding: &Decoding,
        selection: &Selection,
        block: &mut Block<'_, T>,
    ) -> Result<()> {
        let (region, order, bytes) = (*block.region(), self.order(), decoding.element.bytes);
        let stretches = self.stretches(selection, &region);
        let is_single = |axis: usize| selection.sources[axis].is_some_and(|axis| stretches[axis] == Stretch::Single);
        let cell_shape = (0..region.ndim()).map(|axis| if is_single(axis) { 1 } else { region.shape[axis] }).collect();
        let (tile_values, natural) = (TILE_VALUES.min(TILE_BYTES / bytes), (0..region.ndim()).collect());

        let mut workspace = self.borrow_workspace(&selection.hull(&region).start)?;
        workspace.gathered.make_room(TILE_BYTES)?;
        for cell in Tiling::new(&region, &cell_shape).tiles() {
            let whole_axes = (0..order.len()).filter(|&axis| stretches[axis] == Stretch::Whole);
            let hull = whole_axes.fold(selection.hull(&cell), |hull, axis| hull.with(axis, 0..self.shape[axis]));
            for staged in self.fetches(&hull, order[order.len() - 1]) {
                let Some(wanted) = selection.within(&staged, &cell) else { continue };
                self.stage(&staged, &mut workspace)?;
                let layout = View::packed_in_order(&staged, Domain::Real, &order);
                let Workspace { stored, gathered, values, .. } = &mut *workspace;
                for tile in Tiling::of_size(&wanted, tile_values).tiles() {
                    gather(selection, &tile, &layout, bytes, stored, gathered);
                    deliver(decoding, gathered, &tile, &natural, values, block);
                }
            }
        }
        Ok(())
    }

    /// For each stored axis, so that neither long gaps are read nor short runs one by one.
    fn stretches(&self, selection: &Selection, region: &Region) -> Vec<Stretch> {
        let (order, hull) = (self.order(), selection.hull(region));
        let strides = View::packed_in_order(&Region::whole(&self.shape), Domain::Real, &order).strides;
        let selected: f64 = selection.picks.iter().map(|pick| pick.count as f64).product();
        let most_waste = if selected < SMALL_SHARE * self.shape.product() as f64 { MOST_WASTE } else { f64::INFINITY };
        let mut stretches = vec![Stretch::Span; order.len()];
        // While the inner axes are whole, a flat array's box is one run, with this many values for each picked one.
        let (mut is_run, mut waste) = (true, 1.0);
        for &axis in order.iter().rev() {
            let (spacing, span, len) = (selection.picks[axis].spacing(), hull.shape[axis], self.shape[axis]);
            let gap_bytes = |entries: usize| (entries * strides[axis]).saturating_mul(self.decoding.element.bytes);
            let waste_of = |entries: usize| waste * entries as f64 / span.div_ceil(spacing) as f64;
            let is_worth_reading = |gap: usize, entries: usize| {
                let is_cheap = gap_bytes(gap) <= LONGEST_GAP_READ && waste_of(entries) <= most_waste;
                is_run && (gap_bytes(gap) <= NEGLIGIBLE_GAP || is_cheap)
            };
            let skips_chunks = spacing > self.needs.chunk_shape[axis];
            stretches[axis] = match self.storage {
                Access::Flat(_) if spacing > 1 && !is_worth_reading(spacing - 1, span) => Stretch::Single,
                Access::Flat(_) if axis != order[0] && is_worth_reading(len - span, len) => Stretch::Whole,
                Access::Chunks(_) if skips_chunks => Stretch::Single,
                Access::Boxes(_) | Access::Computed(_) if skips_chunks && gap_bytes(spacing - 1) > LONGEST_GAP_READ => {
                    Stretch::Single
                }
                _ => Stretch::Span,
            };
            (is_run, waste) = (stretches[axis] == Stretch::Whole, waste_of(len));
        }
        stretches
    }
}

/// Packs a tile of the selection in C order. `layout` is that of `stored`, and its strides count values of `bytes`.
fn gather(selection: &Selection, tile: &Region, layout: &View, bytes: usize, stored: &[u8], packed: &mut [u8]) {
    fn row_of<const N: usize>(stored: &[u8], first: usize, step: isize, row: &mut [u8]) {
        let stored = stored.as_chunks::<N>().0;
        for (at, value) in row.as_chunks_mut().0.iter_mut().enumerate() {
            *value = stored[first.wrapping_add_signed(at as isize * step)];
        }
    }
    let along = tile.shape.iter().rposition(|&len| len > 1).unwrap_or(0);
    let step = match selection.sources[along] {
        Some(axis) if tile.shape[along] > 1 => selection.picks[axis].step * layout.strides[axis] as isize,
        _ => 1,
    };
    View::packed(tile, Domain::Real).for_each_line(along, |at: &Dims, offset| {
        let (first, row) =
            (layout.offset(&selection.index(at)), &mut packed[offset * bytes..][..tile.shape[along] * bytes]);
        match bytes {
            _ if step == 1 => row.copy_from_slice(&stored[first * bytes..][..row.len()]),
            1 => row_of::<1>(stored, first, step, row),
            2 => row_of::<2>(stored, first, step, row),
            4 => row_of::<4>(stored, first, step, row),
            8 => row_of::<8>(stored, first, step, row),
            16 => row_of::<16>(stored, first, step, row),
            _ => row.chunks_exact_mut(bytes).enumerate().for_each(|(at, value)| {
                value.copy_from_slice(&stored[first.wrapping_add_signed(at as isize * step) * bytes..][..bytes]);
            }),
        }
    });
}
