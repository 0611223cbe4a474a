//! Moving a bundle of lines, one for each lane, between the array and a tile of one column.

use super::column::{Column, gather_dense, scatter_dense};
use super::moves::Moves;
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::Run;
use crate::simd::{MAX_LANES, Pair, Vector, place};

#[derive(Clone, Copy)]
pub struct Bundle<T> {
    /// Where the line of each lane starts. Lanes past `count` repeat the first line, so lanes are written back from the
    /// last to the first.
    pub starts: [*mut T; MAX_LANES],
    pub count: usize,
    /// Reals from slot to slot.
    pub stride: usize,
    /// The lines are neighbours, each in the lane that [`place`] gives it.
    pub is_adjacent: bool,
}

impl<T: Real> Bundle<T> {
    pub fn empty(stride: usize) -> Self {
        Self { starts: [std::ptr::null_mut(); MAX_LANES], count: 0, stride, is_adjacent: false }
    }

    pub fn adjacent<V: Vector>(first: *mut T, stride: usize, domain: Domain) -> Self {
        let start = |lane: usize| first.wrapping_add(place(lane % V::LANES, V::LANES, V::SEGMENT) * domain.width());
        Self { starts: std::array::from_fn(start), count: V::LANES, stride, is_adjacent: true }
    }

    /// Adds `count` lines, `gap` reals apart.
    #[inline]
    pub fn push<V: Vector>(&mut self, first: *mut T, gap: usize, count: usize) {
        if count == V::LANES {
            (0..V::LANES).for_each(|lane| self.starts[lane] = first.wrapping_add(lane * gap));
        } else {
            if self.count == 0 {
                self.starts.fill(first);
            }
            (0..count).for_each(|line| self.starts[self.count + line] = first.wrapping_add(line * gap));
        }
        self.count += count;
    }

    /// Whether a run is moved in squares, each of which holds a vector from every line.
    #[inline]
    fn is_dense(&self, moves: &Moves, run: &Run, lanes: usize) -> bool {
        self.stride == moves.side.domain.width() && moves.side.interleave.is_none() && run.len * self.stride >= lanes
    }

    /// Fills the tile with the logical input.
    ///
    /// # Safety
    /// Here and below: the processor has `V`, the lines have the side's slots, and the tile has its logical values.
    #[inline]
    pub unsafe fn gather<V: Vector<Scalar = T>>(&self, moves: &Moves, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            moves.gaps.iter().for_each(|gap| tile.clear(gap.start, gap.len()));
            for run in &moves.copies {
                if self.is_adjacent {
                    self.gather_adjacent(moves, run, tile);
                } else if self.is_dense(moves, run, V::LANES) {
                    gather_dense(&(self.starts, self.stride), run, tile);
                } else {
                    self.gather_apart(moves, run, tile);
                }
            }
            moves.additions.iter().for_each(|run| self.add_to_tile(moves, run, tile));
        }
    }

    /// Stores the logical output, but not the zeros of the gaps.
    #[inline]
    pub unsafe fn scatter<V: Vector<Scalar = T>>(&self, moves: &Moves, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            for run in &moves.copies {
                if self.is_adjacent {
                    self.scatter_adjacent(moves, run, tile);
                } else if self.is_dense(moves, run, V::LANES) {
                    scatter_dense(&(self.starts, self.stride), run, tile);
                } else {
                    self.scatter_apart(moves, run, tile);
                }
            }
            moves.additions.iter().for_each(|run| self.add_to_lines(moves, run, tile));
        }
    }

    #[inline]
    pub unsafe fn clear_gaps(&self, moves: &Moves) {
        if moves.gaps.is_empty() {
            return;
        }
        let (lines, reals) = if self.is_adjacent { (1, self.count) } else { (self.count, 1) };
        let (side, reals) = (&moves.side, reals * moves.side.domain.width());
        for (gap, start) in moves.gaps.iter().flat_map(|gap| self.starts[..lines].iter().map(move |at| (gap, at))) {
            // SAFETY: slots of the caller's lines.
            unsafe {
                if self.stride == reals && side.interleave.is_none() {
                    start.add(gap.start * reals).write_bytes(0, gap.len() * reals);
                } else {
                    gap.clone().for_each(|index| start.add(side.slot(index) * self.stride).write_bytes(0, reals));
                }
            }
        }
    }

    unsafe fn gather_adjacent<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    for index in 0..run.len {
                        let at = self.starts[0].add(moves.side.slot(run.stored + index) * self.stride);
                        if is_real {
                            tile.set_real(run.logical + index, V::load(at).placed().mul(weight));
                        } else {
                            *tile.row(run.logical + index).cast() = Pair::load(at).scaled(weight);
                        }
                    }
                },
            )
        }
    }

    unsafe fn scatter_adjacent<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    for index in 0..run.len {
                        let at = self.starts[0].add(moves.side.slot(run.stored + index) * self.stride);
                        let row = tile.row(run.logical + index);
                        if is_real {
                            (*row).mul(weight).unplaced().store(at);
                        } else {
                            (*row.cast::<Pair<V>>()).scaled(weight).store(at);
                        }
                    }
                },
            )
        }
    }

    /// Copies each value to its place in a row of the tile, and then loads the rows as those of an array.
    unsafe fn gather_apart<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    for index in 0..run.len {
                        let offset = moves.side.slot(run.stored + index) * self.stride;
                        let row = tile.row(run.logical + index).cast::<T>();
                        for lane in 0..V::LANES {
                            if is_real {
                                *row.add(lane) = *self.starts[lane].add(offset);
                            } else {
                                row.add(2 * place(lane, V::LANES, V::SEGMENT))
                                    .copy_from_nonoverlapping(self.starts[lane].add(offset), 2);
                            }
                        }
                    }
                    for index in run.logical..run.logical + run.len {
                        if is_real {
                            tile.set_real(index, (*tile.row(index)).mul(weight));
                        } else {
                            *tile.row(index).cast() = Pair::<V>::load(tile.row(index).cast()).scaled(weight);
                        }
                    }
                },
            )
        }
    }

    unsafe fn scatter_apart<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    let mut values = [T::zero(); 2 * MAX_LANES];
                    let values = values.as_mut_ptr();
                    for index in 0..run.len {
                        let (offset, row) =
                            (moves.side.slot(run.stored + index) * self.stride, tile.row(run.logical + index));
                        if is_real {
                            (*row).mul(weight).store(values);
                            for lane in (0..V::LANES).rev() {
                                *self.starts[lane].add(offset) = *values.add(lane);
                            }
                        } else {
                            (*row.cast::<Pair<V>>()).scaled(weight).store(values);
                            for lane in (0..V::LANES).rev() {
                                self.starts[lane]
                                    .add(offset)
                                    .copy_from_nonoverlapping(values.add(2 * place(lane, V::LANES, V::SEGMENT)), 2);
                            }
                        }
                    }
                },
            )
        }
    }

    unsafe fn add_to_tile<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        let (weight, is_complex) = (T::nearest(run.weight), moves.side.domain == Domain::Complex);
        for index in 0..run.len {
            let offset = moves.side.slot(run.stored + index) * self.stride;
            for (lane, start) in self.starts[..self.count].iter().enumerate() {
                // SAFETY: a slot of one of the caller's lines, and its lane of the tile.
                unsafe {
                    let entry = tile.row(run.logical + index).cast::<T>().add(lane);
                    *entry += *start.add(offset) * weight;
                    if is_complex {
                        *entry.add(V::LANES) += *start.add(offset + 1) * weight;
                    }
                }
            }
        }
    }

    unsafe fn add_to_lines<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: Column<V>) {
        let (weight, is_complex) = (T::nearest(run.weight), moves.side.domain == Domain::Complex);
        for index in 0..run.len {
            let offset = moves.side.slot(run.stored + index) * self.stride;
            for (lane, start) in self.starts[..self.count].iter().enumerate() {
                // SAFETY: a slot of one of the caller's lines, and its lane of the tile.
                unsafe {
                    let entry = tile.row(run.logical + index).cast::<T>().add(lane);
                    *start.add(offset) += *entry * weight;
                    if is_complex {
                        *start.add(offset + 1) += *entry.add(V::LANES) * weight;
                    }
                }
            }
        }
    }
}
