//! A rank's buffer that the other ranks of its node map too.
//!
//! It is an anonymous file, which peers open through `/proc`. So it has no name that a killed job would leave behind,
//! and the size of `/dev/shm` does not bound it. An MPI window would end the job where memory cannot be shared; here
//! each step may fail, and the ranks then exchange messages.

use std::cell::RefCell;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::io::{Cursor, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{self, CWD, FallocateFlags, MemfdFlags, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::Comm;

/// By which a peer finds a buffer: the process, its descriptor, and a random number that is the file's name.
pub type BufferName = [u64; 3];

/// This rank's buffer, and those of its peers that it has mapped. All plans on one communicator take turns at them.
pub struct SharedBuffers {
    file: Option<OwnedFd>,
    random: u64,
    /// By rank.
    mappings: RefCell<Vec<Option<Mapping>>>,
}

struct Mapping {
    name: u64,
    start: *mut c_void,
    bytes: usize,
}

impl Comm {
    /// Local. They last for as long as a caller keeps them.
    pub fn shared_buffers(&self) -> Rc<SharedBuffers> {
        let kept = self.shared.borrow().upgrade();
        let buffers = kept.unwrap_or_else(|| Rc::new(SharedBuffers::new(self.size())));
        self.shared.replace(Rc::downgrade(&buffers));
        buffers
    }
}

impl SharedBuffers {
    fn new(ranks: usize) -> Self {
        let random = RandomState::new().hash_one(std::process::id());
        let file = fs::memfd_create(format!("vastfft-{random}"), MemfdFlags::CLOEXEC).ok();
        Self { file, random, mappings: RefCell::new((0..ranks).map(|_| None).collect()) }
    }

    /// Makes this rank's buffer hold `bytes`, and tells its name.
    pub fn offer(&self, bytes: usize) -> Option<BufferName> {
        // Passing the limit on a file's size would raise a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64) {
            return None;
        }
        let file = self.file.as_ref()?;
        fs::fallocate(file, FallocateFlags::empty(), 0, bytes as u64).ok()?;
        Some([std::process::id().into(), file.as_raw_fd() as u64, self.random])
    }

    /// Maps `bytes` of what a rank has offered, which may be this one. Its earlier address is then void.
    pub fn attach(&self, rank: usize, [process, descriptor, random]: BufferName, bytes: usize) -> Option<()> {
        let mapping = &mut self.mappings.borrow_mut()[rank];
        if mapping.as_ref().is_some_and(|mapping| mapping.name == random && mapping.bytes >= bytes) {
            return Some(());
        }
        let (mut path, mut expected, mut found) = ([0; 64], [0; 64], [0; 64]);
        let path = written(&mut path, format_args!("/proc/{process}/fd/{descriptor}"));
        // In another container or on another node, that number is another process's.
        let len = fs::readlinkat_raw(CWD, path, &mut found).ok()?;
        if found[..len] != *written(&mut expected, format_args!("/memfd:vastfft-{random} (deleted)")) {
            return None;
        }
        let file = fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address that the system picks, touches nothing that exists.
        let start = unsafe { mm::mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0) }.ok()?;
        *mapping = Some(Mapping { name: random, start, bytes });
        Some(())
    }

    /// Where a rank's buffer starts, once it has been attached.
    pub fn address(&self, rank: usize) -> *mut u8 {
        self.mappings.borrow()[rank].as_ref().expect("the buffer was attached").start.cast()
    }
}

/// Text on the stack, since a transform allocates nothing.
fn written<'a>(room: &'a mut [u8], text: std::fmt::Arguments<'_>) -> &'a [u8] {
    let mut cursor = Cursor::new(&mut *room);
    cursor.write_fmt(text).expect("the text is short");
    let len = cursor.position() as usize;
    &room[..len]
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no stage is running that uses it.
        _ = unsafe { mm::munmap(self.start, self.bytes) };
    }
}
