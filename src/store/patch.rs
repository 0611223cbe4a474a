//! Changing a few scattered bytes of a file at once.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::memory::page_bytes;

/// Bytes of a file that are to be replaced by as many others.
#[derive(Debug, PartialEq)]
pub struct Patch {
    pub at: usize,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Patch {
    /// The stretch in which the two differ, if they do.
    pub fn between(at: usize, old: &[u8], new: &[u8]) -> Option<Self> {
        let differs = |place: &usize| old[*place] != new[*place];
        let span = (0..old.len()).find(differs)?..=(0..old.len()).rfind(differs)?;
        Some(Self { at: at + span.start(), old: old[span.clone()].to_vec(), new: new[span].to_vec() })
    }
}

/// The pages of a patch, mapped into memory.
struct MappedPatch<'a> {
    pages: *mut u8,
    /// The bytes before the patch in its first page.
    lead: usize,
    patch: &'a Patch,
}

impl<'a> MappedPatch<'a> {
    fn new(file: &File, patch: &'a Patch) -> io::Result<Self> {
        let (lead, access) = (patch.at % page_bytes(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the system chooses the address, so no memory is replaced.
        let pages = unsafe {
            mmap(null_mut(), lead + patch.old.len(), access, MapFlags::SHARED, file, (patch.at - lead) as u64)
        }?;
        Ok(Self { pages: pages.cast(), lead, patch })
    }

    fn store(&self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.patch.old.len(), "a patch keeps its length");
        // SAFETY: the mapping has these bytes, which the file has too, and no reference points into it.
        unsafe { self.pages.add(self.lead).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        // The stores are the point, though nothing reads them.
        std::hint::black_box(self.pages);
    }
}

impl Drop for MappedPatch<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, which is not used again.
        _ = unsafe { munmap(self.pages.cast(), self.lead + self.patch.old.len()) };
    }
}

/// Gives the file the new bytes, and returns once they are on the disk.
///
/// A process may be killed between any two writes, which take far longer than the copies in them. So the pages are
/// mapped and made ready first, and the change itself is a few stores to memory, with no call to the system.
pub fn apply(file: &File, patches: &[Patch]) -> io::Result<()> {
    // A file system that copies on writing says here that it is full. A store could only raise a signal.
    write(file, patches, |patch| &patch.old)?;
    match patches.iter().map(|patch| MappedPatch::new(file, patch)).collect::<io::Result<Vec<_>>>() {
        Ok(mapped) => {
            mapped.iter().for_each(|pages| pages.store(&pages.patch.old));
            mapped.iter().for_each(|pages| pages.store(&pages.patch.new));
        }
        // Not every file system maps its files.
        Err(_) => write(file, patches, |patch| &patch.new)?,
    }
    file.sync_data()
}

/// Gives the file its old bytes back, and returns once they are on the disk.
pub fn revert(file: &File, patches: &[Patch]) -> io::Result<()> {
    // The superblock goes last, since it says that the file has what the others point to.
    patches.iter().rev().try_for_each(|patch| file.write_all_at(&patch.old, patch.at as u64))?;
    file.sync_data()
}

fn write(file: &File, patches: &[Patch], side: fn(&Patch) -> &[u8]) -> io::Result<()> {
    patches.iter().try_for_each(|patch| file.write_all_at(side(patch), patch.at as u64))
}
