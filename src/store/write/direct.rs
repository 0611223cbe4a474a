//! Writing long runs of a file past the page cache, on a thread of its own, while the caller prepares the next.
//!
//! The page cache costs a copy and a new page for every page written, in memory that the array may have filled, and
//! it lets only one rank of a node write to a file at a time. The system takes direct writes only in whole pages, so
//! the ends of a run, whose pages its neighbours share, still go through the cache.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use crate::memory::{Buffer, page_bytes};
use crate::store::system::{FileSystem, file_system, open_direct};

const LOAD_BYTES: usize = 2 << 20;
/// One is filled while the other is written.
const LOADS: usize = 2;

/// Bytes on their way to a span of the file. They lie as far past a page's start in the buffer as they will in the file.
struct PendingWrite {
    buffer: Buffer<u8>,
    span: Range<usize>,
}

impl PendingWrite {
    /// The place in the file that the buffer's start stands for.
    fn base(&self) -> usize {
        self.span.start / page_bytes() * page_bytes()
    }

    fn write(&self, direct: &File, cached: &File) -> io::Result<()> {
        let write = |file: &File, part: Range<usize>| {
            file.write_all_at(&self.buffer[part.start - self.base()..part.end - self.base()], part.start as u64)
        };
        let first = self.span.start.next_multiple_of(page_bytes()).min(self.span.end);
        let end = (self.span.end / page_bytes() * page_bytes()).max(first);
        match write(direct, first..end) {
            // A file system may accept the flag and refuse the writes.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => write(cached, first..end),
            written => written,
        }?;
        write(cached, self.span.start..first)?;
        write(cached, end..self.span.end)
    }
}

pub struct DirectWriter {
    filling: Option<PendingWrite>,
    idle: Vec<Buffer<u8>>,
    /// Taken only when dropped.
    thread: Option<(Sender<PendingWrite>, JoinHandle<()>)>,
    written: Receiver<(Buffer<u8>, io::Result<()>)>,
}

impl DirectWriter {
    /// The memory that it touches once it is written to.
    pub const WORKING_BYTES: usize = LOADS * LOAD_BYTES + (256 << 10);
    /// The disk is waited for once in each run, so shorter ones are better joined by the page cache.
    pub const SHORTEST_RUN_BYTES: usize = 512 << 10;

    /// None unless the file, which is open as `file`, is on one of this node's own disks, and can be written so.
    pub fn open(path: &Path, file: &File) -> Option<Self> {
        if file_system(file) != FileSystem::Local {
            return None;
        }
        let direct = open_direct(path).ok()?;
        let idle = (0..LOADS).map(|_| Buffer::zeroed(LOAD_BYTES).ok()).collect::<Option<_>>()?;
        let (cached, (loads, incoming), (outgoing, written)) =
            (file.try_clone().ok()?, channel::<PendingWrite>(), channel());
        let serve = move || {
            for load in incoming {
                let status = load.write(&direct, &cached);
                _ = outgoing.send((load.buffer, status));
            }
        };
        let thread = Some((loads, std::thread::Builder::new().spawn(serve).ok()?));
        Some(Self { filling: None, idle, thread, written })
    }

    /// Takes a copy of the bytes. A failure to write them shows in a later call, or in [`flush`](Self::flush).
    pub fn write_at(&mut self, mut at: usize, mut bytes: &[u8]) -> io::Result<()> {
        if self.filling.as_ref().is_some_and(|load| load.span.end != at) {
            self.dispatch();
        }
        while !bytes.is_empty() {
            if self.filling.is_none() && self.idle.is_empty() {
                self.take_back()?;
            }
            let empty = || PendingWrite { buffer: self.idle.pop().expect("one has come back"), span: at..at };
            let load = self.filling.get_or_insert_with(empty);
            let filled = at - load.base();
            let piece = bytes.split_off(..bytes.len().min(LOAD_BYTES - filled)).expect("no more than there is");
            load.buffer[filled..][..piece.len()].copy_from_slice(piece);
            at += piece.len();
            load.span.end = at;
            if filled + piece.len() == LOAD_BYTES {
                self.dispatch();
            }
        }
        Ok(())
    }

    /// Returns once all that it was given is written.
    pub fn flush(&mut self) -> io::Result<()> {
        self.dispatch();
        (self.idle.len()..LOADS).try_for_each(|_| self.take_back())
    }

    fn dispatch(&mut self) {
        if let Some((load, (loads, _))) = self.filling.take().zip(self.thread.as_ref()) {
            loads.send(load).expect("the thread serves until it is dropped");
        }
    }

    fn take_back(&mut self) -> io::Result<()> {
        let (buffer, status) = self.written.recv().expect("the thread gives every load back");
        self.idle.push(buffer);
        status
    }
}

impl Drop for DirectWriter {
    /// No write may land after this, when another run may have the file.
    fn drop(&mut self) {
        if let Some((loads, thread)) = self.thread.take() {
            drop(loads);
            _ = thread.join();
        }
    }
}
