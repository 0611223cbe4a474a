//! Values that are a function of their index.

use num_complex::Complex64;

use crate::error::Result;
use crate::formula::Evaluator;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Real};
use crate::store::Dtype;
use crate::store::decode::array::{Access, Fetcher, Needs, StoredArray};
use crate::store::decode::cells::{self, Flaw};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::describe::selection::Selection;
use crate::store::formats::noise::Noise;
use crate::store::formats::normal::Normal;

pub type ValueAt = Box<dyn Fn(&Dims) -> Complex64 + Send + Sync>;

pub enum Generator {
    Computed(ValueAt),
    Formula(Box<Evaluator>),
    Noise(Box<Noise>),
    Normal(Box<Normal>),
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
            Self::Computed(value_at) => {
                let dense = block.view().dense_axis();
                block.for_each_row_mut(|first, row| {
                    let mut at = *first;
                    for parts in row.as_chunks_mut().0 {
                        let value = value_at(&at);
                        *parts = [value.re, value.im].map(T::nearest);
                        at[dense] += 1;
                    }
                });
            }
            Self::Noise(noise) => noise.fill(block),
            Self::Normal(normal) => normal.fill(block),
            Self::Formula(evaluator) => evaluator.fill(block),
        }
    }

    /// Fills a box of a [window](Selection::is_window).
    pub fn fill_window<T: Real>(&self, window: &Selection, block: &mut Block<'_, T>) {
        let first = |(at, source): (&usize, &Option<usize>)| source.map_or(0, |axis| window.picks[axis].at(*at));
        let start = block.region().start.iter().zip(&window.sources).map(first).collect();
        let new: Vec<_> = (0..window.sources.len()).filter(|&axis| window.sources[axis].is_none()).collect();
        block.visit_as(&start, &new, |block| self.fill(block));
    }

    /// As [`cells::mend`]. Only doubles tell a value that is too large for the piece from one that is not finite.
    pub fn mend<T: Real>(&self, window: &Selection, piece: &mut Block<'_, T>, fill: Option<f64>) -> Option<Flaw> {
        cells::mend(piece, None, false)?;
        let view = View::packed(piece.region(), piece.view().domain);
        let mut doubles = vec![0f64; view.span()];
        self.fill_window(window, &mut Block::new(&mut doubles, view));
        cells::mend(&mut Block::new(&mut doubles, view), fill, false).or_else(|| {
            let mut rounded: Vec<T> = doubles.into_iter().map(T::nearest).collect();
            piece.copy_from(&Block::new(&mut rounded, view));
            cells::mend(piece, None, true)
        })
    }

    /// What a thread takes while it fills a block.
    pub fn working_bytes(&self) -> usize {
        if let Self::Formula(evaluator) = self { evaluator.working_bytes() } else { 0 }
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
