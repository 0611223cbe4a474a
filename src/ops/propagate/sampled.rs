//! The spectrum of a kernel that is sampled along y. Its transform along y is made where it is multiplied in, a strip
//! of columns at a time, from a closed form or from the few rows that the job has transformed along x.

use std::sync::Arc;

use num_complex::Complex64;

use super::cylindrical::Cylindrical;
use super::panels::Panels;
use super::spherical::Spherical;
use crate::geometry::{Dims, Domain, Region, View};
use crate::memory::{Block, Real};
use crate::ops::last_transform::{LANES, StripTransform};
use crate::ops::{Frequencies, LastTransform};
use crate::program::LineOp;

#[derive(Clone, Copy)]
pub enum Wavefront {
    Cylindrical(Cylindrical),
    Spherical(Spherical),
}

impl Wavefront {
    /// Along x.
    pub fn frequencies(&self) -> Frequencies {
        match self {
            Self::Cylindrical(wave) => wave.frequencies,
            Self::Spherical(wave) => wave.frequencies,
        }
    }
}

#[derive(Clone)]
enum KernelColumns {
    ClosedForm(Cylindrical),
    Interpolated(Arc<Panels>),
    /// They are too few to fill a strip, or so long that a job cuts them. The operand is the whole spectrum.
    Stored,
}

/// An array that the job computes, transforms, and lends to the multiplication.
pub struct KernelOperand {
    pub shape: Dims,
    pub value: Box<dyn Fn(&Dims) -> Complex64 + Send + Sync>,
    pub lines: Vec<(usize, LineOp)>,
}

#[derive(Clone)]
pub struct SampledKernel {
    wave: Wavefront,
    columns: KernelColumns,
    y: usize,
    x: usize,
    /// The field's samples along y.
    len: usize,
    along_y: Frequencies,
}

impl SampledKernel {
    /// For a field of `shape`, which is padded to `length` along y.
    pub(super) fn new(wave: Wavefront, shape: &Dims, [y, x]: [usize; 2], length: usize, longest_line: usize) -> Self {
        let columns = match wave {
            _ if length > longest_line || wave.frequencies().stored < LANES => KernelColumns::Stored,
            Wavefront::Cylindrical(wave) => KernelColumns::ClosedForm(wave),
            Wavefront::Spherical(wave) => KernelColumns::Interpolated(Arc::new(Panels::new(wave, shape[y]))),
        };
        Self { wave, columns, y, x, len: shape[y], along_y: Frequencies::all(length, false) }
    }

    /// Whether each block of the spectrum takes the transforms of its whole columns.
    pub fn has_strips(&self) -> bool {
        !matches!(self.columns, KernelColumns::Stored)
    }

    /// Whether the kernel is sampled along x too.
    pub fn is_spherical(&self) -> bool {
        matches!(self.wave, Wavefront::Spherical(_))
    }

    /// Whether strips are made a column at a time, since the array's blocks are best laid out that way.
    pub fn has_dense_columns(&self) -> bool {
        self.y > self.x && matches!(self.columns, KernelColumns::ClosedForm(_))
    }

    /// About the root mean square of the spectrum, if that of the operand is 1.
    pub fn gain(&self) -> f64 {
        match &self.columns {
            KernelColumns::ClosedForm(wave) => wave.norm(self.len),
            KernelColumns::Interpolated(_) => (2.0 * self.len as f64).sqrt(),
            KernelColumns::Stored => 1.0,
        }
    }

    fn ndim(&self) -> usize {
        self.x.max(self.y) + 1
    }

    pub fn operand(&self) -> Option<KernelOperand> {
        let (&Self { wave, y, x, .. }, length) = (self, self.along_y.length);
        let forward = |axis: usize, all: Frequencies| (axis, all.forward(all.length, Domain::Complex));
        let (along_x, along_y) = (forward(x, wave.frequencies()), forward(y, self.along_y));
        let shape = |rows: usize| Dims::filled(self.ndim(), 1).with(y, rows).with(x, wave.frequencies().length);
        let offset = move |at: &Dims| at[y].min(length - at[y]);
        Some(match (self.columns.clone(), wave) {
            (KernelColumns::ClosedForm(_), _) => return None,
            (KernelColumns::Interpolated(panels), _) => KernelOperand {
                shape: shape(panels.nodes.len()),
                value: Box::new(move |at| panels.at(at[y], at[x])),
                lines: vec![along_x],
            },
            (KernelColumns::Stored, Wavefront::Spherical(wave)) => KernelOperand {
                shape: shape(length),
                value: Box::new(move |at| wave.at(at[x], (offset(at) as f64).powi(2), 0.0)),
                lines: vec![along_x, along_y],
            },
            (KernelColumns::Stored, Wavefront::Cylindrical(wave)) => KernelOperand {
                shape: shape(length),
                value: Box::new(move |at| {
                    let mut value = [[0.0; 2]];
                    wave.fill(&mut value, |_| (at[x] as f64, offset(at) as f64));
                    Complex64::new(value[0][0], value[0][1])
                }),
                lines: vec![along_y],
            },
        })
    }

    pub fn last_transform(&self) -> Option<LastTransform> {
        let line = self.along_y.forward(self.along_y.length, Domain::Complex);
        self.has_strips().then(|| LastTransform::along(self.y, self.ndim(), line, self.has_dense_columns()))
    }

    /// The length of [`weights`](Self::weights).
    pub fn weight_count(&self) -> usize {
        if let KernelColumns::Interpolated(panels) = &self.columns { panels.weight_count() } else { 0 }
    }

    pub fn weights<T: Real>(&self) -> Vec<T> {
        if let KernelColumns::Interpolated(panels) = &self.columns { panels.weights() } else { Vec::new() }
    }

    /// Multiplies a block of the spectrum, given the prepared [`last_transform`](Self::last_transform), the weights
    /// and the transformed operand.
    pub fn multiply<T: Real>(
        &self,
        strips: Option<&StripTransform<T>>,
        weights: &[T],
        thread: usize,
        block: &mut Block<'_, T>,
        operand: Option<&Block<'_, T>>,
    ) {
        let Some(strips) = strips else {
            return crate::kernel::multiply(block, operand.expect("a stored spectrum is an operand"));
        };
        let lines = Region::whole(&Dims::filled(self.ndim(), 1)).with(self.x, block.region().range(self.x));
        strips.multiply_by(thread, block, &lines, |reals, view| self.fill(reals, view, weights, operand));
    }

    /// Fills a strip with the kernel's columns.
    fn fill<T: Real>(&self, reals: &mut [T], view: View, weights: &[T], operand: Option<&Block<'_, T>>) {
        let (columns, length) = (view.region.range(self.x), self.along_y.length);
        let (first, width) = (columns.start as f64, columns.len());
        match &self.columns {
            KernelColumns::ClosedForm(wave) if self.has_dense_columns() => {
                for (column, line) in columns.zip(reals.as_chunks_mut().0.chunks_exact_mut(length)) {
                    wave.fill(&mut line[..self.len], |row| (column as f64, row));
                    mirror(line, self.len, 1);
                }
                return;
            }
            KernelColumns::ClosedForm(wave) => {
                for (row, values) in (0..self.len).zip(reals.as_chunks_mut().0.chunks_exact_mut(width)) {
                    wave.fill(values, |ahead| (first + ahead, row as f64));
                }
            }
            KernelColumns::Interpolated(panels) => {
                // The nodes are no more than the rows, so they can wait where the mirror image will be.
                let (rows, nodes) = reals.split_at_mut(2 * self.len * width);
                let region = view.region.with(self.y, 0..panels.nodes.len());
                Block::new(nodes, View { region, ..view }).copy_from(operand.expect("the nodes are an operand"));
                panels.interpolate(weights, nodes, rows, 2 * width);
            }
            KernelColumns::Stored => unreachable!("a stored spectrum has no strips"),
        }
        mirror(&mut reals.as_chunks_mut().0[..length * width], self.len, width);
    }
}

/// Completes an even kernel from its first `len` rows of `width` values. Offsets past them are zero.
#[inline(always)]
fn mirror<T: Real>(values: &mut [[T; 2]], len: usize, width: usize) {
    let (rows, rest) = values.split_at_mut(len * width);
    let (gap, image) = rest.split_at_mut(rest.len() - (len - 1) * width);
    gap.fill([T::zero(); 2]);
    image.chunks_exact_mut(width).zip(rows.rchunks_exact(width)).for_each(|(to, from)| to.copy_from_slice(from));
}
