//! How a parallel file system spreads a file over its servers.
//!
//! Lustre's default may be one server for a whole file. It settles a file's layout when the file is first opened,
//! unless one was set before, as the extended attribute that `tar` too restores.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use bytemuck::{bytes_of, pod_read_unaligned};

use crate::memory::page_bytes;
use crate::store::system::{self, folder_of};

/// A new file gets a stripe for each of these, up to one for each writer.
const BYTES_PER_STRIPE: usize = 1 << 30;
const MOST_STRIPES: usize = 64;
/// A larger one is no reason to leave a gap in a file.
const LARGEST_STRIPE: usize = 64 << 20;

/// The attribute holds Lustre's `lov_user_md`, which begins with a mark of its kind.
const LAYOUT: &std::ffi::CStr = c"lustre.lov";
const PLAIN: u32 = 0x0bd1_0bd0;
/// As a plain one, and then the name of a pool of servers.
const POOLED: u32 = 0x0bd3_0bd0;
const PLAIN_BYTES: usize = 32;
/// The places of the stripe's size, the number of stripes, and the first one's server.
const SIZE_AT: usize = 24;
const COUNT_AT: usize = 28;
const FIRST_SERVER_AT: usize = 30;
const ANY_SERVER: u16 = u16::MAX;

fn is_plain(layout: &[u8]) -> bool {
    layout.len() >= PLAIN_BYTES && [PLAIN, POOLED].contains(&pod_read_unaligned(&layout[..4]))
}

/// Makes an empty file, without opening it where that can be avoided.
pub fn create_unopened(path: &Path, mode: u32) -> io::Result<()> {
    // Not every file system has `mknod`.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, FileType, mknodat};
        if mknodat(CWD, path, FileType::RegularFile, mode.into(), 0).is_ok() {
            return Ok(());
        }
    }
    File::options().write(true).create_new(true).mode(mode).open(path).map(drop)
}

/// Asks for the stripes that suit a file which was never opened. A folder that gives as many, or that lets the layout
/// grow with the file, is left to do so.
pub fn spread(path: &Path, bytes: usize, writers: usize) {
    let wanted = bytes.div_ceil(BYTES_PER_STRIPE).min(writers).min(MOST_STRIPES) as u16;
    let inherited = folder_of(path).canonicalize().ok().and_then(|folder| {
        // A folder with no layout of its own has that of the file system's root.
        folder.ancestors().find_map(|folder| system::attribute(folder, LAYOUT))
    });
    let mut layout = inherited.unwrap_or_else(|| [bytes_of(&PLAIN), &[0; PLAIN_BYTES - 4]].concat());
    // "All servers" is stored as the largest count.
    if is_plain(&layout) && pod_read_unaligned::<u16>(&layout[COUNT_AT..][..2]).max(1) < wanted {
        layout[COUNT_AT..][..2].copy_from_slice(bytes_of(&wanted));
        layout[FIRST_SERVER_AT..][..2].copy_from_slice(bytes_of(&ANY_SERVER));
        system::set_attribute(path, LAYOUT, &layout);
    }
}

/// The stretch of a file that one server or one lock holds: a stripe, a block, or at least a page.
pub fn stripe_bytes(path: &Path) -> usize {
    let bytes = match system::attribute(path, LAYOUT) {
        Some(layout) if is_plain(&layout) => pod_read_unaligned::<u32>(&layout[SIZE_AT..][..4]) as usize,
        _ => path.metadata().map_or(0, |facts| facts.blksize() as usize),
    };
    bytes.clamp(1, LARGEST_STRIPE).next_multiple_of(page_bytes())
}
