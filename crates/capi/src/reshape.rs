//! From any boxes to any boxes.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null;

use vastfft_core::comm::Comm;
use vastfft_core::comm::guest::{self, RawComm};
use vastfft_core::error::{Error, Result};
use vastfft_core::library::{AnyReshape, Lent, Ranks};

use crate::arguments::{GlobalArray, lent, vastfft_box, vastfft_dtype};
use crate::handle::{create, destroy, live};
use crate::options::vastfft_options;
use crate::status::{answer, vastfft_status};

/// A move of an array between two sets of boxes, ready to run. One thread uses it at a time.
pub struct vastfft_reshape {
    untyped: AnyReshape,
}

pub(crate) struct ReshapeInputs {
    array: GlobalArray,
    held: Vec<Range<usize>>,
    wanted: Vec<Range<isize>>,
    threads: Option<usize>,
}

impl ReshapeInputs {
    pub fn new(array: GlobalArray, boxes: [Option<&vastfft_box>; 2], options: &vastfft_options) -> Result<Self> {
        let [Some(held), Some(wanted)] = boxes else { return Err(Error::invalid("a reshape needs both boxes")) };
        let ndim = array.shape.len();
        let (held, wanted) = (held.ranges("box", ndim, array.notation)?, wanted.signed_ranges(ndim));
        Ok(Self { array, held, wanted, threads: options.threads()? })
    }

    /// Collective.
    pub fn make(comm: Comm, Self { array, held, wanted, threads }: Self) -> Result<vastfft_reshape> {
        let ranks = Ranks { notation: array.notation, ..Ranks::new(comm, threads)? };
        Ok(vastfft_reshape { untyped: AnyReshape::new(&ranks, &array.shape, array.values, &held, &wanted)? })
    }
}

impl vastfft_reshape {
    /// Collective.
    ///
    /// # Safety
    /// The arrays are live, the output may be written, and nothing else uses them.
    pub(crate) unsafe fn run(&mut self, arrays: Result<[Lent; 2]>) -> Result<()> {
        guest::check_usable()?;
        // SAFETY: the caller's promise.
        unsafe { self.untyped.run(arrays) }
    }

    /// # Safety
    /// As [`run`](Self::run).
    pub(crate) unsafe fn fill_halos(&mut self, array: Result<Lent>) -> Result<()> {
        let arrays = array.and_then(|whole| Ok([self.untyped.interior(&whole)?, whole]));
        // SAFETY: the caller's promise.
        unsafe { self.run(arrays) }
    }
}

/// Plans to move an array from the ranks' in_box, which tile it, to their out_box. Collective.
///
/// The out boxes may overlap, and may reach below 0 or past the end, where they wrap. Of the options, which may be
/// NULL, a reshape takes the threads. On failure *reshape is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_reshape_create(
    comm: RawComm,
    ndim: c_int,
    shape: *const i64,
    dtype: vastfft_dtype,
    in_box: Option<&vastfft_box>,
    out_box: Option<&vastfft_box>,
    options: *const vastfft_options,
    reshape: *mut *mut vastfft_reshape,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe {
        let inputs = GlobalArray::read(ndim, shape, dtype)
            .and_then(|array| ReshapeInputs::new(array, [in_box, out_box], &vastfft_options::read(options)?));
        create("vastfft_reshape_create", Ok(comm), inputs, ReshapeInputs::make, reshape)
    })
}

/// Frees a reshape, unless it is NULL. Collective, but also allowed after MPI_Finalize.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_reshape_destroy(reshape: *mut vastfft_reshape) {
    // SAFETY: the caller's promise.
    answer(|| unsafe { destroy(reshape) });
}

/// Fills the output from the ranks' inputs. The arrays are as for vastfft_forward. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_reshape_run(
    reshape: Option<&mut vastfft_reshape>,
    input: *const c_void,
    output: *mut c_void,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    unsafe { vastfft_reshape_run_strided(reshape, input, null(), output, null()) }
}

/// The same, with strides as for vastfft_forward_strided.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_reshape_run_strided(
    reshape: Option<&mut vastfft_reshape>,
    input: *const c_void,
    input_strides: *const i64,
    output: *mut c_void,
    output_strides: *const i64,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe {
        let reshape = live("reshape", reshape)?;
        let ([held, wanted], precision) = (reshape.untyped.boxes(), reshape.untyped.precision());
        let (input, output) =
            (lent(input, input_strides, held, precision), lent(output, output_strides, wanted, precision));
        reshape.run(input.and_then(|input| Ok([input, output?])))
    })
}

/// The same within one packed array of out_box, in which in_box lies: it fills periodic halos. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vastfft_fill_halos(
    reshape: Option<&mut vastfft_reshape>,
    array: *mut c_void,
) -> vastfft_status {
    // SAFETY: the caller's promise.
    answer(|| unsafe {
        let reshape = live("reshape", reshape)?;
        let array = lent(array, null(), &reshape.untyped.boxes()[1], reshape.untyped.precision());
        reshape.fill_halos(array)
    })
}
