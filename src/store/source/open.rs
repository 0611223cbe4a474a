//! From a name to a source.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::generator::{Generator, ValueAt};
use super::locate::{self, Located};
use super::pieces::Chunking;
use super::stack::Stack;
use super::survey::{FrameFacts, Surveys};
use super::{Source, Values};
use crate::error::{Cause, Error, Result};
use crate::formula::{Evaluator, Formula};
use crate::geometry::{Dims, Domain, Precision, checked_shape};
use crate::store::describe::index::Index;
use crate::store::describe::selection::{Pick, Selection};
use crate::store::formats::interface::Found;
use crate::store::formats::noise::Noise;
use crate::store::formats::normal::Normal;
use crate::store::{ArrayName, Dtype, Identity, Listing, Metadata, Order, Sampling};

/// Says where the points of a formula lie, from its shape and the indices that follow it.
pub type Sampler<'a> = dyn Fn(Dims, &[Index]) -> Result<Sampling> + 'a;

impl Source {
    /// Local to a rank. Missing and non-finite cells will read as `fill`, or be an error.
    pub fn open(name: &ArrayName, fill: Option<f64>) -> Result<Self> {
        Self::open_surveyed(name, fill, &Surveys::default())
    }

    /// As [`open`](Self::open), without looking again at the frames that the ranks have.
    pub fn open_surveyed(name: &ArrayName, fill: Option<f64>, surveys: &Surveys) -> Result<Self> {
        Self::open_sampled(name, fill, surveys, &|shape, _| Ok(Sampling::plain(shape)))
    }

    /// The same, where the coordinates of a formula are the caller's to choose.
    pub fn open_sampled(name: &ArrayName, fill: Option<f64>, surveys: &Surveys, sampler: &Sampler<'_>) -> Result<Self> {
        if let Some(fill) = fill.filter(|fill| !fill.is_finite()) {
            return Err(Error::invalid(format!("cells can be filled with a finite number only, not {fill}")));
        }
        let (located, facts) = surveys.locate(name)?;
        let indices = located.indices.clone();
        let mut source = match located.whole {
            ArrayName::Noise { shape, dtype, seed } => {
                let noise = Generator::Noise(Box::new(Noise::new(&shape, dtype, seed)));
                Self::generated(located.whole, shape, dtype, noise)
            }
            ArrayName::Normal { shape, dtype, seed } => {
                let normal = Generator::Normal(Box::new(Normal::new(&shape, dtype, seed)));
                Self::generated(located.whole, shape, dtype, normal)
            }
            ArrayName::Formula { shape, dtype, ref text } => {
                let must_be_finite = fill.is_none() && indices.is_empty();
                let sampling = sampler(shape, &indices)?;
                Self::of_formula(located.whole.clone(), &text.parse()?, dtype, sampling, must_be_finite)?
            }
            _ if located.frames.is_empty() => Self::of_file(located.whole)?,
            _ => Self::of_stack(located, facts)?,
        };
        (source.fill, source.dtype) = (fill, type_holding(source.dtype, fill, source.marks_missing()));
        indices.iter().try_fold(source, Self::select)
    }

    /// An array that a step computes from each index. `title` stands for it in messages.
    pub fn computed(title: &str, shape: Dims, value: ValueAt) -> Self {
        let name = ArrayName::File { path: title.into(), dataset: None };
        Self::generated(name, shape, Dtype::Complex128, Generator::Computed(value))
    }

    /// Reads a formula's tables. They come back as an input that has their files, and no values to be read.
    pub fn bind(formula: &Formula, sampling: &Sampling) -> Result<(Evaluator, Option<Self>)> {
        let files = formula.files();
        // Before they are read, so that a change shows. A file that cannot be read fails with its place in the formula.
        let identity = files.iter().all(|file| file.is_file()).then(|| Identity::new(String::new(), &files));
        let evaluator = formula.bind(sampling)?;
        let (Some(first), Some(identity)) = (files.first(), identity) else { return Ok((evaluator, None)) };
        let tables = Self::computed(&first.to_string_lossy(), Dims::filled(1, 1), Box::new(|_| 0.0.into()));
        Ok((evaluator, Some(Self { identity: identity?, files, ..tables })))
    }

    fn of_formula(
        name: ArrayName,
        formula: &Formula,
        dtype: Dtype,
        sampling: Sampling,
        must_be_finite: bool,
    ) -> Result<Self> {
        let ((evaluator, tables), Sampling { shape, metadata, .. }) = (Self::bind(formula, &sampling)?, sampling);
        if evaluator.domain() == Domain::Complex && dtype.domain() == Domain::Real {
            return Err(Error::invalid(format!("the formula is complex, so its values cannot be {dtype}"))
                .with_help(format!("make them {}", Dtype::of(Domain::Complex, dtype.precision()))));
        }
        if must_be_finite && let Some(error) = evaluator.screen(&shape) {
            return Err(error.with_cause(Cause::NonFiniteInput).with_remedy(
                "fill",
                0,
                "or another value to take there",
            ));
        }
        let mut source =
            Self { metadata, ..Self::generated(name, shape, dtype, Generator::Formula(Box::new(evaluator))) };
        if let Some(tables) = tables {
            (source.files, source.identity) = (tables.files, tables.identity);
            source.identity.array = source.name.to_string();
        }
        Ok(source)
    }

    /// Stands for values that a job derives from this array, under its name and with its attributes. It is never read.
    pub fn stand_in(&self, shape: Dims, dtype: Dtype, chunk_shape: Dims) -> Self {
        let unread = Generator::Computed(Box::new(|_| unreachable!("derived values are computed")));
        let mut source = Self::generated(self.name.clone(), shape, dtype, unread);
        source.chunking.chunk_shape = chunk_shape;
        Self { origin: self.origin.clone(), identity: Identity::without_files(shape.to_string()), ..source }
    }

    fn new(name: ArrayName, shape: Dims, dtype: Dtype, values: Values, chunking: Chunking) -> Self {
        Self {
            identity: Identity::without_files(name.to_string()),
            name,
            origin: None,
            shape,
            dtype,
            fill: None,
            values,
            chunking,
            selection: Selection::all(&shape),
            of_named: Selection::all(&shape),
            is_selected: false,
            metadata: Metadata::default(),
            notes: Vec::new(),
            files: Vec::new(),
            collection: Vec::new(),
            digest: OnceLock::new(),
            places: Vec::new(),
        }
    }

    fn generated(name: ArrayName, shape: Dims, dtype: Dtype, generator: Generator) -> Self {
        Self::new(name, shape, dtype, Values::Generated(generator, shape), Chunking::plain(shape.len()))
    }

    fn of_file(name: ArrayName) -> Result<Self> {
        let (reader, path, dataset) = locate::reader_of(&name)?;
        let named = Vec::from_iter(path.is_file().then(|| path.to_owned()));
        let before = Identity::new(String::new(), &named)?;
        let found = reader.open(path, dataset)?;
        let (shape, dtype, chunking) = (found.shape(), found.dtype(), Chunking::of(&found.arrays[0]));
        let Found { arrays, dataset, metadata, companions, notes } = found;
        let (collection, files): (Vec<_>, Vec<_>) = named.into_iter().chain(companions).partition(|path| path.is_dir());
        let (array, name) = match name {
            ArrayName::Raw { layout, .. } => (layout.to_string(), name.clone()),
            _ => (dataset.clone().unwrap_or_default(), ArrayName::File { path: path.to_owned(), dataset }),
        };
        let identity = Identity::new(array, &files)?;
        before.confirm(&files, &[])?;
        let source = Self::new(name.clone(), shape, dtype, Values::Stored(arrays), chunking);
        Ok(Self { origin: Some(name), metadata, notes, files, collection, identity, ..source })
    }

    fn of_stack(located: Located, mut facts: FrameFacts) -> Result<Self> {
        let (name, origin) = (located.whole.clone(), located.first());
        let first = locate::open(&origin)?;
        let (frame_shape, chunking) = (first.shape(), Chunking::of(&first.arrays[0]));
        let shape =
            checked_shape(&[&[located.frames.len()], &frame_shape[..]].concat()).map_err(|error| error.about(&name))?;
        let mut metadata = first.metadata;
        for &axis in &facts.differing_axes {
            let axis = metadata.axis_mut(axis);
            (axis.grid, axis.listed) = (None, None);
        }
        metadata.stack();
        let mut collection: Vec<PathBuf> = located.frames.clone();
        collection.append(&mut facts.companions);
        // The pattern may be spelt otherwise from another folder.
        let identity = Identity::without_files(name.in_file("*".into()).to_string());
        let (dtype, notes) = (Dtype::common(&facts.dtypes), facts.notes.clone());
        let values = Values::Stack(Box::new(Stack::new(located, facts, frame_shape)));
        let source = Self::new(name, shape, dtype, values, chunking.stacked());
        Ok(Self { origin: Some(origin), metadata, notes, collection, identity, ..source })
    }

    fn select(mut self, index: &Index) -> Result<Self> {
        let selection = index.resolve(&self.shape).map_err(|error| error.about(&self.name))?;
        self.see_through(&selection)?;
        self.identity.array += &index.to_string();
        Ok(Self { name: self.name.part(index.clone()), of_named: Selection::all(&self.shape), ..self })
    }

    /// The same values in an array of `ndim` axes, of which its own are the listed ones, in their order.
    pub fn placed_along(mut self, axes: &[usize], ndim: usize) -> Result<Self> {
        let sources = (0..ndim).map(|axis| axes.iter().position(|&listed| listed == axis)).collect();
        self.see_through(&Selection { sources, ..Selection::all(&self.shape) })?;
        Ok(self)
    }

    /// From now on, has one more axis, of length 1.
    pub fn insert_axis(&mut self, at: usize) -> Result<()> {
        let mut selection = Selection::all(&self.shape);
        selection.sources.insert(at, None);
        if !self.places.is_empty() {
            self.places.insert(at, Order::default());
        }
        self.see_through(&selection)
    }

    /// From now on, has only these entries of an axis that is not [reordered](Self::is_reordered).
    pub fn narrow(&mut self, axis: usize, pick: Pick) -> Result<()> {
        let mut selection = Selection::all(&self.shape);
        selection.picks[axis] = pick;
        self.see_through(&selection)
    }

    fn see_through(&mut self, selection: &Selection) -> Result<()> {
        self.metadata.select(selection, &self.shape)?;
        (self.selection, self.of_named) = (self.selection.then(selection), self.of_named.then(selection));
        (self.shape, self.is_selected) = (selection.shape(), true);
        self.values = match std::mem::replace(&mut self.values, Values::Stored(Vec::new())) {
            Values::Generated(generator, shape) if !self.selection.is_window() => {
                Values::Stored(vec![generator.into_array(shape, self.dtype.domain())])
            }
            values => values,
        };
        Ok(())
    }
}

/// The arrays of a file, or those at and under the path that the name has; or the one array that is made of others.
pub fn list(name: &ArrayName) -> Result<Listing> {
    let located = Located::new(name)?;
    let format = match locate::reader_of(&located.first()) {
        _ if name.formula().is_some() => "formula".to_owned(),
        _ if name.path().is_none() => "noise".to_owned(),
        Ok((reader, path, dataset)) if located.whole == *name && located.frames.is_empty() => {
            return reader.list(path, dataset);
        }
        outcome => outcome.and_then(|(reader, path, dataset)| reader.list(path, dataset))?.format,
    };
    let source = Source::open(name, None)?;
    Ok(Listing::of_one(&format, &source.shape, source.dtype, source.notes))
}

/// The decoded type, or a wider one where that cannot hold `fill`.
fn type_holding(dtype: Dtype, fill: Option<f64>, marks_missing: bool) -> Dtype {
    let Some(fill) = fill else { return dtype };
    let count = 2f64.powi(8 * dtype.bytes() as i32);
    let range = match dtype.kind() {
        'b' => 0.0..2.0,
        'i' => -count / 2.0..count / 2.0,
        'u' => 0.0..count,
        _ if dtype == Dtype::Float16 && half::f16::from_f64(fill).is_infinite() => return Dtype::Float32,
        _ => return dtype,
    };
    let fits = !marks_missing || (fill.fract() == 0.0 && range.contains(&fill));
    if fits { dtype } else { Dtype::of(Domain::Real, Precision::Double) }
}
