//! `.NAME.vastfft-ledger`: where each chunk that was packed lies, so that a later run need not encode it again.
//!
//! An entry is three little-endian words: the chunk's place, its length and its hash. Nothing here is synced or
//! trusted. A chunk whose bytes do not have the hash is simply packed anew.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const ROLE: &str = "ledger";
/// It is part of each hash.
const VERSION: u64 = 1;
const ENTRY_BYTES: usize = 3 * size_of::<u64>();

pub struct Ledger {
    file: File,
    /// Tells this job's chunks from any other's.
    job: u32,
}

impl Ledger {
    pub fn open(path: &Path, job: u32) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        Ok(Self { file, job })
    }

    fn hash(&self, number: usize, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, (u64::from(self.job) << 32 | VERSION << 24).wrapping_add(number as u64))
    }

    pub fn enter(&self, number: usize, place: usize, bytes: &[u8]) -> io::Result<()> {
        let words = [place as u64, bytes.len() as u64, self.hash(number, bytes)].map(u64::to_le_bytes);
        self.file.write_all_at(words.as_flattened(), (number * ENTRY_BYTES) as u64)
    }

    /// The chunk's place and length, if `read` finds its bytes there. They are then at the start of `room`.
    pub fn fetch(
        &self,
        number: usize,
        room: &mut [u8],
        read: impl FnOnce(usize, &mut [u8]) -> io::Result<()>,
    ) -> Option<(usize, usize)> {
        let mut words = [[0; 8]; 3];
        self.file.read_exact_at(words.as_flattened_mut(), (number * ENTRY_BYTES) as u64).ok()?;
        let [place, len, hash] = words.map(u64::from_le_bytes);
        let bytes = room.get_mut(..len as usize)?;
        read(place as usize, bytes).ok()?;
        (self.hash(number, bytes) == hash).then_some((place as usize, bytes.len()))
    }
}
