//! A DFT with vectors along a dense line, which is seen as a matrix of m rows and n columns.
//!
//! ```text
//!   x[n j + c]  --DFT down the columns-->  y[k][c]  --twiddle, transpose-->  z[c][k]  --DFT down-->  X[k + m q]
//! ```
//!
//! Both DFTs have a column in each lane. Where the lanes do not divide a side, its last two vectors overlap.
//! A matrix of just one vector's columns has no `z`: each square is transposed and transformed in registers.

use num_complex::Complex;

use super::butterfly::{ButterflyOutput, butterfly};
use super::dft::{Dft, DftInput};
use super::matrix_shape::{ColumnVector, MOST_COLUMNS, MatrixShape};
use super::prefetcher::{LEAD_ROWS, Prefetcher};
use super::roots::{root_of_unity, rounded};
use super::stages::{Rows, SpacedRows, stage};
use crate::caches::Caches;
use crate::error::Result;
use crate::memory::{Buffer, Real};
use crate::simd::{ColumnStrip, MAX_LANES, Pair, Vector, load_columns, place, unrolled};

/// Dense lines, `gap` reals apart.
#[derive(Clone, Copy)]
pub struct LineGroup<T> {
    pub first: *mut T,
    pub gap: usize,
}

impl<T> LineGroup<T> {
    #[inline(always)]
    pub fn line(&self, index: usize) -> *mut T {
        self.first.wrapping_add(index * self.gap)
    }
}

/// One of the two DFTs, with the bytes to each row that it reads and the vectors that it takes.
struct MatrixPass<T> {
    dft: Dft<T>,
    reads: Vec<usize>,
    vectors: Vec<ColumnVector>,
    per_line: usize,
    together: usize,
}

impl<T: Real> MatrixPass<T> {
    fn new(dft: Dft<T>, shape: &MatrixShape, width: usize, row_bytes: usize, backward: bool) -> Self {
        let reads: Vec<_> = dft.read_order(backward).iter().map(|&row| row as usize * row_bytes).collect();
        let of_line = |line| {
            shape.starts(width).zip(0..).map(move |(start, number)| ColumnVector { line, number, start: start as u32 })
        };
        let vectors = (0..shape.lines() as u32).flat_map(of_line).collect();
        Self { dft, together: shape.together(reads.len()), reads, vectors, per_line: width.div_ceil(shape.lanes) }
    }

    #[inline]
    fn tiles(&self, lines: usize) -> impl Iterator<Item = &[ColumnVector]> {
        self.vectors[..lines * self.per_line].chunks(self.together)
    }
}

pub struct MatrixDft<T> {
    shape: MatrixShape,
    passes: [MatrixPass<T>; 2],
    /// A pair for each column of each square, with the scale in it.
    twiddles: Buffer<T>,
    writes: Vec<usize>,
    /// Bytes from the first column of a tile of `z` to each.
    transposed: [usize; MOST_COLUMNS],
    /// Whether the next line would leave the cache again before its turn.
    is_long: bool,
    tile_len: usize,
    work: usize,
}

impl<T: Real> MatrixDft<T> {
    /// For a vector in segments of that size.
    pub fn new(shape: MatrixShape, segment: usize, backward: bool, scale: f64) -> Result<Self> {
        let (MatrixShape { rows, columns, lanes, pair_bytes }, value) = (shape, size_of::<Complex<T>>());
        let mut twiddles = Buffer::zeroed(2 * lanes * shape.twiddles_len())?;
        let squares = shape.starts(columns).flat_map(|column| shape.starts(rows).map(move |row| (row, column)));
        for (square, (row, column)) in twiddles.chunks_exact_mut(2 * lanes * lanes).zip(squares) {
            for (index, pair) in square.chunks_exact_mut(2 * lanes).enumerate() {
                for lane in 0..lanes {
                    let turns = (row + place(lane, lanes, segment)) * (column + place(index, lanes, segment));
                    let root = scale * root_of_unity(turns, rows * columns);
                    Complex { re: pair[lane], im: pair[lanes + lane] } =
                        rounded(if backward { root.conj() } else { root });
                }
            }
        }
        let mut first = MatrixPass::new(Dft::new(rows), &shape, columns, columns * value, backward);
        let second = MatrixPass::new(Dft::with_exit(columns, 1.0), &shape, rows, pair_bytes, backward);
        let mut order = second.dft.write_order();
        if columns == lanes && backward {
            order[1..].reverse();
        }
        let writes = order.iter().map(|&row| row as usize * rows * value).collect();
        let is_long = rows * columns * value > Caches::here().own / 4;
        for row in 0..if is_long { LEAD_ROWS } else { 0 } {
            first.reads.push(first.reads[row] + first.together * pair_bytes);
        }
        let across = if columns == lanes { shape.twiddles_len() } else { second.per_line * second.dft.work() };
        let work = first.per_line * first.dft.work() + shape.twiddles_len() + across;
        let transposed = std::array::from_fn(|column| column * columns * pair_bytes);
        Ok(Self {
            shape,
            passes: [first, second],
            twiddles,
            writes,
            transposed,
            is_long,
            tile_len: shape.tile_len(),
            work,
        })
    }

    /// What one line adds to the work that paces a [`Prefetcher`].
    #[inline]
    pub fn work(&self) -> usize {
        self.work
    }

    /// Transforms as many `lines` as its shape takes together, or fewer.
    ///
    /// # Safety
    /// `V` is the vector that it was made for, and the processor has it. The scratch is aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(
        &self,
        [source, target]: [LineGroup<T>; 2],
        lines: usize,
        scratch: *mut T,
        next_lines: &mut Prefetcher,
    ) {
        let ([first, second], shape, mut columns) = (&self.passes, &self.shape, [0; MOST_COLUMNS]);
        let list = |columns: &mut [usize; MOST_COLUMNS], vectors: &[ColumnVector], gap: usize| {
            for (column, vector) in columns.iter_mut().zip(vectors) {
                *column = (vector.line as usize * gap + 2 * vector.start as usize) * size_of::<T>();
            }
        };
        // SAFETY: the caller's promise. The scratch holds a tile and `z`, and each line is read whole before it is written.
        unsafe {
            let tile = scratch.cast::<Pair<V>>();
            let mut transposed = tile.add(self.tile_len);
            let mut idle = Prefetcher::IDLE;
            let prefetcher = if self.is_long { &mut idle } else { next_lines };
            for vectors in first.tiles(lines) {
                list(&mut columns, vectors, source.gap);
                let rows = Rows { is_far: self.is_long, ..Rows::new(source.first, &first.reads, &columns) };
                first.dft.read(&DftInput::Array(rows), (tile, vectors.len()), prefetcher);
                if shape.columns == V::LANES {
                    self.finish(tile, vectors, target, prefetcher);
                } else {
                    self.transpose(tile, vectors, transposed, prefetcher);
                }
            }
            if shape.columns == V::LANES {
                return;
            }
            for vectors in second.tiles(lines) {
                list(&mut columns, vectors, target.gap);
                let from = Rows::new(transposed, &second.reads, &self.transposed);
                transposed = transposed.add(vectors.len() * shape.columns);
                if self.is_long {
                    let next = transposed.cast::<T>();
                    *prefetcher = Prefetcher::dense(next, next, 2 * V::LANES * shape.columns, second.dft.work());
                }
                let to = Rows::new(target.first, &self.writes, &columns);
                second.dft.read_and_write(from, (tile, vectors.len()), to, prefetcher);
            }
        }
    }

    /// Moves the columns of a tile of `y`, square by square, to their rows of `z`.
    #[inline]
    unsafe fn transpose<V: Vector<Scalar = T>>(
        &self,
        tile: *const Pair<V>,
        vectors: &[ColumnVector],
        transposed: *mut Pair<V>,
        prefetcher: &mut Prefetcher,
    ) {
        let (MatrixShape { rows, columns, .. }, twiddles) = (self.shape, self.twiddles.as_ptr().cast::<Pair<V>>());
        let squares = rows.div_ceil(V::LANES);
        stage!(prefetcher, {
            for index in 0..vectors.len() {
                let ColumnVector { line, number, start } = vectors[index];
                for square in 0..squares {
                    let from = tile.add(index * rows + (square * V::LANES).min(rows - V::LANES));
                    let first = transposed.add((line as usize * squares + square) * columns + start as usize);
                    let twiddles = twiddles.add((number as usize * squares + square) * V::LANES);
                    turn_square(from, twiddles, &mut SpacedRows { first, span: 1 });
                    prefetcher.advance(V::LANES);
                }
            }
        })
    }

    /// Takes a tile of `y`, in which each column is a whole line, to the target.
    #[inline]
    unsafe fn finish<V: Vector<Scalar = T>>(
        &self,
        tile: *const Pair<V>,
        vectors: &[ColumnVector],
        target: LineGroup<T>,
        prefetcher: &mut Prefetcher,
    ) {
        let (rows, twiddles) = (self.shape.rows, self.twiddles.as_ptr().cast::<Pair<V>>());
        stage!(prefetcher, {
            for index in 0..vectors.len() {
                let line = target.line(vectors[index].line as usize);
                for square in 0..rows.div_ceil(V::LANES) {
                    let (row, mut x) = ((square * V::LANES).min(rows - V::LANES), [Pair::<V>::zero(); MAX_LANES]);
                    turn_square(tile.add(index * rows + row), twiddles.add(square * V::LANES), &mut x);
                    let y = &mut Rows::new(line.add(2 * row), &self.writes, &[0]).listed::<false>(0, 0);
                    if const { V::LANES == 2 } {
                        butterfly::<V, 2>(&x, y);
                    } else if const { V::LANES == 4 } {
                        butterfly::<V, 4>(&x, y);
                    } else if const { V::LANES == 8 } {
                        butterfly::<V, 8>(&x, y);
                    } else {
                        butterfly::<V, 16>(&x, y);
                    }
                    prefetcher.advance(2 * V::LANES);
                }
            }
        })
    }
}

/// Gives the columns of a square of pairs, each times its twiddle.
#[inline(always)]
unsafe fn turn_square<V: Vector>(
    square: *const Pair<V>,
    twiddles: *const Pair<V>,
    columns: &mut impl ButterflyOutput<V>,
) {
    // SAFETY: the caller's square, and a twiddle for each of its columns.
    unsafe {
        unrolled!(strip in 0..V::LANES / V::STRIP, {
            let first = strip * V::STRIP;
            let (re, im) = (strip_of(square, first), strip_of(square, V::LANES + first));
            unrolled!(i in 0..V::STRIP, {
                let column = Pair { re: re[i], im: im[i] } * *twiddles.add(first + i);
                columns.set(place(first + i, V::LANES, V::SEGMENT), column);
            });
        });
    }
}

/// The reals from `offset` on of a square's pairs, with each pair in the lane that its [`place`] has.
#[inline(always)]
unsafe fn strip_of<V: Vector>(square: *const Pair<V>, offset: usize) -> ColumnStrip<V> {
    // SAFETY: the caller's square.
    unsafe {
        load_columns(
            #[inline(always)]
            |lane| square.add(place(lane, V::LANES, V::SEGMENT)).cast::<V::Scalar>().add(offset),
        )
    }
}
