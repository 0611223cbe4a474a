//! Moves strips of columns between the ranks that hold a huge line in order and those that transform it as a matrix.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use num_complex::Complex;

use super::stage::RunningStage;
use crate::exchange::pipeline;
use crate::geometry::part;
use crate::memory::{Arena, Real};
use crate::plan::{Segment, Subgroup, segments};
use crate::program::Run;

/// What a stored value is to the matrix.
#[derive(Clone, Copy, PartialEq)]
pub enum Components {
    Both,
    /// One real, which is an entry's real part.
    One,
    /// The same, followed by an imaginary part that is written as zero.
    OneAndZero,
}

/// A line that is held in order by the ranks of a group, and read as a matrix.
pub struct SharedLine<'a, T> {
    pub arena: &'a Arena<'a, T>,
    /// Where this rank's first value lies, and the reals from one to the next.
    pub offset: usize,
    pub stride: usize,
    pub parts: Components,
    pub len: usize,
    /// What each rank holds, but the last ones.
    pub share: usize,
    pub runs: &'a [Run],
    /// The matrix's columns.
    pub width: usize,
}

impl<T: Real> SharedLine<'_, T> {
    fn held(&self, place: usize) -> Range<usize> {
        (place * self.share).min(self.len)..((place + 1) * self.share).min(self.len)
    }

    /// The reals from the first to the last of `count` values.
    ///
    /// # Safety
    /// Nothing else uses them, the gaps between the values included.
    #[allow(clippy::mut_from_ref, reason = "the arena is shared, and the caller answers for each part")]
    unsafe fn values(&self, local: usize, count: usize) -> &mut [T] {
        let last = if self.parts == Components::One { 1 } else { 2 };
        // SAFETY: the caller's promise.
        unsafe { self.arena.reals(self.offset + local * self.stride, (count - 1) * self.stride + last) }
    }

    /// Adds stored values, weighted, to `entries`.
    ///
    /// # Safety
    /// As [`values`](Self::values).
    unsafe fn read(&self, local: usize, weight: T, entries: &mut [Complex<T>]) {
        // SAFETY: the caller's promise.
        let reals = unsafe { self.values(local, entries.len()) };
        let pairs = entries.iter_mut().zip(reals.chunks(self.stride));
        match self.parts {
            Components::Both if self.stride == 2 => {
                cast_slice_mut::<_, T>(entries)
                    .iter_mut()
                    .zip(reals)
                    .for_each(|(entry, real)| *entry += *real * weight);
            }
            Components::Both => pairs.for_each(|(entry, value)| *entry += Complex::new(value[0], value[1]) * weight),
            _ => pairs.for_each(|(entry, value)| entry.re += value[0] * weight),
        }
    }

    /// Stores weighted entries, or adds them to what is there.
    ///
    /// # Safety
    /// As [`values`](Self::values).
    unsafe fn write(&self, local: usize, weight: T, entries: &[Complex<T>], adds: bool) {
        // SAFETY: the caller's promise.
        let reals = unsafe { self.values(local, entries.len()) };
        let put = |real: &mut T, new: T| *real = if adds { *real + new * weight } else { new * weight };
        if self.parts == Components::Both && self.stride == 2 {
            return reals.iter_mut().zip(bytemuck::cast_slice(entries)).for_each(|(real, new)| put(real, *new));
        }
        for (value, entry) in reals.chunks_mut(self.stride).zip(entries) {
            put(&mut value[0], entry.re);
            match self.parts {
                Components::Both => put(&mut value[1], entry.im),
                Components::OneAndZero => value[1] = T::zero(),
                Components::One => (),
            }
        }
    }

    /// Whether each stored value is reached by exactly one run.
    fn is_covered_once(&self) -> bool {
        let follows = |at: usize| self.runs.iter().any(|run| run.stored == at);
        let total: usize = self.runs.iter().map(|run| run.len).sum();
        total == self.len
            && follows(0)
            && self.runs.iter().map(|run| run.stored + run.len).all(|end| end == self.len || follows(end))
    }
}

/// The strips of one stage. In each round, every rank of the group works on the next strip of its columns.
pub struct Strips<'a, T: Real> {
    pub running: &'a RunningStage<'a, T>,
    pub group: Subgroup,
    /// The columns in a full strip.
    pub width: usize,
    /// Where the strip lies in the exchange buffer, and its room. Two messages of that size follow it.
    pub offset: usize,
    pub room: usize,
}

impl<T: Real> Strips<'_, T> {
    pub fn rounds(&self, matrix_width: usize) -> usize {
        matrix_width.div_ceil(self.group.size).div_ceil(self.width)
    }

    /// The columns that a place works on in a round.
    pub fn columns(&self, matrix_width: usize, place: usize, round: usize) -> Range<usize> {
        let owned = part(matrix_width, self.group.size, place);
        let start = owned.end.min(owned.start + round * self.width);
        start..owned.end.min(start + self.width)
    }

    /// Fills this rank's strip, of `height` rows, from the line. Collective.
    pub fn collect(&self, line: &SharedLine<'_, T>, height: usize, round: usize) {
        let len = 2 * height * self.columns(line.width, self.group.me, round).len();
        // SAFETY: between rounds, no thread or transfer uses the strip.
        unsafe { self.running.exchange.reals(self.offset, len) }.fill(T::zero());
        line.runs.iter().for_each(|run| self.exchange(line, run, round, None));
    }

    /// Readies the line for [`deliver`](Self::deliver), once nothing more is to be read from it.
    pub fn clear(&self, line: &SharedLine<'_, T>) {
        if !line.is_covered_once() {
            for local in 0..line.held(self.group.me).len() {
                // SAFETY: no other thread runs, and no transfer touches a line.
                unsafe { line.write(local, T::zero(), &[Complex::default()], false) };
            }
        }
    }

    /// Takes this rank's strip to the line. Collective.
    pub fn deliver(&self, line: &SharedLine<'_, T>, round: usize) {
        let adds = !line.is_covered_once();
        line.runs.iter().for_each(|run| self.exchange(line, run, round, Some(adds)));
    }

    /// Moves what one run has in a round's strips: into them, or if `adds` is given out of them.
    fn exchange(&self, line: &SharedLine<'_, T>, run: &Run, round: usize, adds: Option<bool>) {
        let (exchange, me, strip) = (self.running.exchange, self.group.me, self.offset);
        let (held, mine, weight) = (line.held(me), self.columns(line.width, me, round), T::nearest(run.weight));
        // SAFETY: a run's segments are disjoint in the strip, and each is used by one thread at a time.
        let in_strip = |at: &Segment| unsafe {
            cast_slice_mut(exchange.reals(strip + 2 * (at.row * mine.len() + at.column), 2 * at.len))
        };
        // SAFETY: they are disjoint in the line too, and what lies in the gaps is not in use.
        let meet_line = |at: &Segment, entries: &mut [Complex<T>]| unsafe {
            match adds {
                None => line.read(at.stored - held.start, weight, entries),
                Some(adds) => line.write(at.stored - held.start, weight, entries, adds),
            }
        };
        let tasks = self.running.team.pool.tasks_for(held.len() / line.width * mine.len());
        self.running.team.pool.for_each(tasks, &|_, task| {
            let Range { start, end } = part(held.len(), tasks, task);
            segments(run, held.start + start..held.start + end, line.width, mine.clone())
                .for_each(|at| meet_line(&at, in_strip(&at)));
        });
        for place in (0..self.group.size).map(|pairing| self.group.partner(pairing)).filter(|&place| place != me) {
            let of_line = || segments(run, held.clone(), line.width, self.columns(line.width, place, round));
            let of_strip = || segments(run, line.held(place), line.width, mine.clone());
            let message = |number: usize, segments: &mut dyn Iterator<Item = Segment>| -> &mut [Complex<T>] {
                let len = 2 * segments.map(|at| at.len).sum::<usize>();
                // SAFETY: each message has a room of its own, and its transfer ends within this pairing.
                cast_slice_mut(unsafe { exchange.reals(strip + number * self.room, len) })
            };
            let (for_line, for_strip) = (message(1, &mut of_line()), message(2, &mut of_strip()));
            let peer = self.group.rank(place);
            if adds.is_none() {
                for_line.fill(Complex::default());
                for_each_segment(of_line(), for_line, meet_line);
                pipeline::swap(self.running.comm, peer, for_line, peer, for_strip);
                for_each_segment(of_strip(), for_strip, |at, new| {
                    in_strip(at).iter_mut().zip(new).for_each(|(entry, new)| *entry += *new)
                });
            } else {
                for_each_segment(of_strip(), for_strip, |at, entries| entries.copy_from_slice(in_strip(at)));
                pipeline::swap(self.running.comm, peer, for_strip, peer, for_line);
                for_each_segment(of_line(), for_line, meet_line);
            }
        }
    }
}

/// Visits each segment with its part of a message that holds them one after another.
fn for_each_segment<V>(
    segments: impl Iterator<Item = Segment>,
    mut message: &mut [V],
    visit: impl Fn(&Segment, &mut [V]),
) {
    for segment in segments {
        visit(&segment, message.split_off_mut(..segment.len).expect("the message holds its segments"));
    }
}
