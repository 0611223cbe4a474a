//! `.NAME.vastfft-undo`: the record of the patches that link an appended dataset into its file.
//!
//! It is on the disk before the first patch, and is removed once all are. So if a node fails in between, the next
//! job that claims the file can put it right. The types here are the stored format.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::patch::{self, Patch};

pub const ROLE: &str = "undo";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct UndoRecord {
    version: u32,
    /// Of the file, with the new values in it.
    bytes: u64,
    /// The place, the old bytes and the new ones.
    patches: Vec<(usize, Vec<u8>, Vec<u8>)>,
}

pub fn encode(file: &File, patches: &[Patch]) -> io::Result<Vec<u8>> {
    let patches = patches.iter().map(|Patch { at, old, new }| (*at, old.clone(), new.clone())).collect();
    Ok(serde_json::to_vec(&UndoRecord { version: VERSION, bytes: file.metadata()?.len(), patches })?)
}

/// Reverts the patches of the `record` if the file at `path` has some and lacks others. A file that has been changed
/// in any other way is left alone.
pub fn mend(path: &Path, record: &Path) -> io::Result<()> {
    let stored =
        serde_json::from_slice::<UndoRecord>(&fs::read(record)?).ok().filter(|stored| stored.version == VERSION);
    let unknown = || io::Error::other(format!("{} is damaged, or of a later version", record.display()));
    let UndoRecord { bytes, patches, .. } = stored.ok_or_else(unknown)?;
    if !path.metadata().is_ok_and(|facts| facts.len() == bytes) {
        return Ok(());
    }
    let file = File::options().read(true).write(true).open(path)?;
    let patches: Vec<_> = patches.into_iter().map(|(at, old, new)| Patch { at, old, new }).collect();
    let mut is_complete = true;
    for Patch { at, old, new } in &patches {
        let mut found = vec![0; old.len()];
        file.read_exact_at(&mut found, *at as u64)?;
        if found.iter().zip(old).zip(new).any(|((found, old), new)| found != old && found != new) {
            return Ok(());
        }
        is_complete &= found == *new;
    }
    if is_complete { file.sync_data() } else { patch::revert(&file, &patches) }
}
