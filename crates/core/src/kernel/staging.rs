//! Moving one dense line between the array and scratch, as a side's runs say.

use super::moves::Moves;
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::Run;

/// From a stored line to a logical one, of `domain`.
///
/// # Safety
/// Here and below: the one line has the side's slots, and the other its logical values.
pub unsafe fn gather<T: Real>(moves: &Moves, stored: *mut T, stride: usize, logical: *mut T, domain: Domain) {
    let width = domain.width();
    // SAFETY: the caller's lines.
    unsafe {
        moves.gaps.iter().for_each(|gap| logical.add(gap.start * width).write_bytes(0, gap.len() * width));
        for (runs, adds) in [(&moves.copies, false), (&moves.additions, true)] {
            for run in runs {
                let from = |index: usize| stored.add(moves.side.slot(run.stored + index) * stride);
                let to = |index: usize| logical.add((run.logical + index) * width);
                carry(moves, run, adds, (from, moves.side.domain), (to, domain));
            }
        }
    }
}

pub unsafe fn scatter<T: Real>(moves: &Moves, logical: *mut T, domain: Domain, stored: *mut T, stride: usize) {
    // SAFETY: the caller's lines.
    unsafe {
        let slot = |index: usize| stored.add(moves.side.slot(index) * stride);
        for gap in &moves.gaps {
            match moves.side.interleave {
                None => slot(gap.start).write_bytes(0, gap.len() * stride),
                Some(_) => gap.clone().for_each(|index| slot(index).write_bytes(0, stride)),
            }
        }
        for (runs, adds) in [(&moves.copies, false), (&moves.additions, true)] {
            for run in runs {
                let from = |index: usize| logical.add((run.logical + index) * domain.width());
                carry(moves, run, adds, (from, domain), (|index| slot(run.stored + index), moves.side.domain));
            }
        }
    }
}

/// Moves one run between two lines that do not overlap, each given by the address of the run's values.
unsafe fn carry<T: Real>(
    moves: &Moves,
    run: &Run,
    adds: bool,
    (from, source): (impl Fn(usize) -> *mut T, Domain),
    (to, target): (impl Fn(usize) -> *mut T, Domain),
) {
    let weight = T::nearest(run.weight);
    // SAFETY: the caller's lines, which are dense.
    unsafe {
        if !adds && source == target && moves.side.interleave.is_none() {
            let (from, to) = (from(0), to(0));
            return (0..run.len * source.width()).for_each(|real| *to.add(real) = *from.add(real) * weight);
        }
        for (from, to) in (0..run.len).map(|index| (from(index), to(index))) {
            for part in 0..target.width() {
                let value = if part < source.width() { *from.add(part) * weight } else { T::zero() };
                *to.add(part) = if adds { *to.add(part) + value } else { value };
            }
        }
    }
}
