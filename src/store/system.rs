//! What the standard library lacks for files. Hints may be ignored; so may a reservation, where it is unknown.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Cause, Error, Result};

pub const COPY_AGAIN: &str = "copy or write the file again, and let that finish";
/// The most buffers that one call takes (POSIX's `IOV_MAX` on Linux).
pub const MOST_BUFFERS: usize = 1024;
/// Room for MPI's sockets and the job's own files.
const OTHER_OPEN_FILES: usize = 512;

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The cause, without its number.
pub fn plain_words(cause: &io::Error) -> String {
    let text = cause.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// The error for a file that does not hold what its format says.
pub fn damaged(what: &str) -> Error {
    Error::invalid(format!("{what}, so the file is damaged")).with_cause(Cause::Damaged).with_help(COPY_AGAIN)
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
        return Err(
            Error::invalid(format!("{} is {what}, not a file", path.display())).with_help("name an HDF5 or .npy file")
        );
    }
    Ok((File::open(path).map_err(refusal)?, facts.len() as usize))
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|facts| (facts.dev(), facts.ino())).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// The room that this user has in a folder's file system, if the system says.
pub fn free_bytes(folder: &Path) -> Option<usize> {
    let (folder, mut facts) = (c_path(folder).ok()?, MaybeUninit::<libc::statvfs>::uninit());
    // SAFETY: the name ends in NUL, and a call that succeeds fills the structure.
    let facts = unsafe { (libc::statvfs(folder.as_ptr(), facts.as_mut_ptr()) == 0).then(|| facts.assume_init()) }?;
    (facts.f_blocks > 0).then(|| (facts.f_bavail as usize).saturating_mul(facts.f_frsize as usize))
}

pub fn may_write_in(folder: &Path) -> io::Result<()> {
    let folder = c_path(folder)?;
    // SAFETY: the name ends in NUL.
    let status = unsafe { libc::access(folder.as_ptr(), libc::W_OK | libc::X_OK) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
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
    let (mut limit, wanted) = (libc::rlimit { rlim_cur: 0, rlim_max: 0 }, (count + OTHER_OPEN_FILES) as libc::rlim_t);
    // SAFETY: both calls take a pointer to one live structure.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < wanted {
            limit.rlim_cur = wanted.min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            if limit.rlim_cur <= count as libc::rlim_t {
                return Err(Error::invalid(format!(
                    "it lies in {count} files, and only {} may be open",
                    limit.rlim_max
                ))
                .with_help("raise `ulimit -Hn`, or join the files"));
            }
        }
    }
    Ok(())
}

/// Renames, and fails with `AlreadyExists` if `to` exists.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let (from, to, here) = (c_path(from)?, c_path(to)?, libc::AT_FDCWD);
        // SAFETY: the names end in NUL, and these are the arguments of `renameat2`.
        if unsafe { libc::syscall(libc::SYS_renameat2, here, from.as_ptr(), here, to.as_ptr(), libc::RENAME_NOREPLACE) }
            == 0
        {
            return Ok(());
        }
    }
    // NFS and Lustre lack that flag, and some file systems lack links as well.
    match std::fs::hard_link(from, to) {
        Ok(()) => std::fs::remove_file(from),
        Err(_) if to.symlink_metadata().is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => std::fs::rename(from, to),
    }
}

/// Gives these bytes their place on the disk.
#[cfg(target_os = "linux")]
pub fn reserve(file: &File, offset: usize, bytes: usize) -> io::Result<()> {
    // SAFETY: the call touches no memory.
    while unsafe { libc::fallocate(file.as_raw_fd(), 0, offset as _, bytes as _) } != 0 {
        let cause = io::Error::last_os_error();
        match cause.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::EOPNOTSUPP | libc::ENOSYS | libc::EINVAL) => break,
            _ => return Err(cause),
        }
    }
    Ok(())
}

/// Opens a file for writes that pass the page cache by, if it is on ext4 or XFS. No other node caches those.
#[cfg(target_os = "linux")]
pub fn open_direct(path: &Path) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let (name, mut facts) = (c_path(path).ok()?, MaybeUninit::<libc::statfs>::uninit());
    // SAFETY: the name ends in NUL, and a call that succeeds fills the structure.
    let facts = unsafe { (libc::statfs(name.as_ptr(), facts.as_mut_ptr()) == 0).then(|| facts.assume_init()) }?;
    let is_local = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC].contains(&facts.f_type);
    is_local.then(|| File::options().write(true).custom_flags(libc::O_DIRECT).open(path).ok())?
}

/// Starts bringing these bytes into the page cache.
#[cfg(target_os = "linux")]
pub fn start_reading(file: &File, offset: usize, bytes: usize) {
    // SAFETY: the call touches no memory.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), offset as _, bytes as _, libc::POSIX_FADV_WILLNEED) };
}

/// Starts sending these bytes from the page cache to the disk.
#[cfg(target_os = "linux")]
pub fn start_writing(file: &File, offset: usize, bytes: usize) {
    // SAFETY: the call touches no memory.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, bytes as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn reserve(_: &File, _: usize, _: usize) -> io::Result<()> {
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn open_direct(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn start_reading(_: &File, _: usize, _: usize) {}

#[cfg(not(target_os = "linux"))]
pub fn start_writing(_: &File, _: usize, _: usize) {}
