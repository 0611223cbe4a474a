//! One stored array: its storage, its decoding, and the staging between them and a block.

use std::path::Path;

use crate::error::Result;
use crate::geometry::{Dims, Region, Tiling, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::flat::{FileExtent, Flat};
use crate::store::decode::lender::{Lender, Loan};
use crate::store::runs::{c_order, tiles};

/// Values are decoded this many at a time, which a core's own cache holds.
pub const TILE_VALUES: usize = 1 << 15;
/// What a tile of the widest values takes.
pub const TILE_BYTES: usize = 16 * TILE_VALUES;
pub const DEFAULT_LIMIT: usize = 64 << 20;

pub enum Access {
    Flat(Box<Flat>),
    /// Gives one whole chunk at a time, on any thread.
    Chunks(Box<dyn Fetcher>),
    /// Gives any box, on one thread at a time.
    Boxes(Box<dyn Fetcher>),
    /// Gives any box, on any thread.
    Computed(Box<dyn Fetcher>),
}

/// The stored bytes of an array that is not one stretch of a file.
pub trait Fetcher: Send + Sync {
    fn needs(&self) -> Needs;

    /// How the axes of a fetched box nest, unless they do in C order.
    fn order(&self) -> Option<Dims> {
        None
    }

    /// Leaves the box, packed, at the start of `stored`. The two buffers may change places.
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
pub(super) struct Workspace {
    pub stored: Buffer<u8>,
    spare: Buffer<u8>,
    /// A tile of a selection, as it is stored. Empty until one is read.
    pub gathered: Buffer<u8>,
    pub values: Buffer<u8>,
    /// The start of the chunk that `stored` holds. It often serves the next read too.
    chunk: Option<Dims>,
}

pub struct StoredArray {
    pub shape: Dims,
    pub decoding: Decoding,
    pub storage: Access,
    pub needs: Needs,
    /// Staging stays within this many bytes, or one workspace.
    pub limit: usize,
    workspaces: Lender<Workspace>,
}

impl StoredArray {
    pub fn new(shape: Dims, decoding: Decoding, storage: Access) -> Self {
        let needs = match &storage {
            Access::Flat(_) => Needs::plain(shape.len(), decoding.element.bytes),
            Access::Chunks(fetcher) | Access::Boxes(fetcher) | Access::Computed(fetcher) => fetcher.needs(),
        };
        Self { shape, decoding, storage, needs, limit: DEFAULT_LIMIT, workspaces: Lender::new() }
    }

    /// An array whose values follow one another in a file, from `offset` on. Refuses a file that ends too soon.
    pub fn flat(path: &Path, offset: usize, shape: Dims, order: &Dims, decoding: Decoding) -> Result<Self> {
        let value_bytes = decoding.element.bytes;
        let extent = FileExtent::open(path, offset, shape.product().saturating_mul(value_bytes))?;
        Ok(Self::new(shape, decoding, Access::Flat(Box::new(Flat::new(vec![extent], &shape, order, value_bytes)))))
    }

    /// The axes as the file nests them, from outermost to innermost.
    pub fn order(&self) -> Dims {
        match &self.storage {
            Access::Flat(flat) => *flat.order(),
            Access::Chunks(fetcher) | Access::Boxes(fetcher) | Access::Computed(fetcher) => {
                fetcher.order().unwrap_or_else(|| c_order(self.shape.len()))
            }
        }
    }

    /// The values in a thread's piece of work, unless a chunk has more.
    pub fn piece_values(&self) -> usize {
        if matches!(self.storage, Access::Chunks(_)) { TILE_VALUES } else { self.needs.values }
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
        self.workspaces.clear();
        if let Access::Chunks(fetcher) | Access::Boxes(fetcher) = &self.storage {
            fetcher.release();
        }
    }

    /// Waits for a workspace, preferring one that holds the chunk with the value at `index`.
    pub(super) fn borrow_workspace(&self, index: &Dims) -> Result<Loan<'_, Workspace>> {
        let corner = index.iter().zip(&*self.needs.chunk_shape).map(|(at, len)| at / len * len).collect();
        let make = || {
            Ok(Workspace {
                stored: Buffer::zeroed(self.needs.stored_bytes)?,
                spare: Buffer::zeroed(self.needs.spare_bytes)?,
                gathered: Buffer::zeroed(0)?,
                values: Buffer::zeroed(TILE_BYTES)?,
                chunk: None,
            })
        };
        self.workspaces.lend(self.most_workspaces(), |workspace| workspace.chunk == Some(corner), make)
    }

    /// The boxes to stage, one after another, for a block whose dense axis is `across`. They cover `region`.
    pub(super) fn fetches(&self, region: &Region, across: usize) -> impl Iterator<Item = Region> {
        let are_chunks = matches!(self.storage, Access::Chunks(_));
        let values = if are_chunks { 1 } else { self.needs.values };
        let boxes = tiles(region, &self.needs.chunk_shape, &self.order(), across, values).tiles();
        boxes.map(move |tile| if are_chunks { tile } else { tile.intersection(region) })
    }

    /// Leaves one of those boxes in the workspace.
    pub(super) fn stage(&self, region: &Region, workspace: &mut Workspace) -> Result<()> {
        let Workspace { stored, spare, chunk, .. } = workspace;
        match &self.storage {
            Access::Flat(flat) => flat.read(region, stored),
            Access::Chunks(chunks) => {
                if chunk.take() != Some(region.start) {
                    chunks.fetch(region, stored, spare)?;
                }
                *chunk = Some(region.start);
                Ok(())
            }
            Access::Boxes(boxes) | Access::Computed(boxes) => boxes.fetch(region, stored, spare),
        }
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
        let cover = if let Access::Flat(flat) = &self.storage { flat.widened(&region) } else { region };
        let mut workspace = self.borrow_workspace(&region.start)?;
        for staged in self.fetches(&cover, across).filter(|staged| !staged.intersection(&region).is_empty()) {
            self.stage(&staged, &mut workspace)?;
            let Workspace { stored, values, .. } = &mut *workspace;
            deliver(decoding, stored, &staged, &self.order(), values, block);
        }
        Ok(())
    }
}

/// Gives the block its share of the box `staged`, which `stored` holds packed in `order`. `values` has room for a tile.
pub(super) fn deliver<T: Real>(
    decoding: &Decoding,
    stored: &mut [u8],
    staged: &Region,
    order: &Dims,
    values: &mut [u8],
    block: &mut Block<'_, T>,
) {
    let (domain, bytes) = (decoding.element.domain(), decoding.element.bytes);
    let layout = View::packed_in_order(staged, domain, order);
    if decoding.is_native::<T>() {
        let stored = &mut stored[..staged.count() * bytes];
        return block.copy_from(&Block::new(bytemuck::cast_slice_mut(stored), layout));
    }
    for tile in Tiling::in_order(staged, order, TILE_VALUES).tiles() {
        let wanted = tile.intersection(block.region());
        if wanted.is_empty() {
            continue;
        }
        // Whole slices of the outermost axis still follow one another.
        let outer = order.iter().copied().find(|&axis| tile.shape[axis] > 1).unwrap_or(0);
        let tile = tile.with(outer, wanted.range(outer));
        let stored = &stored[layout.offset(&tile.start) / domain.width() * bytes..][..tile.count() * bytes];
        let view = View::packed_in_order(&tile, domain, order);
        if wanted == tile
            && view.is_packed()
            && block.view().domain == domain
            && let Some(reals) = block.part(&tile).as_packed_mut()
        {
            decoding.decode(stored, reals);
            continue;
        }
        let reals = &mut bytemuck::cast_slice_mut(values)[..view.span()];
        decoding.decode(stored, reals);
        block.copy_from(&Block::new(reals, view));
    }
}
