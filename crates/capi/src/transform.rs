//! Running a plan on the caller's arrays.

use std::ffi::c_void;
use std::ptr::null;

use vastfft_core::comm::guest;
use vastfft_core::error::Result;
use vastfft_core::exec::Factors;
use vastfft_core::library::Lent;
use vastfft_core::plan::Direction;

use crate::arguments::lent;
use crate::handle::live;
use crate::plan::vastfft_plan;
use crate::status::{answer, vastfft_status};

impl vastfft_plan {
    /// Collective.
    ///
    /// # Safety
    /// The arrays are live, the output may be written, and nothing else uses them.
    pub(crate) unsafe fn run(&mut self, direction: Direction, arrays: Result<[Lent; 2]>) -> Result<()> {
        guest::check_usable()?;
        // SAFETY: the caller's promise.
        unsafe { self.checked.run_lent(direction, arrays, &Factors::NONE) }
    }
}

/// # Safety
/// Each array holds its box, with its strides.
unsafe fn transform(
    plan: Option<&mut vastfft_plan>,
    direction: Direction,
    (input, input_strides): (*const c_void, *const i64),
    (output, output_strides): (*mut c_void, *const i64),
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe {
        let plan = live("plan", plan)?;
        let precision = plan.checked.schedule().precision();
        let input = lent(input, input_strides, plan.packed(direction.takes_spectrum()), precision);
        let output = lent(output, output_strides, plan.packed(direction.gives_spectrum()), precision);
        plan.run(direction, input.and_then(|input| Ok([input, output?])))
    })
}

/// Writes the spectrum of a signal. Collective.
///
/// Each array holds this rank's box, packed in C order; that of an empty box may be NULL. The input stays as it is,
/// but for where the output overlaps it: the two may be the same memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_forward(
    plan: Option<&mut vastfft_plan>,
    signal: *const c_void,
    spectrum: *mut c_void,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Forward, (signal, null()), (spectrum, null())) }
}

/// Writes the signal of a spectrum, likewise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_inverse(
    plan: Option<&mut vastfft_plan>,
    spectrum: *const c_void,
    signal: *mut c_void,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Inverse, (spectrum, null()), (signal, null())) }
}

/// Applies the adjoint of vastfft_forward, likewise. The inner product is Re sum conj(a) b over the stored values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_adjoint(
    plan: Option<&mut vastfft_plan>,
    spectrum: *const c_void,
    signal: *mut c_void,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Adjoint, (spectrum, null()), (signal, null())) }
}

/// As vastfft_forward, for arrays with any strides. Each pointer is to the first value of its box.
///
/// There is a stride for each axis. It counts that array's values, real or complex, and may be negative. Strides that
/// are NULL mean a packed array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_forward_strided(
    plan: Option<&mut vastfft_plan>,
    signal: *const c_void,
    signal_strides: *const i64,
    spectrum: *mut c_void,
    spectrum_strides: *const i64,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Forward, (signal, signal_strides), (spectrum, spectrum_strides)) }
}

/// As vastfft_inverse, with strides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_inverse_strided(
    plan: Option<&mut vastfft_plan>,
    spectrum: *const c_void,
    spectrum_strides: *const i64,
    signal: *mut c_void,
    signal_strides: *const i64,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Inverse, (spectrum, spectrum_strides), (signal, signal_strides)) }
}

/// As vastfft_adjoint, with strides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_adjoint_strided(
    plan: Option<&mut vastfft_plan>,
    spectrum: *const c_void,
    spectrum_strides: *const i64,
    signal: *mut c_void,
    signal_strides: *const i64,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { transform(plan, Direction::Adjoint, (spectrum, spectrum_strides), (signal, signal_strides)) }
}
