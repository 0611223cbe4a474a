//! What `vastfft.fypp` calls besides the functions of C. They take lists and arrays as Fortran has them, and turn the
//! axes round, so that the first one, which is dense there, is our last.

use std::ffi::{CStr, c_int};

use vastfft_core::comm::guest;
use vastfft_core::error::{Error, Result};
use vastfft_core::geometry::{MAX_DIMS, Notation};
use vastfft_core::library::Lent;
use vastfft_core::plan::Direction;

use crate::arguments::{GlobalArray, checked_ndim, values, vastfft_box, vastfft_dtype};
use crate::handle::{create, live};
use crate::options::{vastfft_layout, vastfft_norm, vastfft_options};
use crate::plan::{PlanInputs, vastfft_plan};
use crate::reshape::{ReshapeInputs, vastfft_reshape};
use crate::status::{answer, vastfft_last_error, vastfft_status};

/// An optional list of integers, with as many of them as fit.
#[repr(C)]
pub struct FortranList {
    /// Negative if it is absent.
    len: i64,
    entries: [i64; MAX_DIMS],
}

impl FortranList {
    fn is_present(&self) -> bool {
        self.len >= 0
    }

    /// An entry for each axis, in our order. They are zero if the list is absent.
    fn by_axis(&self, name: &str, ndim: usize) -> Result<[i64; MAX_DIMS]> {
        if self.is_present() && self.len != ndim as i64 {
            return Err(Error::invalid(format!("{} {name} are given for {ndim} axes", self.len)));
        }
        let mut entries = self.entries;
        entries[..ndim].reverse();
        Ok(entries)
    }

    fn at_most(&self, name: &str, most: usize) -> Result<&[i64]> {
        let entries = self.entries[..most].get(..self.len.max(0) as usize);
        entries.ok_or_else(|| Error::invalid(format!("{name} has {} entries, and takes at most {most}", self.len)))
    }
}

/// The arguments of a plan, or of a reshape.
#[repr(C)]
pub struct FortranArguments {
    shape: FortranList,
    /// Of each box.
    lower: [FortranList; 2],
    upper: [FortranList; 2],
    kinds: FortranList,
    lengths: FortranList,
    modes: FortranList,
    whole: FortranList,
    grid: FortranList,
    comm: c_int,
    dtype: vastfft_dtype,
    norm: vastfft_norm,
    layout: vastfft_layout,
    shift: c_int,
    threads: c_int,
}

type FromInputs<V> = fn(GlobalArray, [Option<&vastfft_box>; 2], &vastfft_options) -> Result<V>;

impl FortranArguments {
    fn inputs<V>(&self, new: FromInputs<V>) -> Result<V> {
        let ndim = checked_ndim(self.shape.len)?;
        let array = GlobalArray::new(&self.shape.by_axis("lengths", ndim)?[..ndim], self.dtype, Notation::Fortran)?;
        let boxes = [self.bounds(0, ndim)?, self.bounds(1, ndim)?];
        new(array, boxes.each_ref().map(Option::as_ref), &self.options(ndim)?)
    }

    fn bounds(&self, end: usize, ndim: usize) -> Result<Option<vastfft_box>> {
        let start = self.lower[end].by_axis("lower bounds", ndim)?.map(|lower| lower.saturating_sub(1));
        let bounds = vastfft_box { start, end: self.upper[end].by_axis("upper bounds", ndim)? };
        Ok(self.lower[end].is_present().then_some(bounds))
    }

    fn options(&self, ndim: usize) -> Result<vastfft_options> {
        let &Self { norm, layout, shift, threads, .. } = self;
        let mut options = vastfft_options {
            kinds: self.kinds.by_axis("kinds", ndim)?.map(|kind| kind as c_int),
            lengths: self.lengths.by_axis("lengths", ndim)?,
            modes: self.modes.by_axis("numbers of modes", ndim)?,
            norm,
            layout,
            shift,
            threads,
            ..Default::default()
        };
        for &axis in self.whole.at_most("whole", ndim)? {
            options.whole[our_axis(axis, ndim)?] = 1;
        }
        for (ours, &parts) in options.grid.iter_mut().zip(self.grid.at_most("grid", 2)?.iter().rev()) {
            *ours = parts as c_int;
        }
        Ok(options)
    }
}

fn our_axis(axis: i64, ndim: usize) -> Result<usize> {
    if !(1..=ndim as i64).contains(&axis) {
        return Err(Error::invalid(format!("the axes are 1 to {ndim}, and not {axis}")));
    }
    Ok(ndim - axis as usize)
}

/// An array or a section of one.
#[repr(C)]
pub struct FortranArray {
    first: *mut u8,
    dtype: vastfft_dtype,
    ndim: c_int,
    shape: [i64; MAX_DIMS],
    /// In bytes.
    strides: [i64; MAX_DIMS],
}

impl FortranArray {
    fn lent(&self) -> Result<Lent> {
        let axes = (0..self.ndim as usize).rev();
        let shape: Vec<_> = axes.clone().map(|axis| self.shape[axis] as usize).collect();
        Ok(Lent::new(self.first, values(self.dtype)?, &shape, axes.map(|axis| self.strides[axis] as isize)))
    }

    fn pair(input: &Self, output: &Self) -> Result<[Lent; 2]> {
        Ok([input.lent()?, output.lent()?])
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_plan_create(
    given: &FortranArguments,
    plan: *mut *mut vastfft_plan,
) -> vastfft_status {
    // SAFETY: the module passes a communicator's handle, and a place for the plan.
    answer(|| unsafe {
        create(
            "vastfft_plan_create",
            guest::from_fortran(given.comm),
            given.inputs(PlanInputs::new),
            PlanInputs::make,
            plan,
        )
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_reshape_create(
    given: &FortranArguments,
    reshape: *mut *mut vastfft_reshape,
) -> vastfft_status {
    // SAFETY: as for a plan.
    answer(|| unsafe {
        create(
            "vastfft_reshape_create",
            guest::from_fortran(given.comm),
            given.inputs(ReshapeInputs::new),
            ReshapeInputs::make,
            reshape,
        )
    })
}

/// `direction` counts forward, inverse and adjoint from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_transform(
    plan: Option<&mut vastfft_plan>,
    direction: c_int,
    input: &FortranArray,
    output: &FortranArray,
) -> vastfft_status {
    answer(|| {
        let direction = [Direction::Forward, Direction::Inverse, Direction::Adjoint][direction as usize];
        // SAFETY: the module describes arrays that live through the call.
        unsafe { live("plan", plan)?.run(direction, FortranArray::pair(input, output)) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_reshape_run(
    reshape: Option<&mut vastfft_reshape>,
    input: &FortranArray,
    output: &FortranArray,
) -> vastfft_status {
    // SAFETY: as for a transform.
    answer(|| unsafe { live("reshape", reshape)?.run(FortranArray::pair(input, output)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_fill_halos(
    reshape: Option<&mut vastfft_reshape>,
    array: &FortranArray,
) -> vastfft_status {
    // SAFETY: as for a transform.
    answer(|| unsafe { live("reshape", reshape)?.fill_halos(array.lent()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fortran_wavenumbers(
    plan: Option<&vastfft_plan>,
    axis: c_int,
    spacing: f64,
    wavenumbers: *mut f64,
) -> vastfft_status {
    answer(|| {
        let plan = live("plan", plan)?;
        // SAFETY: the module has allocated this rank's part of the axis, if there is such an axis.
        unsafe { plan.write_wavenumbers(our_axis(axis.into(), plan.ndim())? as isize, spacing, wavenumbers) }
    })
}

/// Prints the last error and ends the job, for a caller who has not asked for the status.
#[unsafe(no_mangle)]
pub extern "C" fn vastfft_fortran_stop() -> ! {
    // SAFETY: the text ends in a NUL, and lives until this thread's next failure.
    guest::abort_job_with(&unsafe { CStr::from_ptr(vastfft_last_error()) }.to_string_lossy())
}
