//! From a name to a source.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::generator::{Formula, Generator};
use super::locate::{self, Located};
use super::pieces::Chunking;
use super::stack::Stack;
use super::survey::{FrameFacts, Surveys};
use super::{Source, Values};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, checked_shape};
use crate::store::describe::index::Index;
use crate::store::describe::selection::Selection;
use crate::store::formats::interface::Found;
use crate::store::formats::noise::Noise;
use crate::store::{ArrayName, Dtype, Identity, Listing, Metadata};

impl Source {
    /// Local to a rank. Missing and non-finite cells will read as `fill`, or be an error.
    pub fn open(name: &ArrayName, fill: Option<f64>) -> Result<Self> {
        Self::open_surveyed(name, fill, &Surveys::default())
    }

    /// As [`open`](Self::open), without looking again at the frames that the ranks have.
    pub fn open_surveyed(name: &ArrayName, fill: Option<f64>, surveys: &Surveys) -> Result<Self> {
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
            _ if located.frames.is_empty() => Self::of_file(located.whole)?,
            _ => Self::of_stack(located, facts)?,
        };
        (source.fill, source.dtype) = (fill, type_holding(source.dtype, fill, source.marks_missing()));
        indices.iter().try_fold(source, Self::select)
    }

    /// An array that a step computes from each index. `title` stands for it in messages.
    pub fn computed(title: &str, shape: Dims, value: Formula) -> Self {
        let name = ArrayName::File { path: title.into(), dataset: None };
        Self::generated(name, shape, Dtype::Complex128, Generator::Formula(value))
    }

    /// Stands for reals that a job derives from this array, under its name and with its attributes. It is never read.
    pub fn stand_in(&self, shape: Dims, chunk_shape: Dims) -> Self {
        let unread = Generator::Formula(Box::new(|_| unreachable!("derived values are computed")));
        let mut source = Self::generated(self.name.clone(), shape, Dtype::Float64, unread);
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
        Self::new(name, shape, dtype, Values::Generated(generator), Chunking::plain(shape.len()))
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
        self.identity.array += &index.to_string();
        self.name = self.name.part(index.clone());
        self.seen_through(&selection)
    }

    /// The same values in an array of `ndim` axes, of which its own are the listed ones, in their order.
    pub fn placed_along(self, axes: &[usize], ndim: usize) -> Result<Self> {
        let sources = (0..ndim).map(|axis| axes.iter().position(|&listed| listed == axis)).collect();
        let selection = Selection { sources, ..Selection::all(&self.shape) };
        self.seen_through(&selection)
    }

    fn seen_through(mut self, selection: &Selection) -> Result<Self> {
        self.metadata.select(selection, &self.shape)?;
        if let Values::Generated(generator) = self.values {
            self.values = Values::Stored(vec![generator.into_array(self.shape, self.dtype.domain())]);
        }
        Ok(Self { shape: selection.shape(), selection: self.selection.then(selection), is_selected: true, ..self })
    }
}

/// The arrays of a file, or those at and under the path that the name has; or the one array that is made of others.
pub fn list(name: &ArrayName) -> Result<Listing> {
    let located = Located::new(name)?;
    let format = match locate::reader_of(&located.first()) {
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
