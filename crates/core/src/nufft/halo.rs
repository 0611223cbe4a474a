//! The rows past a slab's end. They stand for the first rows of the next slabs, around the period.
//!
//! ```text
//! rank 0  |  its rows  | halo |
//! rank 1               |rows| halo |          A thin slab lets a halo reach several ranks.
//! rank 2                    |  its rows  | halo: rank 0's first rows |
//! ```

use super::Design;
use crate::geometry::{Dims, Domain, Region, View};
use crate::machine::Machine;
use crate::memory::{Block, Real, Strided};
use crate::plan::Reshape;

/// A rank's own rows and its halo. Here the grid is a matrix of reals, with the gaps in its rows.
fn boxes(design: &Design, rank: usize) -> [Region; 2] {
    let (rows, grid) = (design.rows(rank), Region::whole(&shape(design)));
    let halo = if rows.is_empty() { 0..0 } else { rows.end..rows.end + design.stencil.width - 1 };
    [grid.with(0, rows), grid.with(0, halo)]
}

fn shape(design: &Design) -> Dims {
    Dims::new(&[design.stencil.shape[0], design.strides()[0]])
}

/// From the slabs to the halos.
pub fn reshape(design: &Design, rank: usize) -> Reshape {
    let (own, halo) = (|rank| boxes(design, rank)[0], |rank| boxes(design, rank)[1]);
    let machine = Machine::new(design.ranks, design.threads);
    Reshape::new(&shape(design), (Domain::Real, design.stencil.precision), &own, &halo, rank, &machine)
}

/// Where the rank's own rows and its halo lie in its slab.
pub fn parts<'a, T: Real>(design: &Design, rank: usize, slab: &'a mut [T]) -> [Strided<'a, T>; 2] {
    let [own, halo] = boxes(design, rank).map(|region| View::packed(&region, Domain::Real));
    let (first, rest) = slab.split_at_mut(own.span());
    [Block::new(first, own).strided(), Block::new(rest, halo).strided()]
}
