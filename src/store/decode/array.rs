//! One stored array: its storage, its decoding, and the staging between them and a block.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::error::Result;
use crate::geometry::{Dims, Region, Tiling, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::flat::Flat;
use crate::store::runs::{c_order, tiles};

/// Values are decoded this many at a time, which a core's own cache holds.
pub const TILE_VALUES: usize = 1 << 15;
/// What a tile of the widest values takes.
pub const TILE_BYTES: usize = 16 * TILE_VALUES;
const DEFAULT_LIMIT: usize = 64 << 20;

pub enum Access {
    Flat(Box<Flat>),
    /// Gives one whole chunk at a time, on any thread.
    Chunks(Box<dyn Fetcher>),
    /// Gives any box, on one thread at a time.
    Boxes(Box<dyn Fetcher>),
}

/// The stored bytes of an array that is not one stretch of a file.
pub trait Fetcher: Send + Sync {
    fn needs(&self) -> Needs;

    /// Leaves the box, packed in C order, at the start of `stored`. The two buffers may change places.
    fn fetch(&self, region: &Region, stored: &mut Buffer<u8>, spare: &mut Buffer<u8>) -> Result<()>;

    /// Frees what it holds, until the next fetch.
    fn release(&self) {}
}

/// How a storage wants to be read, and the memory that this takes.
#[derive(Clone, Copy)]
pub struct Needs {
    /// The box that is decoded as a whole.
    pub chunk_shape: Dims,
    /// The most values in one fetch.
    pub values: usize,
    /// The sizes of each thread's two buffers, and what else it takes.
    pub stored_bytes: usize,
    pub spare_bytes: usize,
    pub decoder_bytes: usize,
    /// What all threads take together.
    pub shared_bytes: usize,
}

impl Needs {
    /// Of a storage with no chunks and no decoder, that is read a tile at a time.
    pub fn plain(ndim: usize, value_bytes: usize) -> Self {
        let (chunk_shape, values) = (Dims::filled(ndim, 1), TILE_VALUES.min(TILE_BYTES / value_bytes));
        Self {
            chunk_shape,
            values,
            stored_bytes: values * value_bytes,
            spare_bytes: 0,
            decoder_bytes: 0,
            shared_bytes: 0,
        }
    }
}

/// What one thread needs to read.
struct Workspace {
    stored: Buffer<u8>,
    spare: Buffer<u8>,
    values: Buffer<u8>,
    /// The start of the chunk that `stored` holds. It often serves the next read too.
    chunk: Option<Dims>,
}

#[derive(Default)]
struct Workspaces {
    idle: Vec<Workspace>,
    lent: usize,
}

pub struct StoredArray {
    pub shape: Dims,
    pub decoding: Decoding,
    pub storage: Access,
    pub needs: Needs,
    /// Staging stays within this many bytes, or one workspace.
    pub limit: usize,
    workspaces: Mutex<Workspaces>,
    returned: Condvar,
}

impl StoredArray {
    pub fn new(shape: Dims, decoding: Decoding, storage: Access) -> Self {
        let needs = match &storage {
            Access::Flat(_) => Needs::plain(shape.len(), decoding.element.bytes),
            Access::Chunks(fetcher) | Access::Boxes(fetcher) => fetcher.needs(),
        };
        let (workspaces, returned) = Default::default();
        Self { shape, decoding, storage, needs, limit: DEFAULT_LIMIT, workspaces, returned }
    }

    /// The axes as the file nests them, from outermost to innermost.
    pub fn order(&self) -> Dims {
        if let Access::Flat(flat) = &self.storage { *flat.order() } else { c_order(self.shape.len()) }
    }

    /// Pieces of work that cover `region`, for a block whose dense axis is `across`. No two share a chunk.
    pub fn pieces(&self, region: &Region, across: usize) -> Tiling {
        let values = if matches!(self.storage, Access::Chunks(_)) { TILE_VALUES } else { self.needs.values };
        tiles(region, &self.needs.chunk_shape, &self.order(), across, values)
    }

    fn workspace_bytes(&self) -> usize {
        self.needs.stored_bytes + self.needs.spare_bytes + self.needs.decoder_bytes + TILE_BYTES
    }

    fn most_workspaces(&self) -> usize {
        if matches!(self.storage, Access::Boxes(_)) { 1 } else { (self.limit / self.workspace_bytes()).max(1) }
    }

    pub fn working_bytes(&self, threads: usize) -> usize {
        self.workspace_bytes() * self.most_workspaces().min(threads) + self.needs.shared_bytes
    }

    pub fn release(&self) {
        self.workspaces.lock().unwrap_or_else(PoisonError::into_inner).idle.clear();
        if let Access::Boxes(fetcher) = &self.storage {
            fetcher.release();
        }
    }

    /// Waits for a workspace, preferring one that holds the chunk at `corner`.
    fn borrow_workspace(&self, corner: &Dims) -> Result<WorkspaceGuard<'_>> {
        let workspaces = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let all_lent = |workspaces: &mut Workspaces| workspaces.lent >= self.most_workspaces();
        let mut workspaces = self.returned.wait_while(workspaces, all_lent).unwrap_or_else(PoisonError::into_inner);
        let warm = workspaces.idle.iter().position(|workspace| workspace.chunk.as_ref() == Some(corner));
        let workspace = match warm.or(workspaces.idle.len().checked_sub(1)) {
            Some(place) => workspaces.idle.swap_remove(place),
            None => Workspace {
                stored: Buffer::zeroed(self.needs.stored_bytes)?,
                spare: Buffer::zeroed(self.needs.spare_bytes)?,
                values: Buffer::zeroed(TILE_BYTES)?,
                chunk: None,
            },
        };
        workspaces.lent += 1;
        Ok(WorkspaceGuard { array: self, workspace: Some(workspace) })
    }

    /// Fills the block on this thread. `decoding` is the array's own, or another of the same size.
    pub fn fill<T: Real>(&self, decoding: &Decoding, block: &mut Block<'_, T>) -> Result<()> {
        let (region, across) = (*block.region(), block.view().dense_axis());
        if let Access::Flat(flat) = &self.storage
            && decoding.is_native::<T>()
            && decoding.element.domain() == block.view().domain
            && flat.read_in_place(block)?
        {
            return Ok(());
        }
        let (chunk_shape, natural) = (self.needs.chunk_shape, c_order(region.ndim()));
        let corner = region.start.iter().zip(&*chunk_shape).map(|(at, len)| at / len * len).collect();
        let mut lent = self.borrow_workspace(&corner)?;
        let workspace = lent.workspace.as_mut().expect("present until dropped");
        match &self.storage {
            Access::Flat(flat) => {
                for tile in self.pieces(&flat.widened(&region), across).tiles() {
                    if !tile.intersection(&region).is_empty() {
                        flat.read(&tile, &mut workspace.stored)?;
                        workspace.deliver(decoding, &tile, flat.order(), block);
                    }
                }
            }
            Access::Chunks(chunks) => {
                for chunk in tiles(&region, &chunk_shape, &natural, across, 1).tiles() {
                    if workspace.chunk.take() != Some(chunk.start) {
                        chunks.fetch(&chunk, &mut workspace.stored, &mut workspace.spare)?;
                    }
                    workspace.chunk = Some(chunk.start);
                    workspace.deliver(decoding, &chunk, &natural, block);
                }
            }
            Access::Boxes(boxes) => {
                for tile in self.pieces(&region, across).tiles().map(|tile| tile.intersection(&region)) {
                    boxes.fetch(&tile, &mut workspace.stored, &mut workspace.spare)?;
                    workspace.deliver(decoding, &tile, &natural, block);
                }
            }
        }
        Ok(())
    }
}

impl Workspace {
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

/// Returns its workspace when dropped, also by a panic, so that no other thread waits for ever.
struct WorkspaceGuard<'a> {
    array: &'a StoredArray,
    workspace: Option<Workspace>,
}

impl Drop for WorkspaceGuard<'_> {
    fn drop(&mut self) {
        let mut workspaces = self.array.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        workspaces.idle.extend(self.workspace.take());
        workspaces.lent -= 1;
        self.array.returned.notify_one();
    }
}
