//! A side's runs, sorted into what is overwritten, what is added to and what is zero.

use std::ops::Range;

use crate::program::{Run, Side};

/// The slot of a logical value that is not stored.
pub const ABSENT: u32 = u32::MAX;

pub struct Moves {
    pub side: Side,
    /// The pieces of runs that are the first to reach their destination.
    pub copies: Vec<Run>,
    pub additions: Vec<Run>,
    /// The indices of the destination that no run reaches.
    pub gaps: Vec<Range<usize>>,
}

impl Moves {
    /// Towards a logical input of length `len`.
    pub fn inward(side: &Side, len: usize) -> Self {
        Self::new(side, 1.0, len, |run| run.logical)
    }

    /// Towards the stored output.
    pub fn outward(side: &Side, scale: f64) -> Self {
        Self::new(side, scale, side.len, |run| run.stored)
    }

    fn new(side: &Side, scale: f64, len: usize, destination: fn(&Run) -> usize) -> Self {
        let mut runs = side.runs.clone();
        runs.sort_by_key(destination);
        let (mut copies, mut additions, mut gaps, mut reached) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for run in runs {
            let (start, weight) = (destination(&run), run.weight * scale);
            let again = reached.clamp(start, start + run.len) - start;
            gaps.push(reached..start);
            additions.push(Run { len: again, weight, ..run });
            copies.push(Run { stored: run.stored + again, logical: run.logical + again, len: run.len - again, weight });
            reached = reached.max(start + run.len);
        }
        gaps.push(reached..len);
        gaps.retain(|gap| !gap.is_empty());
        copies.retain(|run| run.len > 0);
        additions.retain(|run| run.len > 0);
        Self { side: side.clone(), copies, additions, gaps }
    }

    /// An upper bound on the bytes that the moves of `side` hold.
    pub fn bytes(side: &Side) -> usize {
        (side.runs.len() + 4) * 8 * size_of::<Run>()
    }

    /// The slots that are worth prefetching, for a transform of length `len`.
    pub fn slots_read(&self, len: usize) -> Range<usize> {
        let first = self.copies.iter().map(|run| run.stored).min().unwrap_or(0);
        let end = self.copies.iter().map(|run| run.stored + run.len).max().unwrap_or(0);
        let slots = if self.side.interleave.is_some() { 0..self.side.slots() } else { first..end };
        if slots.len() <= 2 * len { slots } else { 0..0 }
    }

    /// The weight of all the runs, if they have but one and none adds to another.
    fn common_weight(&self) -> Option<f64> {
        let weight = self.copies.first()?.weight;
        (self.additions.is_empty() && self.copies.iter().all(|run| run.weight == weight)).then_some(weight)
    }

    /// The weight, if all `len` logical values are stored in order and nothing else is.
    pub fn plain_weight(&self, len: usize) -> Option<f64> {
        let is_plain = self.gaps.is_empty()
            && self.side.interleave.is_none()
            && self.copies.iter().all(|run| run.stored == run.logical)
            && self.copies.iter().map(|run| run.len).sum::<usize>() == len;
        self.common_weight().filter(|_| is_plain)
    }

    /// The slot of each of `len` logical values, and their weight, if such a table says all.
    pub fn table(&self, len: usize) -> Option<(Vec<u32>, f64)> {
        let weight = self.common_weight().filter(|_| self.side.slots() < ABSENT as usize)?;
        let mut slots = vec![ABSENT; len];
        for run in &self.copies {
            for index in 0..run.len {
                let slot = self.side.slot(run.stored + index) as u32;
                if std::mem::replace(&mut slots[run.logical + index], slot) != ABSENT {
                    return None;
                }
            }
        }
        Some((slots, weight))
    }
}
