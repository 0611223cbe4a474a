//! Moving an array from the boxes that the ranks hold to the boxes that they want.

use std::ops::Range;

use super::ranks::Caller;
use super::{Lent, Ranks};
use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::exchange::Reshaper;
use crate::geometry::{Dims, Domain, MAX_VALUES, Precision, Region, View, checked_shape};
use crate::memory::{Borrowed, Real, Strided};
use crate::plan;

/// A wanted box meets at most this many periodic images of the array.
const MOST_IMAGES: usize = 4096;

enum TypedReshaper {
    Single(Reshaper<f32>),
    Double(Reshaper<f64>),
}

/// A reshape that is ready to run, for a type that is known only at run time.
pub struct AnyReshape {
    comm: Comm,
    caller: Caller,
    reshaper: TypedReshaper,
    boxes: [View; 2],
    /// Where the held box starts in the wanted one, if it lies inside.
    interior: Option<Dims>,
    mark: u64,
}

/// The box moved by whole periods, so that it starts inside the array.
fn wrapped(shape: &Dims, wanted: &[Range<isize>]) -> Result<Region> {
    if wanted.len() != shape.len() {
        return Err(Error::invalid(format!("it has {} axes, and the array {}", wanted.len(), shape.len())));
    }
    let start =
        wanted.iter().zip(&**shape).map(|(range, &len)| range.start.rem_euclid(len as isize) as usize).collect();
    let region = Region { start, shape: wanted.iter().map(Range::len).collect() };
    let product = |factor: &dyn Fn(usize) -> usize| (0..shape.len()).map(factor).fold(1, usize::saturating_mul);
    let images = product(&|axis| region.shape[axis].div_ceil(shape[axis]));
    if images > MOST_IMAGES || product(&|axis| region.shape[axis].max(1)) > MAX_VALUES {
        return Err(Error::invalid(format!("it covers the array more than the limit of {MOST_IMAGES} times")));
    }
    Ok(region)
}

impl AnyReshape {
    /// From `held` boxes, which tile the array, to `wanted` ones, which may overlap and wrap. Collective.
    pub fn new(
        ranks: &Ranks,
        shape: &[usize],
        values: (Domain, Precision),
        held: &[Range<usize>],
        wanted: &[Range<isize>],
    ) -> Result<Self> {
        let (comm, caller, mark) = (&ranks.by_node, ranks.caller(), fingerprint(&(shape, values)));
        let shape = comm.agree("reshape", mark, checked_shape(shape))?;
        let all_held = ranks.tiling("box", &shape, held)?.all;
        let mine =
            wrapped(&shape, wanted).map_err(|error| error.about(format_args!("rank {}'s wanted box", caller.rank)));
        let all_wanted = ranks.gathered(&comm.together(mine)?).0;
        let plan = plan::Reshape::new(
            &shape,
            values,
            &|rank| all_held[rank],
            &|rank| all_wanted[rank],
            comm.rank(),
            &ranks.machine,
        );
        let reshaper = comm.together(match values.1 {
            Precision::Single => Reshaper::new(comm, &ranks.pool, plan).map(TypedReshaper::Single),
            Precision::Double => Reshaper::new(comm, &ranks.pool, plan).map(TypedReshaper::Double),
        })?;
        let offset = |(held, wanted): (&Range<usize>, &Range<isize>)| {
            (wanted.start <= held.start as isize && held.end as isize <= wanted.end)
                .then(|| wanted.start.abs_diff(held.start as isize))
        };
        let boxes = [all_held[comm.rank()], all_wanted[comm.rank()]].map(|region| View::packed(&region, values.0));
        let mark = fingerprint(&(mark, all_held, all_wanted));
        Ok(Self {
            comm: comm.clone(),
            caller,
            reshaper,
            boxes,
            interior: held.iter().zip(wanted).map(offset).collect(),
            mark,
        })
    }

    /// The held box and the wanted one, as if packed.
    pub fn boxes(&self) -> &[View; 2] {
        &self.boxes
    }

    /// The held box's part of an array of the wanted one.
    pub fn interior(&self, whole: &Lent) -> Result<Lent> {
        let held = self.boxes[0].region;
        let inside = if held.is_empty() { Some(Dims::filled(held.ndim(), 0)) } else { self.interior };
        let outside = || Error::invalid(format!("rank {}'s held box does not lie in its wanted one", self.caller.rank));
        Ok(whole.part(&inside.ok_or_else(outside)?, &held.shape))
    }

    /// Collective.
    ///
    /// # Safety
    /// The arrays are of this type, and nothing else uses them. They are apart, or the first is the second's interior.
    pub unsafe fn run(&mut self, arrays: Result<[Lent; 2]>) -> Result<()> {
        let precision =
            if matches!(self.reshaper, TypedReshaper::Single(_)) { Precision::Single } else { Precision::Double };
        let checked =
            arrays.and_then(|arrays| Lent::check(&arrays, &self.boxes, precision, self.caller).map(|()| arrays));
        let arrays = self.comm.agree("reshape", self.mark, checked)?;
        let memory = arrays.each_ref().map(Lent::memory);
        /// # Safety
        /// As above.
        unsafe fn copy<T: Real>(reshaper: &mut Reshaper<T>, memory: [Borrowed<'_>; 2], boxes: &[View; 2]) {
            let [held, wanted] = [0, 1].map(|end| Strided::new(memory[end], boxes[end].region, boxes[end].domain));
            // SAFETY: the caller's promise, and the shapes have been checked.
            unsafe { reshaper.copy(&held, &wanted) }
        }
        // SAFETY: the caller's promise.
        unsafe {
            match &mut self.reshaper {
                TypedReshaper::Single(reshaper) => copy(reshaper, memory, &self.boxes),
                TypedReshaper::Double(reshaper) => copy(reshaper, memory, &self.boxes),
            }
        }
        Ok(())
    }
}
