//! Reading a stored spectrum in another order, or under another norm.

use super::{Source, Values};
use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::program::{Family, Norm};
use crate::store::{Order, Spectrum};

impl Source {
    /// From now on, reads an axis that is stored in one order as if it were in another.
    pub fn reorder(&mut self, axis: usize, stored: Order, wanted: Order) {
        if stored != wanted {
            self.places.resize(self.shape.len(), Order::default());
            self.places[axis] = stored.places_of(wanted, self.shape[axis]);
        }
    }

    pub fn is_reordered(&self, axis: usize) -> bool {
        self.places.get(axis).is_some_and(|&order| order != Order::default())
    }

    /// From now on, reads the spectrum along an axis as the one that is wanted, where that is exact.
    pub fn convert_spectrum(&mut self, axis: usize, stored: Spectrum, wanted: Spectrum) -> Result<()> {
        let is_same = (stored.family, stored.length) == (wanted.family, wanted.length);
        if !is_same && stored.norm.is_some() {
            return Err(Error::invalid(format!("axis {axis} holds {stored}, where {wanted} is needed"))
                .with_help("make both spectra by the same transform"));
        }
        self.reorder(axis, stored.order, wanted.order);
        let Some((from, to)) = stored.norm.zip(wanted.norm).filter(|(from, to)| from != to) else { return Ok(()) };
        // An orthonormal DCT weights its ends, and the intensity of a spectrum does not scale as the spectrum does.
        let is_one_factor = match stored.family {
            Family::Complex | Family::Real => self.dtype.domain() == Domain::Complex,
            _ => from != Norm::Ortho && to != Norm::Ortho,
        };
        let factor = stored.scale(to) / stored.scale(from);
        match &mut self.values {
            Values::Stored(arrays) if is_one_factor => {
                arrays.iter_mut().for_each(|array| array.decoding.rescale(factor, 0.0))
            }
            Values::Stack(stack) if is_one_factor => stack.factor *= factor,
            _ => {
                let norms = format!("norm {from:?}, where {to:?} is needed").to_lowercase();
                return Err(Error::invalid(format!("it was made with the {norms}, and no factor converts it"))
                    .with_help("make it again with that norm"));
            }
        }
        Ok(())
    }

    /// From now on, reads an axis of Fourier modes from the lowest to the highest, however the file orders them.
    pub fn centre_modes(&mut self, axis: usize) -> Result<()> {
        let (len, known) = (self.shape[axis], self.metadata.axis(axis));
        let (centred, highest) = (Order::centred(len), (len - 1) / 2);
        let descends = known.grid.as_ref().is_some_and(|grid| (grid.start, grid.step) == (highest as f64, -1.0));
        let stored = match self.metadata.spectrum(axis).map_err(|error| error.about(&self.name))? {
            Some(Spectrum { family: Family::Complex, order, .. }) => order,
            None if descends && known.name.is_none() => Order { first: highest, is_reversed: true },
            None => return self.metadata.require_samples(axis, "nufft2").map_err(|error| error.about(&self.name)),
            Some(other) => {
                return Err(Error::invalid(format!("{}: axis {axis} holds {other}, not all Fourier modes", self.name))
                    .with_help("make the spectrum with fft"));
            }
        };
        self.reorder(axis, stored, centred);
        Ok(())
    }
}
