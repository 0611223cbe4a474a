//! The rows past a slab's end. They stand for the first rows of the next slabs, around the period.
//!
//! ```text
//! rank 0  |  its rows  | halo |
//! rank 1               |rows| halo |          A thin slab lets a halo reach several ranks.
//! rank 2                    |  its rows  | halo: rank 0's first rows |
//! ```

use std::ops::Range;

use super::Design;
use crate::comm::Comm;
use crate::kernel::spread::add;
use crate::memory::Real;

/// Visits this rank's pairings, a row at a time, in an order that all ranks keep. In each, it is given the rank
/// ahead with a row of its own halo, and the rank behind with a row of its own slab; either may be no reals at all.
fn for_each_pairing(design: &Design, me: usize, mut visit: impl FnMut((usize, Range<usize>), (usize, Range<usize>))) {
    let (len, halo, stride) = (design.stencil.shape[0], design.stencil.width - 1, design.strides()[0]);
    let holders = len.div_ceil(design.rows(0).len());
    // The rows of one rank's halo that stand for another's first rows.
    let shared = |reaching: usize, owner: usize| {
        let first = (design.rows(owner).start + len - design.rows(reaching).end) % len;
        first..halo.min(first + design.rows(owner).len())
    };
    let reals = |row: usize, exists: bool| if exists { row * stride..(row + 1) * stride } else { 0..0 };
    for distance in (1..=holders.min(halo)).filter(|_| me < holders) {
        let (ahead, behind) = ((me + distance) % holders, (me + holders - distance) % holders);
        let (mine, theirs) = (shared(me, ahead), shared(behind, me));
        for row in 0..mine.len().max(theirs.len()) {
            let in_halo = reals(design.rows(me).len() + mine.start + row, row < mine.len());
            visit((ahead, in_halo), (behind, reals(row, row < theirs.len())));
        }
    }
}

/// Collective. Adds each halo to the rows that it stands for. `spare` has room for a row.
pub fn add_to_owners<T: Real>(comm: &Comm, design: &Design, slab: &mut [T], spare: &mut [T]) {
    for_each_pairing(design, comm.rank(), |(ahead, in_halo), (behind, own)| {
        comm.send_receive(ahead, &slab[in_halo], behind, &mut spare[..own.len()]);
        add(&mut slab[own], spare);
    });
}

/// Collective. Copies into each halo the rows that it stands for.
pub fn fill_from_owners<T: Real>(comm: &Comm, design: &Design, slab: &mut [T]) {
    for_each_pairing(design, comm.rank(), |(ahead, in_halo), (behind, own)| {
        let (rows, halo) = slab.split_at_mut(in_halo.start.max(own.end));
        comm.send_receive(behind, &rows[own], ahead, &mut halo[..in_halo.len()]);
    });
}
