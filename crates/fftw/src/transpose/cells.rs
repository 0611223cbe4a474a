//! Where the cells of a transpose lie between its two halves, as plain data.
//!
//! The caller's array is cut in *places* of a cell's size, and a few spare places follow them. Cells arrive band by
//! band and leave chunk by chunk. Out of place, each goes straight to where its chunk's result will be. In place, only
//! the bands that have been read are free. So before a chunk's result is written, the cells that are in its way move to
//! the places that its own cells have just left. The latest chunks get the latest places, so few cells move twice:
//!
//! ```text
//!   band 0 | a b c |   chunk a has been read:   | . b c |   b and c make way:   | a a a |
//!   band 1 | a b c |                            | . b c |                       | b b c |
//!   band 2 | a b c |                            | . b c |                       | c b c |
//! ```

use std::collections::BinaryHeap;
use std::ops::Range;

use crate::layout::Slabs;
use crate::sweep::Bands;

/// The lists have an entry for each cell, and count as memory. Cells grow so that their number fits.
pub type Place = u32;
const VACANT: Place = Place::MAX;
pub const MOST_CELLS: usize = 1 << 30;

/// A rank's columns of the matrix, cut in cells of a band's height and a chunk's width.
#[derive(Clone, Copy, Debug)]
pub struct CellGrid {
    pub rows: Slabs,
    pub height: usize,
    pub chunks: Bands,
}

impl CellGrid {
    pub fn bands_of(&self, rank: usize) -> Bands {
        Bands { rows: self.rows.range(rank).len(), height: self.height }
    }

    /// The cells of one chunk, which are numbered from the top.
    pub fn depth(&self) -> usize {
        let last = self.rows.holders() - 1;
        self.level(last, self.bands_of(last).count())
    }

    /// The number in its chunk of the cell that comes from this band of this rank.
    pub fn level(&self, rank: usize, band: usize) -> usize {
        rank * self.bands_of(0).count() + band
    }

    /// The rows of the matrix that the cells of this number hold.
    pub fn rows_at(&self, level: usize) -> Range<usize> {
        let bands = self.bands_of(0).count();
        let (rank, band) = (level / bands, level % bands);
        let (first, rows) = (self.rows.range(rank).start, self.bands_of(rank).range(band));
        first + rows.start..first + rows.end
    }

    /// Whether a chunk's cells, one after another, are its row of the output.
    pub fn needs_no_transposing(&self) -> bool {
        self.chunks.height == 1 && self.depth() * self.height == self.rows.len
    }

    /// Entries of the matrix that a cell has room for.
    pub fn cell_len(&self) -> usize {
        self.height * self.chunks.height
    }
}

pub struct Placement {
    /// The places in the caller's array, and the spare ones.
    pub inside: usize,
    pub spare: usize,
    /// For each chunk and level: where that cell arrives, and where it lies when the chunk's turn comes.
    pub first: Vec<Place>,
    pub last: Vec<Place>,
    /// From where to where cells make way. Each chunk has a range of them.
    pub moves: Vec<[Place; 2]>,
    pub moves_of: Vec<Range<usize>>,
}

impl Placement {
    pub fn out_of_place(grid: &CellGrid) -> Self {
        let (cells, inside) = (grid.chunks.count() * grid.depth(), grid.chunks.rows * grid.rows.len / grid.cell_len());
        Self::following(grid, (0..cells as Place).collect(), inside, cells - inside)
    }

    /// For a rank whose input has these bands, of rows with `columns` entries.
    pub fn in_place(grid: &CellGrid, input: Bands, columns: usize) -> Self {
        let (chunks, depth, cell) = (grid.chunks.count(), grid.depth(), grid.cell_len());
        let inside = (input.rows * columns).max(grid.chunks.rows * grid.rows.len) / cell;
        let filled = (input.rows * columns).div_ceil(cell).min(inside);
        let senders = |band: usize| (0..grid.rows.holders()).filter(move |&rank| band < grid.bands_of(rank).count());
        let (bands, mut arrived, mut spare) = (0..grid.bands_of(0).count(), 0, 0);
        for band in bands.clone() {
            let read = input.range(band).end;
            let emptied = if read == input.rows { filled } else { read * columns / cell };
            arrived += senders(band).count() * chunks;
            spare = spare.max(arrived.saturating_sub(inside - filled + emptied));
        }
        let mut places = (filled..inside + spare).chain(0..filled);
        let mut first = vec![VACANT; chunks * depth];
        for level in bands.flat_map(|band| senders(band).map(move |rank| grid.level(rank, band))) {
            for chunk in 0..chunks {
                first[chunk * depth + level] = places.next().expect("there are enough spare places") as Place;
            }
        }
        Self::following(grid, first, inside, spare)
    }

    /// Plays the second half through, from these first places.
    fn following(grid: &CellGrid, first: Vec<Place>, inside: usize, spare: usize) -> Self {
        let (depth, mut last, mut tenants) = (grid.depth(), first.clone(), vec![VACANT; inside + spare]);
        (0..).zip(&first).for_each(|(cell, &place)| tenants[place as usize] = cell);
        let mut vacant: BinaryHeap<Place> =
            (0..).zip(&tenants).filter(|(_, cell)| **cell == VACANT).map(|(place, _)| place).collect();
        let (mut moves, mut moves_of, mut in_the_way, mut cleared) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for chunk in 0..grid.chunks.count() {
            let written = (grid.chunks.range(chunk).end * grid.rows.len).div_ceil(grid.cell_len()).min(inside);
            for &place in &last[chunk * depth..][..depth] {
                tenants[place as usize] = VACANT;
                if place as usize >= written {
                    vacant.push(place);
                }
            }
            in_the_way.extend(tenants[cleared..written].iter().filter(|&&cell| cell != VACANT));
            in_the_way.sort_unstable();
            let start = moves.len();
            while let Some(cell) = in_the_way.pop() {
                // A chunk's cells take no less room than its result, so it leaves a place for each that it displaces.
                let place = vacant.pop().filter(|&place| place as usize >= written).expect("a place is vacant");
                moves.push([std::mem::replace(&mut last[cell as usize], place), place]);
                tenants[place as usize] = cell;
            }
            moves[start..].sort_unstable();
            moves_of.push(start..moves.len());
            cleared = written;
        }
        Self { inside, spare, first, last, moves, moves_of }
    }
}
