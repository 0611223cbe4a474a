//! One stored array: its storage, its decoding, and the staging between them and a block.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::error::Result;
use crate::geometry::{Dims, Region, Tiling, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::flat::Flat;
use crate::store::formats::h5::{Chunks, Selections};
use crate::store::runs::{c_order, tiles};

/// Values are decoded this many at a time, which a core's own cache holds.
pub const TILE_VALUES: usize = 1 << 15;
/// What a tile of the widest values takes.
pub const TILE_BYTES: usize = 16 * TILE_VALUES;
const DEFAULT_LIMIT: usize = 64 << 20;

pub enum Storage {
    Flat(Flat),
    /// Chunks that are decoded here.
    Chunks(Chunks),
    /// Whatever only the HDF5 library can read.
    Selections(Selections),
}

/// What one thread needs to read.
struct Stage {
    stored: Buffer<u8>,
    spare: Buffer<u8>,
    values: Buffer<u8>,
    /// The start of the chunk that `stored` holds. It often serves the next read too.
    chunk: Option<Dims>,
}

#[derive(Default)]
struct Stages {
    idle: Vec<Stage>,
    lent: usize,
}

pub struct Array {
    pub shape: Dims,
    pub decoding: Decoding,
    pub storage: Storage,
    /// Staging stays within this many bytes, or one stage.
    pub limit: usize,
    stages: Mutex<Stages>,
    returned: Condvar,
}

impl Array {
    pub fn new(shape: Dims, decoding: Decoding, storage: Storage) -> Self {
        Self { shape, decoding, storage, limit: DEFAULT_LIMIT, stages: Mutex::default(), returned: Condvar::new() }
    }

    /// The box that is decoded as a whole.
    pub fn chunk_shape(&self) -> Dims {
        match &self.storage {
            Storage::Flat(_) => Dims::filled(self.shape.len(), 1),
            Storage::Chunks(chunks) => chunks.shape,
            Storage::Selections(selections) => selections.chunk_shape,
        }
    }

    /// The most values that are staged at once.
    fn staged_values(&self) -> usize {
        match &self.storage {
            Storage::Flat(_) => TILE_VALUES.min(TILE_BYTES / self.decoding.element.bytes),
            Storage::Chunks(chunks) => chunks.shape.product(),
            Storage::Selections(selections) => selections.values,
        }
    }

    /// Pieces of work that cover `region`, for a block whose dense axis is `across`. No two share a grain.
    pub fn pieces(&self, region: &Region, across: usize) -> Tiling {
        let (order, values) = match &self.storage {
            Storage::Flat(flat) => (*flat.order(), self.staged_values()),
            Storage::Chunks(_) => (c_order(region.ndim()), TILE_VALUES),
            Storage::Selections(selections) => (c_order(region.ndim()), selections.values),
        };
        tiles(region, &self.chunk_shape(), &order, across, values)
    }

    /// The sizes of a stage's stored and spare buffers.
    fn buffer_bytes(&self) -> (usize, usize) {
        match &self.storage {
            Storage::Chunks(chunks) => chunks.buffer_bytes(),
            _ => (self.staged_values() * self.decoding.element.bytes, 0),
        }
    }

    fn stage_bytes(&self) -> usize {
        let (stored, spare) = self.buffer_bytes();
        let decoders = if let Storage::Chunks(chunks) = &self.storage { chunks.decoder_bytes() } else { 0 };
        stored + spare + decoders + TILE_BYTES
    }

    fn most_stages(&self) -> usize {
        // The library serves one thread at a time.
        if matches!(self.storage, Storage::Selections(_)) { 1 } else { (self.limit / self.stage_bytes()).max(1) }
    }

    pub fn working_bytes(&self, threads: usize) -> usize {
        let library = match &self.storage {
            Storage::Flat(_) => 0,
            Storage::Chunks(chunks) => chunks.library_bytes(),
            Storage::Selections(selections) => selections.library_bytes,
        };
        self.stage_bytes() * self.most_stages().min(threads) + library
    }

    pub fn release(&self) {
        self.stages.lock().unwrap_or_else(PoisonError::into_inner).idle.clear();
        if let Storage::Selections(selections) = &self.storage {
            selections.release();
        }
    }

    /// Waits for a stage, preferring one that holds the chunk at `corner`.
    fn borrow_stage(&self, corner: &Dims) -> Result<Lent<'_>> {
        let stages = self.stages.lock().unwrap_or_else(PoisonError::into_inner);
        let all_lent = |stages: &mut Stages| stages.lent >= self.most_stages();
        let mut stages = self.returned.wait_while(stages, all_lent).unwrap_or_else(PoisonError::into_inner);
        let warm = stages.idle.iter().position(|stage| stage.chunk.as_ref() == Some(corner));
        let stage = match warm.or(stages.idle.len().checked_sub(1)) {
            Some(place) => stages.idle.swap_remove(place),
            None => {
                let (stored, spare) = self.buffer_bytes();
                let values = Buffer::zeroed(TILE_BYTES)?;
                Stage { stored: Buffer::zeroed(stored)?, spare: Buffer::zeroed(spare)?, values, chunk: None }
            }
        };
        stages.lent += 1;
        Ok(Lent { array: self, stage: Some(stage) })
    }

    /// Fills the block on this thread. `decoding` is the array's own, or another of the same size.
    pub fn fill<T: Real>(&self, decoding: &Decoding, block: &mut Block<'_, T>) -> Result<()> {
        let (region, across) = (*block.region(), block.view().dense_axis());
        if let Storage::Flat(flat) = &self.storage
            && decoding.is_native::<T>()
            && decoding.element.domain() == block.view().domain
            && flat.read_in_place(block)?
        {
            return Ok(());
        }
        let (chunk_shape, natural) = (self.chunk_shape(), c_order(region.ndim()));
        let corner = region.start.iter().zip(&*chunk_shape).map(|(at, len)| at / len * len).collect();
        let mut lent = self.borrow_stage(&corner)?;
        let stage = lent.stage.as_mut().expect("present until dropped");
        match &self.storage {
            Storage::Flat(flat) => {
                for tile in self.pieces(&flat.widened(&region), across).tiles() {
                    if !tile.intersection(&region).is_empty() {
                        flat.read(&tile, &mut stage.stored)?;
                        stage.deliver(decoding, &tile, flat.order(), block);
                    }
                }
            }
            Storage::Chunks(chunks) => {
                for chunk in tiles(&region, &chunk_shape, &natural, across, 1).tiles() {
                    if stage.chunk.take() != Some(chunk.start) {
                        chunks.read(&chunk.start, &mut stage.stored, &mut stage.spare)?;
                    }
                    stage.chunk = Some(chunk.start);
                    stage.deliver(decoding, &chunk, &natural, block);
                }
            }
            Storage::Selections(selections) => {
                for tile in self.pieces(&region, across).tiles().map(|tile| tile.intersection(&region)) {
                    selections.read(&tile, &mut stage.stored)?;
                    stage.deliver(decoding, &tile, &natural, block);
                }
            }
        }
        Ok(())
    }
}

impl Stage {
    /// Gives the block its share of the box that is staged, packed in `order`. A box of more than a tile is in C order.
    fn deliver<T: Real>(&mut self, decoding: &Decoding, staged: &Region, order: &Dims, block: &mut Block<'_, T>) {
        let (domain, bytes) = (decoding.element.domain(), decoding.element.bytes);
        let layout = View::packed_in_order(staged, domain, order);
        if decoding.is_native::<T>() {
            let stored = &mut self.stored[..staged.count() * bytes];
            return block.copy_from(&Block::new(bytemuck::cast_slice_mut(stored), layout));
        }
        for tile in Tiling::of_size(staged, TILE_VALUES).tiles() {
            let wanted = tile.intersection(block.region());
            if wanted.is_empty() {
                continue;
            }
            // Whole slices of the outermost axis still follow one another.
            let outer = order.iter().copied().find(|&axis| tile.shape[axis] > 1).unwrap_or(0);
            let tile = tile.with(outer, wanted.range(outer));
            let stored = &self.stored[layout.offset(&tile.start) / domain.width() * bytes..][..tile.count() * bytes];
            let view = View::packed_in_order(&tile, domain, order);
            if wanted == tile
                && view.is_packed()
                && block.view().domain == domain
                && let Some(reals) = block.part(&tile).as_packed_mut()
            {
                decoding.decode(stored, reals);
                continue;
            }
            let reals = &mut bytemuck::cast_slice_mut(&mut self.values)[..view.span()];
            decoding.decode(stored, reals);
            block.copy_from(&Block::new(reals, view));
        }
    }
}

/// Returns its stage when dropped, also by a panic, so that no other thread waits for ever.
struct Lent<'a> {
    array: &'a Array,
    stage: Option<Stage>,
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let mut stages = self.array.stages.lock().unwrap_or_else(PoisonError::into_inner);
        stages.idle.extend(self.stage.take());
        stages.lent -= 1;
        self.array.returned.notify_one();
    }
}
