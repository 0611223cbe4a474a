//! A file as the library sees it while it adds a dataset. The library itself promises nothing after a crash, so it
//! is never let at the bytes that the file had.
//!
//! ```text
//!   | what the file had                      | new space, to which nothing points yet |
//!     writes are held back, and become patches   writes go to the file
//! ```

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::store::patch::Patch;

pub struct Overlay {
    file: File,
    /// The length that the library is told.
    pub(super) len: usize,
    /// The end of the space that the library has handed out.
    pub(super) allocated: usize,
    /// Writes that begin before this are held back.
    kept: usize,
    /// In the order in which they were made.
    held: Vec<(usize, Vec<u8>)>,
    /// What the library read as it opened the file: the superblock, which any other writer changes.
    first_reads: Vec<(usize, Vec<u8>)>,
    is_open: bool,
    /// The address of a buffer whose bytes are not written, and the place to which they last would have gone.
    pub(super) placeholder: Option<(usize, Option<usize>)>,
    /// The library is not told of it, since it cannot close a file to which a write has failed.
    failure: Option<io::Error>,
}

impl Overlay {
    /// `len` is 0 for a file that is made anew, whatever it holds.
    pub fn new(file: File, len: usize) -> Self {
        let (kept, held, first_reads) = (if len == 0 { 0 } else { usize::MAX }, Vec::new(), Vec::new());
        Self { file, len, allocated: 0, kept, held, first_reads, is_open: len == 0, placeholder: None, failure: None }
    }

    /// To be called once the library has opened an old file. New space begins `gap` bytes after the old, so that
    /// nothing which the library frees can join it. Returns the old end.
    pub fn begin_new_space(&mut self, gap: usize) -> usize {
        (self.kept, self.is_open) = (self.allocated, true);
        self.allocated += gap;
        self.kept
    }

    /// Holds back all further writes.
    pub fn freeze(&mut self) {
        self.kept = usize::MAX;
    }

    /// What the file itself holds, and zeros past its end.
    fn read_stored(&self, mut at: usize, mut bytes: &mut [u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.read_at(bytes, at as u64) {
                Ok(0) => break,
                Ok(read) => (at, bytes) = (at + read, &mut bytes[read..]),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        bytes.fill(0);
        Ok(())
    }

    fn lay_over(&self, at: usize, bytes: &mut [u8]) {
        for (start, held) in &self.held {
            let (first, end) = (at.max(*start), (at + bytes.len()).min(start + held.len()));
            if first < end {
                bytes[first - at..end - at].copy_from_slice(&held[first - start..end - start]);
            }
        }
    }

    /// Whether it succeeded.
    pub(super) fn read(&mut self, at: usize, bytes: &mut [u8]) -> bool {
        if let Err(cause) = self.read_stored(at, bytes) {
            self.failure.get_or_insert(cause);
            return false;
        }
        if !self.is_open {
            self.first_reads.push((at, bytes.to_vec()));
        }
        self.lay_over(at, bytes);
        true
    }

    pub(super) fn write(&mut self, at: usize, bytes: &[u8]) {
        self.len = self.len.max(at + bytes.len());
        if let Some((address, place)) = &mut self.placeholder
            && *address == bytes.as_ptr().addr()
        {
            *place = Some(at);
            return;
        }
        if at >= self.kept {
            let Err(cause) = self.file.write_all_at(bytes, at as u64) else { return };
            self.failure.get_or_insert(cause);
            self.freeze();
        }
        self.held.push((at, bytes.to_vec()));
    }

    /// The first read or write that has failed.
    pub fn take_failure(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Whether no other program has written to the file's structure since it was opened. `end` is the old end.
    pub fn is_undisturbed(&self, end: usize) -> bool {
        self.first_reads.iter().all(|(at, earlier)| {
            let mut now = vec![0; earlier.len().min(end.saturating_sub(*at))];
            self.read_stored(*at, &mut now).is_ok() && earlier.starts_with(&now)
        })
    }

    /// Once the library has closed the file: gives it its length and syncs it. Returns what is left to change.
    pub fn settle(&self) -> io::Result<Vec<Patch>> {
        self.file.set_len(self.allocated as u64)?;
        self.file.sync_data()?;
        let mut spans: Vec<_> = self.held.iter().map(|(at, bytes)| (*at, bytes.len())).collect();
        spans.sort_unstable();
        spans.dedup();
        let mut patches = Vec::new();
        for (at, len) in spans {
            let mut old = vec![0; len.min(self.allocated.saturating_sub(at))];
            self.read_stored(at, &mut old)?;
            let mut new = old.clone();
            self.lay_over(at, &mut new);
            patches.extend(Patch::between(at, &old, &new));
        }
        Ok(patches)
    }
}
