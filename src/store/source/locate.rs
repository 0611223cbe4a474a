//! What a name means, given the files that exist: which brackets are indices, and which paths are patterns.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::ArrayName;
use crate::store::describe::index::Index;
use crate::store::describe::name::MOST_INDICES;
use crate::store::formats::detect::Format;
use crate::store::formats::interface::{Found, Reader};
use crate::store::pattern::{self, exists};

const MOST_FRAMES: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Located {
    /// Without the indices. Its path is a pattern if there are frames.
    pub whole: ArrayName,
    pub indices: Vec<Index>,
    pub frames: Vec<PathBuf>,
}

/// The reader of a name that has a file, the file, and the name within it.
pub fn reader_of(name: &ArrayName) -> Result<(Box<dyn Reader>, &Path, Option<&str>)> {
    match name {
        ArrayName::File { path, dataset } => Ok((Format::of(path)?.reader(path)?, path, dataset.as_deref())),
        ArrayName::Raw { path, layout } => Ok((Box::new(*layout), path, None)),
        _ => Err(Error::invalid(format!("{name} is no file"))),
    }
}

/// The array of a name that is taken as written.
pub fn open(name: &ArrayName) -> Result<Found> {
    let (reader, path, dataset) = reader_of(name)?;
    reader.open(path, dataset)
}

fn stands_for_files(path: &str) -> bool {
    pattern::matches(path.as_ref()).is_ok_and(|files| !files.is_empty())
}

impl Located {
    pub fn new(name: &ArrayName) -> Result<Self> {
        if let ArrayName::Part { whole, index } = name {
            let mut located = Self::new(whole)?;
            located.indices.push(index.clone());
            return Ok(located);
        }
        let mut located = Self { whole: name.clone(), indices: Vec::new(), frames: Vec::new() };
        if !matches!(name, ArrayName::File { dataset: Some(_), .. }) {
            located.split_path()?;
        }
        located.match_frames()?;
        located.split_dataset()?;
        Ok(located)
    }

    fn split_path(&mut self) -> Result<()> {
        while self.indices.len() < MOST_INDICES
            && let Some(path) = self.whole.path().and_then(Path::to_str)
            && let Some((before, index)) = Index::split_off(path)
        {
            // In `frame_[0-9]`, the brackets are part of a pattern.
            if exists(path.as_ref()) || (!stands_for_files(before) && stands_for_files(path)) {
                break;
            }
            self.indices.insert(0, index.parse().map_err(|error: Error| error.about(before))?);
            self.whole = self.whole.in_file(before.into());
        }
        Ok(())
    }

    fn match_frames(&mut self) -> Result<()> {
        let Some(path) = self.whole.path().filter(|path| pattern::has_wildcards(path) && !exists(path)) else {
            return Ok(());
        };
        self.frames = pattern::matches(path)?;
        match self.frames.len() {
            0 => Err(Error::invalid(format!("no file matches {}", path.display()))
                .with_help("check the name, and that every node sees the folder")),
            1..=MOST_FRAMES => Ok(()),
            count => {
                Err(Error::invalid(format!("{count} files match {}, and the limit is {MOST_FRAMES}", path.display())))
            }
        }
    }

    fn split_dataset(&mut self) -> Result<()> {
        while self.indices.len() < MOST_INDICES
            && let ArrayName::File { path, dataset: Some(dataset) } = &self.whole
            && let Some((before, index)) = Index::split_off(dataset)
        {
            let first = self.first();
            let (reader, file, _) = reader_of(&first)?;
            if reader.list(file, Some(dataset)).is_ok() {
                break;
            }
            let whole = ArrayName::File { path: path.clone(), dataset: (before != "/").then(|| before.to_owned()) };
            self.indices.insert(0, index.parse().map_err(|error: Error| error.about(&whole))?);
            self.whole = whole;
        }
        Ok(())
    }

    /// The array's name, or that of its first frame.
    pub fn first(&self) -> ArrayName {
        self.frames.first().map_or_else(|| self.whole.clone(), |frame| self.whole.in_file(frame.clone()))
    }
}

/// Every file, folder and pattern that reading the array would look at, whether or not it exists yet: the named one,
/// frames, the targets of external links, external storage and the sources of virtual datasets; or a formula's tables.
/// Reads headers only.
pub fn files_sought(name: &ArrayName) -> Vec<PathBuf> {
    let Some(path) = name.path() else { return name.formula().map_or(Vec::new(), |formula| formula.files()) };
    let unindexed = |path: &PathBuf| Some(Index::split_off(path.to_str()?)?.0.into());
    let mut files: Vec<_> = std::iter::successors(Some(path.to_owned()), unindexed).take(1 + MOST_INDICES).collect();
    // An array may be named by its own folder within a store.
    let stores = path.ancestors().skip(1).filter(|folder| folder.extension().is_some_and(|ending| ending == "zarr"));
    files.extend(stores.map(Path::to_owned));
    let Ok(Located { whole, frames, .. }) = Located::new(name) else { return files };
    let companions = |name: &ArrayName| {
        reader_of(name).map_or(Vec::new(), |(reader, path, dataset)| reader.companions_sought(path, dataset))
    };
    files.extend(companions(&whole));
    for frame in frames {
        files.extend(companions(&whole.in_file(frame.clone())));
        files.push(frame);
    }
    files
}
