//! Whether the disks have room for a job, before it starts.

use std::path::Path;

use super::compile::Draft;
use crate::error::{Error, Result};
use crate::geometry::Bytes;
use crate::store::{folder_of, free_bytes};

pub fn check(draft: &Draft, output: &Path) -> Result<()> {
    check_room(output, draft.contents().map_or(0, |contents| contents.file_bytes()))
}

pub fn check_room(output: &Path, needed: usize) -> Result<()> {
    match free_bytes(folder_of(output)) {
        Some(free) if free < needed => {
            let (output, needed, free) = (output.display(), Bytes(needed), Bytes(free));
            Err(Error::invalid(format!("{output} needs {needed} of disk space, and its disk has {free} free"))
                .with_help("make room, or write elsewhere"))
        }
        _ => Ok(()),
    }
}
