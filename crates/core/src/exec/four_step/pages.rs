//! Where each page of the work matrix lies: in a *frame* of the exchange buffer, or of the line's own memory.

use std::ops::Range;

use crate::plan::Striping;

const NO_PAGE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Frame {
    page: u32,
    /// The reals of the input that are still to be read from it.
    unread: u32,
    /// The result has been written to it, or is about to be.
    is_claimed: bool,
}

impl Frame {
    const EMPTY: Self = Self { page: NO_PAGE, unread: 0, is_claimed: false };
}

/// The spare frames are numbered first. Places in the line count reals from its first value on this rank.
pub struct Pages {
    len: usize,
    spare: usize,
    homes: Vec<u32>,
    frames: Vec<Frame>,
    /// Those with no page and no input. Some may have been claimed since.
    free: Vec<u32>,
}

impl Pages {
    pub fn new(striping: &Striping) -> Self {
        let (len, spare, most) =
            (striping.page_len(), striping.spare_pages, striping.spare_pages + striping.line_pages);
        Self {
            len,
            spare,
            homes: vec![0; striping.pages()],
            frames: Vec::with_capacity(most),
            free: Vec::with_capacity(most),
        }
    }

    /// Begins a line that has this many frames, and its input in these places.
    pub fn reset(&mut self, frames: usize, input: impl Iterator<Item = Range<usize>>) {
        self.frames.clear();
        self.frames.resize(self.spare + frames, Frame::EMPTY);
        for reals in input {
            self.frames_of(reals).for_each(|(frame, reals)| self.frames[frame].unread += reals);
        }
        self.free.clear();
        self.free.extend((0..self.frames.len() as u32).rev().filter(|&frame| self.frames[frame as usize].unread == 0));
    }

    /// The frames that a stretch of the line meets, each with the reals that they share.
    fn frames_of(&self, Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u32)> + use<> {
        let (len, spare, count) = (self.len, self.spare, self.frames.len() - self.spare);
        let shared = move |frame: usize| end.min((frame + 1) * len) - start.max(frame * len);
        let frames = if start < end { start / len..end.div_ceil(len).min(count) } else { 0..0 };
        frames.map(move |frame| (spare + frame, shared(frame) as u32))
    }

    /// Takes note that a stretch of the input has been read.
    pub fn use_up(&mut self, reals: Range<usize>) {
        for (frame, reals) in self.frames_of(reals) {
            self.frames[frame].unread -= reals;
            if self.frames[frame].unread == 0 {
                self.free.push(frame as u32);
            }
        }
    }

    #[inline]
    pub fn frame_of(&self, page: usize) -> usize {
        self.homes[page] as usize
    }

    /// Gives a page a free frame.
    pub fn house(&mut self, page: usize) {
        let mut free = std::iter::from_fn(|| self.free.pop());
        let frame =
            free.find(|&frame| !self.frames[frame as usize].is_claimed).expect("the plan has enough spare pages");
        (self.homes[page], self.frames[frame as usize].page) = (frame, page as u32);
    }

    /// Frees the frame of a page that has been read.
    pub fn release(&mut self, page: usize) {
        self.frames[self.homes[page] as usize].page = NO_PAGE;
        self.free.push(self.homes[page]);
    }

    /// Keeps new pages out of a stretch of the line.
    pub fn claim(&mut self, reals: Range<usize>) {
        self.frames_of(reals).for_each(|(frame, _)| self.frames[frame].is_claimed = true);
    }

    /// Finds other frames for the pages in a stretch that was claimed. `copy` is told the old one and the new one.
    pub fn evict(&mut self, reals: Range<usize>, mut copy: impl FnMut(usize, usize)) {
        for (frame, _) in self.frames_of(reals) {
            let page = std::mem::replace(&mut self.frames[frame].page, NO_PAGE);
            if page != NO_PAGE {
                self.house(page as usize);
                copy(frame, self.frame_of(page as usize));
            }
        }
    }
}
