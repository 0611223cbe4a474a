//! The transforms inside each row of a slab, a band of rows at a time.
//!
//! What the engine cannot do between the caller's arrays, such as a real transform in place, it does in an array of
//! its own. That is then no larger than a band, and stays in cache.

use std::ops::Range;

use vastfft_core::error::Result;
use vastfft_core::geometry::MAX_DIMS;
use vastfft_core::program::Core;

use crate::axis::{AxisKind, FftwAxis, ValueType, values_in};
use crate::step::{EngineStep, Starts};
use crate::team::Team;

/// Beside these, a step has an axis each for the rows, for what lies outside them and for what lies inside.
const MOST_AXES: usize = MAX_DIMS - 3;

/// `rows` rows in bands of `height`.
#[derive(Clone, Copy, Debug)]
pub struct Bands {
    pub rows: usize,
    pub height: usize,
}

impl Bands {
    pub fn count(&self) -> usize {
        self.rows.div_ceil(self.height)
    }

    /// Empty past the last band.
    pub fn range(&self, band: usize) -> Range<usize> {
        (band * self.height).min(self.rows)..((band + 1) * self.height).min(self.rows)
    }
}

pub struct Sweep {
    pub bands: Bands,
    row_bytes: usize,
    /// Bytes from row to row, in the source and in the target.
    pitches: [usize; 2],
    /// For a full band, and for a thinner last one. The first step goes to the target, and the others stay there.
    steps: [Vec<EngineStep>; 2],
}

impl Sweep {
    /// `axes` are those of a row.
    pub fn new(team: &Team, axes: &[FftwAxis], values: ValueType, bands: Bands, pitches: [usize; 2]) -> Result<Self> {
        let steps_for = |rows: usize| {
            let step = |(number, group): (usize, Range<usize>)| {
                let [outside, inside] = [&axes[..group.start], &axes[group.end..]].map(values_in);
                let [rows, outside, inside] = [rows, outside, inside].map(FftwAxis::untouched);
                let axes = [&[rows, outside], &axes[group], &[inside]].concat();
                EngineStep::local(team, &axes, values, [pitches[usize::from(number > 0)], pitches[1]])
            };
            if rows == 0 { Ok(Vec::new()) } else { groups(axes).into_iter().enumerate().map(step).collect() }
        };
        let full = if bands.rows >= bands.height { bands.height } else { 0 };
        let steps = [steps_for(full)?, steps_for(bands.rows % bands.height)?];
        Ok(Self { bands, row_bytes: values_in(axes) * values.bytes(), pitches, steps })
    }

    /// As [`EngineStep::prepare`].
    pub fn prepare(&mut self, [source, target]: Starts) -> Result<()> {
        for (number, step) in self.steps.iter_mut().flat_map(|steps| steps.iter_mut().enumerate()) {
            step.prepare([if number == 0 { source } else { target }, target])?;
        }
        Ok(())
    }

    /// Takes one band from where it starts in the source to where it starts in the target.
    ///
    /// # Safety
    /// As [`EngineStep::run`].
    pub unsafe fn run_band(&mut self, band: usize, [source, target]: Starts) {
        let rows = self.bands.range(band).len();
        if rows == 0 {
            return;
        }
        let steps = &mut self.steps[usize::from(rows < self.bands.height)];
        // SAFETY: the caller's promise.
        unsafe {
            if steps.is_empty() && source != target {
                for row in 0..rows {
                    let [from, to] = self.pitches.map(|pitch| row * pitch);
                    source.add(from).copy_to_nonoverlapping(target.add(to), self.row_bytes);
                }
            }
            for (number, step) in steps.iter_mut().enumerate() {
                step.run([if number == 0 { source } else { target }, target]);
            }
        }
    }

    /// Takes all bands.
    ///
    /// # Safety
    /// As [`EngineStep::run`].
    pub unsafe fn run(&mut self, starts: Starts) {
        for band in 0..self.bands.count() {
            let row = self.bands.range(band).start;
            // SAFETY: the caller's promise.
            unsafe { self.run_band(band, [0, 1].map(|end| starts[end].add(row * self.pitches[end]))) };
        }
    }
}

/// The runs of axes that one step can take, in the order in which they are done.
fn groups(axes: &[FftwAxis]) -> Vec<Range<usize>> {
    let is_plain = |number: usize| matches!(axes[number].kind, AxisKind::Plain(_));
    let mut groups: Vec<Range<usize>> = Vec::new();
    for number in (0..axes.len()).filter(|&number| axes[number].kind != AxisKind::Untouched) {
        match groups.last_mut() {
            Some(last) if last.len() < MOST_AXES && is_plain(last.start) && is_plain(number) => last.end = number + 1,
            _ => groups.push(number..number + 1),
        }
    }
    if !axes.iter().any(|axis| axis.is(Core::HalfToReal)) {
        groups.reverse();
    }
    groups
}
