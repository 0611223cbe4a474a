//! An input array, from which any box can be read.

mod generator;
mod locate;
mod open;
mod pieces;
mod spectra;
mod stack;
mod stored;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use self::generator::Generator;
pub use self::locate::files_sought;
pub use self::open::{Sampler, list};
use self::pieces::{Chunking, Pieces};
use self::stack::Stack;
use self::stored::Wanted;
pub use self::survey::Surveys;
use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::geometry::{Dims, Precision, Region, Tiling, View};
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::decode::array::{Access, StoredArray, TILE_BYTES, TILE_VALUES};
use crate::store::decode::cells::{self, Flaw};
use crate::store::decode::reorder;
use crate::store::describe::selection::Selection;
use crate::store::digest::Digest;
use crate::store::formats::detect::Format;
use crate::store::{ArrayName, AttributeMap, Dtype, Identity, Metadata, Order};

/// When a bad cell is met, up to this many values before it are searched for an earlier one.
const MOST_VALUES_SEARCHED: usize = 1 << 27;

enum Values {
    /// With the whole array's shape. What is read of it is a [window](Selection::is_window).
    Generated(Generator, Dims),
    /// One array, or the real and the imaginary part.
    Stored(Vec<StoredArray>),
    Stack(Box<Stack>),
}

/// Is shown each piece of a block once, by the thread that read it, while it is in cache.
pub trait ReadObserver<T>: Sync {
    /// Is offered a piece whose cells are not checked yet. Taking it vouches that all are finite, and spares a sweep.
    fn takes_unchecked(&self, _thread: usize, _piece: &Block<'_, T>) -> bool {
        false
    }

    /// Is given a piece that it did not take, once every cell is finite.
    fn take(&self, _thread: usize, _piece: &Block<'_, T>) {}
}

impl<T> ReadObserver<T> for () {}

pub struct Source {
    name: ArrayName,
    /// The name of the file's own array, or of a stack's first frame.
    origin: Option<ArrayName>,
    shape: Dims,
    dtype: Dtype,
    fill: Option<f64>,
    /// These two are of the whole array, of which `selection` is read.
    values: Values,
    chunking: Chunking,
    selection: Selection,
    is_selected: bool,
    /// What is read of the array that the name stands for, which a job may narrow.
    of_named: Selection,
    metadata: Metadata,
    notes: Vec<String>,
    files: Vec<PathBuf>,
    identity: Identity,
    /// Frames and folders of chunks: too many files for each rank to look at, so rank 0 takes their digest.
    collection: Vec<PathBuf>,
    digest: OnceLock<Digest>,
    /// Where each axis stores the entries that are read. Empty while all are read as stored.
    places: Vec<Order>,
}

impl Source {
    /// The name, with the dataset that was found.
    pub fn name(&self) -> &ArrayName {
        &self.name
    }

    pub fn shape(&self) -> &Dims {
        &self.shape
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its own attributes, but for those that describe its storage.
    pub fn attributes(&self) -> Result<AttributeMap> {
        let Some((path, dataset)) = self.origin() else { return Ok(AttributeMap::new()) };
        Format::of(path)?.reader(path)?.attributes(path, dataset).map_err(|error| error.about(&self.name))
    }

    /// What the user should be told once.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The file and the dataset that the values come from; of a stack, those of its first frame.
    pub fn origin(&self) -> Option<(&Path, Option<&str>)> {
        match &self.origin {
            Some(ArrayName::File { path, dataset }) => Some((path, dataset.as_deref())),
            _ => None,
        }
    }

    /// Every file that is read, and every folder of chunks.
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.files[..], &self.collection].concat()
    }

    /// It tells of frames and chunks once the ranks have agreed.
    pub fn identity(&self) -> Identity {
        let mut identity = self.identity.clone();
        identity.collection = self.digest.get().copied();
        identity
    }

    /// Collective: fails unless all ranks have opened the same contents.
    pub fn agree(&self, comm: &Comm) -> Result<()> {
        if !self.collection.is_empty() {
            _ = self.digest.set(comm.on_first(|| Digest::of(&self.collection))?);
        }
        let first: Identity = comm.share(0, Some(self.identity.clone()));
        comm.together(if self.identity.has_contents_of(&first) {
            Ok(())
        } else {
            Err(Error::invalid(format!(
                "{}: rank {} sees another file than rank 0, by size or time",
                self.name,
                comm.rank()
            ))
            .with_help("put the input in a folder that all nodes share, and let its writer finish first"))
        })
    }

    /// Collective, once the values are read: fails if a file has changed since it was opened.
    pub fn check_unchanged(&self, comm: &Comm) -> Result<()> {
        comm.barrier();
        comm.together(if comm.rank() == 0 { self.identity().confirm(&self.files, &self.collection) } else { Ok(()) })
    }

    /// None of a stack, which opens them as it reads.
    fn arrays(&self) -> &[StoredArray] {
        if let Values::Stored(arrays) = &self.values { arrays } else { &[] }
    }

    /// The shape of the chunks, or all ones. Boxes that begin and end on its multiples share no chunk, unless it
    /// [cuts them](Self::cuts_chunks).
    pub fn chunk_shape(&self) -> Dims {
        let chunk = self.chunking.selected(&self.selection).chunk_shape;
        chunk.iter().zip(&*self.shape).map(|(step, len)| *step.min(len)).collect()
    }

    /// Whether a selection begins within chunks, or takes unequal numbers of entries from them.
    pub fn cuts_chunks(&self) -> bool {
        self.chunking.is_cut_by(&self.selection)
    }

    /// Boxes that cover `region` and share no chunk, each of up to about `values` values, for a block whose dense axis
    /// is `across`.
    pub fn reads(&self, region: &Region, across: usize, values: usize) -> Vec<Region> {
        if region.is_empty() {
            return Vec::new();
        }
        Chunking { values, ..self.chunking }.pieces(&self.selection, region, across).all().collect()
    }

    /// Keeps staging within `bytes`, by decoding on fewer threads. One thread's needs are always met.
    pub fn limit_staging(&mut self, bytes: usize) {
        match &mut self.values {
            Values::Generated(..) => {}
            Values::Stored(arrays) => {
                let share = bytes / arrays.len();
                arrays.iter_mut().for_each(|array| array.limit = share);
            }
            Values::Stack(stack) => stack.limit = bytes,
        }
    }

    /// The most memory that reading takes beside the block.
    pub fn working_bytes(&self, threads: usize) -> usize {
        let reordered = if self.places.is_empty() { 0 } else { threads * TILE_BYTES };
        match &self.values {
            Values::Stack(stack) => reordered + stack.working_bytes(threads),
            Values::Generated(generator, _) => reordered + threads * generator.working_bytes(),
            _ => reordered + stored::working_bytes(self.arrays(), self.is_selected, threads),
        }
    }

    /// Frees the staging until the next read.
    pub fn release(&self) {
        match &self.values {
            Values::Stack(stack) => stack.release(),
            _ => self.arrays().iter().for_each(StoredArray::release),
        }
    }

    /// Says that this box will be read soon.
    pub fn read_ahead(&self, region: &Region) {
        if region.is_empty() || self.selection.picks.iter().any(|pick| pick.spacing() > 1) {
            return;
        }
        for array in self.arrays() {
            if let Access::Flat(flat) = &array.storage {
                flat.read_ahead(&self.selection.hull(region));
            }
        }
    }

    /// Fills the block with its box of the array. A complex block takes real values too.
    pub fn read<T: Real>(&self, block: &mut Block<'_, T>, pool: &Pool) -> Result<()> {
        self.read_with(block, pool, &())
    }

    /// As [`read`](Self::read), with an observer.
    pub fn read_with<T: Real>(
        &self,
        block: &mut Block<'_, T>,
        pool: &Pool,
        observer: &dyn ReadObserver<T>,
    ) -> Result<()> {
        assert!(block.view().domain.width() >= self.dtype.domain().width(), "complex values need a complex block");
        if let Some(fill) = self.fill.filter(|&fill| !T::nearest(fill).is_finite()) {
            return Err(Error::invalid(format!("the fill value {fill:e} is too large for single precision")));
        }
        let first = Mutex::new(None);
        self.for_each_piece(block, pool, &|thread, piece| {
            let so_far: Option<Flaw> = *first.lock().unwrap_or_else(PoisonError::into_inner);
            if so_far.is_some_and(|flaw| *flaw.index < *piece.region().start) {
                return Ok(());
            }
            self.read_piece(piece)?;
            if observer.takes_unchecked(thread, piece) {
                return Ok(());
            }
            match self.mend(piece) {
                None => observer.take(thread, piece),
                flaw => {
                    let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
                    *first = Flaw::earlier(*first, flaw);
                }
            }
            Ok(())
        })?;
        first.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |flaw| Err(self.explain::<T>(flaw)))
    }

    /// Fills the block with the bits of an array of 64-bit integers, which doubles would round.
    pub(super) fn read_bits(&self, block: &mut Block<'_, f64>, pool: &Pool) -> Result<()> {
        self.for_each_piece(block, pool, &|_, piece| self.read_as_stored(Wanted::Bits, piece))
    }

    /// Whether some stored numbers stand for no value.
    pub(super) fn marks_missing(&self) -> bool {
        match &self.values {
            Values::Stack(stack) => stack.facts.marks_missing,
            _ => self.arrays().iter().any(|array| array.decoding.marks_missing()),
        }
    }

    /// The axes as the file nests them, from outermost to innermost.
    pub fn order(&self) -> Dims {
        self.chunking.selected(&self.selection).order
    }

    /// The axis along which the stored values follow one another.
    pub(super) fn dense_axis(&self) -> usize {
        self.order()[self.shape.len() - 1]
    }

    fn pieces(&self, region: &Region, across: usize) -> Pieces {
        self.chunking.pieces(&self.selection, region, across)
    }

    /// Fails with the error of the lowest piece that has one.
    fn for_each_piece<T: Real>(
        &self,
        block: &mut Block<'_, T>,
        pool: &Pool,
        work: &(dyn Fn(usize, &mut Block<'_, T>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (block, region) = (&*block, *block.region());
        if region.is_empty() {
            return Ok(());
        }
        assert!(Region::whole(&self.shape).contains(&region), "{region:?} is outside the array");
        let pieces = self.pieces(&region, block.view().dense_axis());
        let failure = Mutex::new(None::<(usize, Error)>);
        let failure_so_far = || failure.lock().unwrap_or_else(PoisonError::into_inner);
        pool.for_each(pieces.count(), &|thread, number| {
            if failure_so_far().as_ref().is_some_and(|failure| failure.0 < number) {
                return;
            }
            let Some(piece) = pieces.piece(number) else { return };
            // SAFETY: the pieces are disjoint, each is one task's, and the caller lent the block uniquely.
            let mut piece = unsafe { block.shared_part(&piece) };
            if let Err(error) = work(thread, &mut piece) {
                let mut failure = failure_so_far();
                *failure = failure.take().filter(|failure| failure.0 < number).or(Some((number, error)));
            }
        });
        failure_so_far().take().map_or(Ok(()), |(_, error)| Err(error.about(&self.name)))
    }

    fn read_piece<T: Real>(&self, piece: &mut Block<'_, T>) -> Result<()> {
        if self.places.is_empty() {
            return self.read_as_stored(Wanted::Numbers, piece);
        }
        reorder::fill(piece, &self.shape, &self.places, |part| self.read_as_stored(Wanted::Numbers, part))
    }

    fn read_as_stored<T: Real>(&self, wanted: Wanted, piece: &mut Block<'_, T>) -> Result<()> {
        match &self.values {
            Values::Generated(generator, _) => generator.fill_window(&self.selection, piece),
            Values::Stored(arrays) => stored::fill(arrays, self.is_selected.then_some(&self.selection), wanted, piece)?,
            Values::Stack(stack) => stack.fill(&self.selection, wanted, piece)?,
        }
        Ok(())
    }

    /// Fills the cells that are not finite, and returns the first that is left so.
    fn mend<T: Real>(&self, piece: &mut Block<'_, T>) -> Option<Flaw> {
        let is_narrowed = match &self.values {
            Values::Generated(formula @ Generator::Formula(_), _) => {
                return formula.mend(&self.selection, piece, self.fill);
            }
            Values::Generated(..) => return None,
            Values::Stored(arrays) => arrays.iter().all(|array| array.decoding.narrows_to::<T>()),
            Values::Stack(stack) => T::PRECISION == Precision::Single && stack.narrows_to_single(),
        };
        cells::mend(piece, self.fill, is_narrowed)
    }

    /// The array's first flaw, given one, if it is near enough to the start: it may lie in another rank's box.
    fn first_flaw<T: Real>(&self, known: Flaw) -> Option<Flaw> {
        let mut before = Region::whole(&self.shape);
        for axis in 0..self.shape.len() {
            before.shape[axis] = known.index[axis] + 1;
            if known.index[axis] > 0 {
                break;
            }
        }
        if before.count() > MOST_VALUES_SEARCHED {
            return None;
        }
        let (mut reals, mut first) = (Buffer::<T>::zeroed(2 * TILE_VALUES).ok()?, known);
        for piece in self.pieces(&before, before.ndim() - 1).all() {
            for tile in Tiling::of_size(&piece, TILE_VALUES).tiles() {
                if *tile.start < *first.index {
                    let mut block = Block::new(&mut reals, View::packed(&tile, self.dtype.domain()));
                    self.read_piece(&mut block).ok()?;
                    first = Flaw::earlier(Some(first), self.mend(&mut block))?;
                }
            }
        }
        Some(first)
    }

    fn explain<T: Real>(&self, known: Flaw) -> Error {
        let (flaw, which) = match self.first_flaw::<T>(known) {
            Some(first) => (first, "the first"),
            None => (known, "the first in this rank's part"),
        };
        let index = self.of_named.index(&flaw.index);
        let found = |cells: &str| Error::invalid(format!("{} has {cells}, {which} at index {index:?}", self.name));
        if flaw.too_large {
            return found("values too large for single precision").with_remedy("precision", "double", "");
        }
        let missing = "missing (by a fill value, missing_value or valid range) or non-finite cells";
        found(if self.marks_missing() { missing } else { "non-finite cells (NaN or infinity)" })
            .with_cause(Cause::NonFiniteInput)
            .with_remedy("fill", 0, "or another value to read them as")
    }
}
