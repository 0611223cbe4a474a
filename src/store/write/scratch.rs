//! An array kept on disk between two passes, which cut it in tiles of different shapes.
//!
//! ```text
//!              reader tiles               A section is a box of reader tiles, and has a file of its own, so removing
//!          |  0  |  1  ||  2  |  3  |     files frees the disk as the reading goes on. In the file, each writer's
//! writer 0 |cell |cell ||cell |cell |     part is one run that starts on a page of its own: no two ranks write the
//! writer 1 |cell |cell ||cell |cell |     same page, which NFS could lose. In a part, each reader's cell is one run,
//!          | section 0 || section 1 |     in C order.
//! ```
//!
//! Checkpoints hold such files, so where a value lies is part of the journal's format.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::checksum::Checksum;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, Region, Tiling, View};
use crate::memory::{Block, Buffer, PerThread, Pool, Real};
use crate::store::runs::for_each_run;
use crate::store::{stripes, system};

pub const PAGE: usize = 4096;
/// More files would free the disk more finely, and cost more syncs.
const MOST_SECTIONS: usize = 32;
/// What lies together in a file is moved in calls of at least this size, and of less than twice that.
const LOAD_BYTES: usize = 512 << 10;
const MOST_PIECES_IN_A_LOAD: usize = 256;
/// Each thread's buffer between the array and the files.
pub const SCRATCH_STAGING_BYTES: usize = 2 * LOAD_BYTES;
/// Less than this is read on one thread.
const SHARED_VALUES: usize = 1 << 16;

/// Where each value of a scratch array lies.
#[derive(Clone, Debug, PartialEq)]
pub struct ScratchLayout {
    pub shape: Dims,
    pub domain: Domain,
    precision: Precision,
    pub written: Dims,
    pub read: Dims,
    pub section: Dims,
}

/// The tiles of a grid from the origin that meet `region`.
fn cover(region: &Region, tile: &Dims) -> Tiling {
    let rounded = (0..region.ndim()).fold(*region, |cover, axis| {
        let range = region.range(axis);
        cover.with(axis, range.start / tile[axis] * tile[axis]..range.end.next_multiple_of(tile[axis]))
    });
    Tiling::new(&rounded, tile)
}

/// The values of `outer` that come before `inner`, when it is cut by planes into boxes that follow in C order.
fn values_before(outer: &Region, inner: &Region) -> usize {
    let along = |axis: usize| {
        let (above, below): (usize, usize) =
            (inner.shape[..axis].iter().product(), outer.shape[axis + 1..].iter().product());
        above * (inner.start[axis] - outer.start[axis]) * below
    };
    (0..outer.ndim()).map(along).sum()
}

/// The number, in C order, of the tile that holds `index`, among those that meet `region`.
fn tile_number(region: &Region, tile: &Dims, index: &Dims) -> usize {
    (0..region.ndim()).fold(0, |number, axis| {
        let (first, end) = (region.start[axis] / tile[axis], region.range(axis).end.div_ceil(tile[axis]));
        number * (end - first) + index[axis] / tile[axis] - first
    })
}

impl ScratchLayout {
    /// It is written a whole tile at a time. Any box can be read, and tiles of the shape `read` in the longest runs.
    pub fn new(shape: Dims, domain: Domain, precision: Precision, written: &Dims, read: &Dims) -> Self {
        let clipped = |tile: &Dims| -> Dims { tile.iter().zip(&*shape).map(|(tile, len)| *tile.min(len)).collect() };
        let (written, read) = (clipped(written), clipped(read));
        let counts: Dims = shape.iter().zip(&*read).map(|(len, tile)| len.div_ceil(*tile)).collect();
        let group = Tiling::of_size(&Region::whole(&counts), counts.product().div_ceil(MOST_SECTIONS)).tile(0).shape;
        let section = read.iter().zip(&*group).map(|(tile, count)| tile * count).collect();
        Self { shape, domain, precision, written, read, section }
    }

    pub fn value_bytes(&self) -> usize {
        self.domain.width() * self.precision.bytes()
    }

    pub fn bytes(&self) -> usize {
        self.shape.product() * self.value_bytes()
    }

    /// The bytes of the largest section.
    pub fn section_bytes(&self) -> usize {
        self.sections().tile(0).count() * self.value_bytes()
    }

    /// A bound on the disk space that all its files take.
    pub fn disk_bytes(&self) -> usize {
        (0..self.section_count()).map(|number| self.file_bytes(number)).sum()
    }

    fn sections(&self) -> Tiling {
        Tiling::new(&Region::whole(&self.shape), &self.section)
    }

    pub fn section_count(&self) -> usize {
        self.sections().count()
    }

    fn file_bytes(&self, section: usize) -> usize {
        let section = self.sections().tile(section);
        section.count() * self.value_bytes() + PAGE * cover(&section, &self.written).count()
    }

    /// How many of the first sections the first `tiles` reader tiles use up.
    pub fn sections_read(&self, tiles: usize) -> usize {
        let is_read = |section: &Region| {
            let last = (0..section.ndim()).map(|axis| section.range(axis).end - 1).collect();
            tile_number(&Region::whole(&self.shape), &self.read, &last) < tiles
        };
        self.sections().tiles().take_while(is_read).count()
    }

    /// The number and the box of each section that meets `region`.
    fn sections_in(&self, region: &Region) -> impl Iterator<Item = (usize, Region)> {
        let whole = Region::whole(&self.shape);
        let sections = cover(region, &self.section).tiles();
        sections.map(move |section| (tile_number(&whole, &self.section, &section.start), section.intersection(&whole)))
    }

    /// Where a writer's part of a section begins in the file.
    fn start_of(&self, section: &Region, part: &Region) -> usize {
        let earlier = values_before(section, part) * self.value_bytes();
        earlier.next_multiple_of(PAGE) + PAGE * tile_number(section, &self.written, &part.start)
    }

    /// Each cell of a section that meets `region`, with its place in the file.
    fn cells(&self, section: Region, region: &Region) -> impl Iterator<Item = (Region, usize)> {
        let wanted = section.intersection(region);
        cover(&wanted, &self.written).tiles().flat_map(move |tile| {
            let part = tile.intersection(&section);
            let start = self.start_of(&section, &part);
            let cells =
                cover(&part.intersection(&wanted), &self.read).tiles().map(move |tile| tile.intersection(&part));
            cells.map(move |cell| (cell, start + values_before(&part, &cell) * self.value_bytes()))
        })
    }

    /// The bytes that a box of this shape has together in a file: of one writer's tile, and at most a section's.
    pub fn run_bytes(&self, shape: &Dims) -> usize {
        let shared = |axis: usize| shape[axis].min(self.written[axis]).min(self.section[axis]);
        (0..shape.len()).map(shared).product::<usize>() * self.value_bytes()
    }

    /// Visits what a section has of `region`, a load at a time.
    fn for_each_load(
        &self,
        section: Region,
        region: &Region,
        mut visit: impl FnMut(&Load<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut load, mut bytes, mut end) = (Load { layout: self, pieces: Vec::new() }, 0, 0);
        for (cell, start) in self.cells(section, region) {
            for piece in Tiling::of_size(&cell.intersection(region), LOAD_BYTES / self.value_bytes()).tiles() {
                let at = start + View::packed(&cell, Domain::Real).offset(&piece.start) * self.value_bytes();
                let is_full = bytes >= LOAD_BYTES || load.pieces.len() == MOST_PIECES_IN_A_LOAD;
                if bytes > 0 && (is_full || at != end) {
                    visit(&load)?;
                    load.pieces.clear();
                    bytes = 0;
                }
                load.pieces.push((piece, cell, start));
                let more = piece.count() * self.value_bytes();
                (bytes, end) = (bytes + more, at + more);
            }
        }
        visit(&load)
    }
}

/// Pieces of cells that follow one another in the staging, each in C order, and go to or from a file together.
struct Load<'a> {
    layout: &'a ScratchLayout,
    /// Each with its cell, and where that begins in the file.
    pieces: Vec<(Region, Region, usize)>,
}

impl Load<'_> {
    fn for_each_block<T: Real>(&self, staging: &mut [u8], mut visit: impl FnMut(&mut Block<'_, T>)) {
        let mut rest = bytemuck::cast_slice_mut::<u8, T>(staging);
        for (piece, ..) in &self.pieces {
            let view = View::packed(piece, self.layout.domain);
            let reals = rest.split_off_mut(..view.span()).expect("a load fits the staging");
            visit(&mut Block::new(reals, view));
        }
    }

    /// Visits each unbroken run of the file, with where its bytes lie in the staging.
    fn for_each_run(&self, mut visit: impl FnMut(usize, Range<usize>) -> io::Result<()>) -> io::Result<()> {
        let (value_bytes, mut at, mut staged) = (self.layout.value_bytes(), 0, 0..0);
        for (piece, cell, start) in &self.pieces {
            for_each_run(&View::packed(cell, Domain::Real), piece, |first, len| {
                let next = start + first * value_bytes;
                if next != at + staged.len() {
                    if !staged.is_empty() {
                        visit(at, staged.clone())?;
                    }
                    (at, staged.start) = (next, staged.end);
                }
                staged.end += len * value_bytes;
                io::Result::Ok(())
            })?;
        }
        visit(at, staged)
    }
}

/// The files of one scratch array.
pub struct Scratch {
    pub layout: ScratchLayout,
    folder: PathBuf,
    number: usize,
    /// Ends the files' names.
    suffix: String,
    /// For each section.
    checksums: Vec<AtomicU32>,
    /// The sections that this rank has used, until it syncs or removes them.
    open: Mutex<HashMap<usize, Arc<File>>>,
    /// The sections before this one are gone.
    removed: AtomicUsize,
}

/// Each thread's buffer.
pub struct Staging(PerThread<Buffer<u8>>);

impl Staging {
    pub fn new(threads: usize) -> Result<Self> {
        PerThread::new(threads, || Buffer::zeroed(SCRATCH_STAGING_BYTES)).map(Self)
    }
}

/// The error for a scratch folder that cannot be used.
pub fn scratch_failure(verb: &str, folder: &Path, cause: &io::Error) -> Error {
    let error = Error::failed(format!(
        "cannot {verb} scratch in {}: {}",
        system::folder_of(folder).display(),
        system::plain_words(cause)
    ));
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.with_help("the disk is full: make room and run the command again, which goes on where it stopped")
        }
        io::ErrorKind::FileTooLarge => {
            error.with_remedy("scratch", "", "with another folder").with_help("raise `ulimit -f`")
        }
        io::ErrorKind::NotFound => {
            error.with_remedy("scratch", "", "with a folder that all nodes share and nothing cleans")
        }
        _ => error,
    }
}

/// Runs tasks on all threads, and fails with the error of any.
fn try_each(run: impl FnOnce(&(dyn Fn(io::Result<()>) + Sync))) -> io::Result<()> {
    let failure = Mutex::new(Ok(()));
    run(&|status| {
        if status.is_err() {
            *failure.lock().unwrap_or_else(PoisonError::into_inner) = status;
        }
    });
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Scratch {
    /// Touches no file. `run` keeps the files apart from those of a stalled job that may still wake.
    pub fn new(folder: &Path, run: Option<u32>, number: usize, layout: &ScratchLayout) -> Self {
        Self {
            layout: layout.clone(),
            folder: folder.to_owned(),
            number,
            suffix: run.map(|run| format!("-{run}")).unwrap_or_default(),
            checksums: (0..layout.section_count()).map(|_| AtomicU32::new(0)).collect(),
            open: Mutex::default(),
            removed: AtomicUsize::new(0),
        }
    }

    fn path(&self, section: usize) -> PathBuf {
        self.folder.join(format!("{}-{section}{}", self.number, self.suffix))
    }

    fn open_files(&self) -> MutexGuard<'_, HashMap<usize, Arc<File>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each opening is a request to a metadata server, so a file is opened once.
    fn file(&self, section: usize) -> io::Result<Arc<File>> {
        Ok(Arc::clone(match self.open_files().entry(section) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(File::options().read(true).write(true).open(self.path(section))?.into()),
        }))
    }

    /// On one rank: makes the files, which take no space yet. All `ranks` use each, so each is striped by itself.
    pub fn create(&self, ranks: usize) -> Result<()> {
        let create = |section| {
            let (path, bytes) = (self.path(section), self.layout.file_bytes(section));
            _ = std::fs::remove_file(&path);
            stripes::create_unopened(&path, 0o600)?;
            stripes::spread(&path, bytes, ranks);
            File::options().write(true).open(path)?.set_len(bytes as u64)
        };
        let created = (0..self.layout.section_count()).try_for_each(create);
        created.map_err(|cause| scratch_failure("write", &self.folder, &cause))?;
        _ = File::open(&self.folder).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// Reads some of the writer's tiles back into a section's checksum. Fails if its file is missing or cut short.
    pub fn reread(&self, number: usize, tiles: impl Iterator<Item = Region>) -> io::Result<()> {
        let (file, section) = (File::open(self.path(number))?, self.layout.sections().tile(number));
        if file.metadata()?.len() < self.layout.file_bytes(number) as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut checksum = Checksum::default();
        for part in tiles.map(|tile| tile.intersection(&section)).filter(|part| !part.is_empty()) {
            let start = self.layout.start_of(&section, &part);
            checksum.read(&file, start..start + part.count() * self.layout.value_bytes())?;
        }
        self.checksums[number].fetch_xor(checksum.take(), Ordering::Relaxed);
        Ok(())
    }

    /// For each section, the checksum of what this rank has written or reread since the last call.
    pub fn take_checksums(&self) -> Vec<u32> {
        self.checksums.iter().map(|checksum| checksum.swap(0, Ordering::Relaxed)).collect()
    }

    /// Removes one rank's share of the sections before `end`.
    pub fn remove_before(&self, end: usize, rank: usize, ranks: usize) {
        self.open_files().retain(|&section, _| section >= end);
        let mine = (self.removed.fetch_max(end, Ordering::Relaxed)..end).filter(|section| section % ranks == rank);
        mine.for_each(|section| _ = std::fs::remove_file(self.path(section)));
    }

    /// Writes a box of one of the writer's tiles. A real array takes the real parts of a complex block.
    pub fn write<T: Real>(&self, block: &Block<'_, T>, staging: &Staging, pool: &Pool) -> Result<()> {
        let sections: Vec<_> = self.layout.sections_in(block.region()).collect();
        let write = |thread: usize, task: usize| self.write_section(sections[task], block, &mut staging.0.get(thread));
        try_each(|note| pool.for_each(sections.len(), &|thread, task| note(write(thread, task))))
            .map_err(|cause| scratch_failure("write", &self.folder, &cause))
    }

    fn write_section<T: Real>(
        &self,
        (number, section): (usize, Region),
        block: &Block<'_, T>,
        staging: &mut [u8],
    ) -> io::Result<()> {
        let (file, mut checksum, mut written) = (self.file(number)?, Checksum::default(), None::<Range<usize>>);
        self.layout.for_each_load(section, block.region(), |load| {
            load.for_each_block(staging, |staged| staged.copy_from(block));
            load.for_each_run(|at, bytes| {
                written.get_or_insert(at..at).end = at + bytes.len();
                checksum.add(at, &staging[bytes.clone()]);
                file.write_all_at(&staging[bytes], at as u64)
            })
        })?;
        written.into_iter().for_each(|range| system::start_writing(&file, range.start, range.len()));
        self.checksums[number].fetch_xor(checksum.take(), Ordering::Relaxed);
        Ok(())
    }

    /// Returns once what this rank has written is on the disk.
    pub fn sync(&self) -> Result<()> {
        let files = std::mem::take(&mut *self.open_files());
        files
            .values()
            .try_for_each(|file| file.sync_data())
            .map_err(|cause| scratch_failure("write", &self.folder, &cause))
    }

    /// Fills the block with its box of the array.
    pub fn read<T: Real>(&self, block: &mut Block<'_, T>, staging: &Staging, pool: &Pool) -> Result<()> {
        let region = *block.region();
        let tasks = Tiling::of_size(&region, region.count().div_ceil(pool.threads()).max(SHARED_VALUES));
        try_each(|note| {
            block.for_each_tile(&tasks, pool, &|thread, part| note(self.read_alone(part, &mut staging.0.get(thread))))
        })
        .map_err(|cause| scratch_failure("read", &self.folder, &cause))
    }

    fn read_alone<T: Real>(&self, block: &mut Block<'_, T>, staging: &mut [u8]) -> io::Result<()> {
        let region = *block.region();
        self.layout.sections_in(&region).try_for_each(|(number, section)| {
            let file = self.file(number)?;
            self.layout.for_each_load(section, &region, |load| {
                load.for_each_run(|at, bytes| file.read_exact_at(&mut staging[bytes], at as u64))?;
                load.for_each_block(staging, |staged| block.copy_from(staged));
                Ok(())
            })
        })
    }
}
