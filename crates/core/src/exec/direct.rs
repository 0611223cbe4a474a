//! A transform in one process, from someone else's array with any strides to a new one in C order.

use std::sync::{Mutex, PoisonError};

use super::{NoHooks, ThreadTeam};
use crate::error::Result;
use crate::geometry::{Domain, Precision, Region, Tiling, View, checked_shape};
use crate::kernel::LineKernel;
use crate::memory::{Block, Buffer, PerThread, Pool, Real};
use crate::plan::{Stage, passes_apart};
use crate::program::Transform;

/// A thread's buffers are kept for the next call unless they are larger than this.
const KEPT_BYTES: usize = 8 << 20;

/// An input, as NumPy describes one. Strides count bytes, and may be zero or negative.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    /// The value at index zero.
    pub first: *const u8,
    /// One for each axis.
    pub strides: &'a [isize],
}

/// Any number of threads may run it at once.
pub struct AnyDirect(Either);

enum Either {
    Single(Direct<f32>),
    Double(Direct<f64>),
}

impl AnyDirect {
    /// For an input of this shape and type, on a pool of `threads` threads.
    pub fn new(
        shape: &[usize],
        domain: Domain,
        precision: Precision,
        transform: &Transform,
        orthogonalize: bool,
        threads: usize,
    ) -> Result<Self> {
        let stages = passes_apart(&checked_shape(shape)?, domain, precision, transform, orthogonalize, threads)?;
        Ok(Self(match precision {
            Precision::Single => Either::Single(Direct::new(stages, threads)?),
            Precision::Double => Either::Double(Direct::new(stages, threads)?),
        }))
    }

    /// # Safety
    /// `input` has the planned shape and type, and is aligned. `result` is aligned and has `result_bytes`.
    /// They are apart, or the very same array, and nothing else writes either or reads the result meanwhile.
    pub unsafe fn run(&self, pool: &Pool, input: Strided<'_>, result: *mut u8, result_bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.0 {
                Either::Single(direct) => direct.run(pool, input, result, result_bytes),
                Either::Double(direct) => direct.run(pool, input, result, result_bytes),
            }
        }
    }
}

struct Direct<T: Real> {
    passes: Vec<(Stage, Vec<LineKernel<T>>)>,
    threads: usize,
    scratch_len: usize,
    spare: Mutex<Vec<PerThread<Buffer<T>>>>,
}

impl<T: Real> Direct<T> {
    fn new(stages: Vec<Stage>, threads: usize) -> Result<Self> {
        let prepare = |stage: Stage| {
            let kernels = stage.kernels().into_iter().map(|(line, dense)| LineKernel::new(&line, dense));
            Ok((stage, kernels.collect::<Result<Vec<_>>>()?))
        };
        let passes = stages.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let scratch_len = passes.iter().flat_map(|pass| &pass.1).map(LineKernel::scratch_len).max().unwrap_or(0);
        Ok(Self { passes, threads, scratch_len, spare: Mutex::default() })
    }

    /// # Safety
    /// As for [`AnyDirect::run`].
    unsafe fn run(&self, pool: &Pool, input: Strided<'_>, result: *mut u8, result_bytes: usize) -> Result<()> {
        let output = &self.passes[self.passes.len() - 1].0.after;
        assert_eq!((result_bytes, pool.threads()), (output.reals() * size_of::<T>(), self.threads), "as was planned");
        let waiting = self.passes.iter().map(|pass| &pass.0.after).rfind(|layout| layout.domain != output.domain);
        let mut third = Buffer::<T>::zeroed(waiting.map_or(0, |layout| layout.reals()))?;
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let buffers = match spare {
            Some(buffers) => buffers,
            None => PerThread::new(self.threads, || Buffer::zeroed(self.scratch_len))?,
        };
        let mut from = None;
        for (stage, kernels) in &self.passes {
            let team = ThreadTeam { pool, buffers: &buffers, scratch_len: self.scratch_len, kernels, hooks: &NoHooks };
            let to = if stage.after.domain == output.domain { result.cast() } else { third.as_mut_ptr() };
            let source = match from.replace(to) {
                Some(from) => Some((from, stage.before.view(0))),
                None => view_of::<T>(&input, stage).map(|view| (input.first.cast_mut().cast(), view)),
            };
            // SAFETY: each layout lies in its array. The input is only read, and a later pass keeps its lines apart.
            unsafe {
                let target = Block::from_raw(to, stage.after.view(0));
                match source {
                    Some((from, view)) => {
                        team.run_chain(&stage.chain, Block::from_raw(from, view), target, &mut |_| ())
                    }
                    None => run_gathering(&team, stage, &input, &target)?,
                }
            }
        }
        if self.scratch_len * size_of::<T>() <= KEPT_BYTES {
            self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(buffers);
        }
        Ok(())
    }
}

/// The input as kernels can read it where it lies: dense along the result's dense axis, and never backwards.
fn view_of<T>(input: &Strided<'_>, stage: &Stage) -> Option<View> {
    let mut view = stage.before.view(0);
    for axis in (0..view.region.ndim()).filter(|&axis| view.region.shape[axis] > 1) {
        view.strides[axis] = usize::try_from(input.strides[axis]).ok().filter(|&bytes| bytes > 0)? / size_of::<T>();
    }
    let width = view.domain.width();
    (view.strides[view.dense_axis()] == width && view.strides.iter().all(|step| step % width == 0)).then_some(view)
}

/// The first pass for any other input. Each tile is gathered in a thread's buffer and transformed from there.
///
/// # Safety
/// As for [`AnyDirect::run`].
unsafe fn run_gathering<T: Real>(
    team: &ThreadTeam<'_, T>,
    stage: &Stage,
    input: &Strided<'_>,
    target: &Block<'_, T>,
) -> Result<()> {
    let whole = stage.before.view(0);
    let tiling = Tiling::new(&whole.region, &stage.chain.tile);
    let reals = tiling.tile(0).count() * whole.domain.width();
    let gathered = PerThread::new(team.pool.threads(), || Buffer::<T>::zeroed(reals))?;
    let (first, strides) = (input.first.expose_provenance(), input.strides);
    team.pool.for_each(tiling.count(), &|thread, number| {
        let (tile, mut buffer) = (tiling.tile(number), gathered.get(thread));
        let view = View::packed_in_order(&tile, whole.domain, &whole.order);
        // SAFETY: the tile is a part of the input.
        unsafe { gather(std::ptr::with_exposed_provenance(first), strides, &view, &mut buffer) };
        team.run_tile(&stage.chain, &Block::new(&mut buffer, view), target, &tile, thread);
    });
    Ok(())
}

/// # Safety
/// The input, whose strides count bytes, covers the view's region.
unsafe fn gather<T: Real>(first: *const T, strides: &[isize], view: &View, buffer: &mut [T]) {
    let Region { shape, .. } = view.region;
    let closest = (0..shape.len()).filter(|&axis| shape[axis] > 1).min_by_key(|&axis| strides[axis].unsigned_abs());
    let axis = closest.unwrap_or(0);
    let (from, to) = (strides[axis], view.strides[axis]);
    view.for_each_line(axis, |global, offset| {
        let start: isize = global.iter().zip(strides).map(|(&at, step)| at as isize * step).sum();
        for index in 0..shape[axis] {
            // SAFETY: a value of the region.
            unsafe {
                let value = first.byte_offset(start + index as isize * from);
                buffer[offset + index * to] = *value;
                if view.domain == Domain::Complex {
                    buffer[offset + index * to + 1] = *value.add(1);
                }
            }
        }
    });
}
