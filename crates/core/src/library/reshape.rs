//! Moving an array from the boxes that the ranks hold to the boxes that they want.

use std::ops::Range;

use super::ranks::Caller;
use super::{Lent, Ranks};
use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::exchange::Reshaper;
use crate::geometry::{Dims, Domain, MAX_VALUES, Precision, Region, View, checked_shape};
use crate::memory::{Buffer, Real, Stores};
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
    /// A copy of an input that overlaps the output.
    kept: Buffer<u8>,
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
            kept: Buffer::zeroed(0)?,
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

    pub fn precision(&self) -> Precision {
        match self.reshaper {
            TypedReshaper::Single(_) => Precision::Single,
            TypedReshaper::Double(_) => Precision::Double,
        }
    }

    /// Collective. An input that may overlap the output, and is not its interior, is copied first.
    ///
    /// # Safety
    /// The arrays are live, the output may be written, and nothing else uses them.
    pub unsafe fn run(&mut self, arrays: Result<[Lent; 2]>) -> Result<()> {
        let ready = arrays.and_then(|arrays| {
            Lent::check(&arrays, &self.boxes, self.precision(), self.caller)?;
            // SAFETY: the caller's promise, and the arrays have been checked.
            unsafe {
                match self.precision() {
                    Precision::Single => self.parted::<f32>(arrays),
                    Precision::Double => self.parted::<f64>(arrays),
                }
            }
        });
        let [held, wanted] = self.comm.agree("reshape", self.mark, ready)?;
        let [from, to] = &self.boxes;
        // SAFETY: as above, and now they are apart, or the first is the second's interior.
        unsafe {
            match &mut self.reshaper {
                TypedReshaper::Single(reshaper) => reshaper.copy(&held.strided(from), &wanted.strided(to)),
                TypedReshaper::Double(reshaper) => reshaper.copy(&held.strided(from), &wanted.strided(to)),
            }
        }
        Ok(())
    }

    /// The arrays, with a copy in place of an input that the output might overwrite too early.
    ///
    /// # Safety
    /// As [`run`](Self::run), and they hold their boxes in this precision.
    unsafe fn parted<T: Real>(&mut self, [held, wanted]: [Lent; 2]) -> Result<[Lent; 2]> {
        let [from, to] = self.boxes;
        let input = held.strided::<T>(&from);
        let is_interior = self.interior.is_some() && input.is(&self.interior(&wanted)?.strided(&from));
        if is_interior || !input.may_overlap(&wanted.strided(&to)) {
            return Ok([held, wanted]);
        }
        self.kept.make_room(from.span() * size_of::<T>())?;
        let copy = Lent::of_view(self.kept.as_mut_ptr(), &from, T::PRECISION);
        // SAFETY: the caller's promise, and the copy is our own.
        unsafe { copy.strided(&from).copy_from(&input, Stores::Cached) };
        Ok([copy, wanted])
    }
}
