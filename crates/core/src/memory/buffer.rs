//! Zeroed, aligned memory that never moves.
//!
//! Large buffers are mapped directly, so that dropping one returns it to the system at once and huge pages can
//! back it. Running out of memory is an error, not an abort.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::error::{Cause, Error, Result};
use crate::geometry::Bytes;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_MAPPING: usize = 64 << 10;

/// A slice of its own, aligned to 64 bytes at least and to a page from 64 KiB.
pub struct Buffer<T> {
    start: NonNull<T>,
    len: usize,
    origin: Allocation,
}

enum Allocation {
    Heap(Layout),
    Mapping(*mut std::ffi::c_void, usize),
}

// SAFETY: a buffer owns its memory alone, as a `Vec` does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: a shared buffer gives out only `&[T]`.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let found = if bytes < SMALLEST_MAPPING { from_heap(bytes) } else { from_mapping(bytes) };
        let (start, origin) = found.ok_or_else(|| {
            Error::failed(format!("out of memory: the system refused {}", Bytes(bytes)))
                .with_cause(Cause::OutOfMemory)
                .with_remedy("memory", "", "with a lower cap")
                .with_help("use more ranks or nodes")
        })?;
        Ok(Self { start: start.cast(), len, origin })
    }

    /// Empties the buffer if it has more than `bytes`.
    pub fn shrink(&mut self, bytes: usize) -> Result<()> {
        if self.len * size_of::<T>() > bytes {
            *self = Self::zeroed(0)?;
        }
        Ok(())
    }

    /// Makes the buffer hold `len` values or more. If it must grow, its values are dropped first.
    pub fn make_room(&mut self, len: usize) -> Result<()> {
        if self.len < len {
            *self = Self::zeroed(0)?;
            *self = Self::zeroed(len)?;
        }
        Ok(())
    }
}

fn from_heap(bytes: usize) -> Option<(NonNull<u8>, Allocation)> {
    let layout = Layout::from_size_align(bytes.max(1), CACHE_LINE).ok()?;
    // SAFETY: the layout's size is not zero.
    Some((NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, Allocation::Heap(layout)))
}

fn from_mapping(bytes: usize) -> Option<(NonNull<u8>, Allocation)> {
    let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 0 };
    let mapped = bytes.checked_add(slack)?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new anonymous mapping, at an address that the system picks, touches nothing that exists.
    let mapping = unsafe { mm::mmap_anonymous(std::ptr::null_mut(), mapped, access, MapFlags::PRIVATE) }.ok()?;
    let start = mapping.cast::<u8>().map_addr(|address| address.next_multiple_of(slack.max(1)));
    advise_huge_pages(start, bytes);
    Some((NonNull::new(start)?, Allocation::Mapping(mapping, mapped)))
}

/// Asks for huge pages wherever one lies wholly in these bytes, so that filling them takes no more memory.
pub fn advise_huge_pages(start: *mut u8, bytes: usize) {
    let first = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    let whole = (start.addr() + bytes).saturating_sub(first.addr()) / HUGE_PAGE * HUGE_PAGE;
    #[cfg(target_os = "linux")]
    if whole > 0 {
        // SAFETY: advice changes no contents, wherever it points. A refusal costs only speed.
        _ = unsafe { mm::madvise(first.cast(), whole, mm::Advice::LinuxHugepage) };
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        match self.origin {
            // SAFETY: allocated with this layout, and freed only here.
            Allocation::Heap(layout) => unsafe { alloc::dealloc(self.start.as_ptr().cast(), layout) },
            // SAFETY: this is the whole mapping, and no borrow of it outlives the buffer.
            Allocation::Mapping(mapping, bytes) => _ = unsafe { mm::munmap(mapping, bytes) },
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` aligned values, which began as zeros: a valid `Pod`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
