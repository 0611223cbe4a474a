//! Adding the modes in a box of δ to the sums of their bins.

use std::f64::consts::PI;

use super::bins::Binning;
use super::{SUMS_PER_ROW, Shells};
use crate::geometry::{Dims, Domain, Region, Tiling, View};
use crate::memory::{Block, Real};

/// The values that are taken at a time where that needs a buffer or a table.
const TILE_VALUES: usize = 1 << 12;
/// What an axis of the batch contributes.
const NOTHING: AxisMode = AxisMode { square: 0.0, weight: 1.0, count: 1.0 };

/// What one axis contributes to a stored value.
#[derive(Clone, Copy)]
pub struct AxisMode {
    square: f64,
    /// The count, over the window's square.
    weight: f64,
    /// 2 if it also stands for its mirror image.
    count: f64,
}

impl AxisMode {
    #[inline]
    fn and(self, other: Self) -> Self {
        Self { square: self.square + other.square, weight: self.weight * other.weight, count: self.count * other.count }
    }
}

pub struct ModeTable {
    /// Along each dimension, from `start` on. Other axes have none.
    along: Vec<Vec<AxisMode>>,
    start: Dims,
    binning: Binning,
}

#[inline]
pub fn square<T: Real>([re, im]: [T; 2]) -> f64 {
    product([re, im], [re, im])
}

/// Re(a conj b).
#[inline]
fn product<T: Real>(a: [T; 2], b: [T; 2]) -> f64 {
    a[0].into() * b[0].into() + a[1].into() * b[1].into()
}

/// Visits each row of a block, with the same row of another, however that is laid out.
pub fn for_each_pair<T: Real>(
    block: &mut Block<'_, T>,
    other: &Block<'_, T>,
    mut visit: impl FnMut(&Dims, &mut [[T; 2]], &[[T; 2]]),
) {
    let (mut reals, order) = ([T::zero(); 2 * TILE_VALUES], block.view().order);
    for tile in Tiling::in_order(block.region(), &order, TILE_VALUES).tiles() {
        let view = View::packed_in_order(&tile, Domain::Complex, &order);
        Block::new(&mut reals, view).copy_from(other);
        block.part(&tile).for_each_row_mut(|at, row| {
            let others = reals[view.offset(at)..][..row.len()].as_chunks().0;
            visit(at, row.as_chunks_mut().0, others);
        });
    }
}

/// Leaves Re(a conj b) in place of each value a. With no other block, b is a.
pub fn take_products<T: Real>(block: &mut Block<'_, T>, other: Option<&Block<'_, T>>) {
    let set = |a: &mut [T; 2], b: [T; 2]| *a = [T::nearest(product(*a, b)), T::zero()];
    match other {
        Some(other) => for_each_pair(block, other, |_, row, others| {
            row.iter_mut().zip(others).for_each(|(a, &b)| set(a, b));
        }),
        None => block.for_each_row_mut(|_, row| row.as_chunks_mut().0.iter_mut().for_each(|a| set(a, *a))),
    }
}

impl ModeTable {
    /// Of a box of δ.
    pub(super) fn new(shells: &Shells, region: &Region, binning: Binning) -> Self {
        let mut along = vec![Vec::new(); region.ndim()];
        for dimension in &shells.dimensions {
            let (frequencies, length) = (dimension.frequencies, dimension.frequencies.length as f64);
            let mode = |index: usize| {
                let (n, angle) = (frequencies.at(index), PI * frequencies.at(index) / length);
                let count = if frequencies.is_half && n > 0.0 && 2.0 * n < length { 2.0 } else { 1.0 };
                let is_sharp = n == 0.0 || shells.window == 0;
                let sharpening = if is_sharp { 1.0 } else { (angle / angle.sin()).powi(2 * shells.window) };
                AxisMode { square: (n * dimension.step).powi(2), weight: count * sharpening, count }
            };
            along[dimension.axis] = region.range(dimension.axis).map(mode).collect();
        }
        Self { along, start: region.start, binning }
    }

    /// Adds a row's powers to their bins, and tells `also` the place, the bin and the count of each that has one.
    #[inline]
    fn add_row(
        &self,
        (at, dense): (&Dims, usize),
        powers: impl Iterator<Item = f64>,
        sums: &mut [f64],
        mut also: impl FnMut(usize, usize, f64),
    ) {
        let rows = sums.as_chunks_mut::<SUMS_PER_ROW>().0;
        let modes = |axis: usize| self.along[axis].get(at[axis] - self.start[axis]..).unwrap_or_default();
        let others = (0..at.len()).filter(|&axis| axis != dense).filter_map(|axis| modes(axis).first().copied());
        let (across, along, mut bin) = (others.fold(NOTHING, AxisMode::and), modes(dense), 0);
        for (place, power) in powers.enumerate() {
            let mode = across.and(*along.get(place).unwrap_or(&NOTHING));
            let k = mode.square.sqrt();
            bin = self.binning.of(k, bin);
            if let Some(row) = rows.get_mut(bin) {
                *row = [row[0] + mode.count * k, row[1] + mode.weight * power, row[2] + mode.count];
                also(place, bin, mode.count);
            }
        }
    }

    /// Adds the `power` of each value of a block.
    pub(super) fn add<T: Real>(&self, block: &Block<'_, T>, power: impl Fn([T; 2]) -> f64, sums: &mut [f64]) {
        let dense = block.view().dense_axis();
        block.for_each_row(|at, row| {
            self.add_row((at, dense), row.as_chunks().0.iter().map(|&value| power(value)), sums, |_, _, _| ());
        });
    }

    /// Adds the cross power of two blocks, and behind the rows' sums each field's own power.
    fn add_cross<T: Real>(&self, block: &mut Block<'_, T>, other: &Block<'_, T>, sums: &mut [f64]) {
        let (dense, (sums, own)) = (block.view().dense_axis(), sums.split_at_mut(SUMS_PER_ROW * self.binning.count()));
        for_each_pair(block, other, |at, row, others| {
            let products = row.iter().zip(others).map(|(&a, &b)| product(a, b));
            self.add_row((at, dense), products, sums, |place, bin, count| {
                own[2 * bin] += count * square(row[place]);
                own[2 * bin + 1] += count * square(others[place]);
            });
        });
    }
}

impl Shells {
    /// An axis with more modes has no table of them.
    const LONGEST_TABLE: usize = 1 << 17;

    fn has_table(&self) -> bool {
        self.dimensions.iter().all(|dimension| dimension.frequencies.stored <= Self::LONGEST_TABLE)
    }

    pub fn table_bytes(&self) -> usize {
        let modes: usize = self.dimensions.iter().map(|dimension| dimension.frequencies.stored).sum();
        if self.has_table() { modes * size_of::<AxisMode>() } else { 0 }
    }

    /// What adds a block of δ, with the second field's for a cross spectrum, to the sums.
    pub fn summation<T: Real>(&self) -> impl Fn(&mut Block<'_, T>, Option<&Block<'_, T>>, &mut [f64]) + use<T> {
        let shells = self.clone();
        let table = self.has_table().then(|| ModeTable::new(self, &Region::whole(&self.stored), self.binning.clone()));
        move |block, other, sums| {
            let mut add = |modes: &ModeTable, block: &mut Block<'_, T>| match other {
                Some(other) => modes.add_cross(block, other, sums),
                None => modes.add(block, square, sums),
            };
            if let Some(table) = &table {
                return add(table, block);
            }
            for tile in Tiling::in_order(block.region(), &block.view().order, TILE_VALUES).tiles() {
                add(&ModeTable::new(&shells, &tile, shells.binning.clone()), &mut block.part(&tile));
            }
        }
    }
}
