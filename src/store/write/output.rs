//! An output array on its way: all ranks write their boxes into one partial file, which is then renamed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::checksum::Checksum;
use super::direct::DirectWriter;
use crate::comm::SharedFile;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::formats::h5::{self, Hdf5Writer};
use crate::store::formats::interface::{Contents, Writer};
use crate::store::formats::npy::Npy;
use crate::store::formats::npy::header::WRITTEN_BYTES;
use crate::store::publish::refusal::OutputKind;
use crate::store::runs::{for_each_run, run_len, tiles};
use crate::store::{Claim, Dtype, system};

const STAGING_BYTES: usize = 2 << 20;
/// Write-back starts each time that this much is written.
const STRETCH_BYTES: usize = 8 << 20;
/// Shorter runs are neither reserved nor sent to the disk one by one: their neighbours will join them.
const LONG_RUN_BYTES: usize = 64 << 10;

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

/// Dropping one is collective.
pub struct Output {
    shared: SharedFile,
    /// The same file, for what MPI has no call for.
    local: File,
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
    /// The most memory that creating and writing take.
    pub const WORKING_BYTES: usize = STAGING_BYTES + DirectWriter::WORKING_BYTES + (2 << 20);

    /// Collective. Replaces the partial file of a dead job.
    pub fn create(claim: &Claim, contents: &Contents) -> Result<Self> {
        claim.comm.on_first(|| claim.renew_partial())?;
        let partial = Partial { claim: claim.clone(), keep: false };
        // MPI makes the file, so that it is striped.
        let shared = SharedFile::open(&claim.comm, &claim.partial(), contents.array_bytes())?;
        let offset = claim.comm.on_first(|| claim.with_partial(|path| write_frame(claim, path, contents)))?;
        Self::join(shared, partial, contents, offset)
    }

    /// Collective. Goes on with the partial file of an earlier run, if there is one with these contents.
    pub fn reopen(claim: &Claim, contents: &Contents) -> Result<Option<Self>> {
        let Some(offset) = claim.comm.on_first(|| Ok(find_values(claim, contents)))? else { return Ok(None) };
        // The file that it will replace may have been made private since.
        claim.comm.on_first(|| claim.with_partial(|_| Ok(())))?;
        let shared = SharedFile::open(&claim.comm, &claim.partial(), contents.array_bytes())?;
        Self::join(shared, Partial { claim: claim.clone(), keep: true }, contents, offset).map(Some)
    }

    fn join(shared: SharedFile, partial: Partial, contents: &Contents, offset: usize) -> Result<Self> {
        let claim = &partial.claim;
        let local = claim.comm.together(
            File::options().read(true).write(true).open(claim.partial()).map_err(|cause| claim.failure(&cause)),
        )?;
        let layout = View::packed(&Region::whole(&contents.shape), Domain::Real);
        let direct = DirectWriter::open(&claim.partial());
        let is_everywhere = claim.comm.smallest(direct.is_some().into()) == 1;
        // What was opened is this job's file, if the claim has held until now.
        claim.comm.on_first(|| claim.confirm())?;
        let direct = if is_everywhere { direct } else { None };
        let checksum = Checksum::default();
        Ok(Self { shared, local, direct, layout, dtype: contents.dtype, offset, staging: None, checksum, partial })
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

    /// Local: reads a box back into the checksum.
    pub fn reread(&mut self, region: &Region) -> io::Result<()> {
        let place = |value: usize| self.offset + value * self.dtype.bytes();
        for_each_run(&self.layout, region, |first, len| {
            self.checksum.read(&self.local, place(first)..place(first + len))
        })
    }

    /// The checksum of what this rank has written or reread since the last call.
    pub fn take_checksum(&mut self) -> u32 {
        self.checksum.take()
    }

    /// Takes the disk space for a box now, so that a full disk shows before the work that would fill it. Local.
    pub fn reserve(&self, region: &Region) -> Result<()> {
        let bytes = self.dtype.bytes();
        if run_len(&self.layout, region) * bytes < LONG_RUN_BYTES {
            return Ok(());
        }
        let reserve = |first: usize, len: usize| system::reserve(&self.local, self.offset + first * bytes, len * bytes);
        for_each_run(&self.layout, region, reserve).map_err(|cause| self.partial.claim.failure(&cause))
    }

    /// Local, and for the rank's main thread. A real output takes the real parts of a complex block.
    /// Doubles are rounded for an output in single precision.
    pub fn write<T: Real>(&mut self, block: &Block<'_, T>) -> Result<()> {
        let (region, domain) = (*block.region(), self.dtype.domain());
        let narrows = self.dtype != Dtype::of(domain, T::PRECISION);
        assert!(!narrows || self.dtype == Dtype::of(domain, Precision::Single), "{} is not computed", self.dtype);
        assert!(self.layout.region.contains(&region), "{region:?} is outside the output");
        if region.is_empty() {
            return Ok(());
        }
        self.reserve(&region)?;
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
                // In place, from the front: a single never lands on a double that is still to be read.
                for at in 0..tile.count() * domain.width() {
                    let double: f64 = bytemuck::pod_read_unaligned(&staging[8 * at..][..8]);
                    staging[4 * at..][..4].copy_from_slice(&(double as f32).to_ne_bytes());
                }
            }
            self.write_packed(&tile, &staging)?;
        }
        self.staging = Some(staging);
        Ok(())
    }

    /// Writes a box whose values, of the output's type, begin `packed` in C order.
    pub(in crate::store) fn write_packed(&mut self, region: &Region, mut packed: &[u8]) -> Result<()> {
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
                return direct.write_at(at, run).map_err(|cause| self.partial.claim.failure(&cause));
            }
            for (stretch, at) in run.chunks(STRETCH_BYTES).zip((at..).step_by(STRETCH_BYTES)) {
                self.shared.write_at(at, stretch).map_err(|error| self.explain(error, at, stretch.len()))?;
                if stretch.len() >= LONG_RUN_BYTES {
                    system::start_writing(&self.local, at, stretch.len());
                }
            }
            Ok(())
        })
    }

    /// MPI's errors have lost their cause. A full disk shows again when the same bytes are reserved.
    fn explain(&self, error: Error, at: usize, bytes: usize) -> Error {
        let claim = &self.partial.claim;
        match system::reserve(&self.local, at, bytes) {
            Err(cause) => claim.failure(&cause),
            Ok(()) => error.about(claim.path().display()),
        }
    }

    /// Collective. Returns once all that was written is on the disk.
    pub fn sync(&mut self) -> Result<()> {
        if let Some(direct) = &mut self.direct {
            let claim = &self.partial.claim;
            claim.comm.together(direct.sync().map_err(|cause| claim.failure(&cause)))?;
        }
        self.shared.sync()
    }

    /// Collective. Syncs the file and gives it the output's name.
    pub fn publish(mut self) -> Result<()> {
        self.sync()?;
        let Self { shared, local, direct, partial, .. } = self;
        drop((shared, local, direct));
        // `on_first` lets rank 0 start at once, and NFS renames badly what another client has open.
        partial.claim.comm.barrier();
        partial.claim.comm.on_first(|| partial.claim.with_partial(|path| partial.claim.publish(path)))
    }
}

fn writer(claim: &Claim) -> Box<dyn Writer + '_> {
    match &claim.target.kind {
        OutputKind::Hdf5(dataset) => Box::new(Hdf5Writer { dataset }),
        OutputKind::Npy | OutputKind::Plain => Box::new(Npy),
    }
}

/// Returns where the values begin. The file then has its full length, and no disk space for them.
fn write_frame(claim: &Claim, path: &Path, contents: &Contents) -> Result<usize> {
    // A file system that cannot take the file says so here, and the error can say what to do.
    let sized = File::options().write(true).open(path).and_then(|file| {
        file.set_len((WRITTEN_BYTES + contents.array_bytes()) as u64)?;
        file.write_all_at(&[0; WRITTEN_BYTES], 0)
    });
    sized.map_err(|cause| claim.failure(&cause))?;
    let offset = writer(claim).write_frame(path, contents);
    offset.map_err(|error| error.about(format_args!("cannot write {}", claim.path().display())))
}

/// Where the values begin in a partial file that was made for these contents.
fn find_values(claim: &Claim, contents: &Contents) -> Option<usize> {
    let offset = writer(claim).find_values(&claim.partial(), contents)?;
    let size = File::open(claim.partial()).ok()?.metadata().ok()?.len();
    (size as usize >= offset + contents.array_bytes()).then_some(offset)
}
