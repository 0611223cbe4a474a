//! Runs the four-step method for huge lines, one line at a time and one strip of columns at a time.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use num_complex::{Complex, Complex64};

use super::roots::Roots;
use super::stage::RunningStage;
use super::strips::{Components, SharedLine, Strips};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Region, View, part};
use crate::memory::{Arena, Buffer, Real};
use crate::plan::{FourStep, Method, Phase};
use crate::program::{Core, Run, Side};

/// Rows of a strip that are moved to or from the work matrix together, so that both sides use whole cache lines.
const SQUARE: usize = 16;

pub struct FourStepTables<T> {
    twiddles: Roots,
    phases: Roots,
    /// The DFT of Bluestein's filter, strip by strip. It takes all ranks, so the first run computes it.
    filter: Buffer<T>,
    has_filter: bool,
}

impl<T: Real> FourStepTables<T> {
    pub fn new(four_step: &FourStep, ways: usize) -> Result<Self> {
        let conjugate = four_step.sign == Core::Backward;
        Ok(Self {
            twiddles: Roots::new(four_step.entries(), conjugate),
            phases: Roots::new(four_step.before.denominator, conjugate),
            filter: Buffer::zeroed(four_step.filter_len(ways))?,
            has_filter: false,
        })
    }
}

struct HugeLine<'a, T: Real> {
    strips: Strips<'a, T>,
    four_step: &'a FourStep,
    twiddles: &'a Roots,
    phases: &'a Roots,
    filter: Arena<'a, T>,
    work: SharedLine<'a, T>,
}

/// One thread's columns of a strip.
struct StripColumns<'a, T> {
    exchange: &'a Arena<'a, T>,
    offset: usize,
    /// Entries from one row to the next.
    pitch: usize,
    height: usize,
    range: Range<usize>,
    /// The matrix's columns.
    width: usize,
    transform: &'a dyn Fn(usize),
}

fn times<T: Real>(entry: Complex<T>, factor: Complex64) -> Complex<T> {
    let product = Complex64::new(entry.re.into(), entry.im.into()) * factor;
    Complex::new(T::nearest(product.re), T::nearest(product.im))
}

impl<T: Real> StripColumns<'_, T> {
    fn row(&mut self, row: usize) -> &mut [Complex<T>] {
        // SAFETY: these columns are this thread's alone, and one row is lent at a time.
        cast_slice_mut(unsafe { self.exchange.reals(self.offset + 2 * row * self.pitch, 2 * self.range.len()) })
    }

    /// Multiplies the entries before index `end` by a phase of their index.
    fn rotate(&mut self, phase: &Phase, roots: &Roots, end: usize) {
        for row in (0..self.height.min(end.div_ceil(self.width))).filter(|_| !phase.is_one()) {
            let numerators = phase.from(row * self.width + self.range.start);
            self.row(row).iter_mut().zip(numerators).for_each(|(entry, k)| *entry = times(*entry, roots.get(k)));
        }
    }
}

pub fn run<T: Real>(
    running: &RunningStage<'_, T>,
    axis: usize,
    four_step: &FourStep,
    strip: usize,
    tables: &mut FourStepTables<T>,
    progress: &mut dyn FnMut(f64),
) {
    let group = running.stage.before.group(axis, running.comm.rank());
    let (len, share) = (four_step.entries(), four_step.rows * four_step.columns.div_ceil(group.size));
    let runs = &[Run { stored: 0, logical: 0, len, weight: 1.0 }];
    let line = HugeLine {
        strips: Strips {
            running,
            group,
            width: strip,
            offset: four_step.work_len(group.size),
            room: four_step.strip_len(strip),
        },
        four_step,
        twiddles: &tables.twiddles,
        phases: &tables.phases,
        filter: Arena::new(&mut tables.filter),
        work: SharedLine {
            arena: running.exchange,
            offset: 0,
            stride: 2,
            parts: Components::Both,
            len,
            share,
            runs,
            width: four_step.rows,
        },
    };
    if four_step.method == Method::Chirp && !std::mem::replace(&mut tables.has_filter, true) {
        line.transform_filter();
    }
    let starts = View { region: running.before.region.with(axis, 0..1), ..running.before };
    let parts = if four_step.by_parts { 2 } else { 1 };
    let (total, mut done) = ((starts.region.count() * parts) as f64, 0.0);
    starts.for_each_line(axis, |_, offset| {
        for part in 0..parts {
            let spread = |side: &'_ Side, view: &View, parts: Components, width: usize| SharedLine {
                arena: running.array,
                offset: offset + part,
                stride: view.strides[axis],
                parts,
                len: side.len,
                share: side.len.div_ceil(group.size),
                runs: &[],
                width,
            };
            let read = if four_step.reads_imaginary { Components::Both } else { Components::One };
            let written = match four_step.output.domain {
                _ if four_step.keeps_imaginary => Components::Both,
                Domain::Complex if !four_step.by_parts => Components::OneAndZero,
                _ => Components::One,
            };
            let width = if four_step.method == Method::Direct { four_step.rows } else { four_step.columns };
            let input = SharedLine {
                runs: &four_step.input.runs,
                ..spread(&four_step.input, &running.before, read, four_step.columns)
            };
            let output = SharedLine {
                runs: &four_step.output.runs,
                ..spread(&four_step.output, &running.after, written, width)
            };
            line.transform(&input, &output, &mut |fraction| progress((done + fraction) / total));
            done += 1.0;
        }
    });
}

impl<T: Real> HugeLine<'_, T> {
    fn transform(&self, input: &SharedLine<'_, T>, output: &SharedLine<'_, T>, progress: &mut dyn FnMut(f64)) {
        let Self { strips, four_step, twiddles, phases, filter, work } = self;
        let FourStep { method, rows, columns, .. } = **four_step;
        let reach = |side: &Side| side.runs.iter().map(|run| run.logical + run.len).max().unwrap_or(0);
        let (inputs, outputs) = (reach(&four_step.input), reach(&four_step.output));
        let (first_rounds, second_rounds) = (strips.rounds(columns), strips.rounds(rows));
        let (mut done, step) =
            (0.0, 1.0 / (first_rounds + second_rounds * if method == Method::Chirp { 2 } else { 1 }) as f64);
        let mut advance = || {
            done += step;
            progress(done);
        };
        let store = WorkMatrix::new(self);
        for round in 0..first_rounds {
            strips.collect(input, rows, round);
            self.on_columns(rows, columns, round, &|mine| {
                mine.rotate(&four_step.before, phases, inputs);
                (mine.transform)(0);
                store.twiddle_and_transpose(mine, twiddles, false);
            });
            advance();
        }
        strips.clear(output);
        let first_kept = part(rows, strips.group.size, strips.group.me).start;
        for round in (0..second_rounds).filter(|_| method != Method::Copy) {
            strips.collect(work, columns, round);
            self.on_columns(columns, rows, round, &|mine| {
                (mine.transform)(1);
                if method == Method::Direct {
                    return mine.rotate(&four_step.after, phases, outputs);
                }
                with_filter(filter, first_kept, mine, |entry, factor| *entry *= *factor);
                (mine.transform)(3);
            });
            strips.deliver(if method == Method::Direct { output } else { work }, round);
            advance();
        }
        for round in (0..first_rounds).filter(|_| method != Method::Direct) {
            self.on_columns(rows, columns, round, &|mine| {
                store.twiddle_and_transpose(mine, twiddles, true);
                (mine.transform)(2);
                mine.rotate(&four_step.after, phases, outputs);
            });
            strips.deliver(output, round);
            advance();
        }
    }

    fn transform_filter(&self) {
        let Self { strips, four_step, twiddles, phases, filter, work } = self;
        let (rows, columns, store) = (four_step.rows, four_step.columns, WorkMatrix::new(self));
        for round in 0..strips.rounds(columns) {
            self.on_columns(rows, columns, round, &|mine| {
                for row in 0..rows {
                    let indices = row * columns + mine.range.start..;
                    let chirp =
                        |index: usize| times(Complex::from(T::one()), phases.get(four_step.filter_phase(index)));
                    mine.row(row).iter_mut().zip(indices).for_each(|(entry, index)| *entry = chirp(index));
                }
                (mine.transform)(0);
                store.twiddle_and_transpose(mine, twiddles, false);
            });
        }
        let first_kept = part(rows, strips.group.size, strips.group.me).start;
        for round in 0..strips.rounds(rows) {
            strips.collect(work, columns, round);
            self.on_columns(columns, rows, round, &|mine| {
                (mine.transform)(1);
                with_filter(filter, first_kept, mine, |entry, factor| *factor = *entry);
            });
        }
    }

    /// Shares this rank's strip of a round out among the threads. Their `transform` takes a kernel's number.
    fn on_columns(&self, height: usize, width: usize, round: usize, work: &(dyn Fn(&mut StripColumns<'_, T>) + Sync)) {
        let Strips { running: RunningStage { team, exchange, .. }, group, offset, .. } = self.strips;
        let strip = self.strips.columns(width, group.me, round);
        let (pitch, step) = (strip.len(), strip.len().div_ceil(team.pool.threads()).next_multiple_of(4).max(4));
        let whole = View::packed(&Region::whole(&Dims::new(&[height, pitch])), Domain::Complex);
        let task = |thread: usize, task: usize| {
            let local = task * step..pitch.min((task + 1) * step);
            let transform = |kernel: usize| {
                // SAFETY: these columns are this thread's alone, and the kernel works in place.
                let block = || unsafe { exchange.part(offset, &whole, whole.region.with(1, local.clone())) };
                team.kernels
                    .get(kernel)
                    .inspect(|kernel| kernel.run(0, &block(), &mut block(), &mut team.buffers.get(thread)));
            };
            let range = strip.start + local.start..strip.start + local.end;
            work(&mut StripColumns {
                exchange,
                offset: offset + 2 * local.start,
                pitch,
                height,
                range,
                width,
                transform: &transform,
            });
        };
        crate::stopwatch::computing(|| team.pool.for_each(pitch.div_ceil(step), &task));
    }
}

/// This rank's rows of the work matrix.
struct WorkMatrix {
    first_row: usize,
    has_twiddles: bool,
}

impl WorkMatrix {
    fn new<T: Real>(line: &HugeLine<'_, T>) -> Self {
        let (four_step, group) = (line.four_step, line.strips.group);
        Self {
            first_row: part(four_step.columns, group.size, group.me).start,
            has_twiddles: four_step.method != Method::Copy,
        }
    }

    /// Keeps each column, twiddled, as a row; or takes it back and undoes the twiddles.
    fn twiddle_and_transpose<T: Real>(&self, mine: &mut StripColumns<'_, T>, twiddles: &Roots, is_back: bool) {
        let (height, range) = (mine.height, mine.range.clone());
        // SAFETY: the rows that stand for this thread's columns are its alone, and lie before the strip.
        let kept =
            unsafe { mine.exchange.reals(2 * (range.start - self.first_row) * height, 2 * range.len() * height) };
        let kept: &mut [Complex<T>] = cast_slice_mut(kept);
        for rows in (0..height).step_by(SQUARE).map(|first| first..height.min(first + SQUARE)) {
            for first in (0..range.len()).step_by(4) {
                for row in rows.clone() {
                    for (entry, local) in mine.row(row)[first..].iter_mut().zip(first..first + 4) {
                        let factor =
                            if self.has_twiddles { twiddles.get(row * (range.start + local)) } else { Complex64::ONE };
                        let slot = &mut kept[local * height + row];
                        if is_back { *entry = times(*slot, factor.conj()) } else { *slot = times(*entry, factor) }
                    }
                }
            }
        }
    }
}

/// Visits each entry of some columns with its factor in the filter's DFT, of which this rank keeps the columns from
/// `first_kept` on, packed as the threads take them.
fn with_filter<T: Real>(
    filter: &Arena<'_, T>,
    first_kept: usize,
    mine: &mut StripColumns<'_, T>,
    visit: impl Fn(&mut Complex<T>, &mut Complex<T>),
) {
    let (height, width) = (mine.height, mine.range.len());
    // SAFETY: the factors of these columns are this thread's alone.
    let factors = unsafe { filter.reals(2 * (mine.range.start - first_kept) * height, 2 * width * height) };
    for (row, factors) in cast_slice_mut(factors).chunks_mut(width).enumerate() {
        mine.row(row).iter_mut().zip(factors).for_each(|(entry, factor)| visit(entry, factor));
    }
}
