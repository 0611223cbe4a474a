//! What a file holds.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::dtype::Dtype;
use crate::error::{Error, Result, Shown, ShownLine};
use crate::geometry::{Bytes, Dims};

const NAMES_SHOWN: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// `hdf5`, `npy`, `zarr`, `fits`, `mrc`, `raw` or `noise`.
    pub format: String,
    pub arrays: Vec<ListedArray>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListedArray {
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

/// The first few names, and the number of the others.
pub fn some_of(names: &[String]) -> String {
    let more =
        if names.len() > NAMES_SHOWN { format!(" and {} more", names.len() - NAMES_SHOWN) } else { String::new() };
    format!("{}{more}", names[..names.len().min(NAMES_SHOWN)].join(", "))
}

/// The one array of a file, of those that may be meant.
pub fn only_one(file: &Path, names: &[String]) -> Result<String> {
    let file = file.display();
    match names {
        [only] => Ok(only.clone()),
        [] => Err(Error::invalid(format!("{file} holds no array"))),
        many => Err(Error::invalid(format!("{file} holds {} arrays: {}", many.len(), some_of(many)))
            .with_help(format!("name one, as {file}:{}", many[0]))),
    }
}

impl ListedArray {
    pub fn new(path: String, shape: &Dims, dtype: Dtype) -> Self {
        let bytes = shape.product() * dtype.bytes();
        Self { path, shape: shape.to_vec(), dtype: dtype.to_string(), bytes, ..Self::default() }
    }

    pub fn refused(path: String, why: &Error) -> Self {
        Self { path, problem: Some(why.message().to_owned()), ..Self::default() }
    }
}

impl Listing {
    /// Of a format that holds one array.
    pub fn of_one(format: &str, shape: &Dims, dtype: Dtype, notes: Vec<String>) -> Self {
        Self { format: format.to_owned(), arrays: vec![ListedArray::new(String::new(), shape, dtype)], notes }
    }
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
