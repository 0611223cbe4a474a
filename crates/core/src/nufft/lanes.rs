//! Between the caller's planes, one transform after another, and cells, which have the transforms side by side.

use std::ops::Range;

use num_complex::Complex;

use crate::geometry::{Dims, Region};
use crate::memory::{Buffer, Pool, Real};

/// The most transforms in a cell.
pub const MOST_LANES: usize = 8;
/// The cells that a thread takes at a time.
const CHUNK: usize = 1 << 13;
/// Those that stay in the first level of cache while they are filled lane by lane.
const SQUARE: usize = 64;

/// A list of cells, each with its index in a plane and a factor. Both indices and places rise along the list.
pub trait Pairs<T>: Sync {
    fn len(&self) -> usize;

    /// Visits entries of the list: the index in a plane, the cell's place in complex values, and the factor.
    fn for_each(&self, entries: Range<usize>, visit: impl FnMut(usize, usize, T));
}

/// Points in cells that follow one another: those at some indices, or else the first `len`.
pub struct Points<'a> {
    pub indices: Option<&'a [usize]>,
    pub len: usize,
    pub lanes: usize,
}

impl<T: Real> Pairs<T> for Points<'_> {
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn for_each(&self, entries: Range<usize>, mut visit: impl FnMut(usize, usize, T)) {
        entries.for_each(|at| visit(self.indices.map_or(at, |indices| indices[at]), at * self.lanes, T::one()));
    }
}

/// A rank's modes where the FFT leaves them, each with the reciprocal of the window's transform.
pub struct Modes<T> {
    pub region: Region,
    /// In reals.
    pub strides: Dims,
    /// For each axis, a factor for each of the region's indices.
    pub factors: Vec<Buffer<T>>,
}

impl<T: Real> Pairs<T> for Modes<T> {
    fn len(&self) -> usize {
        self.region.count()
    }

    #[inline]
    fn for_each(&self, entries: Range<usize>, mut visit: impl FnMut(usize, usize, T)) {
        let last = self.region.ndim() - 1;
        for_each_row(&self.region.shape, entries, |first, local, len| {
            let place = local.iter().zip(&*self.strides).map(|(at, stride)| at * stride / 2).sum::<usize>();
            let outer = (0..last).fold(T::one(), |product, axis| product * self.factors[axis][local[axis]]);
            for (step, &factor) in self.factors[last][local[last]..][..len].iter().enumerate() {
                visit(first + step, place + step * self.strides[last] / 2, outer * factor);
            }
        });
    }
}

/// Cuts a range of a flattened array at the ends of its rows. Visits each piece: its flat start, its index, its length.
#[inline]
pub fn for_each_row(shape: &Dims, mut flat: Range<usize>, mut visit: impl FnMut(usize, &Dims, usize)) {
    let last = shape.len() - 1;
    while !flat.is_empty() {
        let (mut index, mut rest) = (*shape, flat.start);
        for at in index.iter_mut().rev() {
            (*at, rest) = (rest % *at, rest / *at);
        }
        let len = flat.len().min(shape[last] - index[last]);
        visit(flat.start, &index, len);
        flat.start += len;
    }
}

/// How a batch of transforms is moved.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    pub pool: &'a Pool,
    pub lanes: usize,
    /// The planes, which are no more than the lanes.
    pub transforms: usize,
    pub conjugate: bool,
}

/// The list in chunks from its end, each with the index and the place of its first entry.
fn chunks<T>(pairs: &impl Pairs<T>) -> impl ExactSizeIterator<Item = (Range<usize>, usize, usize)> + Send {
    (0..pairs.len()).step_by(CHUNK).rev().map(|first| {
        let mut start = (0, 0);
        pairs.for_each(first..first + 1, |index, place, _| start = (index, place));
        (first..pairs.len().min(first + CHUNK), start.0, start.1)
    })
}

impl Mover<'_> {
    #[inline]
    fn scaled<T: Real>(&self, value: Complex<T>, factor: T) -> Complex<T> {
        Complex::new(value.re * factor, value.im * if self.conjugate { -factor } else { factor })
    }

    /// Fills the cells. Lanes beyond the transforms become zero.
    pub fn pack<T: Real>(self, pairs: &impl Pairs<T>, planes: &[Complex<T>], cells: &mut [T]) {
        let (plane, mut rest) = (planes.len() / self.transforms, bytemuck::cast_slice_mut::<T, Complex<T>>(cells));
        let pieces = chunks(pairs).map(move |(entries, _, first)| (entries, first, rest.split_off_mut(first..)));
        self.pool.for_each_item(pieces, |_, (entries, first, cells)| {
            let cells = cells.expect("the places rise");
            pairs.for_each(entries, |index, place, factor| {
                for (lane, value) in cells[place - first..][..self.lanes].iter_mut().enumerate() {
                    *value = self.scaled(planes.get(lane * plane + index).copied().unwrap_or_default(), factor);
                }
            });
        });
    }

    /// As [`pack`](Self::pack), for all the points of the planes in order.
    pub fn pack_all<T: Real>(self, planes: &[Complex<T>], cells: &mut [T]) {
        let (len, cells) = (planes.len() / self.transforms, bytemuck::cast_slice_mut::<T, Complex<T>>(cells));
        self.pool.for_each_item(cells.chunks_mut(CHUNK * self.lanes).enumerate(), |_, (chunk, cells)| {
            for (cells, first) in cells.chunks_mut(SQUARE * self.lanes).zip((chunk * CHUNK..).step_by(SQUARE)) {
                if self.transforms < self.lanes {
                    cells.fill(Complex::default());
                }
                for (lane, plane) in planes.chunks_exact(len).enumerate() {
                    let pairs = cells.chunks_exact_mut(self.lanes).zip(&plane[first..]);
                    if self.conjugate {
                        pairs.for_each(|(cell, value)| cell[lane] = value.conj());
                    } else {
                        pairs.for_each(|(cell, value)| cell[lane] = *value);
                    }
                }
            }
        });
    }

    pub fn unpack<T: Real>(self, pairs: &impl Pairs<T>, cells: &[T], planes: &mut [Complex<T>]) {
        let (plane, cells) = (planes.len() / self.transforms, bytemuck::cast_slice::<T, Complex<T>>(cells));
        let mut planes = planes.chunks_mut(plane.max(1));
        let mut rests: [_; MOST_LANES] = std::array::from_fn(|_| planes.next().unwrap_or_default());
        let pieces = chunks(pairs).map(move |(entries, first, _)| {
            (entries, first, rests.each_mut().map(|rest| rest.split_off_mut(first..).unwrap_or_default()))
        });
        self.pool.for_each_item(pieces, |_, (entries, first, mut planes)| {
            pairs.for_each(entries, |index, place, factor| {
                for (plane, &value) in planes.iter_mut().zip(&cells[place..][..self.transforms]) {
                    plane[index - first] = self.scaled(value, factor);
                }
            });
        });
    }
}
