//! An array whose values follow one another in a file: .npy, and HDF5's contiguous and external layouts.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::geometry::{Bytes, Dims, Domain, Region, View};
use crate::memory::{Block, Real};
use crate::store::runs::{for_each_run, run_len};
use crate::store::system;

/// Reading a gap up to this long costs less than another call.
pub const LONGEST_GAP_READ: usize = 4096;
/// Shorter rows are gathered faster from a buffer than by the system.
const SHORTEST_SCATTERED_ROW: usize = 512;
/// The system reads ahead this much for one hint, whatever the hint says; shorter runs get no hint.
const HINT_BYTES: usize = 128 << 10;
const MOST_READ_AHEAD: usize = 256 << 20;

/// A stretch of a file that holds the array's next bytes.
pub struct FileExtent {
    file: File,
    path: PathBuf,
    offset: usize,
    bytes: usize,
}

impl FileExtent {
    /// Refuses a file that ends too soon.
    pub fn open(path: &Path, offset: usize, bytes: usize) -> Result<Self> {
        let (file, size) = system::open(path)?;
        let end = offset.saturating_add(bytes);
        if size < end {
            let (path, lack) = (path.display(), Bytes(end - size));
            return Err(Error::invalid(format!(
                "the file is truncated: {path} has {size} bytes, {lack} too few for the array"
            ))
            .with_help(system::COPY_AGAIN));
        }
        Ok(Self { file, path: path.to_owned(), offset, bytes })
    }

    fn failure(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::failed(format!("{} was truncated while it was read", self.path.display()))
            }
            _ => Error::failed(format!("cannot read {}: {}", self.path.display(), system::plain_words(cause))),
        }
    }
}

pub struct Flat {
    segments: Vec<FileExtent>,
    /// Where each segment begins among the array's bytes.
    starts: Vec<usize>,
    /// Strides count values.
    layout: View,
    value_bytes: usize,
}

impl Flat {
    /// The segments hold the whole array between them.
    pub fn new(segments: Vec<FileExtent>, shape: &Dims, order: &Dims, value_bytes: usize) -> Self {
        let starts =
            segments.iter().scan(0, |end, segment| Some(std::mem::replace(end, *end + segment.bytes))).collect();
        let layout = View::packed_in_order(&Region::whole(shape), Domain::Real, order);
        Self { segments, starts, layout, value_bytes }
    }

    pub fn order(&self) -> &Dims {
        &self.layout.order
    }

    /// The segment that holds the array's byte `at`, that byte's place in its file, and the bytes from there on.
    fn locate(&self, at: usize) -> (&FileExtent, usize, usize) {
        let number = self.starts.partition_point(|&start| start <= at) - 1;
        let (segment, within) = (&self.segments[number], at - self.starts[number]);
        (segment, segment.offset + within, segment.bytes - within)
    }

    /// The box grown over the gaps that are too short to skip.
    pub fn widened(&self, region: &Region) -> Region {
        let mut wide = *region;
        for &axis in self.layout.order[1..].iter().rev() {
            let len = self.layout.region.shape[axis];
            if (len - region.shape[axis]) * self.layout.strides[axis] * self.value_bytes > LONGEST_GAP_READ {
                break;
            }
            wide = wide.with(axis, 0..len);
        }
        wide
    }

    /// Reads the box, packed in the file's order, into the start of `target`.
    pub fn read(&self, region: &Region, mut target: &mut [u8]) -> Result<()> {
        for_each_run(&self.layout, region, |first, len| {
            let (mut at, end) = (first * self.value_bytes, (first + len) * self.value_bytes);
            while at < end {
                let (segment, offset, room) = self.locate(at);
                let bytes = target.split_off_mut(..room.min(end - at)).expect("the target holds the box");
                segment.file.read_exact_at(bytes, offset as u64).map_err(|cause| segment.failure(&cause))?;
                at += bytes.len();
            }
            Ok(())
        })
    }

    /// Reads a block whose values are the stored ones with no buffer between. Returns false, having done nothing,
    /// where its layout makes a buffer the faster way.
    pub fn read_in_place<T: Real>(&self, block: &mut Block<'_, T>) -> Result<bool> {
        let (region, dense) = (*block.region(), block.view().dense_axis());
        let short = |values: usize| values * self.value_bytes < SHORTEST_SCATTERED_ROW;
        if block.view().order != self.layout.order
            || (short(run_len(&self.layout, &region)) && self.widened(&region) != region)
        {
            return Ok(false);
        }
        if self.layout.is_packed()
            && let Some(reals) = block.as_packed_mut()
        {
            return self.read(&region, bytemuck::cast_slice_mut(reals)).map(|()| true);
        }
        let ([segment], false) = (&self.segments[..], short(region.shape[dense])) else { return Ok(false) };

        let row_bytes = region.shape[dense] * self.value_bytes;
        let (mut rows, mut first, mut status) = (Vec::with_capacity(system::MOST_BUFFERS), 0, Ok(()));
        let mut flush = |first: usize, rows: &mut Vec<IoSliceMut<'_>>| {
            if status.is_ok() {
                status = system::read_scattered(&segment.file, segment.offset + first, rows);
            }
            rows.clear();
        };
        block.view().for_each_line(dense, |global, offset| {
            let at = self.layout.offset(global) * self.value_bytes;
            if at != first + rows.len() * row_bytes || rows.len() == system::MOST_BUFFERS {
                flush(std::mem::replace(&mut first, at), &mut rows);
            }
            // SAFETY: the rows of a block are disjoint and its own, and it is borrowed uniquely until they are read.
            rows.push(IoSliceMut::new(unsafe {
                std::slice::from_raw_parts_mut(block.as_ptr().add(offset).cast(), row_bytes)
            }));
        });
        flush(first, &mut rows);
        status.map(|()| true).map_err(|cause| segment.failure(&cause))
    }

    /// Starts bringing the beginning of the box into the page cache.
    pub fn read_ahead(&self, region: &Region) {
        if run_len(&self.layout, region) * self.value_bytes < HINT_BYTES {
            return;
        }
        let mut hints = MOST_READ_AHEAD / HINT_BYTES;
        _ = for_each_run(&self.layout, region, |first, len| {
            (first * self.value_bytes..(first + len) * self.value_bytes).step_by(HINT_BYTES).try_for_each(|at| {
                let (segment, offset, room) = self.locate(at);
                system::start_reading(&segment.file, offset, room.min(HINT_BYTES));
                hints.checked_sub(1).map(|left| hints = left).ok_or(())
            })
        });
    }
}
