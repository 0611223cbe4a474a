//! Moving a bundle of lines, one for each lane, between the array and a tile of one column.

use super::moves::Moves;
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::Run;
use crate::simd::{MAX_LANES, Pair, Vector, load_columns, place, with_lanes};

#[derive(Clone, Copy)]
pub struct Bundle<T> {
    /// Where the line of each lane starts. Lanes past `count` repeat the first line, and are not written back.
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

    pub fn push(&mut self, start: *mut T) {
        if self.count == 0 {
            self.starts.fill(start);
        }
        self.starts[self.count] = start;
        self.count += 1;
    }

    /// Whether a run is moved in squares, each of which holds a vector from every line.
    fn is_dense(&self, moves: &Moves, run: &Run, lanes: usize) -> bool {
        self.stride == moves.side.domain.width() && moves.side.interleave.is_none() && run.len * self.stride >= lanes
    }

    /// Fills the tile with the logical input.
    ///
    /// # Safety
    /// Here and below: the processor has `V`, the lines have the side's slots, and the tile has its logical values.
    pub unsafe fn gather<V: Vector<Scalar = T>>(&self, moves: &Moves, tile: *mut Pair<V>) {
        // SAFETY: the caller's promise; zero bytes are zeros.
        unsafe {
            moves.gaps.iter().for_each(|gap| tile.add(gap.start).write_bytes(0, gap.len()));
            for run in &moves.copies {
                if self.is_adjacent {
                    self.gather_adjacent(moves, run, tile);
                } else if self.is_dense(moves, run, V::LANES) {
                    with_lanes!(gather_dense::<V>(self, run, tile));
                } else {
                    tile.add(run.logical).write_bytes(0, run.len);
                    self.add_to_tile(moves, run, tile.cast(), V::LANES);
                }
            }
            moves.additions.iter().for_each(|run| self.add_to_tile(moves, run, tile.cast(), V::LANES));
        }
    }

    /// Stores the logical output, but not the zeros of the gaps.
    pub unsafe fn scatter<V: Vector<Scalar = T>>(&self, moves: &Moves, tile: *const Pair<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            for run in &moves.copies {
                if self.is_adjacent {
                    self.scatter_adjacent(moves, run, tile);
                } else if self.is_dense(moves, run, V::LANES) {
                    with_lanes!(scatter_dense::<V>(self, run, tile));
                } else {
                    self.scatter_values(moves, run, tile.cast(), V::LANES, false);
                }
            }
            moves.additions.iter().for_each(|run| self.scatter_values(moves, run, tile.cast(), V::LANES, true));
        }
    }

    pub unsafe fn clear_gaps(&self, moves: &Moves) {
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

    unsafe fn gather_adjacent<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: *mut Pair<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    for index in 0..run.len {
                        let at = self.starts[0].add(moves.side.slot(run.stored + index) * self.stride);
                        let value = if is_real { Pair::real(V::load(at).placed()) } else { Pair::load(at) };
                        *tile.add(run.logical + index) = value.scaled(weight);
                    }
                },
            )
        }
    }

    unsafe fn scatter_adjacent<V: Vector<Scalar = T>>(&self, moves: &Moves, run: &Run, tile: *const Pair<V>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (weight, is_real) = (V::constant(run.weight), moves.side.domain == Domain::Real);
                    for index in 0..run.len {
                        let at = self.starts[0].add(moves.side.slot(run.stored + index) * self.stride);
                        let value = (*tile.add(run.logical + index)).scaled(weight);
                        if is_real { value.re.placed().store(at) } else { value.store(at) }
                    }
                },
            )
        }
    }

    unsafe fn add_to_tile(&self, moves: &Moves, run: &Run, tile: *mut T, lanes: usize) {
        let (weight, is_complex) = (T::nearest(run.weight), moves.side.domain == Domain::Complex);
        for index in 0..run.len {
            let offset = moves.side.slot(run.stored + index) * self.stride;
            for (lane, start) in self.starts[..self.count].iter().enumerate() {
                // SAFETY: a slot of one of the caller's lines, and its lane of the tile.
                unsafe {
                    let entry = tile.add((run.logical + index) * 2 * lanes + lane);
                    *entry += *start.add(offset) * weight;
                    if is_complex {
                        *entry.add(lanes) += *start.add(offset + 1) * weight;
                    }
                }
            }
        }
    }

    unsafe fn scatter_values(&self, moves: &Moves, run: &Run, tile: *const T, lanes: usize, adds: bool) {
        let (weight, is_complex) = (T::nearest(run.weight), moves.side.domain == Domain::Complex);
        for index in 0..run.len {
            let offset = moves.side.slot(run.stored + index) * self.stride;
            for (lane, start) in self.starts[..self.count].iter().enumerate() {
                // SAFETY: a slot of one of the caller's lines, and its lane of the tile.
                unsafe {
                    let put = |at: *mut T, value: T| *at = if adds { *at + value * weight } else { value * weight };
                    let entry = tile.add((run.logical + index) * 2 * lanes + lane);
                    put(start.add(offset), *entry);
                    if is_complex {
                        put(start.add(offset + 1), *entry.add(lanes));
                    }
                }
            }
        }
    }
}

/// The last square of a run overlaps the one before it.
unsafe fn gather_dense<V: Vector, const L: usize>(bundle: &Bundle<V::Scalar>, run: &Run, tile: *mut Pair<V>) {
    let (width, lines) = (bundle.stride, std::array::from_fn(|lane| bundle.starts[lane].cast_const()));
    // SAFETY: the caller's promise, and the run holds at least one square.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (weight, reals) = (V::constant(run.weight), run.len * width);
                let (tile, first) = (tile.add(run.logical), run.stored * width);
                for square in 0..reals.div_ceil(L) {
                    let at = (square * L).min(reals - L);
                    let columns = load_columns::<V, L>(&lines, first + at);
                    for i in 0..L {
                        if width == 1 {
                            *tile.add(at + i) = Pair::real(columns[i].mul(weight));
                        } else {
                            *tile.cast::<V>().add(at + i) = columns[i].mul(weight);
                        }
                    }
                }
            },
        )
    }
}

unsafe fn scatter_dense<V: Vector, const L: usize>(bundle: &Bundle<V::Scalar>, run: &Run, tile: *const Pair<V>) {
    let Bundle { starts, count, stride: width, .. } = *bundle;
    // Reals of the tile from one stored real to the next.
    let step = 2 * L / width;
    let rows = std::array::from_fn(|i| tile.wrapping_add(run.logical).cast::<V::Scalar>().wrapping_add(i * step));
    // SAFETY: the caller's promise, and the run holds at least one square.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (weight, reals) = (V::constant(run.weight), run.len * width);
                let first = run.stored * width;
                for square in 0..reals.div_ceil(L) {
                    let at = (square * L).min(reals - L);
                    let lines = load_columns::<V, L>(&rows, at * step);
                    for lane in 0..L {
                        if lane < count {
                            lines[lane].mul(weight).store(starts[lane].add(first + at));
                        }
                    }
                }
            },
        )
    }
}
