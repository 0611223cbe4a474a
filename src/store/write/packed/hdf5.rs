//! Chunks in an HDF5 file: a new one under a hidden name, or the end of one that exists.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::target::{ChunkTarget, ROLE};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Region, View};
use crate::store::describe::packing::Packing;
use crate::store::formats::h5::{Insertion, Linked};
use crate::store::write::convert::Conversion;
use crate::store::write::output::{LONG_RUN_BYTES, open_shared};
use crate::store::{Claim, Contents, FileStamp, stripes, system};

pub struct Hdf5Target {
    claim: Claim,
    /// On the file itself, if the output is only a dataset in it.
    file_claim: Option<Claim>,
    dataset: String,
    contents: Contents,
    packing: Packing,
    shares: Conversion,
    /// Until it is published.
    file: Option<File>,
    /// The dataset joins a file that exists.
    is_old: bool,
    /// On rank 0.
    insertion: Option<Insertion>,
    /// Where a contiguous dataset's values begin.
    offset: usize,
    /// What was written after the old end is not to be cut off.
    keeps_values: bool,
    /// Held while this rank may write.
    _presence: Option<File>,
}

impl Hdf5Target {
    /// Collective.
    pub fn open(
        claim: &Claim,
        file_claim: Option<Claim>,
        dataset: &str,
        contents: &Contents,
        (packing, shares): (Packing, Conversion),
    ) -> Result<Self> {
        let comm = &claim.comm;
        let is_old = comm.on_first(|| {
            // Hours may have passed since the claim.
            claim.target.check()?;
            let is_old = claim.target.has_file();
            if !is_old && !claim.sibling(ROLE).exists() {
                claim.renew_hidden(ROLE)?;
                stripes::spread(&claim.sibling(ROLE), contents.array_bytes(), comm.size());
            }
            Ok(is_old)
        })?;
        let path = if is_old { claim.path().to_owned() } else { claim.sibling(ROLE) };
        let file = comm.together(open_shared(&path, comm).map_err(|cause| claim.failure(&cause)))?;
        let begin = || begin(claim, &file, &path, is_old, contents, &packing);
        let insertion = comm.together((comm.rank() == 0).then(begin).transpose())?;
        let offset = comm.share(0, insertion.as_ref().map(|own| if packing.is_chunked { 0 } else { own.offset() }));
        Ok(Self {
            _presence: file_claim.as_ref().and_then(Claim::mark_presence),
            claim: claim.clone(),
            file_claim,
            dataset: dataset.to_owned(),
            contents: contents.clone(),
            packing,
            shares,
            file: Some(file),
            is_old,
            insertion,
            offset,
            keeps_values: !is_old,
        })
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("it is not published yet")
    }

    /// On rank 0: fails unless the file's end is still this job's to write.
    fn confirm(&self, insertion: &Insertion) -> Result<()> {
        self.claim.confirm()?;
        self.file_claim.iter().try_for_each(Claim::confirm)?;
        if self.is_old && !(insertion.is_undisturbed() && system::is_open_at(self.file(), self.claim.path())) {
            let message = format!("another program has written to {} meanwhile", self.claim.path().display());
            return Err(Error::failed(message).with_help("let it finish, and run the command again"));
        }
        Ok(())
    }

    fn chunks(&self, rank: usize, step: usize) -> impl Iterator<Item = Region> {
        self.shares.share(rank, step).into_iter().flat_map(|share| self.packing.chunks_of(&share).tiles())
    }

    /// On rank 0: replaces the lengths of all ranks' chunks, `most` for each, by their places.
    fn place_all(&self, insertion: &Insertion, step: usize, table: &mut [u64], most: usize) -> Result<()> {
        for (rank, entries) in table.chunks_mut(most).enumerate() {
            for (chunk, entry) in self.chunks(rank, step).zip(entries) {
                let place = insertion.place(&chunk.start, *entry as usize);
                *entry = place.map_err(|error| self.claim.unwritten(error))? as u64;
            }
        }
        Ok(())
    }

    /// On rank 0.
    fn link(&mut self) -> Result<()> {
        let confirm = |target: &Self| target.insertion.iter().try_for_each(|insertion| target.confirm(insertion));
        confirm(self)?;
        let linked = self.insertion.as_mut().expect("rank 0 has it").link(&self.dataset, &self.contents);
        let Linked { patches, address } = linked.map_err(|error| self.claim.unwritten(error))?;
        confirm(self)?;
        match &self.file_claim {
            Some(file_claim) if self.is_old => {
                self.claim.enter_in_receipt(|| FileStamp::of_dataset(self.claim.path(), address))?;
                file_claim.patch(&patches)
            }
            _ => self.claim.with_hidden(ROLE, |path| self.claim.publish(path)),
        }
    }
}

/// On rank 0.
fn begin(
    claim: &Claim,
    file: &File,
    path: &Path,
    is_old: bool,
    contents: &Contents,
    packing: &Packing,
) -> Result<Insertion> {
    // HDF5 takes this lock too: it keeps other writers out, and lets readers in. Not every file system has it.
    if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
        return Err(Error::failed(format!("another program has {} open for writing", claim.path().display()))
            .with_help("close the file in that program, and run the command again"));
    }
    let opened = file.metadata().and_then(|facts| Ok((file.try_clone()?, facts.len() as usize)));
    let (file, len) = opened.map_err(|cause| claim.failure(&cause))?;
    let len = if is_old { len } else { 0 };
    Insertion::begin(file, path, len, contents, packing, stripes::stripe_bytes(path))
        .map_err(|error| claim.unwritten(error))
}

impl ChunkTarget for Hdf5Target {
    fn place(&mut self, step: usize, lens: &[usize]) -> Result<Vec<usize>> {
        let (comm, first) = (&self.claim.comm, self.insertion.as_ref());
        comm.together(first.map_or(Ok(()), |insertion| self.confirm(insertion)))?;
        if !self.packing.is_chunked {
            let layout = View::packed(&Region::whole(&self.packing.shape), Domain::Real);
            let place = |chunk: Region| self.offset + layout.offset(&chunk.start) * self.packing.dtype.bytes();
            return Ok(self.chunks(comm.rank(), step).map(place).collect());
        }
        let most = self.chunks(0, 0).count();
        let own: Vec<_> = lens.iter().map(|&len| len as u64).chain(std::iter::repeat(0)).take(most).collect();
        let mut table = comm.all_gathered(&own);
        comm.together(first.map_or(Ok(()), |insertion| self.place_all(insertion, step, &mut table, most)))?;
        comm.broadcast(0, &mut table);
        Ok(table[comm.rank() * most..][..lens.len()].iter().map(|&place| place as usize).collect())
    }

    fn write(&mut self, _: &Region, place: usize, bytes: &[u8]) -> io::Result<()> {
        self.file().write_all_at(bytes, place as u64)?;
        if bytes.len() >= LONG_RUN_BYTES {
            system::start_writing(self.file(), place, bytes.len());
        }
        Ok(())
    }

    fn read(&mut self, _: &Region, place: usize, bytes: &mut [u8]) -> io::Result<()> {
        self.file().read_exact_at(bytes, place as u64)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.file().sync_data()
    }

    fn suspend(&mut self) {
        self.keeps_values = true;
    }

    fn publish(&mut self) -> Result<()> {
        let comm = self.claim.comm.clone();
        if comm.rank() > 0 {
            // NFS renames badly what another client has open.
            self.file = None;
        }
        comm.barrier();
        comm.on_first(|| self.link())?;
        self.keeps_values = true;
        Ok(())
    }
}

impl Drop for Hdf5Target {
    /// A file that was appended to in vain gets its old length back, if nothing can point past that.
    fn drop(&mut self) {
        if let Some(insertion) = &self.insertion
            && !self.keeps_values
            && self.confirm(insertion).is_ok()
        {
            _ = self.file().set_len(insertion.old_end as u64);
        }
    }
}
