//! Values that are a function of their index.

use num_complex::Complex64;

use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::Dtype;
use crate::store::decode::array::{Access, Fetcher, Needs, StoredArray};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::formats::noise::Noise;

pub type Formula = Box<dyn Fn(&Dims) -> Complex64 + Send + Sync>;

pub enum Generator {
    Formula(Formula),
    Noise(Box<Noise>),
}

/// A generator that stands in for a storage of doubles.
struct Generated {
    generator: Generator,
    ndim: usize,
    dtype: Dtype,
}

impl Generator {
    pub fn fill<T: Real>(&self, block: &mut Block<'_, T>) {
        match self {
            Self::Formula(formula) => {
                let dense = block.view().dense_axis();
                block.for_each_row_mut(|first, row| {
                    let mut at = *first;
                    for parts in row.as_chunks_mut().0 {
                        let value = formula(&at);
                        *parts = [value.re, value.im].map(T::nearest);
                        at[dense] += 1;
                    }
                });
            }
            Self::Noise(noise) => noise.fill(block),
        }
    }

    /// As a stored array, of which a selection can be read.
    pub fn into_array(self, shape: Dims, domain: Domain) -> StoredArray {
        let dtype = Dtype::of(domain, Precision::Double);
        let storage = Access::Computed(Box::new(Generated { generator: self, ndim: shape.len(), dtype }));
        StoredArray::new(shape, Decoding::plain(Element::native(dtype)), storage)
    }
}

impl Fetcher for Generated {
    fn needs(&self) -> Needs {
        Needs::plain(self.ndim, self.dtype.bytes())
    }

    fn fetch(&self, region: &Region, stored: &mut Buffer<u8>, _: &mut Buffer<u8>) -> Result<()> {
        let view = View::packed(region, self.dtype.domain());
        self.generator.fill(&mut Block::<f64>::new(bytemuck::cast_slice_mut(stored), view));
        Ok(())
    }
}
