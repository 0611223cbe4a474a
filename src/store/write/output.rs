//! An output array on its way: all ranks write their boxes into one partial file, which is then renamed. For an
//! output that is packed, that file only stages the values.
//!
//! The writes are plain and independent: MPI-IO would add only its locks, files of its own, and a hang when one rank
//! cannot open the file. The file system must keep apart the bytes that two nodes write into one page. Parallel ones
//! do. NFS may send a whole cached page, with stale bytes of a neighbour's, so there the ranks pass the cache by.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::checksum::Checksum;
use super::direct::DirectWriter;
use super::narrow::narrow_in_place;
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Region, View, part};
use crate::memory::{Block, Buffer, Real};
use crate::store::formats::h5::{self, Hdf5Writer};
use crate::store::formats::interface::{Contents, Writer};
use crate::store::formats::npy::Npy;
use crate::store::formats::npy::header::WRITTEN_BYTES;
use crate::store::publish::claim::PARTIAL;
use crate::store::publish::refusal::OutputKind;
use crate::store::runs::{for_each_run, tiles};
use crate::store::system::{self, FileSystem};
use crate::store::{ArrayName, Claim, Dtype, Source, stripes};

pub const STAGING_BYTES: usize = 2 << 20;
/// Write-back starts each time that this much is written.
const STRETCH_BYTES: usize = 8 << 20;
/// Shorter runs are not sent to the disk one by one: their neighbours will join them.
pub(super) const LONG_RUN_BYTES: usize = 64 << 10;

impl Contents {
    /// An upper bound on the disk space that the file takes.
    pub fn file_bytes(&self) -> usize {
        self.array_bytes() + h5::overhead_bytes(self)
    }
}

/// The partial file, which is removed when this is dropped.
struct Partial {
    claim: Claim,
    keep: bool,
}

impl Drop for Partial {
    fn drop(&mut self) {
        if !self.keep {
            self.claim.remove_partial();
        }
    }
}

pub struct Output {
    file: File,
    is_reserved: Cell<bool>,
    /// It takes the disk space that scratch gives up, so none is reserved ahead of its runs.
    pub replaces_scratch: bool,
    /// Takes the long runs, where all ranks have the file on their own node.
    direct: Option<DirectWriter>,
    /// Strides count values.
    layout: View,
    dtype: Dtype,
    /// Where the values begin.
    offset: usize,
    staging: Option<Buffer<u8>>,
    /// Of the values, where the file is kept.
    checksum: Checksum,
    partial: Partial,
}

impl Output {
    pub const BUFFER_BYTES: usize = STAGING_BYTES + DirectWriter::WORKING_BYTES;
    /// The most memory that creating and writing take.
    pub const WORKING_BYTES: usize = Self::BUFFER_BYTES + (2 << 20);

    /// Collective. Replaces the partial file of a dead job.
    pub fn create(claim: &Claim, contents: &Contents) -> Result<Self> {
        claim.comm.on_first(|| claim.renew_hidden(PARTIAL))?;
        let partial = Partial { claim: claim.clone(), keep: false };
        let offset = claim.comm.on_first(|| claim.with_hidden(PARTIAL, |path| write_frame(claim, path, contents)))?;
        Self::join(partial, contents, offset)
    }

    /// Collective. Goes on with the partial file of an earlier run, if there is one with these contents.
    pub fn reopen(claim: &Claim, contents: &Contents) -> Result<Option<Self>> {
        let Some(offset) = claim.comm.on_first(|| Ok(find_values(claim, contents)))? else { return Ok(None) };
        // The file that it will replace may have been made private since.
        claim.comm.on_first(|| claim.with_hidden(PARTIAL, |_| Ok(())))?;
        Self::join(Partial { claim: claim.clone(), keep: true }, contents, offset).map(Some)
    }

    fn join(partial: Partial, contents: &Contents, offset: usize) -> Result<Self> {
        let (claim, path) = (&partial.claim, partial.claim.partial());
        let file = claim.comm.together(open_shared(&path, &claim.comm).map_err(|cause| claim.failure(&cause)))?;
        let direct = DirectWriter::open(&path, &file);
        let is_everywhere = claim.comm.smallest(direct.is_some().into()) == 1;
        // What was opened is this job's file, if the claim has held until now.
        claim.comm.on_first(|| claim.confirm())?;
        Ok(Self {
            file,
            is_reserved: Cell::new(false),
            replaces_scratch: false,
            direct: if is_everywhere { direct } else { None },
            layout: View::packed(&Region::whole(&contents.shape), Domain::Real),
            dtype: contents.dtype,
            offset,
            staging: None,
            checksum: Checksum::default(),
            partial,
        })
    }

    pub(in crate::store) fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Lets the partial file outlive a drop, for a later run to resume. What is written from now on is checksummed.
    pub fn keep(&mut self) {
        self.partial.keep = true;
    }

    /// Where the values lie in the file.
    pub fn value_range(&self) -> Range<usize> {
        self.offset..self.offset + self.layout.region.count() * self.dtype.bytes()
    }

    /// Whether its values will be packed.
    pub fn is_staged(&self) -> bool {
        self.partial.claim.target.is_packed
    }

    /// Local, once it is synced: reads a box into the start of `packed`, in C order.
    pub fn read(&self, region: &Region, mut packed: &mut [u8]) -> Result<()> {
        let bytes = self.dtype.bytes();
        let read = for_each_run(&self.layout, region, |first, len| {
            let run = packed.split_off_mut(..len * bytes).expect("there is room for the box");
            self.file.read_exact_at(run, (self.offset + first * bytes) as u64)
        });
        read.map_err(|cause| self.partial.claim.failure(&cause))
    }

    /// Local: reads a box back into the checksum.
    pub fn reread(&mut self, region: &Region) -> io::Result<()> {
        let place = |value: usize| self.offset + value * self.dtype.bytes();
        for_each_run(&self.layout, region, |first, len| {
            self.checksum.read(&self.file, place(first)..place(first + len))
        })
    }

    /// The checksum of what this rank has written or reread since the last call.
    pub fn take_checksum(&mut self) -> u32 {
        self.checksum.take()
    }

    /// Takes the disk space for this rank's even share of the file now, so that a full disk shows before the work
    /// that would fill it. Local, and one call for each rank, since that call locks the file on Lustre and NFS.
    pub fn reserve(&self) -> Result<()> {
        let claim = &self.partial.claim;
        let share = part(self.value_range().len(), claim.comm.size(), claim.comm.rank());
        self.is_reserved.set(true);
        system::reserve(&self.file, self.offset + share.start, share.len()).map_err(|cause| claim.failure(&cause))
    }

    /// Local, and for the rank's main thread. A real output takes the real parts of a complex block.
    /// Values are rounded for an output of a narrower type.
    pub fn write<T: Real>(&mut self, block: &Block<'_, T>) -> Result<()> {
        let (region, domain) = (*block.region(), self.dtype.domain());
        let narrows = self.dtype != Dtype::of(domain, T::PRECISION);
        assert!(self.dtype.bytes() <= size_of::<T>() * domain.width(), "{} is not computed", self.dtype);
        assert!(self.layout.region.contains(&region), "{region:?} is outside the output");
        if region.is_empty() {
            return Ok(());
        }
        if !narrows
            && block.view().domain == domain
            && let Some(reals) = block.as_packed()
        {
            return self.write_packed(&region, bytemuck::cast_slice(reals));
        }
        let mut staging = self.staging.take().map_or_else(|| Buffer::zeroed(STAGING_BYTES), Ok)?;
        let (ones, values) = (Dims::filled(region.ndim(), 1), STAGING_BYTES / (size_of::<T>() * domain.width()));
        for tile in tiles(&region, &ones, &self.layout.order, block.view().dense_axis(), values).tiles() {
            Block::new(bytemuck::cast_slice_mut(&mut staging), View::packed(&tile, domain)).copy_from(block);
            if narrows {
                narrow_in_place::<T>(&mut staging, tile.count() * domain.width(), self.dtype);
            }
            self.write_packed(&tile, &staging)?;
        }
        self.staging = Some(staging);
        Ok(())
    }

    /// Writes a box whose values, of the output's type, begin `packed` in C order.
    pub(in crate::store) fn write_packed(&mut self, region: &Region, mut packed: &[u8]) -> Result<()> {
        // Ranks write past the cache side by side only into space that the file has.
        if self.direct.is_some() && !self.replaces_scratch && !self.is_reserved.get() {
            self.reserve()?;
        }
        let (layout, offset, bytes) = (self.layout, self.offset, self.dtype.bytes());
        for_each_run(&layout, region, |first, len| {
            let (at, run) =
                (offset + first * bytes, packed.split_off(..len * bytes).expect("the values cover the box"));
            if self.partial.keep {
                self.checksum.add(at, run);
            }
            if run.len() >= DirectWriter::SHORTEST_RUN_BYTES
                && let Some(direct) = &mut self.direct
            {
                if self.replaces_scratch {
                    // The file is on a local disk, where the call takes no lock from other nodes.
                    _ = system::reserve(&self.file, at, run.len());
                }
                return direct.write_at(at, run).map_err(|cause| self.partial.claim.failure(&cause));
            }
            for (stretch, at) in run.chunks(STRETCH_BYTES).zip((at..).step_by(STRETCH_BYTES)) {
                self.file.write_all_at(stretch, at as u64).map_err(|cause| self.partial.claim.failure(&cause))?;
                if stretch.len() >= LONG_RUN_BYTES {
                    system::start_writing(&self.file, at, stretch.len());
                }
            }
            Ok(())
        })
    }

    /// Collective. Returns once all that was written is on the disk.
    pub fn sync(&mut self) -> Result<()> {
        let (flushed, claim) = (self.direct.as_mut().map_or(Ok(()), DirectWriter::flush), &self.partial.claim);
        claim.comm.together(flushed.and_then(|()| self.file.sync_data()).map_err(|cause| claim.failure(&cause)))
    }

    /// Collective: all that was written, for rank 0 to read. Only a plain output, which is a .npy file until then.
    pub fn read_back(&mut self) -> Result<Option<Source>> {
        self.sync()?;
        let claim = &self.partial.claim;
        let open = || Source::open(&ArrayName::File { path: claim.partial(), dataset: None }, None);
        claim.comm.together((claim.comm.rank() == 0).then(open).transpose())
    }

    /// Collective. Syncs the file and gives it the output's name.
    pub fn publish(mut self) -> Result<()> {
        self.sync()?;
        let Self { file, direct, partial, .. } = self;
        drop((file, direct));
        // `on_first` lets rank 0 start at once, and NFS renames badly what another client has open.
        partial.claim.comm.barrier();
        partial.claim.comm.on_first(|| partial.claim.with_hidden(PARTIAL, |path| partial.claim.publish(path)))
    }
}

/// Opens a file that all these ranks write to.
pub(super) fn open_shared(path: &Path, comm: &Comm) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(path)?;
    let shares_pages = comm.size() > 1 && system::file_system(&file) == FileSystem::Nfs;
    if shares_pages { system::open_direct(path) } else { Ok(file) }
}

fn writer(claim: &Claim) -> Box<dyn Writer + '_> {
    match &claim.target.kind {
        OutputKind::Hdf5(dataset) if !claim.target.is_packed => Box::new(Hdf5Writer { dataset }),
        _ => Box::new(Npy),
    }
}

/// Returns where the values begin. The file then has its full length, and no disk space for them.
fn write_frame(claim: &Claim, path: &Path, contents: &Contents) -> Result<usize> {
    stripes::spread(path, contents.array_bytes(), claim.comm.size());
    // A file system that cannot take the file says so here, and the error can say what to do.
    let sized = File::options().write(true).open(path).and_then(|file| {
        file.set_len((WRITTEN_BYTES + contents.array_bytes()) as u64)?;
        file.write_all_at(&[0; WRITTEN_BYTES], 0)
    });
    sized.map_err(|cause| claim.failure(&cause))?;
    let offset = writer(claim).write_frame(path, contents, stripes::stripe_bytes(path));
    offset.map_err(|error| error.about(format_args!("cannot write {}", claim.path().display())))
}

/// Where the values begin in a partial file that was made for these contents.
fn find_values(claim: &Claim, contents: &Contents) -> Option<usize> {
    let offset = writer(claim).find_values(&claim.partial(), contents)?;
    let size = File::open(claim.partial()).ok()?.metadata().ok()?.len();
    (size as usize >= offset + contents.array_bytes()).then_some(offset)
}
