//! One digest for the state of more files than are worth listing: the frames of a stack, or the chunks in a folder.
//!
//! Journals store it, so the names of its fields and the way they are computed are part of their format.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::system;
use crate::error::{Error, Result};

/// Deeper than the key of any chunk.
const DEEPEST: usize = 20;

/// Each is a sum over the files, of a hash of the file's name and of those facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub sizes: u64,
    pub modified: u64,
    pub changed: u64,
    /// The mode, owner, group and number of links.
    pub access: u64,
}

impl Digest {
    /// Of these files, and of all in these folders. It does not depend on where they are mounted.
    pub fn of(paths: &[PathBuf]) -> Result<Self> {
        let mut digest = Self::default();
        for (number, path) in (0..).zip(paths) {
            let root = path.parent().unwrap_or(path);
            let visited = for_each_file(path, &mut |file, facts| {
                let name = file.strip_prefix(root).unwrap_or(file).as_os_str().as_encoded_bytes();
                digest.add(xxh3_64(name).wrapping_add(number), facts);
            });
            visited.map_err(|cause| {
                Error::invalid(format!("cannot read {}: {}", path.display(), system::plain_words(&cause)))
            })?;
        }
        Ok(digest)
    }

    fn add(&mut self, seed: u64, facts: &Metadata) {
        let add = |sum: &mut u64, numbers: &[i64]| {
            let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
            *sum = sum.wrapping_add(xxh3_64_with_seed(&bytes, seed));
        };
        add(&mut self.sizes, &[facts.len() as i64]);
        add(&mut self.modified, &[facts.mtime(), facts.mtime_nsec()]);
        add(&mut self.changed, &[facts.ctime(), facts.ctime_nsec()]);
        add(&mut self.access, &[facts.mode().into(), facts.uid().into(), facts.gid().into(), facts.nlink() as i64]);
    }
}

/// Visits a file, or each in a folder. Links to folders within it are not followed, and a broken one counts as a file.
pub fn for_each_file(path: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) -> io::Result<()> {
    let mut waiting = vec![(path.to_owned(), 0)];
    while let Some((path, depth)) = waiting.pop() {
        let facts = path.metadata().or_else(|_| path.symlink_metadata())?;
        if !facts.is_dir() {
            visit(&path, &facts);
        } else if depth == 0 || (depth < DEEPEST && !path.is_symlink()) {
            for entry in path.read_dir()? {
                waiting.push((entry?.path(), depth + 1));
            }
        }
    }
    Ok(())
}
