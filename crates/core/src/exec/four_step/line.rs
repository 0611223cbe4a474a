//! Moves strips of columns between the ranks that hold a huge line in order and those that transform it as a matrix.

use std::ops::Range;

use super::strip::{StageMemory, Strip};
use crate::comm::Comm;
use crate::exchange::pipeline;
use crate::geometry::{Domain, part};
use crate::memory::Real;
use crate::plan::{Segment, Striping, Subgroup, segments};
use crate::program::{Run, Side};
use crate::simd::prefetch;

/// Segments lie too far apart for the hardware to fetch them ahead, so this much of one is asked for this early.
const PREFETCH_BYTES: usize = 512;
const PREFETCH_ROWS: usize = 4;

/// What a stored value is to the matrix.
#[derive(Clone, Copy, PartialEq)]
pub enum Components {
    Both,
    /// One real, which is an entry's real part.
    One,
    /// The same, followed by an imaginary part that is written as zero.
    OneAndZero,
}

/// The columns that each place of the group has in a round.
pub type Columns<'a> = &'a dyn Fn(usize) -> Range<usize>;

/// One side of a bundle of lines, which the ranks of a group hold in order.
pub struct SharedLine<'a, T: Real> {
    pub memory: StageMemory<'a, T>,
    pub striping: &'a Striping,
    pub group: Subgroup,
    pub side: &'a Side,
    /// Where this rank's first value lies in the array, and the reals from one to the next along the line.
    pub offset: usize,
    pub stride: usize,
    pub lines: usize,
    pub parts: Components,
    /// Whether values are added to zeros, since the runs reach some of their targets twice or not at all.
    pub adds: bool,
}

#[inline(always)]
fn scale_into<T: Real>(to: &mut [T], from: &[T], weight: T, adds: bool) {
    let pairs = to.iter_mut().zip(from);
    if adds {
        pairs.for_each(|(to, from)| *to += *from * weight)
    } else {
        pairs.for_each(|(to, from)| *to = *from * weight)
    }
}

impl<T: Real> SharedLine<'_, T> {
    fn held(&self, place: usize) -> Range<usize> {
        part(self.side.len, self.group.size, place)
    }

    /// The reals that this rank's values span.
    pub fn span(&self) -> usize {
        self.held(self.group.me).len() * self.stride
    }

    /// Where those lie that stand in some columns of a matrix of this width, counted from the first.
    pub fn places(&self, width: usize, columns: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let held = self.held(self.group.me);
        let (first, stride) = (held.start, self.stride);
        let all = self.side.runs.iter().flat_map(move |run| segments(run, held.clone(), width, columns.clone()));
        all.map(move |at| (at.stored - first) * stride..(at.stored + at.len - first) * stride)
    }

    /// Visits the stored values from this rank's `local` one on, in stretches, each with its part of `entries`.
    ///
    /// # Safety
    /// Nothing else uses them.
    #[inline(always)]
    unsafe fn for_each_stretch(
        &self,
        local: usize,
        ahead: usize,
        entries: &mut [T],
        domain: Domain,
        visit: impl Fn(&mut [T], &mut [T]),
    ) {
        let (step, unused) = (
            self.side.domain.width(),
            usize::from(self.parts == Components::One && self.side.domain == Domain::Complex),
        );
        let is_contiguous = self.side.interleave.is_none() && self.stride == self.lines * step;
        let stretch = if is_contiguous { entries.len() } else { self.lines * domain.width() };
        for (entries, index) in entries.chunks_exact_mut(stretch).zip(local..) {
            let (slot, len) = (self.side.slot(index), entries.len() / domain.width() * step - unused);
            // SAFETY: the caller's promise.
            let stored = unsafe { self.memory.array.reals(self.offset + slot * self.stride, len) };
            let later = stored
                .as_ptr()
                .wrapping_sub(slot * self.stride)
                .wrapping_add(self.side.slot(index + ahead) * self.stride);
            (0..size_of_val(stored).min(PREFETCH_BYTES))
                .step_by(64)
                .for_each(|byte| prefetch::<2>(later.wrapping_byte_add(byte)));
            visit(stored, entries);
        }
    }

    /// Whether entries of this domain lie in the line as they do in a strip.
    fn is_like(&self, domain: Domain) -> bool {
        domain == self.side.domain && (self.parts == Components::Both || domain == Domain::Real)
    }

    /// Takes stored values, weighted, to `entries`. Those `ahead` places on will be wanted soon.
    ///
    /// # Safety
    /// As [`for_each_stretch`](Self::for_each_stretch).
    unsafe fn read(&self, [local, ahead]: [usize; 2], weight: T, entries: &mut [T], domain: Domain, adds: bool) {
        let parts = if self.parts == Components::Both { 2 } else { 1 };
        let visit = |stored: &mut [T], entries: &mut [T]| {
            if self.is_like(domain) {
                return scale_into(entries, stored, weight, adds);
            }
            for (entry, value) in entries.chunks_exact_mut(domain.width()).zip(stored.chunks(self.side.domain.width()))
            {
                for (part, real) in entry.iter_mut().enumerate() {
                    let new = if part < parts { value[part] * weight } else { T::zero() };
                    *real = if adds { *real + new } else { new };
                }
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_stretch(local, ahead, entries, domain, visit) }
    }

    /// The other way.
    ///
    /// # Safety
    /// As [`for_each_stretch`](Self::for_each_stretch).
    unsafe fn write(&self, [local, ahead]: [usize; 2], weight: T, entries: &mut [T], domain: Domain) {
        let visit = |stored: &mut [T], entries: &mut [T]| {
            if self.is_like(domain) {
                return scale_into(stored, entries, weight, self.adds);
            }
            for (value, entry) in stored.chunks_mut(self.side.domain.width()).zip(entries.chunks_exact(domain.width()))
            {
                value[0] = if self.adds { value[0] + entry[0] * weight } else { entry[0] * weight };
                if self.parts == Components::OneAndZero {
                    value[1] = T::zero();
                }
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_stretch(local, ahead, entries, domain, visit) }
    }

    /// Readies the line for [`deliver`](Self::deliver), once nothing more is to be read from it.
    pub fn clear(&self) {
        if !self.adds {
            return;
        }
        let (step, parts) = (self.side.domain.width(), if self.parts == Components::One { 1 } else { 2 });
        for local in 0..self.held(self.group.me).len() {
            for line in 0..self.lines {
                let at = self.offset + self.side.slot(local) * self.stride + line * step;
                // SAFETY: no other thread runs, and no transfer touches a line.
                unsafe { self.memory.array.reals(at, parts) }.fill(T::zero());
            }
        }
    }

    /// Fills this rank's strip from the line. Collective.
    pub fn collect(&self, comm: &Comm, strip: &Strip<'_, T>, columns: Columns<'_>) {
        if self.adds {
            strip.clear();
        }
        self.side.runs.iter().for_each(|run| self.exchange(comm, run, strip, columns, false));
    }

    /// Takes this rank's strip to the line. Collective.
    pub fn deliver(&self, comm: &Comm, strip: &Strip<'_, T>, columns: Columns<'_>) {
        self.side.runs.iter().for_each(|run| self.exchange(comm, run, strip, columns, true));
    }

    /// Moves what one run has in a round's strips: into them, or out of them.
    fn exchange(&self, comm: &Comm, run: &Run, strip: &Strip<'_, T>, columns: Columns<'_>, is_delivery: bool) {
        let Self { memory, group, .. } = *self;
        let (held, weight, width) = (self.held(group.me), T::nearest(run.weight), strip.width);
        // SAFETY: a run's segments are disjoint in the strip, and each is used by one thread at a time.
        let in_strip = |at: &Segment| unsafe { strip.segment(at) };
        let meet_line = |at: &Segment, entries: &mut [T], adds: bool| {
            let place = [at.stored - held.start, PREFETCH_ROWS * width];
            // SAFETY: they are disjoint in the line too.
            unsafe {
                if is_delivery {
                    self.write(place, weight, entries, strip.domain)
                } else {
                    self.read(place, weight, entries, strip.domain, adds)
                }
            }
        };
        let tasks = memory.team.pool.tasks_for(held.len() / width * strip.lanes());
        memory.team.pool.for_each(tasks, &|_, task| {
            let Range { start, end } = part(held.len(), tasks, task);
            segments(run, held.start + start..held.start + end, width, strip.columns.clone())
                .for_each(|at| meet_line(&at, in_strip(&at), self.adds));
        });
        for place in (0..group.size).map(|pairing| group.partner(pairing)).filter(|&place| place != group.me) {
            let of_line = || segments(run, held.clone(), width, columns(place));
            let of_strip = || segments(run, self.held(place), width, strip.columns.clone());
            let message = |number: usize, segments: &mut dyn Iterator<Item = Segment>| {
                let len = strip.entry_len() * segments.map(|at| at.len).sum::<usize>();
                // SAFETY: each message has a room of its own, and its transfer ends within this pairing.
                unsafe { memory.exchange.reals(self.striping.message_offset(number), len) }
            };
            let (for_line, for_strip) = (message(0, &mut of_line()), message(1, &mut of_strip()));
            let (peer, entry_len) = (group.rank(place), strip.entry_len());
            if is_delivery {
                for_each_segment(of_strip(), for_strip, entry_len, |at, entries| entries.copy_from_slice(in_strip(at)));
                pipeline::swap(comm, peer, for_strip, peer, for_line);
                for_each_segment(of_line(), for_line, entry_len, |at, entries| meet_line(at, entries, self.adds));
            } else {
                for_each_segment(of_line(), for_line, entry_len, |at, entries| meet_line(at, entries, false));
                pipeline::swap(comm, peer, for_line, peer, for_strip);
                for_each_segment(of_strip(), for_strip, entry_len, |at, new| {
                    scale_into(in_strip(at), new, T::one(), self.adds)
                });
            }
        }
    }
}

/// Visits each segment with its part of a message that holds them one after another.
fn for_each_segment<T>(
    segments: impl Iterator<Item = Segment>,
    mut message: &mut [T],
    entry_len: usize,
    visit: impl Fn(&Segment, &mut [T]),
) {
    for segment in segments {
        visit(&segment, message.split_off_mut(..segment.len * entry_len).expect("the message holds its segments"));
    }
}
