//! Proof of who published a file, for a caller that may die at any moment and must not run a job twice.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::system;

/// What tells a file from any other that has had its name. A rename keeps it.
/// Receipts and the marks of finished jobs store it, under these keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    #[serde(rename = "inode")]
    inode: u64,
    #[serde(rename = "bytes")]
    bytes: u64,
    /// Seconds and nanoseconds.
    #[serde(rename = "modified")]
    modified: (i64, i64),
}

impl FileStamp {
    pub fn of(path: &Path) -> Option<Self> {
        Self::read(path).ok()
    }

    /// Of a dataset that was appended, by the address of its header. Later ones leave it as it is.
    pub(in crate::store) fn of_dataset(file: &Path, address: u64) -> Option<Self> {
        Some(Self { bytes: address, modified: (0, 0), ..Self::of(file)? })
    }

    fn read(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // Opening makes NFS ask the server afresh.
        let facts = File::open(path)?.metadata()?;
        Ok(Self { inode: facts.ino(), bytes: facts.len(), modified: (facts.mtime(), facts.mtime_nsec()) })
    }
}

/// A file that gets a finished output's stamp, as a line of JSON, before the output gets its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub path: PathBuf,
    /// The job may publish only while this file exists.
    pub warrant: PathBuf,
    /// It may not once this file exists.
    pub veto: PathBuf,
}

impl Receipt {
    /// Returns once the line is on the disk.
    pub(in crate::store) fn add(&self, stamp: Option<FileStamp>) -> Result<()> {
        if self.veto.exists() {
            return Err(Error::failed("the job was cancelled"));
        }
        let written = stamp.ok_or(io::ErrorKind::NotFound.into()).and_then(|stamp| {
            let mut file = File::options().append(true).create(true).open(&self.path)?;
            file.write_all(format!("\n{}", serde_json::to_string(&stamp)?).as_bytes())?;
            file.sync_data()
        });
        written.map_err(|cause| {
            Error::failed(format!("cannot write {}: {}", self.path.display(), system::plain_words(&cause)))
        })
    }

    /// Whether the file that now has this name is one that was published against the receipt at `path`.
    pub fn names(path: &Path, output: &Path) -> bool {
        is_listed(path, FileStamp::of(output))
    }

    /// Whether the output with this stamp was published against it.
    pub fn has(&self, stamp: Option<FileStamp>) -> bool {
        is_listed(&self.path, stamp)
    }
}

fn is_listed(receipt: &Path, stamp: Option<FileStamp>) -> bool {
    let text = fs::read_to_string(receipt).unwrap_or_default();
    stamp.is_some() && text.lines().any(|line| serde_json::from_str(line).ok() == stamp)
}
