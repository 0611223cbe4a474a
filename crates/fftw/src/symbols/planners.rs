//! The functions that make plans. Planning is the same under all of FFTW's flags for rigour and wisdom.

use std::ffi::{c_int, c_uint, c_void};

use vastfft_core::geometry::Precision;

use super::{CommHandle, list};
use crate::handle::PlanHandle;
use crate::problem::CallKind::{self, Complex, ComplexToReal, RealToComplex, RealToReal, Transpose};
use crate::problem::PlanCall;

type Array = *mut u8;
type Plan = *mut c_void;

/// One transform, with the default blocks.
fn basic<'a>(precision: Precision, kind: CallKind<'a>, shape: &'a [isize], flags: c_uint) -> PlanCall<'a> {
    PlanCall { kind, precision, shape, howmany: 1, blocks: [0, 0], flags }
}

/// # Safety
/// As [`PlanHandle::create`].
unsafe fn plan(call: PlanCall<'_>, arrays: [Array; 2], communicator: impl CommHandle) -> Plan {
    // SAFETY: the caller's promise.
    unsafe { PlanHandle::create(&call, arrays, communicator.raw()) }
}

export_with_fortran! {
    fn mpi_plan_many_dft(
        axes: c_int, n: *const isize, howmany: isize, block_in: isize, block_out: isize,
        input: Array, output: Array, comm: Communicator, sign: c_int, flags: c_uint
    ) -> Plan {
        let call = basic(PRECISION, Complex(sign), list(n, axes), flags);
        plan(PlanCall { howmany, blocks: [block_in, block_out], ..call }, [input, output], comm)
    }

    fn mpi_plan_dft(
        axes: c_int, n: *const isize, input: Array, output: Array, comm: Communicator, sign: c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, Complex(sign), list(n, axes), flags), [input, output], comm)
    }

    fn mpi_plan_dft_1d(n0: isize, input: Array, output: Array, comm: Communicator, sign: c_int, flags: c_uint) -> Plan {
        plan(basic(PRECISION, Complex(sign), &[n0], flags), [input, output], comm)
    }

    fn mpi_plan_dft_2d(
        n0: isize, n1: isize, input: Array, output: Array, comm: Communicator, sign: c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, Complex(sign), &[n0, n1], flags), [input, output], comm)
    }

    fn mpi_plan_dft_3d(
        n0: isize, n1: isize, n2: isize, input: Array, output: Array, comm: Communicator, sign: c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, Complex(sign), &[n0, n1, n2], flags), [input, output], comm)
    }

    fn mpi_plan_many_dft_r2c(
        axes: c_int, n: *const isize, howmany: isize, block_in: isize, block_out: isize,
        input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        let call = basic(PRECISION, RealToComplex, list(n, axes), flags);
        plan(PlanCall { howmany, blocks: [block_in, block_out], ..call }, [input, output], comm)
    }

    fn mpi_plan_dft_r2c(
        axes: c_int, n: *const isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToComplex, list(n, axes), flags), [input, output], comm)
    }

    fn mpi_plan_dft_r2c_2d(
        n0: isize, n1: isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToComplex, &[n0, n1], flags), [input, output], comm)
    }

    fn mpi_plan_dft_r2c_3d(
        n0: isize, n1: isize, n2: isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToComplex, &[n0, n1, n2], flags), [input, output], comm)
    }

    fn mpi_plan_many_dft_c2r(
        axes: c_int, n: *const isize, howmany: isize, block_in: isize, block_out: isize,
        input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        let call = basic(PRECISION, ComplexToReal, list(n, axes), flags);
        plan(PlanCall { howmany, blocks: [block_in, block_out], ..call }, [input, output], comm)
    }

    fn mpi_plan_dft_c2r(
        axes: c_int, n: *const isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, ComplexToReal, list(n, axes), flags), [input, output], comm)
    }

    fn mpi_plan_dft_c2r_2d(
        n0: isize, n1: isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, ComplexToReal, &[n0, n1], flags), [input, output], comm)
    }

    fn mpi_plan_dft_c2r_3d(
        n0: isize, n1: isize, n2: isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, ComplexToReal, &[n0, n1, n2], flags), [input, output], comm)
    }

    fn mpi_plan_many_r2r(
        axes: c_int, n: *const isize, howmany: isize, block_in: isize, block_out: isize,
        input: Array, output: Array, comm: Communicator, kinds: *const c_int, flags: c_uint
    ) -> Plan {
        let call = basic(PRECISION, RealToReal(list(kinds, axes)), list(n, axes), flags);
        plan(PlanCall { howmany, blocks: [block_in, block_out], ..call }, [input, output], comm)
    }

    fn mpi_plan_r2r(
        axes: c_int, n: *const isize,
        input: Array, output: Array, comm: Communicator, kinds: *const c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToReal(list(kinds, axes)), list(n, axes), flags), [input, output], comm)
    }

    fn mpi_plan_r2r_2d(
        n0: isize, n1: isize, input: Array, output: Array, comm: Communicator, kind0: c_int, kind1: c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToReal(&[kind0, kind1]), &[n0, n1], flags), [input, output], comm)
    }

    fn mpi_plan_r2r_3d(
        n0: isize, n1: isize, n2: isize,
        input: Array, output: Array, comm: Communicator, kind0: c_int, kind1: c_int, kind2: c_int, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, RealToReal(&[kind0, kind1, kind2]), &[n0, n1, n2], flags), [input, output], comm)
    }

    fn mpi_plan_many_transpose(
        n0: isize, n1: isize, howmany: isize, block_in: isize, block_out: isize,
        input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        let shape = [n0, n1];
        let call = basic(PRECISION, Transpose, &shape, flags);
        plan(PlanCall { howmany, blocks: [block_in, block_out], ..call }, [input, output], comm)
    }

    fn mpi_plan_transpose(
        n0: isize, n1: isize, input: Array, output: Array, comm: Communicator, flags: c_uint
    ) -> Plan {
        plan(basic(PRECISION, Transpose, &[n0, n1], flags), [input, output], comm)
    }
}
