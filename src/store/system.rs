//! What the standard library lacks for files. Hints may be ignored; so may a reservation, where it is unknown.
//!
//! Calls that move data or lay it out go through libc, which rustix passes by: a site's preloaded I/O library must
//! see them.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, IoSliceMut, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Cause, Error, Result};
pub use crate::settings::plain_words;

pub const COPY_AGAIN: &str = "copy or write the file again, and let that finish";
/// The most buffers that one call takes (POSIX's `IOV_MAX` on Linux).
pub const MOST_BUFFERS: usize = 1024;
/// Room for MPI's sockets and the job's own files.
const OTHER_OPEN_FILES: usize = 512;

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The error for a file that does not hold what its format says.
pub fn damaged(what: &str) -> Error {
    Error::invalid(format!("{what}, so the file is damaged")).with_cause(Cause::Damaged).with_help(COPY_AGAIN)
}

pub fn unread_header(format: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::invalid(format!("the file is truncated within its {format} header")).with_help(COPY_AGAIN)
        }
        _ => Error::failed(format!("cannot read the {format} header: {}", plain_words(cause))),
    }
}

/// Opens a regular file, and gives its size.
pub fn open(path: &Path) -> Result<(File, usize)> {
    let refusal = |cause: io::Error| {
        let error = Error::invalid(format!("cannot open {}: {}", path.display(), plain_words(&cause)));
        let name = path.to_string_lossy();
        match name.rsplit_once(':') {
            Some((file, dataset)) if Path::new(file).is_file() => {
                error.with_help(format!("did you mean {file}:/{dataset}?"))
            }
            _ if cause.kind() == io::ErrorKind::NotFound => {
                error.with_help("check the name, and that every node sees the folder")
            }
            _ => error,
        }
    };
    // Asked first, since opening a pipe would wait for its writer.
    let facts = path.metadata().map_err(refusal)?;
    if !facts.is_file() {
        let what = if facts.is_dir() { "a folder" } else { "a pipe or a device" };
        return Err(Error::invalid(format!("{} is {what}, not a file", path.display()))
            .with_help("name a file, a Zarr store, or a folder's files by a pattern such as 'frames/*.h5'"));
    }
    Ok((File::open(path).map_err(refusal)?, facts.len() as usize))
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|facts| (facts.dev(), facts.ino())).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// Whether the name still leads to the file that is open.
pub fn is_open_at(file: &File, path: &Path) -> bool {
    let identity = |facts: io::Result<fs::Metadata>| facts.ok().map(|facts| (facts.dev(), facts.ino()));
    identity(file.metadata()) == identity(path.metadata())
}

/// The error for a failed write, which is still to be told what it is about.
pub fn write_failure(cause: &io::Error) -> Error {
    let error = Error::failed(plain_words(cause));
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.with_help("the disk is full: make room, or write elsewhere, and run the command again")
        }
        io::ErrorKind::FileTooLarge => {
            error.with_help("raise `ulimit -f`, or write to a file system that takes larger files")
        }
        _ => error,
    }
}

/// The names in a folder; none if it is gone.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// Returns once the bytes are on the disk. A file that cannot be filled is removed.
pub fn write_new(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(bytes).and_then(|()| file.sync_data()).inspect_err(|_| _ = fs::remove_file(path))
}

/// Not every file system can, so a failure is not told.
pub fn sync_folder(folder: &Path) {
    _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// The room that this user has in a folder's file system, if the system says.
pub fn free_bytes(folder: &Path) -> Option<usize> {
    let facts = rustix::fs::statvfs(folder).ok()?;
    (facts.f_blocks > 0).then(|| facts.f_bavail.saturating_mul(facts.f_frsize) as usize)
}

pub fn may_write_in(folder: &Path) -> io::Result<()> {
    use rustix::fs::{Access, access};
    Ok(access(folder, Access::WRITE_OK | Access::EXEC_OK)?)
}

pub fn may_write(file: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(file, rustix::fs::Access::WRITE_OK)?)
}

/// Fills the buffers, of which there are at most [`MOST_BUFFERS`], from consecutive bytes of the file.
pub fn read_scattered(file: &File, mut offset: usize, mut buffers: &mut [IoSliceMut<'_>]) -> io::Result<()> {
    while !buffers.is_empty() {
        // SAFETY: an `IoSliceMut` has the layout of an `iovec`, and each lends its bytes uniquely.
        let read = unsafe { libc::preadv(file.as_raw_fd(), buffers.as_ptr().cast(), buffers.len() as _, offset as _) };
        match usize::try_from(read).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(read) => {
                offset += read;
                IoSliceMut::advance_slices(&mut buffers, read);
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

/// Raises the limit on open files, so that an array can be read from `count` of them.
pub fn allow_open_files(count: usize) -> Result<()> {
    let (limit, wanted) = (getrlimit(Resource::Nofile), (count + OTHER_OPEN_FILES) as u64);
    let most = limit.maximum.unwrap_or(u64::MAX);
    if most <= count as u64 {
        return Err(Error::invalid(format!("it lies in {count} files, and only {most} may be open"))
            .with_help("raise `ulimit -Hn`, or join the files"));
    }
    if limit.current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted.min(most)), ..limit });
    }
    Ok(())
}

/// Renames, and fails with `AlreadyExists` if `to` exists.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    if renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).is_ok() {
        return Ok(());
    }
    // NFS and Lustre lack that flag, and some file systems lack links as well.
    match std::fs::hard_link(from, to) {
        Ok(()) => std::fs::remove_file(from),
        Err(_) if to.symlink_metadata().is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => std::fs::rename(from, to),
    }
}

/// Renames a folder onto another, and removes that.
pub fn replace_folder(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let old = from.with_extension("old");
    if renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE).is_ok() {
        fs::rename(from, &old)?;
    } else {
        // NFS and Lustre lack that flag, so there the name is missing for a moment.
        fs::rename(to, &old)?;
        fs::rename(from, to).inspect_err(|_| _ = fs::rename(&old, to))?;
    }
    _ = fs::remove_dir_all(old);
    Ok(())
}

/// Gives these bytes their place on the disk.
#[cfg(target_os = "linux")]
pub fn reserve(file: &File, offset: usize, bytes: usize) -> io::Result<()> {
    /// The kernel's own number for "not supported", which old Lustre clients let out.
    const ENOTSUPP: i32 = 524;
    // SAFETY: the call touches no memory.
    while unsafe { libc::fallocate(file.as_raw_fd(), 0, offset as _, bytes as _) } != 0 {
        let cause = io::Error::last_os_error();
        match cause.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::EOPNOTSUPP | libc::ENOSYS | libc::EINVAL | ENOTSUPP) => break,
            _ => return Err(cause),
        }
    }
    Ok(())
}

/// The file systems on which writing takes a way of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    /// ext4 or XFS, which no other node caches.
    Local,
    Nfs,
    Other,
}

#[cfg(target_os = "linux")]
pub fn file_system(file: &File) -> FileSystem {
    let mut facts = std::mem::MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the call fills the structure or leaves it zero, and all its fields are numbers.
    let kind = unsafe {
        libc::fstatfs(file.as_raw_fd(), facts.as_mut_ptr());
        facts.assume_init().f_type
    };
    match kind {
        libc::EXT4_SUPER_MAGIC | libc::XFS_SUPER_MAGIC => FileSystem::Local,
        libc::NFS_SUPER_MAGIC => FileSystem::Nfs,
        _ => FileSystem::Other,
    }
}

/// Opens a file for reads and writes that pass the page cache by.
pub fn open_direct(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_DIRECT);
    options.read(true).write(true).open(path)
}

/// An extended attribute.
#[cfg(target_os = "linux")]
pub fn attribute(path: &Path, name: &CStr) -> Option<Vec<u8>> {
    let (path, mut value) = (CString::new(path.as_os_str().as_encoded_bytes()).ok()?, vec![0u8; 1 << 16]);
    // SAFETY: the names end in NUL, and the buffer has the length that is given.
    let len = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    value.truncate(usize::try_from(len).ok()?);
    Some(value)
}

/// A hint.
#[cfg(target_os = "linux")]
pub fn set_attribute(path: &Path, name: &CStr, value: &[u8]) {
    let Ok(path) = CString::new(path.as_os_str().as_encoded_bytes()) else { return };
    // SAFETY: the names end in NUL, and the value has the length that is given.
    unsafe { libc::setxattr(path.as_ptr(), name.as_ptr(), value.as_ptr().cast(), value.len(), 0) };
}

/// Starts bringing these bytes into the page cache.
#[cfg(target_os = "linux")]
pub fn start_reading(file: &File, offset: usize, bytes: usize) {
    _ = rustix::fs::fadvise(file, offset as u64, std::num::NonZero::new(bytes as u64), rustix::fs::Advice::WillNeed);
}

/// Starts sending these bytes from the page cache to the disk.
#[cfg(target_os = "linux")]
pub fn start_writing(file: &File, offset: usize, bytes: usize) {
    // SAFETY: the call, which rustix lacks, touches no memory.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, bytes as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use super::{CStr, File, FileSystem, Path, io};

    pub fn reserve(_: &File, _: usize, _: usize) -> io::Result<()> {
        Ok(())
    }

    pub fn file_system(_: &File) -> FileSystem {
        FileSystem::Other
    }

    pub fn attribute(_: &Path, _: &CStr) -> Option<Vec<u8>> {
        None
    }

    pub fn set_attribute(_: &Path, _: &CStr, _: &[u8]) {}
    pub fn start_reading(_: &File, _: usize, _: usize) {}
    pub fn start_writing(_: &File, _: usize, _: usize) {}
}
