//! What tells one input from another, and from itself after a change, without reading all its values.
//!
//! Journals store an [`Identity`], so the names of its fields are part of their format.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::digest::Digest;
use super::system;
use crate::error::{Cause, Error, Result};

/// A file's sample is this many pages, evenly spread.
const SAMPLED_PAGES: u64 = 32;
const SAMPLED_PAGE_BYTES: u64 = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// The dataset's path, or the whole name of noise; and then any indices.
    pub array: String,
    /// The named file, then its companions.
    files: Vec<FileState>,
    /// Of its frames or its folders of chunks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) collection: Option<Digest>,
}

/// How an input compares with what it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Same,
    /// The same files hold other bytes.
    Rewritten,
    /// It was touched or replaced, or is another array. Its values may be the same.
    Doubtful,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct FileState {
    path: String,
    bytes: u64,
    /// Seconds and nanoseconds. A program can set the first time, and only the system the second.
    modified: (i64, i64),
    changed: (i64, i64),
    device: u64,
    inode: u64,
    /// The mode, owner, group and number of links.
    access: (u32, u32, u32, u64),
    sample: Option<u64>,
}

impl Identity {
    pub(super) fn new(array: String, files: &[PathBuf]) -> Result<Self> {
        let files = files.iter().map(|path| FileState::of(path).map_err(|cause| cannot_open(path, &cause)));
        Ok(Self { array, files: files.collect::<Result<_>>()?, collection: None })
    }

    pub(super) fn without_files(array: String) -> Self {
        Self { array, files: Vec::new(), collection: None }
    }

    /// With a hash of some pages of each of its `files`, for comparing with another run's.
    pub fn sampled(mut self, files: &[PathBuf]) -> Result<Self> {
        for (path, state) in files.iter().zip(&mut self.files) {
            state.sample = Some(sample(path, state.bytes).map_err(|cause| cannot_open(path, &cause))?);
        }
        Ok(self)
    }

    /// Whether both are the same contents, wherever each node has mounted them.
    pub(super) fn has_contents_of(&self, other: &Self) -> bool {
        let contents = |file: &FileState| (file.bytes, file.modified);
        self.array == other.array && self.files.iter().map(contents).eq(other.files.iter().map(contents))
    }

    pub fn compare(&self, earlier: &Self) -> Likeness {
        if self.array != earlier.array || self.files.len() != earlier.files.len() {
            return Likeness::Doubtful;
        }
        let each = self.files.iter().zip(&earlier.files).map(|(file, earlier)| file.compare(earlier));
        each.fold(compare_collections(self.collection, earlier.collection), Likeness::max)
    }

    /// Fails if one of its `files`, or anything in its `collection`, is no longer what it was.
    pub(super) fn confirm(&self, files: &[PathBuf], collection: &[PathBuf]) -> Result<()> {
        let changed = |what: String| {
            Error::failed(format!("{what} changed while it was read"))
                .with_cause(Cause::InputChanged)
                .with_help("let its writer finish, and run the job again")
        };
        for (path, earlier) in files.iter().zip(&self.files) {
            if !FileState::of(path).is_ok_and(|now| now.compare(earlier) == Likeness::Same) {
                return Err(changed(path.display().to_string()));
            }
        }
        if self.collection.is_some()
            && compare_collections(Digest::of(collection).ok(), self.collection) != Likeness::Same
        {
            return Err(changed(format!("a file in or beside {}", collection[0].display())));
        }
        Ok(())
    }
}

/// As [`FileState::compare`], but nothing tells other files from rewritten ones.
fn compare_collections(now: Option<Digest>, earlier: Option<Digest>) -> Likeness {
    let is_same = match (now, earlier) {
        (Some(now), Some(earlier)) => {
            let is_untouched = now.changed == earlier.changed || now.access != earlier.access;
            (now.sizes, now.modified) == (earlier.sizes, earlier.modified) && is_untouched
        }
        _ => now == earlier,
    };
    if is_same { Likeness::Same } else { Likeness::Doubtful }
}

fn cannot_open(path: &Path, cause: &io::Error) -> Error {
    Error::invalid(format!("cannot open {}: {}", path.display(), system::plain_words(cause)))
}

impl FileState {
    fn of(path: &Path) -> io::Result<Self> {
        // Opening makes NFS ask the server afresh.
        let facts = File::open(path)?.metadata()?;
        Ok(Self {
            path: path.canonicalize()?.to_string_lossy().into_owned(),
            bytes: facts.len(),
            modified: (facts.mtime(), facts.mtime_nsec()),
            changed: (facts.ctime(), facts.ctime_nsec()),
            device: facts.dev(),
            inode: facts.ino(),
            access: (facts.mode(), facts.uid(), facts.gid(), facts.nlink()),
            sample: None,
        })
    }

    fn compare(&self, earlier: &Self) -> Likeness {
        if (self.bytes, self.sample) != (earlier.bytes, earlier.sample) {
            return if self.path == earlier.path { Likeness::Rewritten } else { Likeness::Doubtful };
        }
        let is_same_inode = self.inode == earlier.inode;
        // A file system that is mounted again may number its device, and with that its inodes, anew.
        let is_untouched = self.changed == earlier.changed && (is_same_inode || self.device != earlier.device);
        // A new mode, link or name moves the change time too.
        let is_only_relabelled = is_same_inode && (self.access != earlier.access || self.path != earlier.path);
        let is_same = self.modified == earlier.modified && (is_untouched || is_only_relabelled);
        if is_same { Likeness::Same } else { Likeness::Doubtful }
    }
}

fn sample(path: &Path, bytes: u64) -> io::Result<u64> {
    let file = File::open(path)?;
    let (mut hash, mut page) = (Xxh3::new(), vec![0; bytes.min(SAMPLED_PAGE_BYTES) as usize]);
    for number in 0..SAMPLED_PAGES {
        file.read_exact_at(&mut page, (bytes - bytes.min(SAMPLED_PAGE_BYTES)) * number / (SAMPLED_PAGES - 1))?;
        hash.update(&page);
    }
    Ok(hash.digest())
}
