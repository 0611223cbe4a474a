//! The geometry of a box within a flat file.

use crate::geometry::{Dims, Region, Tiling, View};

/// A tile that is transposed on its way has this many values along the dense axis of the other side.
const BREADTH: usize = 32;

/// The box with one entry for each of its runs, and the values in a run. `file`'s strides count values.
fn runs(file: &View, region: &Region) -> (Region, usize) {
    let (mut starts, mut len) = (*region, 1);
    for &axis in file.order.iter().rev() {
        len *= region.shape[axis];
        starts.shape[axis] = 1;
        if region.shape[axis] < file.region.shape[axis] {
            break;
        }
    }
    (starts, len)
}

/// The values in each unbroken run of the file that `region` covers.
pub fn run_len(file: &View, region: &Region) -> usize {
    runs(file, region).1
}

/// Visits those runs in the file's order, each with the place of its first value and its length.
pub fn for_each_run<E>(
    file: &View,
    region: &Region,
    mut visit: impl FnMut(usize, usize) -> Result<(), E>,
) -> Result<(), E> {
    if region.is_empty() {
        return Ok(());
    }
    let ((starts, len), first) = (runs(file, region), file.offset(&region.start));
    let mut status = Ok(());
    View { region: starts, ..*file }.for_each_line(file.dense_axis(), |_, offset| {
        if status.is_ok() {
            status = visit(first + offset, len);
        }
    });
    status
}

/// Tiles of whole chunks that cover `region`, of about `values` values. Their runs in a file of `order` are as long
/// as they can be while each also fills cache lines along `across`, the dense axis in memory.
pub fn tiles(region: &Region, chunk_shape: &Dims, order: &Dims, across: usize, values: usize) -> Tiling {
    let mut cover = *region;
    for axis in 0..region.ndim() {
        let (range, step) = (region.range(axis), chunk_shape[axis]);
        cover = cover.with(axis, range.start / step * step..range.end.next_multiple_of(step));
    }
    let chunks = (values / chunk_shape.product()).max(1);
    let breadth = (cover.shape[across].min(BREADTH) / chunk_shape[across]).clamp(1, chunks);
    let (mut tile, mut left) = (*chunk_shape, chunks / breadth);
    for &axis in order.iter().rev() {
        if axis == across {
            left *= breadth;
        }
        let count = (cover.shape[axis] / chunk_shape[axis]).clamp(1, left);
        tile[axis] *= count;
        left /= count;
    }
    Tiling::new(&cover, &tile)
}

/// The axes of C order, from outermost to innermost.
pub fn c_order(ndim: usize) -> Dims {
    (0..ndim).collect()
}
