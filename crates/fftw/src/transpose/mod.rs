//! From slabs of an n0 × n1 matrix to slabs of the n1 × n0 one, with no gaps in either and no second array.
//!
//! The engine's own transpose keeps the order of the axes in memory and lengthens strides, and FFTW's layout allows
//! neither. Here the matrix, whose *entries* hold all further axes, is cut in *cells* of a few KiB:
//!
//! 1. A *band* of rows is transformed into a buffer. Each rank gets its columns of it, and stores them as cells.
//! 2. The cells of a *chunk* of columns are put together in the buffer, transposed. From there the chunk is transformed
//!    into the output, in which it is a band of rows.
//!
//! So all transforms work in cache, and the array is only ever read and written in long runs.

mod cells;
mod exchange;
mod store;

use vastfft_core::error::Result;
use vastfft_core::exchange::Window;
use vastfft_core::machine::{ExchangeMethod, Machine};
use vastfft_core::memory::{Buffer, StoreRace, Stores};
use vastfft_core::program::Core;

use self::cells::{CellGrid, MOST_CELLS, Placement};
use self::exchange::{BandExchange, RoundSizes, Staging};
use self::store::{CellStore, Matrix};
use crate::axis::{FftwAxis, values_in};
use crate::layout::Slabs;
use crate::problem::Problem;
use crate::step::Starts;
use crate::sweep::{Bands, Sweep};
use crate::team::Team;

/// Memory is read at its full speed in runs of this many cache lines.
const LINES_IN_CELL: usize = 64;

pub struct DenseTranspose {
    team: Team,
    grid: CellGrid,
    columns: Slabs,
    /// The bytes of an entry.
    entry: usize,
    sizes: RoundSizes,
    head: Sweep,
    tail: Sweep,
    /// Holds a band, and later a chunk. Their rows are this many bytes apart.
    buffer: Buffer<u8>,
    pitches: [usize; 2],
    /// The messages' buffer is touched only if there is no window, or the ranks cannot share it.
    window: Option<Window>,
    messages: Buffer<u8>,
    /// For the arrays that it was last prepared for, with whether they were the same.
    placement: Option<(bool, Placement)>,
    spare: Buffer<u8>,
}

impl DenseTranspose {
    pub fn new(team: &Team, problem: &Problem) -> Result<Self> {
        let Problem { ref axes, values, slabs: [rows, columns], .. } = *problem;
        let (rank, machine, entry) = (team.comm.rank(), &team.machine, values_in(&axes[2..]) * values.bytes());
        let [height, width] = cell_shape(rows, columns, entry, machine);
        let grid = CellGrid { rows, height, chunks: Bands { rows: columns.range(rank).len(), height: width } };
        let sizes = RoundSizes::new(&grid, columns, entry, machine);
        let is_in_node = machine.ranks > 1 && machine.nodes.count == 1 && machine.exchange == ExchangeMethod::Pairwise;
        team.comm.reserve(sizes.pairings, sizes.message);

        // The axes inside an entry are transformed first, unless one of them makes the values real.
        let (inner, untouched): (_, Vec<_>) =
            (&axes[2..], axes[2..].iter().map(|it| FftwAxis::untouched(it.stored())).collect());
        let is_late = axes.iter().any(|axis| axis.is(Core::HalfToReal));
        let (early, late) = if is_late { (&untouched[..], inner) } else { (inner, &untouched[..]) };
        // An odd number of cache lines keeps the buffer's rows out of each other's cache sets.
        let dense = [columns.len * entry, rows.len * entry];
        let pitches = dense.map(|bytes| (bytes.div_ceil(machine.vector_bytes) | 1) * machine.vector_bytes);
        let pitches = pitches.map(|bytes| bytes.next_multiple_of(values.bytes()));
        let bands = grid.bands_of(rank);
        Ok(Self {
            head: Sweep::new(team, &[&[axes[1]], early].concat(), values, bands, [dense[0], pitches[0]])?,
            tail: Sweep::new(team, &[&[axes[0]], late].concat(), values, grid.chunks, [pitches[1], dense[1]])?,
            buffer: Buffer::zeroed((bands.range(0).len() * pitches[0]).max(grid.chunks.range(0).len() * pitches[1]))?,
            window: is_in_node.then(|| Window::new(&team.comm, team.group(), sizes.bytes_one_way())),
            messages: Buffer::zeroed(2 * sizes.bytes_one_way())?,
            placement: None,
            spare: Buffer::zeroed(0)?,
            team: team.clone(),
            grid,
            columns,
            entry,
            sizes,
            pitches,
        })
    }

    /// Takes the memory that a run between such arrays needs. Local.
    pub fn prepare(&mut self, [input, output]: Starts) -> Result<()> {
        let is_in_place = input == output;
        if self.placement.as_ref().is_none_or(|(was_in_place, _)| *was_in_place != is_in_place) {
            let placement = if is_in_place {
                Placement::in_place(&self.grid, self.head.bands, self.columns.len)
            } else {
                Placement::out_of_place(&self.grid)
            };
            self.spare.make_room(placement.spare * self.grid.cell_len() * self.entry)?;
            self.placement = Some((is_in_place, placement));
        }
        self.head.prepare([input, self.buffer.as_mut_ptr()])?;
        let stays = !is_in_place && self.grid.needs_no_transposing();
        self.tail.prepare([if stays { output } else { self.buffer.as_mut_ptr() }, output])
    }

    /// Collective.
    ///
    /// # Safety
    /// As [`Sweep::run`].
    pub unsafe fn run(&mut self, [input, output]: Starts) {
        let Self { ref team, ref grid, columns, entry, sizes, .. } = *self;
        let (is_in_place, placement) = self.placement.as_ref().expect("it was prepared");
        let places = [output, self.spare.as_mut_ptr()].map(|start| Matrix { start, pitch: grid.cell_len() * entry });
        // In place, cells arrive where a band has just been read. Otherwise their places are far from the cache.
        let is_far = !is_in_place && placement.inside * places[0].pitch > team.machine.shared_cache;
        let stores = if is_far { Stores::Streaming } else { Stores::Cached };
        let cells = CellStore { grid, placement, pool: &team.pool, entry, places, stores };
        let buffer = self.buffer.as_mut_ptr();
        let [band, chunk] = self.pitches.map(|pitch| Matrix { start: buffer, pitch });
        let input = Matrix { start: input, pitch: columns.len * entry };
        let (head, race) = (&mut self.head, StoreRace::for_a_peer().into());
        let window = self.window.as_mut().and_then(Window::open);
        let staging = window.map_or(Staging::Messages(self.messages.as_mut_ptr()), Staging::Window);
        // SAFETY: the caller's promise, and the steps come in the placement's order.
        unsafe {
            BandExchange { team, cells: &cells, columns, sizes, head, input, band, staging, race }.run();
            for number in 0..grid.chunks.count() {
                let target = output.add(grid.chunks.range(number).start * grid.rows.len * entry);
                if !is_in_place && grid.needs_no_transposing() {
                    self.tail.run_band(number, [target, target]);
                } else {
                    cells.take(number, chunk);
                    cells.make_way(number);
                    self.tail.run_band(number, [chunk.start, target]);
                }
            }
        }
    }
}

/// A band's height and a chunk's width. Each fills the threads' part of the cache, or more where that is needed for a
/// cell of full size, or for messages worth sending.
fn cell_shape(rows: Slabs, columns: Slabs, entry: usize, machine: &Machine) -> [usize; 2] {
    let least = (LINES_IN_CELL * machine.vector_bytes / entry).max(1);
    // A power of two fills the lanes of kernels that take a line in each.
    let side = 1 << (least.next_power_of_two().ilog2() / 2);
    let for_cache = |len: usize| machine.threads * (machine.core_cache / 2 / (len * entry)).max(1);
    let for_messages = machine.smallest_message.div_ceil(columns.block * entry);
    let height = for_cache(columns.len).max(for_messages).next_multiple_of(side).min(rows.block);
    let for_lists = columns.block.div_ceil((MOST_CELLS / (rows.len / height + rows.holders())).max(1));
    let width = for_cache(rows.len).max(least.div_ceil(height)).max(for_lists);
    [height, width.next_multiple_of(side).min(columns.block)]
}
