//! A rank's part of a distributed array, in memory of the library's own.

use std::sync::Arc;

use bytemuck::Pod;
use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};

use super::Layout;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision};
use crate::memory::{Block, Buffer};

/// An array of any type: memory that never moves, and what lies in it at present.
pub struct Storage {
    pub bytes: Buffer<u8>,
    pub precision: Precision,
    pub layout: Arc<Layout>,
}

impl Storage {
    /// A new array with the same values. Local.
    pub fn copy(&self) -> Result<Self> {
        let mut bytes = Buffer::zeroed(self.bytes.len())?;
        bytes.copy_from_slice(&self.bytes);
        Ok(Self { bytes, precision: self.precision, layout: Arc::clone(&self.layout) })
    }

    /// Whether a plan last made it a spectrum.
    pub fn is_spectrum(&self) -> bool {
        self.layout.is_spectrum
    }

    pub fn reals<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    fn reals_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes)
    }

    pub fn block<T: Pod>(&mut self) -> Block<'_, T> {
        let view = self.layout.view;
        Block::new(self.reals_mut(), view)
    }

    /// In values. ndarray wants strides that cannot overlap, also where there is nothing to overlap.
    fn stride_shape(&self) -> StrideShape<IxDyn> {
        let view = &self.layout.view;
        let strides: Dims = view.strides.iter().map(|stride| stride / view.domain.width()).collect();
        let shape = IxDyn(&view.region.shape);
        if view.region.is_empty() { shape.into() } else { shape.strides(IxDyn(&strides)) }
    }

    /// Real arrays may end in half a complex value.
    fn whole_values<V>(&self) -> usize {
        self.bytes.len() / size_of::<V>() * size_of::<V>()
    }

    pub fn view<V: Pod>(&self) -> ArrayViewD<'_, V> {
        let values = bytemuck::cast_slice(&self.bytes[..self.whole_values::<V>()]);
        ArrayViewD::from_shape(self.stride_shape(), values).expect("the planner's strides fit the array")
    }

    pub fn view_mut<V: Pod>(&mut self) -> ArrayViewMutD<'_, V> {
        let (shape, len) = (self.stride_shape(), self.whole_values::<V>());
        ArrayViewMutD::from_shape(shape, bytemuck::cast_slice_mut(&mut self.bytes[..len]))
            .expect("the planner's strides fit the array")
    }

    pub fn for_each<T: Pod, V: Pod>(&mut self, mut visit: impl FnMut(&[usize], &mut V)) {
        let dense = self.layout.view.dense_axis();
        self.block::<T>().for_each_row_mut(|first, row| {
            let mut index = *first;
            for value in bytemuck::cast_slice_mut(row) {
                visit(&index, value);
                index[dense] += 1;
            }
        });
    }

    pub fn holds(&self, domain: Domain) -> Result<()> {
        match (self.layout.view.domain, domain) {
            (Domain::Complex, Domain::Real) => {
                Err(Error::invalid("the array holds a complex spectrum, not real values")
                    .with_help("ask for its spectrum, or transform it back first"))
            }
            (Domain::Real, Domain::Complex) => {
                Err(Error::invalid("the array holds real values, not a complex spectrum")
                    .with_help("ask for its real values; rfft's forward transform makes them a spectrum"))
            }
            _ => Ok(()),
        }
    }
}
