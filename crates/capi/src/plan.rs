//! Making a plan, and what it tells of itself.

use std::ffi::{CString, c_char, c_int};

use vastfft_core::comm::Comm;
use vastfft_core::comm::guest::RawComm;
use vastfft_core::error::Result;
use vastfft_core::geometry::View;
use vastfft_core::library::{CheckedPlan, Ranks, Spec};

use crate::arguments::{GlobalArray, non_null, vastfft_box, vastfft_dtype};
use crate::handle::{create, destroy, live};
use crate::options::vastfft_options;
use crate::status::{answer, vastfft_status};

/// A transform that is ready to run, any number of times and on any arrays. One thread uses it at a time.
pub struct vastfft_plan {
    pub(crate) checked: CheckedPlan,
    /// This rank's of the signal and of the spectrum, as if packed. They are known after MPI has ended too.
    boxes: [View; 2],
    steps: CString,
}

/// Where this rank's time in a transform went.
#[repr(C)]
pub struct vastfft_seconds {
    /// Transforming lines.
    pub compute: f64,
    /// Packing, posting and unpacking messages, and copying between arrays.
    pub exchange: f64,
    /// Waiting for messages.
    pub wait: f64,
}

pub(crate) struct PlanInputs {
    array: GlobalArray,
    spec: Spec,
    threads: Option<usize>,
}

impl PlanInputs {
    pub fn new(array: GlobalArray, boxes: [Option<&vastfft_box>; 2], options: &vastfft_options) -> Result<Self> {
        let (mut spec, ndim) = (options.spec(&array)?, array.shape.len());
        if let Some(signal) = boxes[0] {
            spec = spec.signal_box(&signal.ranges("box", ndim, array.notation)?);
        }
        if let Some(spectrum) = boxes[1] {
            spec = spec.spectrum_box(&spectrum.ranges("spectrum box", ndim, array.notation)?);
        }
        Ok(Self { array, spec, threads: options.threads()? })
    }

    /// Collective.
    pub fn make(comm: Comm, Self { array, spec, threads }: Self) -> Result<vastfft_plan> {
        let ranks = Ranks { notation: array.notation, ..Ranks::new(comm, threads)? };
        let checked = CheckedPlan::new(&ranks, &spec, array.values.0, array.values.1)?;
        let (boxes, steps) = (
            [false, true].map(|of_spectrum| checked.packed(of_spectrum)),
            CString::new(&*checked.steps).unwrap_or_default(),
        );
        Ok(vastfft_plan { checked, boxes, steps })
    }
}

impl vastfft_plan {
    pub(crate) fn packed(&self, of_spectrum: bool) -> &View {
        &self.boxes[usize::from(of_spectrum)]
    }

    pub(crate) fn ndim(&self) -> usize {
        self.checked.layout(false).shape().len()
    }

    /// # Safety
    /// There is room for this rank's part of the axis.
    pub(crate) unsafe fn write_wavenumbers(&self, axis: isize, spacing: f64, place: *mut f64) -> Result<()> {
        for (index, wavenumber) in self.checked.wavenumbers(axis, spacing)?.local().into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { non_null("place for the wavenumbers", place)?.add(index).write(wavenumber) };
        }
        Ok(())
    }
}

/// Plans the transform of an array with ndim axes, whose signal has this shape and type. Collective.
///
/// The ranks' boxes tile the signal and the spectrum in any way. A box that is NULL on all ranks is the planner's
/// choice, and options that are NULL are the defaults. The communicator is duplicated, and no pointer is kept.
/// On failure *plan is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_create(
    comm: RawComm,
    ndim: c_int,
    shape: *const i64,
    dtype: vastfft_dtype,
    signal_box: Option<&vastfft_box>,
    spectrum_box: Option<&vastfft_box>,
    options: *const vastfft_options,
    plan: *mut *mut vastfft_plan,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe {
        let inputs = GlobalArray::read(ndim, shape, dtype)
            .and_then(|array| PlanInputs::new(array, [signal_box, spectrum_box], &vastfft_options::read(options)?));
        create("vastfft_plan_create", Ok(comm), inputs, PlanInputs::make, plan)
    })
}

/// Frees a plan, unless it is NULL. Collective, but also allowed after MPI_Finalize.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_destroy(plan: *mut vastfft_plan) {
    // SAFETY: the caller's promise.
    answer(|| unsafe { destroy(plan) });
}

/// Gives this rank's boxes. Either may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_boxes(
    plan: Option<&vastfft_plan>,
    signal_box: *mut vastfft_box,
    spectrum_box: *mut vastfft_box,
) -> vastfft_status {
    answer(|| {
        let plan = live("plan", plan)?;
        for (place, is_spectrum) in [(signal_box, false), (spectrum_box, true)] {
            if !place.is_null() {
                // SAFETY: the caller's promise.
                unsafe { place.write(vastfft_box::of(&plan.packed(is_spectrum).region)) };
            }
        }
        Ok(())
    })
}

/// Gives the shape of the whole spectrum: a length for each axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_spectrum_shape(plan: Option<&vastfft_plan>, shape: *mut i64) -> vastfft_status {
    answer(|| {
        let (checked, place) = (&live("plan", plan)?.checked, non_null("place for the shape", shape)?);
        for (axis, &len) in checked.layout(true).shape().iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { place.add(axis).write(len as i64) };
        }
        Ok(())
    })
}

/// Gives 2 pi times the frequencies along a transformed axis, for samples that lie spacing apart: one for each index
/// of this rank's spectrum box.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_wavenumbers(
    plan: Option<&vastfft_plan>,
    axis: c_int,
    spacing: f64,
    wavenumbers: *mut f64,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe { live("plan", plan)?.write_wavenumbers(axis as isize, spacing, wavenumbers) })
}

/// Gives the parts of this rank's time in the last transform.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_plan_seconds(
    plan: Option<&vastfft_plan>,
    seconds: *mut vastfft_seconds,
) -> vastfft_status {
    answer(|| {
        let (timing, place) = (live("plan", plan)?.checked.timing, non_null("place for the seconds", seconds)?);
        // SAFETY: the caller's promise.
        unsafe {
            place.write(vastfft_seconds { compute: timing.compute, exchange: timing.exchange, wait: timing.wait })
        };
        Ok(())
    })
}

/// The plan's steps, for people to read, or "" for NULL. The text lives as long as the plan.
#[unsafe(no_mangle)]
pub extern "C" fn vastfft_plan_steps(plan: Option<&vastfft_plan>) -> *const c_char {
    plan.map_or(c"", |plan| &plan.steps).as_ptr()
}
