//! The `local_size` family. None of it is collective.

use std::ffi::{c_int, c_uint};

use vastfft_core::comm::guest;
use vastfft_core::error::Error;

use super::{CommHandle, list};
use crate::handle::or_abort;
use crate::layout::{Slabs, slabs_of_line, slabs_of_unsigned_line};
use crate::problem::checked_lengths;

type Answer = *mut isize;
const UNASKED: [Answer; 2] = [std::ptr::null_mut(); 2];

/// Tells a rank's count and start in each of two layouts, and returns the values that the larger one needs.
///
/// # Safety
/// The communicator is live, and each answer is null or may be written.
unsafe fn answer(
    (shape, howmany): (&[isize], isize),
    communicator: impl CommHandle,
    answers: [[Answer; 2]; 2],
    layouts: impl FnOnce(&[usize], usize, usize) -> [Slabs; 2],
) -> isize {
    // SAFETY: the caller's promise.
    let (rank, ranks) = or_abort(unsafe { guest::rank_and_size(communicator.raw()) });
    // An array that no plan would take has no values anywhere.
    let (mut ranges, mut room) = ([0..0, 0..0], 1);
    if let Ok((shape, howmany)) = checked_lengths(shape, howmany) {
        let (layouts, values) = (layouts(&shape, howmany, ranks), howmany * shape.iter().product::<usize>());
        ranges = layouts.map(|slabs| slabs.range(rank));
        room = layouts.iter().fold(room, |room, slabs| room.max(values / slabs.len * slabs.range(rank).len()));
    }
    for (range, [count, start]) in ranges.into_iter().zip(answers) {
        for (answer, value) in [(count, range.len()), (start, if range.is_empty() { 0 } else { range.start })] {
            // SAFETY: the caller's promise.
            if let Some(answer) = unsafe { answer.as_mut() } {
                *answer = value as isize;
            }
        }
    }
    room as isize
}

/// The usual layout and the transposed one.
///
/// # Safety
/// As [`answer`].
unsafe fn slabs(
    shape: &[isize],
    howmany: isize,
    blocks: [isize; 2],
    comm: impl CommHandle,
    answers: [[Answer; 2]; 2],
) -> isize {
    let blocks = blocks.map(|block| block.max(0).unsigned_abs());
    let layouts = |shape: &[usize], howmany: usize, ranks: usize| match *shape {
        [len] => {
            [or_abort(slabs_of_unsigned_line(len, howmany, blocks[0], ranks).ok_or_else(|| {
                Error::invalid(format!("the layout of {len} values on {ranks} ranks depends on the transform's sign"))
                    .with_help("ask fftw_mpi_local_size_1d or fftw_mpi_local_size_many_1d for it")
            })); 2]
        }
        _ => [0, 1].map(|axis| Slabs::new(shape[axis], blocks[axis], ranks)),
    };
    // SAFETY: the caller's promise.
    unsafe { answer((shape, howmany), comm, answers, layouts) }
}

export_with_fortran! {
    fn mpi_local_size_many_transposed(
        axes: c_int, n: *const isize, howmany: isize, block0: isize, block1: isize, comm: Communicator,
        rows: Answer, first_row: Answer, columns: Answer, first_column: Answer
    ) -> isize {
        slabs(list(n, axes), howmany, [block0, block1], comm, [[rows, first_row], [columns, first_column]])
    }

    fn mpi_local_size_many(
        axes: c_int, n: *const isize, howmany: isize, block0: isize, comm: Communicator, rows: Answer, first_row: Answer
    ) -> isize {
        slabs(list(n, axes), howmany, [block0, 0], comm, [[rows, first_row], UNASKED])
    }

    fn mpi_local_size_transposed(
        axes: c_int, n: *const isize, comm: Communicator,
        rows: Answer, first_row: Answer, columns: Answer, first_column: Answer
    ) -> isize {
        slabs(list(n, axes), 1, [0, 0], comm, [[rows, first_row], [columns, first_column]])
    }

    fn mpi_local_size(axes: c_int, n: *const isize, comm: Communicator, rows: Answer, first_row: Answer) -> isize {
        slabs(list(n, axes), 1, [0, 0], comm, [[rows, first_row], UNASKED])
    }

    fn mpi_local_size_2d(n0: isize, n1: isize, comm: Communicator, rows: Answer, first_row: Answer) -> isize {
        slabs(&[n0, n1], 1, [0, 0], comm, [[rows, first_row], UNASKED])
    }

    fn mpi_local_size_2d_transposed(
        n0: isize, n1: isize, comm: Communicator, rows: Answer, first_row: Answer, columns: Answer, first_column: Answer
    ) -> isize {
        slabs(&[n0, n1], 1, [0, 0], comm, [[rows, first_row], [columns, first_column]])
    }

    fn mpi_local_size_3d(
        n0: isize, n1: isize, n2: isize, comm: Communicator, rows: Answer, first_row: Answer
    ) -> isize {
        slabs(&[n0, n1, n2], 1, [0, 0], comm, [[rows, first_row], UNASKED])
    }

    fn mpi_local_size_3d_transposed(
        n0: isize, n1: isize, n2: isize, comm: Communicator,
        rows: Answer, first_row: Answer, columns: Answer, first_column: Answer
    ) -> isize {
        slabs(&[n0, n1, n2], 1, [0, 0], comm, [[rows, first_row], [columns, first_column]])
    }

    fn mpi_local_size_many_1d(
        n0: isize, howmany: isize, comm: Communicator, sign: c_int, flags: c_uint,
        inputs: Answer, first_input: Answer, outputs: Answer, first_output: Answer
    ) -> isize {
        let layouts = |shape: &[usize], howmany, ranks| slabs_of_line(shape[0], howmany, sign, flags, ranks);
        answer((&[n0], howmany), comm, [[inputs, first_input], [outputs, first_output]], layouts)
    }

    fn mpi_local_size_1d(
        n0: isize, comm: Communicator, sign: c_int, flags: c_uint,
        inputs: Answer, first_input: Answer, outputs: Answer, first_output: Answer
    ) -> isize {
        let layouts = |shape: &[usize], howmany, ranks| slabs_of_line(shape[0], howmany, sign, flags, ranks);
        answer((&[n0], 1), comm, [[inputs, first_input], [outputs, first_output]], layouts)
    }
}
