//! What is known of a part of an array, or of a stack of arrays, from what is known of the whole or of one.

use super::metadata::{Axis, Grid, Listed, Metadata, label};
use super::selection::{Pick, Selection};
use super::spectrum::{Order, Record};
use crate::error::Result;
use crate::geometry::Dims;
use crate::program::Family;

impl Metadata {
    /// Follows a selection from an array of this shape.
    pub fn select(&mut self, selection: &Selection, shape: &Dims) -> Result<()> {
        let is_lost = |axis: usize| selection.target(axis).is_none() && shape[axis] > 1;
        let has_lost_spectrum = (0..shape.len()).any(|axis| is_lost(axis) && self.axis(axis).spectrum().is_some());
        let axis = |source: &Option<usize>| {
            let Some(number) = *source else { return Ok(Axis::default()) };
            let (axis, pick, len) = (self.axis(number).clone(), selection.picks[number], shape[number]);
            // A slice of a half spectrum lacks the mirror images of its entries.
            let lacks_mirror = has_lost_spectrum && axis.spectrum().is_some_and(|half| half.family == Family::Real);
            match axis.spectrum() {
                Some(_) if pick.count < len || lacks_mirror => Ok(axis.cut_spectrum(pick, number)),
                Some(_) if pick.step < 0 => Ok(axis.reversed_spectrum(len)),
                _ if pick == Pick::all(len) => Ok(axis),
                _ => axis.cut_samples(pick),
            }
        };
        self.axes = selection.sources.iter().map(axis).collect::<Result<_>>()?;

        let kept = |&axis: &usize| selection.target(axis).filter(|_| selection.picks[axis] == Pick::all(shape[axis]));
        let renumbered =
            |record: Record| Some(Record { axes: record.axes.iter().map(kept).collect::<Option<_>>()?, ..record });
        self.record = if has_lost_spectrum { None } else { self.record.take().and_then(renumbered) };
        Ok(())
    }

    /// Follows the stacking of such arrays along a new first axis.
    pub fn stack(&mut self) {
        self.axes.insert(0, Axis::default());
        self.record.iter_mut().flat_map(|record| &mut record.axes).for_each(|axis| *axis += 1);
    }
}

impl Grid {
    fn picked(self, pick: Pick) -> Self {
        Self { start: self.start + pick.start as f64 * self.step, step: self.step * pick.step as f64, ..self }
    }
}

impl Axis {
    fn cut_samples(mut self, pick: Pick) -> Result<Self> {
        self.grid = self.grid.map(|grid| grid.picked(pick));
        self.listed = self.listed.map(|listed| Listed { pick: listed.pick.then(&pick), ..listed });
        // What made the coordinates uneven may have been cut away.
        if let Some(listed @ Listed { are_uneven: true, .. }) = &mut self.listed {
            self.grid = listed.open()?.grid()?;
            listed.are_uneven = self.grid.is_none();
        }
        Ok(self)
    }

    fn reversed_spectrum(mut self, len: usize) -> Self {
        let order = &mut self.spectra.last_mut().expect("the axis holds a spectrum").order;
        *order = Order { first: order.index(len - 1, len), is_reversed: !order.is_reversed };
        self
    }

    /// No transform undoes it. Its frequencies stay as coordinates, unless they jump from the highest to the lowest.
    fn cut_spectrum(self, pick: Pick, number: usize) -> Self {
        let (spectrum, depth) = (self.spectrum().expect("the axis holds a spectrum"), self.spectra.len());
        let [first, last] = [0, pick.count - 1].map(|entry| spectrum.frequency(pick.at(entry)));
        let step = pick.step as f64 * if spectrum.order.is_reversed { -1.0 } else { 1.0 };
        let is_even = last - first == step * (pick.count - 1) as f64;
        let picked = |grid: Grid| Grid { start: first * grid.step, step: step * grid.step, ..grid };
        let grid = if is_even { self.grid_after(depth).map(picked) } else { None };
        Self { name: Some(label(self.name.as_deref(), true, number)), grid, is_altered: true, ..Self::default() }
    }
}
