//! One file that all ranks write, each its own bytes.
//!
//! Under MPI this is MPI-IO, which knows Lustre's stripes and NFS's locks: plain writes from several NFS clients
//! can lose the pages that they share. Writes are independent, since a collective one hangs on a full disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{Comm, LARGEST_MESSAGE};
use crate::error::{Error, Result};

pub(super) trait Handle {
    fn write_at(&self, offset: usize, bytes: &[u8]) -> io::Result<()>;
    /// Collective.
    fn sync(&self) -> io::Result<()>;
}

impl Handle for File {
    fn write_at(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset as u64)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

pub(super) fn open_plain(path: &Path) -> Result<Box<dyn Handle>> {
    let file = File::options().write(true).create(true).truncate(false).open(path);
    Ok(Box::new(file.map_err(|cause| cannot("open", path, &cause))?))
}

pub(super) fn cannot(verb: &str, path: &Path, cause: &io::Error) -> Error {
    Error::failed(format!("cannot {verb} {}: {cause}", path.display()))
}

/// Opening, syncing and dropping are collective.
pub struct SharedFile {
    comm: Comm,
    handle: Box<dyn Handle>,
    path: PathBuf,
}

impl SharedFile {
    /// Opens the file for writing and keeps its contents. A new one is striped to suit `expected_bytes`.
    pub fn open(comm: &Comm, path: &Path, expected_bytes: usize) -> Result<Self> {
        let handle = if comm.size() == 1 { open_plain(path) } else { comm.0.open(path, expected_bytes) };
        match comm.together(handle.as_ref().map(|_| ()).map_err(Error::clone)) {
            Ok(()) => Ok(Self { comm: comm.clone(), handle: handle?, path: path.to_owned() }),
            Err(error) => {
                // Closing is collective, and some rank has nothing to close.
                std::mem::forget(handle);
                Err(error)
            }
        }
    }

    /// Local, and for the rank's main thread.
    pub fn write_at(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let mut pieces = bytes.chunks(LARGEST_MESSAGE).zip((offset..).step_by(LARGEST_MESSAGE));
        pieces
            .try_for_each(|(piece, offset)| self.handle.write_at(offset, piece))
            .map_err(|cause| cannot("write", &self.path, &cause))
    }

    /// Returns once every rank's writes are on disk.
    pub fn sync(&self) -> Result<()> {
        self.comm.together(self.handle.sync().map_err(|cause| cannot("sync", &self.path, &cause)))
    }
}
