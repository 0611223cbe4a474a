//! Runs the four-step method for huge lines, one bundle of lines at a time and one strip of columns at a time.

mod line;
mod pages;
mod strip;
mod work;

use bytemuck::cast_slice_mut;
use num_complex::Complex;

use self::line::{Components, SharedLine};
use self::pages::Pages;
use self::strip::{StageMemory, Strip, mirrored, rounded};
use self::work::{Way, WorkMatrix};
use super::roots::Roots;
use super::stage::RunningStage;
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Tiling};
use crate::memory::{Arena, Buffer, Real};
use crate::plan::{FourStep, Method, Striping, Symmetry};
use crate::program::{Core, Side};

/// The stage's kernels, in the order of [`FourStep::column_ops`].
const FIRST: usize = 0;
const SECOND: usize = 1;
const FIRST_BACK: usize = 2;
const SECOND_BACK: usize = 3;

pub struct FourStepTables<T> {
    twiddles: Roots,
    phases: Roots,
    /// The DFT of Bluestein's filter, strip by strip. It takes all ranks, so the first run computes it.
    filter: Buffer<T>,
    has_filter: bool,
    pages: Pages,
}

impl<T: Real> FourStepTables<T> {
    pub fn new(four_step: &FourStep, striping: &Striping) -> Result<Self> {
        let conjugate = four_step.sign == Core::Backward;
        Ok(Self {
            twiddles: Roots::new(four_step.entries(), conjugate),
            phases: Roots::new(four_step.before.denominator, conjugate),
            filter: Buffer::zeroed(striping.filter_len(four_step))?,
            has_filter: false,
            pages: Pages::new(striping),
        })
    }
}

struct HugeLine<'a, T: Real> {
    comm: &'a Comm,
    four_step: &'a FourStep,
    phases: &'a Roots,
    filter: Arena<'a, T>,
    work: WorkMatrix<'a, T>,
}

pub fn run<T: Real>(
    running: &RunningStage<'_, T>,
    axis: usize,
    four_step: &FourStep,
    striping: &Striping,
    tables: &mut FourStepTables<T>,
    progress: &mut dyn FnMut(f64),
) {
    let (before, group) = (&running.before, running.stage.before.group(axis, running.comm.rank()));
    let twiddles = (four_step.method != Method::Copy).then_some(&tables.twiddles);
    let memory = StageMemory { team: &running.team, array: running.array, exchange: running.exchange };
    let work = WorkMatrix { memory, striping, group, twiddles, pages: &mut tables.pages, offset: 0 };
    let mut line = HugeLine {
        comm: running.comm,
        four_step,
        phases: &tables.phases,
        filter: Arena::new(&mut tables.filter),
        work,
    };
    if four_step.method == Method::Chirp && !std::mem::replace(&mut tables.has_filter, true) {
        line.transform_filter();
    }
    let read = if four_step.reads_imaginary { Components::Both } else { Components::One };
    let written = match four_step.output.domain {
        _ if four_step.keeps_imaginary => Components::Both,
        Domain::Complex if !four_step.by_parts => Components::OneAndZero,
        _ => Components::One,
    };
    let (starts, dense) =
        (before.region.with(axis, before.region.start[axis]..before.region.start[axis] + 1), before.dense_axis());
    let bundles = Tiling::new(&starts, &Dims::filled(starts.ndim(), 1).with(dense, striping.bundle));
    let parts = if four_step.by_parts { 2 } else { 1 };
    let (rounds_of_each, mut done) = (striping.rounds(0) + striping.rounds(1), 0);
    let rounds = bundles.count()
        * parts
        * (rounds_of_each + if four_step.method == Method::Direct { 0 } else { striping.rounds(0) });
    for (bundle, part) in bundles.tiles().flat_map(|bundle| (0..parts).map(move |part| (bundle, part))) {
        let (offset, lines, adds) =
            (before.offset(&bundle.start) + part, bundle.shape[dense], !four_step.fills_matrix());
        let (side, stride) = (&four_step.input, before.strides[axis]);
        let input = SharedLine { memory, striping, group, side, offset, stride, lines, parts: read, adds };
        let (side, stride, adds) = (&four_step.output, running.after.strides[axis], !four_step.fills_output());
        let output = SharedLine { side, stride, parts: written, adds, ..input };
        line.transform(&input, &output, &mut || {
            done += 1;
            progress(done as f64 / rounds as f64);
        });
    }
}

/// The end of the logical indices that a side's runs reach.
fn reach(side: &Side) -> usize {
    side.runs.iter().map(|run| run.logical + run.len).max().unwrap_or(0)
}

impl<'a, T: Real> HugeLine<'a, T> {
    /// This rank's complex strip of a round of step 0 or 1, with all its rows.
    fn strip(&self, step: usize, round: usize, lines: usize) -> Strip<'a, T> {
        let WorkMatrix { memory, striping, group, .. } = self.work;
        let sides = [self.four_step.rows, self.four_step.columns];
        let (offset, columns) = (striping.strip_offset(0), striping.strip(step, round, group.me..group.me + 1));
        Strip { memory, offset, height: sides[step], columns, width: sides[1 - step], lines, domain: Domain::Complex }
    }

    /// The second strip of a real side's rounds, as that side's values.
    fn real(&self, strip: &Strip<'a, T>) -> Strip<'a, T> {
        Strip { offset: self.work.striping.strip_offset(1), domain: Domain::Real, ..strip.clone() }
    }

    /// The same strip as the mirror image of a complex one.
    fn image(&self, strip: &Strip<'a, T>) -> Strip<'a, T> {
        let (offset, columns) = (self.work.striping.strip_offset(1), mirrored(&strip.columns, strip.width));
        Strip { offset, columns, ..strip.clone() }
    }

    fn transform(&mut self, input: &SharedLine<'_, T>, output: &SharedLine<'_, T>, advance: &mut dyn FnMut()) {
        let (&FourStep { method, columns, .. }, striping) = (self.four_step, self.work.striping);
        let frames = striping.line_pages.min(input.span().max(output.span()) / striping.page_len());
        self.work.offset = input.offset;
        self.work.pages.reset(frames, input.places(columns, if frames > 0 { 0..columns } else { 0..0 }));
        for round in 0..striping.rounds(0) {
            self.first_step(input, round);
            advance();
        }
        output.clear();
        for round in 0..striping.rounds(1) {
            match method {
                Method::Direct => self.second_step(output, round),
                Method::Chirp => self.filter_step(round, output.lines),
                Method::Copy => {}
            }
            advance();
        }
        if method != Method::Direct {
            for round in 0..striping.rounds(0) {
                let strip = self.strip(0, round, output.lines);
                self.work.twiddle(&strip, round, Way::Back);
                strip.transform(FIRST_BACK, &strip);
                strip.rotate(&self.four_step.after, self.phases, reach(output.side));
                output.deliver(self.comm, &strip, &|place| striping.strip(0, round, place..place + 1));
                advance();
            }
        }
    }

    fn first_step(&mut self, input: &SharedLine<'_, T>, round: usize) {
        let (strip, striping, symmetry) =
            (self.strip(0, round, input.lines), self.work.striping, self.four_step.symmetry());
        let columns = |place: usize| striping.strip(0, round, place..place + 1);
        let source = if symmetry == Symmetry::RealInput { self.real(&strip) } else { strip.clone() };
        input.collect(self.comm, &source, &columns);
        let all = striping.strip(0, round, 0..striping.ways);
        let mut images = 0..0;
        if symmetry == Symmetry::RealOutput {
            // The real part of the result is the transform of the mean of the input and its mirror image.
            let (image, half) = (self.image(&strip), T::nearest(0.5));
            input.collect(self.comm, &image, &|place| mirrored(&columns(place), strip.width));
            strip.meet_image(&image, |value, image| *value = (*value + image.conj()) * half);
            images = mirrored(&all, strip.width);
        }
        if striping.line_pages > 0 {
            let places = input.places(strip.width, all).chain(input.places(strip.width, images));
            places.for_each(|reals| self.work.pages.use_up(reals));
        }
        let result = Strip { height: striping.columns[1], ..strip };
        source.rotate(&self.four_step.before, self.phases, reach(input.side));
        source.transform(FIRST, &result);
        self.work.keep(&result, round);
    }

    fn second_step(&mut self, output: &SharedLine<'_, T>, round: usize) {
        let (strip, striping, symmetry) =
            (self.strip(1, round, output.lines), self.work.striping, self.four_step.symmetry());
        let source = Strip { height: striping.columns[0], ..strip.clone() };
        self.work.exchange(self.comm, &source, round, Way::Forth);
        let result = if symmetry == Symmetry::RealOutput { self.real(&strip) } else { strip.clone() };
        source.transform(SECOND, &result);
        if striping.line_pages > 0 {
            let all = striping.strip(1, round, 0..striping.ways);
            let images = if symmetry == Symmetry::RealInput { mirrored(&all, strip.width) } else { 0..0 };
            self.work.make_way(round, || {
                output.places(strip.width, all.clone()).chain(output.places(strip.width, images.clone()))
            });
        }
        let columns = |place: usize| striping.strip(1, round, place..place + 1);
        let (after, end) = (&self.four_step.after, reach(output.side));
        if symmetry == Symmetry::RealInput {
            let image = self.image(&strip).before(end);
            strip.meet_image(&image, |value, image| *image = value.conj());
            image.rotate(after, self.phases, end);
            output.deliver(self.comm, &image, &|place| mirrored(&columns(place), strip.width));
        }
        result.rotate(after, self.phases, end);
        output.deliver(self.comm, &result, &columns);
    }

    /// Step 2 of Bluestein's method: there, through the filter, and back.
    fn filter_step(&self, round: usize, lines: usize) {
        let strip = self.strip(1, round, lines);
        self.work.exchange(self.comm, &strip, round, Way::Forth);
        strip.transform(SECOND, &strip);
        self.with_filter(&strip, round, |values, factors| {
            if lines == 1 {
                return values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= *factor);
            }
            for (entry, factor) in values.chunks_exact_mut(lines).zip(factors) {
                entry.iter_mut().for_each(|value| *value *= *factor);
            }
        });
        strip.transform(SECOND_BACK, &strip);
        self.work.exchange(self.comm, &strip, round, Way::Back);
    }

    fn transform_filter(&mut self) {
        let Self { four_step, phases, work: WorkMatrix { striping, .. }, .. } = *self;
        self.work.pages.reset(0, std::iter::empty());
        for round in 0..striping.rounds(0) {
            let strip = self.strip(0, round, 1);
            strip.for_each_row(|row, values| {
                let indices = row * strip.width + strip.columns.start..;
                values
                    .iter_mut()
                    .zip(indices)
                    .for_each(|(value, index)| *value = rounded(phases.get(four_step.filter_phase(index))));
            });
            strip.transform(FIRST, &strip);
            self.work.keep(&strip, round);
        }
        for round in 0..striping.rounds(1) {
            let strip = self.strip(1, round, 1);
            self.work.exchange(self.comm, &strip, round, Way::Forth);
            strip.transform(SECOND, &strip);
            self.with_filter(&strip, round, |values, factors| factors.copy_from_slice(values));
        }
    }

    /// Visits each row of a strip of step 2, with its entries' factors in the filter's DFT.
    fn with_filter(
        &self,
        strip: &Strip<'_, T>,
        round: usize,
        visit: impl Fn(&mut [Complex<T>], &mut [Complex<T>]) + Sync,
    ) {
        let (filter, pitch) = (&self.filter, self.work.striping.width);
        strip.for_each_row(|row, values| {
            let first = (round * strip.height + row) * pitch;
            // SAFETY: the factors of this row are this thread's alone.
            visit(values, cast_slice_mut(unsafe { filter.reals(2 * first, 2 * strip.columns.len()) }));
        });
    }
}
