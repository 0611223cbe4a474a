//! What tells one input from another, without reading its values.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::system;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// The dataset's path, or the whole name of noise.
    array: String,
    /// The named file, then its companions.
    files: Vec<Stamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Stamp {
    path: String,
    bytes: u64,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
}

impl Identity {
    pub(super) fn new(array: String, files: &[PathBuf]) -> Result<Self> {
        let files = files.iter().map(|path| {
            stamp(path).map_err(|cause| {
                Error::invalid(format!("cannot open {}: {}", path.display(), system::plain_words(&cause)))
            })
        });
        Ok(Self { array, files: files.collect::<Result<_>>()? })
    }

    /// Whether both are the same contents, wherever each node has mounted them.
    pub(super) fn has_contents_of(&self, other: &Self) -> bool {
        let contents = |stamp: &Stamp| (stamp.bytes, stamp.modified);
        self.array == other.array && self.files.iter().map(contents).eq(other.files.iter().map(contents))
    }
}

fn stamp(path: &Path) -> std::io::Result<Stamp> {
    // Opening makes NFS ask the server afresh.
    let facts = std::fs::File::open(path)?.metadata()?;
    let path = path.canonicalize()?.to_string_lossy().into_owned();
    Ok(Stamp { path, bytes: facts.len(), modified: (facts.mtime(), facts.mtime_nsec()) })
}
