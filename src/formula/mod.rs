//! Formulas of an array's coordinates: arithmetic and nothing else.
//!
//! ```text
//! text --tokens, parser--> postfix items --bind, complex--> graph of real operations --evaluator--> values
//! ```
//!
//! Only the parser recurses, and only as deep as the formula nests.

mod bind;
mod complex;
mod curve;
pub mod elementary;
mod evaluator;
mod graph;
mod mistake;
mod parser;
mod tokens;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Serialize, Serializer};

pub use self::bind::Scope;
pub use self::evaluator::{AxisValues, Evaluator, Stretch};
pub use self::parser::Realm;
use self::parser::{Item, ItemKind};
use crate::error::{Error, Result};
use crate::length::Unit;

/// In characters.
const LONGEST_TEXT: usize = 4096;

/// A formula that is well formed. Whether the array has its coordinates shows once it is [bound](Self::bind).
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    text: String,
    items: Vec<Item>,
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, len) = (text.trim(), text.trim().chars().count());
        if len > LONGEST_TEXT {
            return Err(Error::invalid(format!("the formula has {len} characters, and the limit is {LONGEST_TEXT}"))
                .with_help("share it among several steps, or put measured values in a table"));
        }
        Ok(Self { items: parser::parse(text)?, text: text.to_owned() })
    }
}

impl Serialize for Formula {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl Formula {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The files of its tables, each once.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = self.tables().map(|(_, name)| name.into()).collect();
        files.sort();
        files.dedup();
        files
    }

    /// The text, with another file for each table.
    pub fn with_files(&self, renamed: impl Fn(&Path) -> PathBuf) -> String {
        let (mut tables, mut text) = (self.tables().collect::<Vec<_>>(), self.text.clone());
        tables.sort_by_key(|(item, _)| std::cmp::Reverse(item.span.start));
        for (item, name) in tables {
            text.replace_range(item.span.clone(), &tokens::quoted(&renamed(name.as_ref()).to_string_lossy()));
        }
        text
    }

    fn tables(&self) -> impl Iterator<Item = (&Item, &str)> {
        self.items.iter().filter_map(|item| match &item.kind {
            ItemKind::Table(name) => Some((item, name.as_str())),
            _ => None,
        })
    }

    /// What it wants its coordinates in.
    fn unit(&self) -> Unit {
        let has_length = self.items.iter().any(|item| matches!(item.kind, ItemKind::Real(number) if number.has_unit));
        if has_length { Unit::Metres } else { Unit::AsGiven }
    }
}
