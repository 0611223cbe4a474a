//! The functions that take a plan. Most are the serial library's, to which any plan but ours is handed on.

use std::ffi::{c_char, c_void};

use vastfft_core::error::Error;

use crate::handle::{PlanHandle, or_abort};
use crate::serial::call_fftw;

/// The result of FFTW's function of the same name, for a plan that is not ours.
macro_rules! hand_on {
    ($($call:tt)*) => {
        call_fftw!(PRECISION, NAME, $($call)*).unwrap_or_else(|| {
            let message = format!("`{NAME}` was given no MPI plan, and FFTW's own `{NAME}` is not loaded");
            or_abort(Err(Error::invalid(message)))
        })
    };
}

/// The functions that execute a plan on new arrays.
macro_rules! export_executors {
    ($($name:ident),*) => {
        export! {$(
            fn $name(plan: *mut c_void, input: *mut u8, output: *mut u8) {
                match PlanHandle::to_execute(plan) {
                    Some(ours) => ours.execute([input, output]),
                    None => hand_on!((plan => *mut c_void, input => *mut u8, output => *mut u8)),
                }
            }
        )*}
    };
}

export_executors!(mpi_execute_dft, mpi_execute_dft_r2c, mpi_execute_dft_c2r, mpi_execute_r2r);
export_executors!(execute_dft, execute_dft_r2c, execute_dft_c2r, execute_r2r);

/// The two that programs also reach through the older Fortran interface, which passes a plan by its address.
macro_rules! export_with_old_fortran {
    ($(fn $name:ident($plan:ident: $type:ty) $body:block)*) => {$(
        export! { fn $name($plan: $type) $body }
        export!(@as "dfftw_", Double, "_", $name ($plan: &$type) () { let $plan = *$plan; $body });
        export!(@as "sfftw_", Single, "_", $name ($plan: &$type) () { let $plan = *$plan; $body });
    )*};
}

export_with_old_fortran! {
    fn execute(plan: *mut c_void) {
        match PlanHandle::to_execute(plan) {
            Some(ours) => ours.execute(ours.starts),
            None => hand_on!((plan => *mut c_void)),
        }
    }

    fn destroy_plan(plan: *mut c_void) {
        if PlanHandle::of(plan).is_some() {
            PlanHandle::release(plan);
        } else if !plan.is_null() {
            hand_on!((plan => *mut c_void));
        }
    }
}

export! {
    fn copy_plan(plan: *mut c_void) -> *mut c_void {
        if PlanHandle::of(plan).is_none() {
            return hand_on!((plan => *mut c_void) -> *mut c_void);
        }
        PlanHandle::retain(plan);
        plan
    }

    fn flops(plan: *mut c_void, additions: *mut f64, products: *mut f64, fused: *mut f64) {
        match PlanHandle::of(plan) {
            // A butterfly has six additions and four products.
            Some(ours) => (*additions, *products, *fused) = (0.6 * ours.operations, 0.4 * ours.operations, 0.0),
            None => hand_on!((plan => *mut c_void, additions => *mut f64, products => *mut f64, fused => *mut f64)),
        }
    }

    fn cost(plan: *mut c_void) -> f64 {
        PlanHandle::of(plan).map_or_else(|| hand_on!((plan => *mut c_void) -> f64), |ours| ours.operations)
    }

    fn estimate_cost(plan: *mut c_void) -> f64 {
        PlanHandle::of(plan).map_or_else(|| hand_on!((plan => *mut c_void) -> f64), |ours| ours.operations)
    }

    fn print_plan(plan: *mut c_void) {
        match PlanHandle::of(plan) {
            Some(ours) => _ = libc::printf(c"%s".as_ptr(), ours.description.as_ptr()),
            None => hand_on!((plan => *mut c_void)),
        }
    }

    fn fprint_plan(plan: *mut c_void, file: *mut libc::FILE) {
        match PlanHandle::of(plan) {
            Some(ours) => _ = libc::fputs(ours.description.as_ptr(), file),
            None => hand_on!((plan => *mut c_void, file => *mut libc::FILE)),
        }
    }

    fn sprint_plan(plan: *mut c_void) -> *mut c_char {
        match PlanHandle::of(plan) {
            Some(ours) => libc::strdup(ours.description.as_ptr()),
            None => hand_on!((plan => *mut c_void) -> *mut c_char),
        }
    }
}
