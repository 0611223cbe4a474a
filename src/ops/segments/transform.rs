//! Transforming a bundle of segments under the check. It is done in double precision whatever the job's, so that a
//! strong tone or a large offset never drowns the result in rounding.

use crate::check::{self, Check};
use crate::error::Result;
use crate::geometry::{Dims, Precision, Region, View};
use crate::kernel::{LineKernel, footprint, takes_a_lane};
use crate::memory::{Block, Buffer, PerThread};
use crate::ops::last_transform::LANES;
use crate::program::{LineOp, Program, Side};

/// The samples in a bundle of short segments.
const BUNDLE_VALUES: usize = 1 << 11;

/// Gives each segment of a bundle: its number, and the reals of its channel from its start on.
pub type SegmentAt<'a, T> = dyn Fn(usize) -> (usize, &'a [T]) + 'a;

/// What is done to each segment, with its tables made.
pub trait SegmentWork<T>: Sync {
    /// Fills `results` with those of a bundle of segments, or of fewer.
    fn run(&self, thread: usize, bundle: &SegmentAt<'_, T>, results: &mut [T]);

    /// Fails unless all the transforms so far pass the check.
    fn judge(&self) -> Result<()>;
}

/// The segments that a thread transforms together.
pub fn bundle_len(line: &LineOp) -> usize {
    let count = BUNDLE_VALUES.div_ceil(line.length);
    if takes_a_lane(line, true) { count.next_multiple_of(LANES) } else { count }
}

pub fn reals(side: &Side) -> usize {
    side.len * side.domain.width()
}

/// For each thread, a bundle's segments and their spectra.
pub fn buffers(forward: &LineOp, threads: usize) -> Result<PerThread<[Buffer<f64>; 2]>> {
    let buffer = |side: &Side| Buffer::zeroed(bundle_len(forward) * reals(side));
    PerThread::new(threads, || Ok([buffer(&forward.input)?, buffer(&forward.output)?]))
}

/// The memory for those buffers, and for these ops, of which the first is the forward one.
pub fn bytes(lines: &[LineOp], threads: usize) -> usize {
    let (count, mut making) = (bundle_len(&lines[0]), 0);
    let mut bytes = threads * count * (reals(&lines[0].input) + reals(&lines[0].output)) * size_of::<f64>();
    for line in lines {
        let (kernel, check) = (footprint(line, true, Precision::Double), check::bytes(&program(line, count), threads));
        bytes += kernel.table_bytes + threads * kernel.scratch_bytes + check.0;
        making = check.1.max(making);
    }
    bytes + making
}

fn program(line: &LineOp, count: usize) -> Program {
    Program::of_lines(
        Dims::new(&[count, line.input.len]),
        line.input.domain,
        Precision::Double,
        vec![(1, line.clone())],
    )
}

pub struct CheckedLine {
    pub line: LineOp,
    kernel: LineKernel<f64>,
    scratch: PerThread<Buffer<f64>>,
    check: Option<Check>,
    threads: usize,
}

impl CheckedLine {
    /// For up to `count` lines at a time.
    pub fn new(line: LineOp, count: usize, threads: usize, is_checked: bool) -> Result<Self> {
        let kernel = LineKernel::new(&line, true)?;
        let scratch = PerThread::new(threads, || Buffer::zeroed(kernel.scratch_len()))?;
        let check = is_checked.then(|| Check::new(&program(&line, count), threads)).transpose()?;
        Ok(Self { line, kernel, scratch, check, threads })
    }

    /// Transforms the first `count` lines of one buffer into the other.
    pub fn run(&self, thread: usize, count: usize, from: &mut [f64], to: &mut [f64]) {
        let view = |side: &Side| View::packed(&Region::whole(&Dims::new(&[count, side.len])), side.domain);
        let (before, mut after) = (Block::new(from, view(&self.line.input)), Block::new(to, view(&self.line.output)));
        self.check.iter().for_each(|check| check.look(0, thread, &before));
        self.kernel.run(1, &before, &mut after, &mut self.scratch.get(thread));
        self.check.iter().for_each(|check| check.look(1, thread, &after));
    }

    pub fn judge(&self) -> Result<()> {
        let Some(check) = &self.check else { return Ok(()) };
        check::judge(check.findings(&check.drain(self.threads)).error, Precision::Double).map(drop)
    }
}
