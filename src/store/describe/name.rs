//! How users name an array: `file.h5:/path`, `file.npy` or `noise:SHAPE:DTYPE[:SEED]`.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::geometry::{Dims, checked_shape, parse_lengths};
use crate::store::Dtype;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArrayName {
    /// `dataset` begins with a slash.
    File {
        path: PathBuf,
        dataset: Option<String>,
    },
    Noise {
        shape: Dims,
        dtype: Dtype,
        seed: u64,
    },
}

impl ArrayName {
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self> {
        let text = text.as_ref();
        let not_text = || Error::invalid(format!("the name {} is not UTF-8", text.display()));
        text.to_str().ok_or_else(|| not_text().with_help("rename the file, or link to it by another name"))?.parse()
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => Some(path),
            Self::Noise { .. } => None,
        }
    }

    /// The same array, with a relative path taken from `folder`.
    pub fn relative_to(&self, folder: &Path) -> Self {
        match self {
            Self::File { path, dataset } => Self::File { path: folder.join(path), dataset: dataset.clone() },
            Self::Noise { .. } => self.clone(),
        }
    }
}

fn after_noise(text: &str) -> Option<&str> {
    let (word, rest) = text.split_once(':')?;
    word.eq_ignore_ascii_case("noise").then_some(rest)
}

fn parse_noise(text: &str) -> Result<ArrayName> {
    let misspelt = || {
        Error::invalid(format!("'noise:{text}' is not noise:SHAPE:DTYPE[:SEED]"))
            .with_help("write it as noise:512x512:float32, or a file of this name as ./noise:...")
    };
    let (shape, dtype, seed) = match text.split(':').collect::<Vec<_>>()[..] {
        [shape, dtype] => (shape, dtype, 0),
        [shape, dtype, seed] => (shape, dtype, seed.parse().map_err(|_| misspelt())?),
        _ => return Err(misspelt()),
    };
    let (shape, dtype) = (checked_shape(&parse_lengths(shape)?)?, dtype.parse::<Dtype>()?);
    if !matches!(dtype.kind(), 'f' | 'c') {
        return Err(Error::invalid(format!("noise lies in [-1, 1), so it cannot be {dtype}"))
            .with_help("use float32, float64, complex64 or complex128"));
    }
    Ok(ArrayName::Noise { shape, dtype, seed })
}

impl FromStr for ArrayName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, dataset) = match (text.rfind(":/"), after_noise(text)) {
            (Some(colon), _) => (&text[..colon], Some(&text[colon + 1..])),
            (None, Some(noise)) => return parse_noise(noise),
            (None, None) => (text, None),
        };
        if path.is_empty() || text.contains('\0') {
            return Err(Error::invalid(format!("'{}' names no file", text.escape_debug())));
        }
        let tidy = |dataset: &str| {
            let steps: Vec<_> = dataset.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
            format!("/{}", steps.join("/"))
        };
        // A bare `:/` names no dataset. It lets a path through a folder whose name ends in a colon be written.
        Ok(Self::File { path: path.into(), dataset: dataset.map(tidy).filter(|dataset| dataset != "/") })
    }
}

/// As it is typed.
impl fmt::Display for ArrayName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, dataset: Some(dataset) } => write!(f, "{}:{dataset}", path.display()),
            Self::File { path, dataset: None } => {
                let path = path.to_string_lossy();
                write!(f, "{path}{}", if path.contains(":/") || after_noise(&path).is_some() { ":/" } else { "" })
            }
            Self::Noise { shape, dtype, seed: 0 } => write!(f, "noise:{shape}:{dtype}"),
            Self::Noise { shape, dtype, seed } => write!(f, "noise:{shape}:{dtype}:{seed}"),
        }
    }
}
