//! Chunks as the files of a Zarr store, which is made under a hidden name.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use super::target::{ChunkTarget, ROLE};
use crate::error::Result;
use crate::geometry::Region;
use crate::store::describe::packing::Packing;
use crate::store::formats::zarr::write::{chunk_key, node_folder, write_frame};
use crate::store::{Claim, Contents, system};

/// Files are synced this many at a time, by when the disk has taken most of them.
const MOST_UNSYNCED: usize = 64;

pub struct ZarrTarget {
    claim: Claim,
    array: String,
    contents: Contents,
    packing: Packing,
    /// The array's.
    folder: PathBuf,
    unsynced: Vec<File>,
}

impl ZarrTarget {
    /// Collective.
    pub fn open(claim: &Claim, array: &str, contents: &Contents, packing: Packing) -> Result<Self> {
        let folder = node_folder(&claim.sibling(ROLE), array);
        claim.comm.on_first(|| {
            claim.make_hidden_folder(ROLE)?;
            fs::create_dir_all(&folder).map_err(|cause| claim.failure(&cause))
        })?;
        claim.comm.together(claim.find_folder(&folder))?;
        let (claim, array, contents) = (claim.clone(), array.to_owned(), contents.clone());
        Ok(Self { claim, array, contents, packing, folder, unsynced: Vec::new() })
    }

    fn path(&self, chunk: &Region) -> PathBuf {
        self.folder.join(chunk_key(&self.packing.index_of(chunk)))
    }

    fn sync_later(&mut self, file: File) -> io::Result<()> {
        if self.unsynced.len() == MOST_UNSYNCED {
            self.unsynced.drain(..MOST_UNSYNCED / 2).try_for_each(|file| file.sync_data())?;
        }
        self.unsynced.push(file);
        Ok(())
    }
}

impl ChunkTarget for ZarrTarget {
    fn place(&mut self, _: usize, lens: &[usize]) -> Result<Vec<usize>> {
        self.claim.comm.on_first(|| self.claim.confirm())?;
        Ok(vec![0; lens.len()])
    }

    fn write(&mut self, chunk: &Region, _: usize, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::create(self.path(chunk))?;
        file.write_all(bytes)?;
        system::start_writing(&file, 0, bytes.len());
        self.sync_later(file)
    }

    fn read(&mut self, chunk: &Region, _: usize, bytes: &mut [u8]) -> io::Result<()> {
        let mut file = File::open(self.path(chunk))?;
        if file.metadata()?.len() != bytes.len() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.read_exact(bytes)?;
        self.sync_later(file)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.unsynced.drain(..).try_for_each(|file| file.sync_data())
    }

    fn publish(&mut self) -> Result<()> {
        let claim = &self.claim;
        claim.comm.on_first(|| {
            claim.with_hidden(ROLE, |store| {
                write_frame(store, &self.array, &self.contents, &self.packing)
                    .map_err(|error| claim.unwritten(error))?;
                claim.publish(store)
            })
        })
    }
}
