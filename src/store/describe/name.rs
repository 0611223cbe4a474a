//! How users name an array: `file.h5:/path`, `file.npy`, `raw:SHAPE:DTYPE[:OFFSET]:PATH`, `noise:SHAPE:DTYPE[:SEED]`,
//! `normal:SHAPE:DTYPE[:SEED]` or `formula:SHAPE:DTYPE:TEXT`.
//!
//! Brackets and wildcards in a file's name stay as they are here: only the files tell whether they are meant as written.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::index::Index;
use crate::error::{Error, Result};
use crate::formula::Formula;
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
    Normal {
        shape: Dims,
        dtype: Dtype,
        seed: u64,
    },
    /// Its text is well formed.
    Formula {
        shape: Dims,
        dtype: Dtype,
        text: String,
    },
    Raw {
        path: PathBuf,
        layout: RawLayout,
    },
    Part {
        whole: Box<ArrayName>,
        index: Index,
    },
}

/// How plain bytes hold an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RawLayout {
    pub shape: Dims,
    pub dtype: Dtype,
    pub big_endian: bool,
    pub offset: usize,
}

/// No one types as many indices in a row, and a name nests no deeper.
pub const MOST_INDICES: usize = 8;

const FLOATS: &str = "use float32, float64, complex64 or complex128";
const PREFIXES: [&str; 4] = ["noise", "normal", "formula", "raw"];

impl ArrayName {
    pub fn parse(text: impl AsRef<OsStr>) -> Result<Self> {
        let text = text.as_ref();
        let not_text = || Error::invalid(format!("the name {} is not UTF-8", text.display()));
        text.to_str().ok_or_else(|| not_text().with_help("rename the file, or link to it by another name"))?.parse()
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } | Self::Raw { path, .. } => Some(path),
            Self::Part { whole, .. } => whole.path(),
            Self::Noise { .. } | Self::Normal { .. } | Self::Formula { .. } => None,
        }
    }

    /// The formula that it is, or is a part of.
    pub fn formula(&self) -> Option<Formula> {
        match self {
            Self::Formula { text, .. } => text.parse().ok(),
            Self::Part { whole, .. } => whole.formula(),
            _ => None,
        }
    }

    /// The same array, with relative paths taken from `folder`.
    pub fn relative_to(&self, folder: &Path) -> Self {
        match (self, self.formula()) {
            (Self::Part { whole, index }, _) => whole.relative_to(folder).part(index.clone()),
            (&Self::Formula { shape, dtype, .. }, Some(formula)) => {
                Self::Formula { shape, dtype, text: formula.with_files(|path| folder.join(path)) }
            }
            _ => self.path().map_or_else(|| self.clone(), |path| self.in_file(folder.join(path))),
        }
    }

    /// The like array of another file.
    pub fn in_file(&self, path: PathBuf) -> Self {
        match self {
            Self::File { dataset, .. } => Self::File { path, dataset: dataset.clone() },
            &Self::Raw { layout, .. } => Self::Raw { path, layout },
            Self::Part { whole, index } => whole.in_file(path).part(index.clone()),
            Self::Noise { .. } | Self::Normal { .. } | Self::Formula { .. } => self.clone(),
        }
    }

    pub fn part(self, index: Index) -> Self {
        Self::Part { whole: Box::new(self), index }
    }
}

fn after<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let (word, rest) = text.split_once(':')?;
    word.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// What follows a prefix, unless that begins the name of a file or a folder.
fn after_unless_file<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let path = text.rsplit_once(":/").map_or(text, |(path, _)| path);
    after(prefix, text).filter(|rest| !(rest.starts_with('/') || text.ends_with(":/") || Path::new(path).exists()))
}

fn parse_raw(text: &str) -> Result<ArrayName> {
    let help = "write it as raw:512x512:float32:data.bin, or with an offset in bytes as raw:512x512:>i2:1024:data.bin";
    let misspelt = || Error::invalid(format!("'raw:{text}' is not raw:SHAPE:DTYPE[:OFFSET]:PATH")).with_help(help);
    let [shape, dtype, rest] = text.splitn(3, ':').collect::<Vec<_>>()[..] else { return Err(misspelt()) };
    let is_number = |word: &str| word.strip_prefix('-').unwrap_or(word).bytes().all(|byte| byte.is_ascii_digit());
    let (offset, path) = match rest.split_once(':') {
        Some((offset, path)) if is_number(offset) => (offset.parse().map_err(|_| misspelt())?, path),
        _ => (0, rest),
    };
    if path.is_empty() {
        return Err(misspelt());
    }
    let shape = checked_shape(&parse_lengths(shape)?)?;
    let unknown = |_| Error::invalid(format!("'{dtype}' is not a type of numbers")).with_help(help);
    let (dtype, big_endian) = Dtype::of_code(dtype).map_err(unknown)?;
    Ok(ArrayName::Raw { path: path.into(), layout: RawLayout { shape, dtype, big_endian, offset } })
}

/// A name that is no file's, with the indices in which it ends.
fn with_indices(mut text: &str, parse: fn(&str) -> Result<ArrayName>) -> Result<ArrayName> {
    let mut indices = Vec::new();
    while indices.len() < MOST_INDICES
        && let Some((before, index)) = Index::split_off(text)
    {
        indices.push(index.parse()?);
        text = before;
    }
    Ok(indices.into_iter().rev().fold(parse(text)?, ArrayName::part))
}

/// The shape, the type and the seed that follow `noise:` or `normal:`.
fn parse_random(prefix: &str, text: &str) -> Result<(Dims, Dtype, u64)> {
    let misspelt = || {
        Error::invalid(format!("'{prefix}:{text}' is not {prefix}:SHAPE:DTYPE[:SEED]"))
            .with_help(format!("write it as {prefix}:512x512:float32, or a file of this name as ./{prefix}:..."))
    };
    let (shape, dtype, seed) = match text.split(':').collect::<Vec<_>>()[..] {
        [shape, dtype] => (shape, dtype, 0),
        [shape, dtype, seed] => (shape, dtype, seed.parse().map_err(|_| misspelt())?),
        _ => return Err(misspelt()),
    };
    let (shape, dtype) = (checked_shape(&parse_lengths(shape)?)?, dtype.parse::<Dtype>()?);
    if !matches!(dtype.kind(), 'f' | 'c') {
        return Err(Error::invalid(format!("noise has fractions, so it cannot be {dtype}")).with_help(FLOATS));
    }
    Ok((shape, dtype, seed))
}

fn parse_noise(text: &str) -> Result<ArrayName> {
    parse_random("noise", text).map(|(shape, dtype, seed)| ArrayName::Noise { shape, dtype, seed })
}

fn parse_normal(text: &str) -> Result<ArrayName> {
    parse_random("normal", text).map(|(shape, dtype, seed)| ArrayName::Normal { shape, dtype, seed })
}

fn parse_formula(text: &str) -> Result<ArrayName> {
    let [shape, dtype, text] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err(Error::invalid(format!("'formula:{text}' is not formula:SHAPE:DTYPE:TEXT"))
            .with_help("write it as 'formula:512x512:float32:exp(-(r/40)^2)'"));
    };
    let (shape, dtype) = (checked_shape(&parse_lengths(shape)?)?, dtype.parse::<Dtype>()?);
    if dtype != Dtype::of(dtype.domain(), dtype.precision()) {
        return Err(Error::invalid(format!("a formula's values cannot be {dtype}")).with_help(FLOATS));
    }
    Ok(ArrayName::Formula { shape, dtype, text: text.parse::<Formula>()?.text().to_owned() })
}

impl FromStr for ArrayName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(raw) = after_unless_file("raw", text) {
            return parse_raw(raw);
        }
        if let Some(normal) = after_unless_file("normal", text) {
            return with_indices(normal, parse_normal);
        }
        if let Some(formula) = after_unless_file("formula", text) {
            return with_indices(formula.trim_end(), parse_formula);
        }
        let (path, dataset) = match (text.rfind(":/"), after("noise", text)) {
            (Some(colon), _) => (&text[..colon], Some(&text[colon + 1..])),
            (None, Some(noise)) => return with_indices(noise, parse_noise),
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
            Self::Raw { path, layout } => write!(f, "{layout}:{}", path.display()),
            Self::Part { whole, index } => write!(f, "{whole}{index}"),
            Self::File { path, dataset: Some(dataset) } => write!(f, "{}:{dataset}", path.display()),
            Self::File { path, dataset: None } => {
                let path = path.to_string_lossy();
                let is_unclear = path.contains(":/") || PREFIXES.iter().any(|prefix| after(prefix, &path).is_some());
                write!(f, "{path}{}", if is_unclear { ":/" } else { "" })
            }
            Self::Noise { shape, dtype, seed: 0 } => write!(f, "noise:{shape}:{dtype}"),
            Self::Noise { shape, dtype, seed } => write!(f, "noise:{shape}:{dtype}:{seed}"),
            Self::Normal { shape, dtype, seed: 0 } => write!(f, "normal:{shape}:{dtype}"),
            Self::Normal { shape, dtype, seed } => write!(f, "normal:{shape}:{dtype}:{seed}"),
            Self::Formula { shape, dtype, text } => write!(f, "formula:{shape}:{dtype}:{text}"),
        }
    }
}

impl fmt::Display for RawLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.big_endian { '>' } else { '<' };
        write!(f, "raw:{}:{order}{}{}:{}", self.shape, self.dtype.kind(), self.dtype.bytes(), self.offset)
    }
}
