//! What a file holds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Result, Shown, ShownLine};
use crate::geometry::Bytes;
use crate::store::formats::detect::Format;
use crate::store::formats::h5;
use crate::store::{ArrayName, Source};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// `hdf5`, `npy` or `noise`.
    pub format: String,
    pub arrays: Vec<Entry>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Within the file; empty where the file is the array.
    pub path: String,
    pub shape: Vec<usize>,
    pub dtype: String,
    /// Once decoded.
    pub bytes: usize,
    pub chunks: Option<Vec<usize>>,
    pub filters: Vec<String>,
    /// Why it cannot be an input.
    pub problem: Option<String>,
}

/// The arrays of a file, or those at and under the path that the name has.
pub fn list(name: &ArrayName) -> Result<Listing> {
    if let ArrayName::File { path, dataset } = name
        && let Format::Hdf5 { writer } = Format::of(path)?
    {
        return h5::list(path, dataset.as_deref(), writer);
    }
    let source = Source::open(name, None)?;
    let (shape, dtype) = (source.shape(), source.dtype());
    let entry = Entry {
        shape: shape.to_vec(),
        dtype: dtype.to_string(),
        bytes: shape.product() * dtype.bytes(),
        ..Entry::default()
    };
    let format = if name.path().is_some() { "npy" } else { "noise" };
    Ok(Listing { format: format.to_owned(), arrays: vec![entry], notes: source.notes().to_vec() })
}

/// The table, without the notes.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths = |lengths: &[usize]| lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let mut rows = vec![["path", "shape", "type", "size", "chunks", "filters", " "].map(String::from)];
        rows.extend(self.arrays.iter().map(|entry| {
            [
                Shown(&entry.path).to_string(),
                lengths(&entry.shape),
                Shown(&entry.dtype).to_string(),
                Bytes(entry.bytes).to_string(),
                lengths(entry.chunks.as_deref().unwrap_or_default()),
                Shown(entry.filters.join(",")).to_string(),
                entry.problem.as_ref().map_or(" ".to_owned(), |problem| format!("({})", ShownLine(problem))),
            ]
        }));
        let widths: [usize; 7] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max));
        for (number, row) in rows.iter().enumerate() {
            let cell =
                |(cell, width): (&String, usize)| format!("{:width$}  ", if cell.is_empty() { "-" } else { cell });
            let line: String = row.iter().zip(widths).map(cell).collect();
            write!(f, "{}{}", if number > 0 { "\n" } else { "" }, line.trim_end())?;
        }
        Ok(())
    }
}
