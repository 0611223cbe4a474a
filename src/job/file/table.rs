//! The keys and values of a job file, read so that every error has its line.
//!
//! A value is written as TOML would have it (`[64, 64]`), or as its flag would, between quotes (`"64x64"`).

use std::path::PathBuf;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::{JobFile, TOP_KEYS};
use crate::error::{Error, Result};
use crate::geometry::Bytes;
use crate::ops::{Metres, Sides};
use crate::store::ArrayName;

/// The top of the file, or one step.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a JobFile,
    entries: &'a DeTable<'a>,
    /// Where a step begins.
    step_offset: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    file: &'a JobFile,
    key: &'static str,
    value: &'a Spanned<DeValue<'a>>,
}

/// Names the nearest of the valid words, and all of them.
fn suggestion(word: &str, valid: &[&str], plural: &str) -> String {
    let word = word.to_lowercase();
    let likeness =
        |other: &str| strsim::normalized_damerau_levenshtein(&word, other) + strsim::jaro_winkler(&word, other);
    let nearest = valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
    format!("did you mean `{nearest}`? The {plural} are {}", valid.join(", "))
}

impl<'a> Table<'a> {
    pub fn top(file: &'a JobFile, entries: &'a DeTable<'a>) -> Self {
        Self { file, entries, step_offset: None }
    }

    /// Refuses the first key that is not among these.
    pub fn allow(&self, keys: &[&str]) -> Result<()> {
        let unknown = self.entries.keys().filter(|key| !keys.contains(&key.get_ref().as_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else { return Ok(()) };
        let name: &str = key.get_ref();
        let help = match (self.step_offset, name) {
            (Some(_), _) if TOP_KEYS.contains(&name) => {
                format!("`{name}` is the whole job's: move it above the first [[step]]")
            }
            (_, "no_check") => "write check = false, above the first [[step]]".to_owned(),
            (None, "op") => "`op` is a step's: put a line [[step]] above it".to_owned(),
            (Some(_), "kernel") if keys.contains(&"with") => "did you mean `with`?".to_owned(),
            (Some(_), _) => suggestion(name, keys, "keys of this step"),
            (None, _) => suggestion(name, keys, "keys of a job"),
        };
        Err(self.unknown(key).with_help(help))
    }

    /// The error for a key that is `meant` but for one slip, or for its case, if `meant` itself is missing.
    pub fn misspelling_of(&self, meant: &str) -> Option<Error> {
        let is_near =
            |key: &str| strsim::damerau_levenshtein(&key.to_lowercase(), meant) <= 1 || key.starts_with(meant);
        let key = self.entries.keys().find(|key| is_near(key.get_ref()) && !self.entries.contains_key(meant))?;
        Some(self.unknown(key).with_help(format!("did you mean `{meant}`?")))
    }

    fn unknown(&self, key: &Spanned<DeString<'_>>) -> Error {
        self.file.error_at(key.span().start, format_args!("unknown key `{}`", key.get_ref().escape_debug()))
    }

    pub fn optional<V>(&self, key: &'static str, read: impl FnOnce(Value<'a>) -> Result<V>) -> Result<Option<V>> {
        self.entries.get(key).map(|value| read(Value { file: self.file, key, value })).transpose()
    }

    pub fn required<V>(&self, key: &'static str, read: impl FnOnce(Value<'a>) -> Result<V>) -> Result<V> {
        self.optional(key, read)?.ok_or_else(|| match self.step_offset {
            Some(offset) => self
                .file
                .error_at(offset, format_args!("this step has no `{key}`"))
                .with_help(format!("add a line {key} = ...")),
            None => Error::invalid(format!("{}: the job has no `{key}`", self.file.path.display()))
                .with_help(format!("put a line {key} = \"file.h5\" above the first [[step]]")),
        })
    }
}

impl<'a> Value<'a> {
    pub fn error(self, cause: impl std::fmt::Display) -> Error {
        self.file.error_at(self.value.span().start, cause)
    }

    pub fn expected(self, what: &str) -> Error {
        let written = self.file.text.get(self.value.span()).and_then(|text| text.lines().next()).unwrap_or_default();
        self.error(format_args!("`{}` cannot be {written}", self.key)).with_help(format!("expected {what}"))
    }

    /// Text without its quotes, or a number as a flag would have it.
    fn spelling(self) -> Option<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Some(text.trim().to_owned()),
            DeValue::Integer(number) => Some(i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
            DeValue::Float(number) => Some(number.as_str().to_owned()),
            _ => None,
        }
    }

    fn parsed<V: FromStr>(self) -> Option<V> {
        self.spelling()?.parse().ok()
    }

    /// A list, a single value, or text in which commas or, as in shapes, crosses separate the values.
    fn list<V: FromStr>(self) -> Option<Vec<V>> {
        match self.value.get_ref() {
            DeValue::Array(items) if !items.is_empty() => {
                items.iter().map(|value| Self { value, ..self }.parsed()).collect()
            }
            _ => self.spelling()?.split([',', 'x']).map(|part| part.trim().parse().ok()).collect(),
        }
    }

    pub fn integer(self) -> Option<i64> {
        self.parsed()
    }

    pub fn count(self) -> Result<usize> {
        self.parsed().filter(|&count| count > 0).ok_or_else(|| self.expected("a whole number of 1 or more"))
    }

    pub fn number(self) -> Result<f64> {
        self.parsed().ok_or_else(|| self.expected("a number"))
    }

    pub fn switch(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    pub fn size(self) -> Result<usize> {
        self.parsed().map(|Bytes(bytes)| bytes).ok_or_else(|| self.expected("a size, such as \"4GiB\" or \"500MB\""))
    }

    pub fn metres(self) -> Result<Metres> {
        self.parsed().ok_or_else(|| self.expected("a length, such as \"633nm\", \"2um\" or plain metres"))
    }

    pub fn sides(self) -> Result<Sides> {
        self.list().map(Sides).ok_or_else(|| self.expected("one length, or a list with one for each axis"))
    }

    pub fn lengths(self) -> Result<Vec<usize>> {
        let lengths = self.list().filter(|lengths| !lengths.contains(&0));
        lengths.ok_or_else(|| self.expected("whole numbers of 1 or more, such as [64, 128] or \"64x128\""))
    }

    pub fn axes(self) -> Result<Vec<isize>> {
        self.list().ok_or_else(|| self.expected("axis numbers, such as [0, -1]"))
    }

    pub fn one_of(self, words: &[&'static str]) -> Result<&'static str> {
        let word = self.spelling().ok_or_else(|| self.expected(&format!("one of {}", words.join(", "))))?;
        words.iter().copied().find(|&valid| valid == word).ok_or_else(|| {
            self.error(format_args!("unknown {} `{}`", self.key, word.escape_debug()))
                .with_help(suggestion(&word, words, "choices"))
        })
    }

    /// The variant of `V` that one of these words names.
    pub fn word<V: DeserializeOwned>(self, words: &[&'static str]) -> Result<V> {
        Ok(serde_json::from_value(self.one_of(words)?.into()).expect("the words name variants"))
    }

    fn name(self) -> Result<&'a str> {
        match self.value.get_ref().as_str() {
            Some(name) if name.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.error(format_args!("`{}` is not UTF-8", self.key)).with_help("save the job file as UTF-8"))
            }
            // Between double quotes, TOML turns the \t of "data\test.h5" into a tab.
            Some(name) if name.contains(char::is_control) => {
                Err(self.expected("a name with no control character; write paths with /"))
            }
            Some(name) if !name.is_empty() => Ok(name),
            _ => Err(self.expected("a name between quotes")),
        }
    }

    pub fn path(self) -> Result<PathBuf> {
        Ok(self.file.folder().join(self.name()?))
    }

    pub fn array_name(self) -> Result<String> {
        let name: ArrayName = self
            .name()?
            .parse()
            .map_err(|error: Error| error.help().into_iter().fold(self.error(error.message()), Error::with_help))?;
        Ok(name.relative_to(self.file.folder()).to_string())
    }

    /// The tables of `[[key]]`.
    pub fn tables(self) -> Result<Vec<Table<'a>>> {
        let table = |value: &'a Spanned<DeValue<'a>>| {
            Some(Table { file: self.file, entries: value.get_ref().as_table()?, step_offset: Some(value.span().start) })
        };
        self.value.get_ref().as_array().and_then(|items| items.iter().map(table).collect()).ok_or_else(|| {
            self.error(format_args!("`{}` is not a list of tables", self.key))
                .with_help(format!("begin each with a line [[{}]], in double brackets", self.key))
        })
    }
}
