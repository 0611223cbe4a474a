//! Files of one shape, read as one array with a new first axis. A thread has one frame open at a time.

use super::locate::{self, Located};
use super::stored::{self, Wanted};
use super::survey::FrameFacts;
use crate::error::{Cause, Error, Result};
use crate::geometry::Dims;
use crate::memory::{Block, Real};
use crate::store::decode::array::{DEFAULT_LIMIT, StoredArray};
use crate::store::decode::lender::Lender;
use crate::store::describe::selection::Selection;
use crate::store::formats::interface::Found;

/// What HDF5 keeps of an open file.
const OPEN_FILE_BYTES: usize = 1 << 20;
const MOST_OPEN_FRAMES: usize = 64;

pub struct Stack {
    located: Located,
    pub facts: FrameFacts,
    frame_shape: Dims,
    /// What all values are multiplied by.
    pub factor: f64,
    /// Staging stays within this many bytes, or one frame's.
    pub limit: usize,
    open: Lender<OpenFrame>,
}

#[derive(Default)]
struct OpenFrame {
    number: Option<usize>,
    arrays: Vec<StoredArray>,
}

impl Stack {
    pub fn new(located: Located, facts: FrameFacts, frame_shape: Dims) -> Self {
        Self { located, facts, frame_shape, factor: 1.0, limit: DEFAULT_LIMIT, open: Lender::new() }
    }

    fn frame_bytes(&self) -> usize {
        self.facts.working_bytes + OPEN_FILE_BYTES
    }

    fn most_open(&self) -> usize {
        (self.limit / self.frame_bytes()).clamp(1, MOST_OPEN_FRAMES)
    }

    pub fn working_bytes(&self, threads: usize) -> usize {
        self.frame_bytes() * self.most_open().min(threads)
    }

    pub fn release(&self) {
        self.open.clear();
    }

    pub fn narrows_to_single(&self) -> bool {
        self.facts.narrows_to_single || self.factor != 1.0
    }

    fn open_frame(&self, number: usize) -> Result<OpenFrame> {
        let name = self.located.whole.in_file(self.located.frames[number].clone());
        let found = locate::open(&name)?;
        if found.shape() != self.frame_shape || !self.facts.dtypes.contains(&found.dtype()) {
            return Err(
                Error::failed(format!("the frame {name} changed while it was read")).with_cause(Cause::InputChanged)
            );
        }
        let Found { mut arrays, .. } = found;
        for StoredArray { decoding, .. } in &mut arrays {
            decoding.rescale(self.factor, 0.0);
            // Then an infinity means the same in every frame.
            if self.narrows_to_single() && !decoding.narrows_to::<f32>() {
                decoding.scaling = Some((1.0, 0.0));
            }
        }
        Ok(OpenFrame { number: Some(number), arrays })
    }

    /// `selection` is of the whole stack.
    pub fn fill<T: Real>(&self, selection: &Selection, wanted: Wanted, block: &mut Block<'_, T>) -> Result<()> {
        let (region, axis, of_frame) = (*block.region(), selection.target(0), selection.of_slice());
        for entry in axis.map_or(0..1, |axis| region.range(axis)) {
            let number = selection.picks[0].at(entry);
            let is_it = |frame: &OpenFrame| frame.number == Some(number);
            let mut frame = self.open.lend(self.most_open(), is_it, || Ok(OpenFrame::default()))?;
            if !is_it(&frame) {
                *frame = OpenFrame::default();
                *frame = self.open_frame(number)?;
            }
            let mut part = block.part(&axis.map_or(region, |axis| region.with(axis, entry..entry + 1)));
            let filled = stored::fill(&frame.arrays, Some(&of_frame), wanted, &mut part);
            filled.map_err(|error| error.about(self.located.frames[number].display()))?;
        }
        Ok(())
    }
}
