//! The last things done to the result: the check looks at it, `emit` makes it real, and it is written.

use num_complex::Complex;

use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Tiling};
use crate::job::Emit;
use crate::job::compile::CompiledJob;
use crate::job::run::callbacks::Callbacks;
use crate::memory::{Block, Real};
use crate::store::{self, Output};

/// A piece is written while the check still has it in the last level of cache.
const PIECE_BYTES: usize = 4 << 20;
const TASK_VALUES: usize = 1 << 14;

pub struct Sink<'a> {
    pub output: &'a mut Output,
    emit: Option<Emit>,
    domain: Domain,
    sequence: usize,
    place: usize,
}

impl<'a> Sink<'a> {
    pub fn new(compiled: &CompiledJob, output: &'a mut Output) -> Self {
        let (sequence, place) = (compiled.operands.len(), compiled.array.program.ops.len());
        Self { output, emit: compiled.emit, domain: compiled.array.domain(), sequence, place }
    }

    /// Local. The block's values are spent. `progress` is told the fraction that is done.
    pub fn write<T: Real>(
        &mut self,
        callbacks: &Callbacks<T>,
        block: &mut Block<'_, T>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let view = *block.view();
        if view.region.is_empty() {
            return Ok(());
        }
        let (ndim, values) = (view.region.ndim(), PIECE_BYTES / (size_of::<T>() * view.domain.width()));
        let pieces =
            store::tiles(&view.region, &Dims::filled(ndim, 1), &(0..ndim).collect(), view.dense_axis(), values);
        let Self { emit, domain, sequence, place, .. } = *self;
        for (number, piece) in pieces.tiles().enumerate() {
            let mut piece = block.part(&piece);
            let tasks = Tiling::in_order(piece.region(), &view.order, TASK_VALUES);
            piece.for_each_tile(&tasks, &callbacks.pool, &|thread, tile| {
                // With no ops, the reading has shown the values already.
                if place > 0 {
                    callbacks.look(sequence, place, thread, tile);
                }
                emit.into_iter().for_each(|emit| emit.apply(tile, domain));
            });
            self.output.write(&piece)?;
            progress((number + 1) as f64 / pieces.count() as f64);
        }
        Ok(())
    }
}

impl Emit {
    /// Leaves the quantity in the real parts. `domain` is the array's, which a complex block may hold too.
    pub(in crate::job) fn apply<T: Real>(self, block: &mut Block<'_, T>, domain: Domain) {
        fn each<T: Real>(block: &mut Block<'_, T>, domain: Domain, quantity: impl Fn(Complex<T>) -> T) {
            let width = block.view().domain.width();
            block.for_each_row_mut(|_, row| match domain {
                Domain::Real => {
                    row.iter_mut().step_by(width).for_each(|real| *real = quantity(Complex::new(*real, T::zero())))
                }
                Domain::Complex => {
                    row.as_chunks_mut().0.iter_mut().for_each(|[re, im]| *re = quantity(Complex::new(*re, *im)))
                }
            });
        }
        match self {
            Self::Real => {}
            Self::Imag => each(block, domain, |value| value.im),
            // The squares of singles neither overflow nor vanish as doubles.
            Self::Abs if T::PRECISION == Precision::Single => {
                each(block, domain, |value| {
                    T::nearest(Complex::<f64>::new(value.re.into(), value.im.into()).norm_sqr().sqrt())
                });
            }
            Self::Abs => each(block, domain, |value| value.norm()),
            Self::Intensity => each(block, domain, |value| value.norm_sqr()),
            Self::Phase => each(block, domain, |value| value.arg()),
        }
    }
}
