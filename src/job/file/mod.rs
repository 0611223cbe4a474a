//! Job files: TOML that states a [`Job`].

mod steps;
mod table;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::de::DeTable;

use self::table::{Table, Value};
use super::Job;
use crate::error::{Error, Result};

const VERSION: i64 = 1;
const LARGEST_BYTES: usize = 1 << 20;
const TOP_KEYS: [&str; 13] = [
    "input",
    "output",
    "step",
    "version",
    "memory",
    "scratch",
    "grid",
    "threads",
    "overwrite",
    "precision",
    "fill",
    "emit",
    "check",
];

/// A job file as it was when it was read. In this form a job is queued, and travels between ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFile {
    /// Its folder is where relative paths start.
    pub path: PathBuf,
    pub text: String,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let refusal = |why: &str| Error::invalid(format!("cannot read the job file {}: {why}", path.display()));
        if path.to_str().is_none() {
            return Err(refusal("its path is not UTF-8"));
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LARGEST_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|cause| refusal(&crate::store::plain_words(&cause)))?;
        let text = decode(&bytes).filter(|text| bytes.len() <= LARGEST_BYTES && !text.contains('\0'));
        let text = text.ok_or_else(|| {
            refusal("it is not text, or is over 1 MiB").with_help("name a TOML file that gives input, output and steps")
        })?;
        Ok(Self { path: path.to_owned(), text })
    }

    pub fn job(&self) -> Result<Job> {
        let document = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        let top = Table::top(self, document.get_ref());
        // A later version may have other keys.
        top.optional("version", |value| match value.integer() {
            Some(VERSION) => Ok(()),
            _ => Err(value.expected("1, the only version of job files that this vastfft reads")),
        })?;
        top.allow(&TOP_KEYS)?;
        Ok(Job {
            input: top.required("input", Value::array_name)?,
            output: top.required("output", Value::array_name)?,
            steps: top.optional("step", steps::read)?.unwrap_or_default(),
            memory: top.optional("memory", Value::size)?,
            scratch: top.optional("scratch", Value::path)?,
            grid: top.optional("grid", Value::lengths)?,
            threads: top.optional("threads", Value::count)?,
            overwrite: top.optional("overwrite", Value::switch)?.unwrap_or(false),
            precision: top.optional("precision", |value| value.word(&["single", "double"]))?,
            fill: top.optional("fill", Value::number)?,
            emit: top.optional("emit", |value| value.word(&["real", "imag", "abs", "intensity", "phase"]))?,
            check: top.optional("check", Value::switch)?.unwrap_or(true),
            file: Some(self.path.clone()),
        })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The number, from 1, and the text of the line that holds a byte.
    fn line_at(&self, offset: usize) -> (usize, &str) {
        let before = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        (before + 1, self.text.lines().nth(before).unwrap_or_default().trim())
    }

    fn error_at(&self, offset: usize, cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}, line {}: {cause}", self.path.display(), self.line_at(offset).0))
    }

    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.line_at(offset).1;
        let shown: String = line.chars().take(100).filter(|letter| !letter.is_control()).collect();
        let help = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes: \"like this\""
        } else if error.message().contains("duplicate") {
            "give a key once, and begin each step with a line [[step]]"
        } else if line.contains('\\') {
            "write paths with /, or between single quotes"
        } else {
            "a job file is TOML: each line is key = value, with text between quotes, as in memory = \"4GiB\""
        };
        self.error_at(offset, format_args!("{}, in `{shown}`", error.message().trim_end())).with_help(help)
    }
}

/// The text without a byte-order mark and with plain line ends. Bytes that are not UTF-8 become U+FFFD, which is
/// harmless in a comment and refused in a name.
fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, units @ ..] => wide(units, u16::from_le_bytes)?,
        [0xfe, 0xff, units @ ..] => wide(units, u16::from_be_bytes)?,
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
