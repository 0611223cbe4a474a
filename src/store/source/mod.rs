//! An input array, from which any box can be read.

mod spectra;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::geometry::{Dims, Domain, Precision, Region, Tiling, View};
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::decode::array::{Access, StoredArray, TILE_BYTES, TILE_VALUES};
use crate::store::decode::cells::{self, Flaw};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::{Element, complex_of};
use crate::store::decode::reorder;
use crate::store::formats::detect::Format;
use crate::store::formats::interface::Found;
use crate::store::formats::noise::Noise;
use crate::store::runs::{c_order, tiles};
use crate::store::{ArrayName, Dtype, Identity, Listing, Metadata, Order};

/// When a bad cell is met, up to this many values before it are searched for an earlier one.
const MOST_VALUES_SEARCHED: usize = 1 << 27;

type Formula = Box<dyn Fn(&Dims) -> num_complex::Complex64 + Send + Sync>;

enum Values {
    Computed(Formula),
    Noise(Box<Noise>),
    Stored(Vec<StoredArray>),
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
    shape: Dims,
    dtype: Dtype,
    fill: Option<f64>,
    values: Values,
    metadata: Metadata,
    notes: Vec<String>,
    files: Vec<PathBuf>,
    identity: Identity,
    /// Where each axis stores the entries that are read. Empty while all are read as stored.
    places: Vec<Order>,
}

impl Source {
    /// Local to a rank. Missing and non-finite cells will read as `fill`, or be an error.
    pub fn open(name: &ArrayName, fill: Option<f64>) -> Result<Self> {
        if let Some(fill) = fill.filter(|fill| !fill.is_finite()) {
            return Err(Error::invalid(format!("cells can be filled with a finite number only, not {fill}")));
        }
        let (path, dataset) = match name {
            ArrayName::File { path, dataset } => (path, dataset.as_deref()),
            &ArrayName::Noise { shape, dtype, seed } => {
                let noise = Values::Noise(Box::new(Noise::new(&shape, dtype, seed)));
                return Self::without_files(name.clone(), shape, dtype, noise);
            }
        };
        let (reader, before) =
            (Format::of(path)?.reader(path)?, Identity::new(String::new(), std::slice::from_ref(path))?);
        let Found { arrays, dataset, metadata, companions, notes } = reader.open(path, dataset)?;
        let dtype = match &arrays[..] {
            [real, imaginary] => complex_of(real.decoding.dtype(), imaginary.decoding.dtype()),
            _ => type_holding(&arrays[0].decoding, fill),
        };
        let files = [vec![path.clone()], companions].concat();
        let identity = Identity::new(dataset.clone().unwrap_or_default(), &files)?;
        before.confirm(&files)?;
        let (name, shape) = (ArrayName::File { path: path.clone(), dataset }, arrays[0].shape);
        let (values, places) = (Values::Stored(arrays), Vec::new());
        Ok(Self { name, shape, dtype, fill, values, metadata, notes, files, identity, places })
    }

    /// An array that a step computes from each index. `title` stands for it in messages.
    pub fn computed(title: &str, shape: Dims, value: Formula) -> Result<Self> {
        let name = ArrayName::File { path: title.into(), dataset: None };
        Self::without_files(name, shape, Dtype::Complex128, Values::Computed(value))
    }

    fn without_files(name: ArrayName, shape: Dims, dtype: Dtype, values: Values) -> Result<Self> {
        let identity = Identity::new(name.to_string(), &[])?;
        let (fill, metadata, notes, files, places) = Default::default();
        Ok(Self { name, shape, dtype, fill, values, metadata, notes, files, identity, places })
    }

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

    /// What the user should be told once.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Every file that is read.
    pub fn files(&self) -> Vec<PathBuf> {
        self.files.clone()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Collective: fails unless all ranks have opened the same contents.
    pub fn agree(&self, comm: &Comm) -> Result<()> {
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
        comm.together(if comm.rank() == 0 { self.identity.confirm(&self.files) } else { Ok(()) })
    }

    fn arrays(&self) -> &[StoredArray] {
        match &self.values {
            Values::Computed(_) | Values::Noise(_) => &[],
            Values::Stored(arrays) => arrays,
        }
    }

    /// The shape of the chunks, or all ones. Boxes that begin and end on its multiples share no chunk.
    pub fn chunk_shape(&self) -> Dims {
        let chunk = self.arrays().first().map_or(Dims::filled(self.shape.len(), 1), |array| array.needs.chunk_shape);
        chunk.iter().zip(&*self.shape).map(|(step, len)| *step.min(len)).collect()
    }

    /// Keeps staging within `bytes`, by decoding on fewer threads. One thread's needs are always met.
    pub fn limit_staging(&mut self, bytes: usize) {
        if let Values::Stored(arrays) = &mut self.values {
            let share = bytes / arrays.len();
            arrays.iter_mut().for_each(|array| array.limit = share);
        }
    }

    /// The most memory that reading takes beside the block.
    pub fn working_bytes(&self, threads: usize) -> usize {
        let imaginary_parts = if self.arrays().len() == 2 { threads * TILE_BYTES / 2 } else { 0 };
        let reordered = if self.places.is_empty() { 0 } else { threads * TILE_BYTES };
        self.arrays().iter().map(|array| array.working_bytes(threads)).sum::<usize>() + imaginary_parts + reordered
    }

    /// Frees the staging until the next read.
    pub fn release(&self) {
        self.arrays().iter().for_each(StoredArray::release);
    }

    /// Says that this box will be read soon.
    pub fn read_ahead(&self, region: &Region) {
        for array in self.arrays() {
            if let Access::Flat(flat) = &array.storage {
                flat.read_ahead(region);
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
        let array = &self.arrays()[0];
        let verbatim = Decoding::plain(Element::plain(Dtype::Float64, array.decoding.element.real.big_endian));
        self.for_each_piece(block, pool, &|_, piece| array.fill(&verbatim, piece))
    }

    /// Whether some stored numbers stand for no value.
    pub(super) fn marks_missing(&self) -> bool {
        self.arrays().iter().any(|array| array.decoding.marks_missing())
    }

    /// The axes as the file nests them, from outermost to innermost.
    pub fn order(&self) -> Dims {
        self.arrays().first().map_or(c_order(self.shape.len()), StoredArray::order)
    }

    /// The axis along which the stored values follow one another.
    pub(super) fn dense_axis(&self) -> usize {
        self.order()[self.shape.len() - 1]
    }

    fn pieces(&self, region: &Region, across: usize) -> Tiling {
        match self.arrays().first() {
            Some(array) => array.pieces(region, across),
            None => tiles(region, &self.chunk_shape(), &c_order(region.ndim()), across, TILE_VALUES),
        }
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
            // SAFETY: the pieces are disjoint, each is one task's, and the caller lent the block uniquely.
            let mut piece = unsafe { block.shared_part(&pieces.tile(number).intersection(&region)) };
            if let Err(error) = work(thread, &mut piece) {
                let mut failure = failure_so_far();
                *failure = failure.take().filter(|failure| failure.0 < number).or(Some((number, error)));
            }
        });
        failure_so_far().take().map_or(Ok(()), |(_, error)| Err(error.about(&self.name)))
    }

    fn read_piece<T: Real>(&self, piece: &mut Block<'_, T>) -> Result<()> {
        if self.places.is_empty() {
            return self.read_as_stored(piece);
        }
        reorder::fill(piece, &self.shape, &self.places, |part| self.read_as_stored(part))
    }

    fn read_as_stored<T: Real>(&self, piece: &mut Block<'_, T>) -> Result<()> {
        match &self.values {
            Values::Computed(formula) => {
                let dense = piece.view().dense_axis();
                piece.for_each_row_mut(|first, row| {
                    let mut at = *first;
                    for parts in row.as_chunks_mut().0 {
                        let value = formula(&at);
                        *parts = [value.re, value.im].map(T::nearest);
                        at[dense] += 1;
                    }
                });
            }
            Values::Noise(noise) => noise.fill(piece),
            Values::Stored(arrays) => {
                arrays[0].fill(&arrays[0].decoding, piece)?;
                arrays.get(1).map_or(Ok(()), |imaginary| fill_imaginary_parts(imaginary, piece))?;
            }
        }
        Ok(())
    }

    /// Fills the cells that are not finite, and returns the first that is left so.
    fn mend<T: Real>(&self, piece: &mut Block<'_, T>) -> Option<Flaw> {
        let Values::Stored(arrays) = &self.values else { return None };
        cells::mend(piece, self.fill, arrays.iter().all(|array| array.decoding.narrows_to::<T>()))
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
        for piece in self.pieces(&before, before.ndim() - 1).tiles() {
            for tile in Tiling::of_size(&piece.intersection(&before), TILE_VALUES).tiles() {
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
        let found =
            |cells: &str| Error::invalid(format!("{} has {cells}, {which} at index {:?}", self.name, flaw.index));
        if flaw.too_large {
            return found("values too large for single precision").with_remedy("precision", "double", "");
        }
        let missing = "missing (by a fill value, missing_value or valid range) or non-finite cells";
        found(if self.marks_missing() { missing } else { "non-finite cells (NaN or infinity)" })
            .with_cause(Cause::NonFiniteInput)
            .with_remedy("fill", 0, "or another value to read them as")
    }
}

/// The named file, and each that reading the array would look for, whether or not it exists yet: the targets of
/// external links, external storage and the sources of virtual datasets, at any depth. Reads headers only.
pub fn files_sought(name: &ArrayName) -> Vec<PathBuf> {
    let ArrayName::File { path, dataset } = name else { return Vec::new() };
    let reader = Format::of(path).and_then(|format| format.reader(path));
    [vec![path.clone()], reader.map_or(Vec::new(), |reader| reader.companions_sought(path, dataset.as_deref()))]
        .concat()
}

/// The arrays of a file, or those at and under the path that the name has.
pub fn list(name: &ArrayName) -> Result<Listing> {
    match name {
        ArrayName::File { path, dataset } => Format::of(path)?.reader(path)?.list(path, dataset.as_deref()),
        ArrayName::Noise { shape, dtype, .. } => Ok(Listing::of_one("noise", shape, *dtype, Vec::new())),
    }
}

/// The decoded type, or a wider one where that cannot hold `fill`.
fn type_holding(decoding: &Decoding, fill: Option<f64>) -> Dtype {
    let dtype = decoding.dtype();
    let Some(fill) = fill else { return dtype };
    let count = 2f64.powi(8 * dtype.bytes() as i32);
    let range = match dtype.kind() {
        'b' => 0.0..2.0,
        'i' => -count / 2.0..count / 2.0,
        'u' => 0.0..count,
        _ if dtype == Dtype::Float16 && half::f16::from_f64(fill).is_infinite() => return Dtype::Float32,
        _ => return dtype,
    };
    let fits = !decoding.marks_missing() || (fill.fract() == 0.0 && range.contains(&fill));
    if fits { dtype } else { Dtype::of(Domain::Real, Precision::Double) }
}

fn fill_imaginary_parts<T: Real>(array: &StoredArray, block: &mut Block<'_, T>) -> Result<()> {
    let mut parts = vec![T::zero(); block.region().count().min(TILE_VALUES)];
    for tile in Tiling::of_size(block.region(), TILE_VALUES).tiles() {
        let view = View::packed_in_order(&tile, Domain::Real, &block.view().order);
        array.fill(&array.decoding, &mut Block::new(&mut parts, view))?;
        block.part(&tile).for_each_row_mut(|global, row| {
            row.chunks_exact_mut(2).zip(&parts[view.offset(global)..]).for_each(|(value, part)| value[1] = *part);
        });
    }
    Ok(())
}
