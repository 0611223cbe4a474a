//! The columns of the matrix that a rank has in a round, and what is done to them between their transforms.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use num_complex::{Complex, Complex64};

use crate::exec::roots::Roots;
use crate::exec::team::ThreadTeam;
use crate::geometry::{Dims, Domain, Region, View, part};
use crate::memory::{Arena, Real};
use crate::plan::{Phase, Segment};
use crate::stopwatch;

/// Threads take lanes in multiples of this.
const LANES: usize = 4;

/// What a stage's threads share.
#[derive(Clone, Copy)]
pub struct StageMemory<'a, T: Real> {
    pub team: &'a ThreadTeam<'a, T>,
    pub array: &'a Arena<'a, T>,
    pub exchange: &'a Arena<'a, T>,
}

/// It lies in the exchange buffer row by row. An entry has a value, and so a *lane*, for each line of the bundle.
/// Between the calls of its methods, no thread and no transfer uses it.
#[derive(Clone)]
pub struct Strip<'a, T: Real> {
    pub memory: StageMemory<'a, T>,
    pub offset: usize,
    pub height: usize,
    pub columns: Range<usize>,
    /// Of the whole matrix.
    pub width: usize,
    pub lines: usize,
    pub domain: Domain,
}

pub fn rounded<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::nearest(value.re), T::nearest(value.im))
}

/// The columns that are the mirror images of these, without any that is its own.
pub fn mirrored(columns: &Range<usize>, width: usize) -> Range<usize> {
    let (start, end) = (columns.start.max(1), columns.end.min(width.div_ceil(2)));
    if start < end { width + 1 - end..width + 1 - start } else { 0..0 }
}

impl<'a, T: Real> Strip<'a, T> {
    pub fn lanes(&self) -> usize {
        self.columns.len() * self.lines
    }

    /// The reals in an entry.
    pub fn entry_len(&self) -> usize {
        self.lines * self.domain.width()
    }

    /// # Safety
    /// Nothing else uses these rows.
    #[inline]
    pub unsafe fn rows(&self, rows: Range<usize>) -> &'a mut [T] {
        let pitch = self.lanes() * self.domain.width();
        // SAFETY: the caller's promise.
        unsafe { self.memory.exchange.reals(self.offset + rows.start * pitch, rows.len() * pitch) }
    }

    /// # Safety
    /// Nothing else uses these entries.
    #[inline]
    pub unsafe fn segment(&self, at: &Segment) -> &'a mut [T] {
        let first = at.row * self.columns.len() + at.column;
        // SAFETY: the caller's promise.
        unsafe { self.memory.exchange.reals(self.offset + first * self.entry_len(), at.len * self.entry_len()) }
    }

    /// Gives each thread a part of the rows.
    pub fn share_rows(&self, work: impl Fn(Range<usize>) + Sync) {
        let pool = self.memory.team.pool;
        let tasks = pool.tasks_for(self.height * self.lanes() * self.domain.width());
        stopwatch::computing(|| pool.for_each(tasks, &|_, task| work(part(self.height, tasks, task))));
    }

    /// Visits each row of a complex strip, with its number.
    pub fn for_each_row(&self, visit: impl Fn(usize, &mut [Complex<T>]) + Sync) {
        // SAFETY: each row is one thread's.
        self.share_rows(|rows| rows.for_each(|row| visit(row, cast_slice_mut(unsafe { self.rows(row..row + 1) }))));
    }

    pub fn clear(&self) {
        // SAFETY: each row is one thread's.
        self.share_rows(|rows| unsafe { self.rows(rows) }.fill(T::zero()));
    }

    /// Runs one of the stage's kernels down each lane, unless it has none. The target is this strip, or lies apart.
    pub fn transform(&self, kernel: usize, target: &Self) {
        let (StageMemory { team, exchange, .. }, lanes) = (self.memory, self.lanes());
        let Some(kernel) = team.kernels.get(kernel) else { return };
        let step = lanes.div_ceil(team.pool.threads()).next_multiple_of(LANES).max(LANES);
        let task = |thread: usize, task: usize| {
            let block = |strip: &Self| {
                let whole = View::packed(&Region::whole(&Dims::new(&[strip.height, lanes])), strip.domain);
                let own = whole.region.with(1, task * step..lanes.min((task + 1) * step));
                // SAFETY: these lanes are this thread's alone, and the kernel may work in place.
                unsafe { exchange.part(strip.offset, &whole, own) }
            };
            kernel.run(0, &block(self), &mut block(target), &mut team.buffers.get(thread));
        };
        stopwatch::computing(|| team.pool.for_each(lanes.div_ceil(step), &task));
    }

    /// Multiplies the entries before index `end` by a phase of their index.
    pub fn rotate(&self, phase: &Phase, roots: &Roots, end: usize) {
        if phase.is_one() {
            return;
        }
        self.before(end).for_each_row(|row, values| {
            let numerators = phase.from(row * self.width + self.columns.start);
            for (entry, root) in values.chunks_exact_mut(self.lines).zip(numerators.map(|k| roots.get(k))) {
                entry
                    .iter_mut()
                    .for_each(|value| *value = rounded(Complex64::new(value.re.into(), value.im.into()) * root));
            }
        });
    }

    /// The rows that have an index below `end`.
    pub fn before(&self, end: usize) -> Self {
        Self { height: self.height.min(end.div_ceil(self.width)), ..self.clone() }
    }

    /// Visits each value of `image`, which has the [`mirrored`] columns and lies apart, after its own in this strip.
    pub fn meet_image(&self, image: &Self, visit: impl Fn(&mut Complex<T>, &mut Complex<T>) + Sync) {
        let skipped = usize::from(self.columns.start == 0).min(self.columns.len()) * self.lines;
        image.for_each_row(|row, images| {
            let row = self.height - 1 - row;
            // SAFETY: the thread that has a row of the image has this one too.
            let values = &mut cast_slice_mut(unsafe { self.rows(row..row + 1) })[skipped..][..images.len()];
            if self.lines == 1 {
                return values.iter_mut().zip(images.iter_mut().rev()).for_each(|(value, image)| visit(value, image));
            }
            for (entry, images) in values.chunks_exact_mut(self.lines).zip(images.rchunks_exact_mut(self.lines)) {
                entry.iter_mut().zip(images).for_each(|(value, image)| visit(value, image));
            }
        });
    }
}
