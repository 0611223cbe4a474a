//! Where the values of a box lie in memory.

use super::{Dims, Domain, Region};

/// A box with strides. Strides and offsets count reals, so a dense complex axis has stride 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub region: Region,
    pub strides: Dims,
    pub domain: Domain,
    /// The axes from outermost to innermost. The innermost is dense: its stride is the domain's width.
    pub order: Dims,
}

impl View {
    /// The box in C order, with no gaps.
    pub fn packed(region: &Region, domain: Domain) -> Self {
        Self::packed_in_order(region, domain, &(0..region.ndim()).collect())
    }

    /// The box with no gaps, its axes nested as `order` says.
    pub fn packed_in_order(region: &Region, domain: Domain, order: &Dims) -> Self {
        let (mut strides, mut span) = (region.shape, domain.width());
        for &axis in order.iter().rev() {
            strides[axis] = span;
            span *= region.shape[axis];
        }
        Self { region: *region, strides, domain, order: *order }
    }

    /// The innermost axis, along which rows run.
    #[inline]
    pub fn dense_axis(&self) -> usize {
        self.order[self.order.len() - 1]
    }

    /// Reals from the box's first value to the value at a global index.
    #[inline]
    pub fn offset(&self, global: &[usize]) -> usize {
        global.iter().zip(&*self.region.start).zip(&*self.strides).map(|((at, start), step)| (at - start) * step).sum()
    }

    /// Reals from the first value to the end of the last.
    pub fn span(&self) -> usize {
        if self.region.is_empty() {
            return 0;
        }
        let last: usize = self.region.shape.iter().zip(&*self.strides).map(|(len, step)| (len - 1) * step).sum();
        last + self.domain.width()
    }

    /// Whether the values lie in C order with no gaps.
    pub fn is_packed(&self) -> bool {
        let packed = Self::packed(&self.region, self.domain);
        (0..self.region.ndim()).all(|axis| self.region.shape[axis] <= 1 || self.strides[axis] == packed.strides[axis])
    }

    /// The view once a transform in place has left `range` along `axis`, in `domain`.
    pub fn transformed(mut self, axis: usize, range: std::ops::Range<usize>, domain: Domain) -> Self {
        let dense = self.dense_axis();
        self.region = self.region.with(axis, range);
        self.strides[dense] = domain.width();
        self.domain = domain;
        self
    }

    /// Visits the first value of each line along `axis`, in memory order, with its global index and its offset.
    #[inline]
    pub fn for_each_line(&self, axis: usize, mut visit: impl FnMut(&Dims, usize)) {
        if self.region.is_empty() {
            return;
        }
        let (mut global, mut offset) = (self.region.start, 0);
        'lines: loop {
            visit(&global, offset);
            for &other in self.order.iter().rev().filter(|&&other| other != axis) {
                if global[other] + 1 < self.region.start[other] + self.region.shape[other] {
                    global[other] += 1;
                    offset += self.strides[other];
                    continue 'lines;
                }
                global[other] = self.region.start[other];
                offset -= (self.region.shape[other] - 1) * self.strides[other];
            }
            return;
        }
    }
}
