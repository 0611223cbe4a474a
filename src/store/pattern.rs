//! Paths with `*`, `?` and `[a-z]`, and the natural order of the files that match them.

use std::cmp::Ordering;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::system::plain_words;
use crate::error::{Error, Result};

/// As in a shell, a wildcard does not match the dot of a hidden file.
const OPTIONS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn has_wildcards(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// A broken link exists too: opening it says what is wrong.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// What matches, in natural order. A file or a folder that exists as it is written is taken as written.
pub fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    for step in pattern {
        let mut next = Vec::new();
        for folder in &found {
            let written = folder.join(step);
            if exists(&written) {
                next.push(written);
            } else if has_wildcards(step.as_ref()) {
                next.extend(matches_in(folder, &step.to_string_lossy())?);
            }
        }
        found = next;
    }
    Ok(found)
}

fn matches_in(folder: &Path, step: &str) -> Result<Vec<PathBuf>> {
    if step.contains("**") {
        return Err(Error::invalid(format!("the pattern {step} has **, which is not supported"))
            .with_help("write one * for each folder, as in runs/*/*.h5"));
    }
    let Ok(pattern) = Pattern::new(step) else { return Ok(Vec::new()) };
    let listed = Path::new(".").join(folder);
    let entries = listed.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = match entries {
        Ok(names) => names,
        Err(cause) if matches!(cause.kind(), ErrorKind::NotADirectory | ErrorKind::NotFound) => Vec::new(),
        Err(cause) => return Err(Error::invalid(format!("cannot list {}: {}", listed.display(), plain_words(&cause)))),
    };
    names.retain(|name| pattern.matches_with(&name.to_string_lossy(), OPTIONS));
    if let Some(name) = names.iter().find(|name| name.to_str().is_none()) {
        return Err(Error::invalid(format!("{} matches {step}, and is not UTF-8", folder.join(name).display()))
            .with_help("rename it"));
    }
    names.sort_by(|one, other| natural_order(one.as_encoded_bytes(), other.as_encoded_bytes()));
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// Whether a path matches, or would once it exists.
pub fn would_match(pattern: &Path, path: &Path) -> bool {
    let fits = |(step, name): (&std::ffi::OsStr, &std::ffi::OsStr)| {
        let pattern = Pattern::new(&step.to_string_lossy());
        step == name || pattern.is_ok_and(|pattern| pattern.matches_with(&name.to_string_lossy(), OPTIONS))
    };
    pattern.iter().count() == path.iter().count() && pattern.iter().rev().zip(path.iter().rev()).all(fits)
}

/// Runs of digits compare as numbers, of any length.
pub fn natural_order(one: &[u8], other: &[u8]) -> Ordering {
    /// A number stands where the digit 0 does among other bytes, and sorts by its length, then by its digits.
    fn keys(name: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            if run[0].is_ascii_digit() { (b'0', digits.len(), digits) } else { (run[0], 0, run) }
        })
    }
    keys(one).cmp(keys(other)).then_with(|| one.cmp(other))
}
