//! Our plans need no wisdom. But a program's serial plans may, so the serial library's still goes round.

use std::ffi::{CStr, c_char, c_int};

use vastfft_core::comm::Comm;
use vastfft_core::exchange::pipeline::swap;
use vastfft_core::geometry::Precision;

use crate::serial::call_fftw;

/// With its closing zero. Empty if the program has no serial library.
fn exported(precision: Precision) -> Vec<u8> {
    // SAFETY: FFTW returns null, or a string that the caller frees.
    unsafe {
        let text = call_fftw!(precision, "export_wisdom_to_string", () -> *mut c_char).unwrap_or_default();
        let bytes = if text.is_null() { Vec::new() } else { CStr::from_ptr(text).to_bytes_with_nul().to_vec() };
        libc::free(text.cast());
        bytes
    }
}

fn import(precision: Precision, wisdom: &[u8]) {
    if let Ok(text) = CStr::from_bytes_with_nul(wisdom) {
        // SAFETY: FFTW only reads the string.
        unsafe { call_fftw!(precision, "import_wisdom_from_string", (text.as_ptr() => *const c_char) -> c_int) };
    }
}

/// Gives all ranks the first one's.
pub fn broadcast(comm: &Comm, precision: Precision) {
    let mut wisdom = if comm.rank() == 0 { exported(precision) } else { Vec::new() };
    wisdom.resize(comm.largest(wisdom.len()), 0);
    comm.broadcast(0, &mut wisdom);
    if comm.rank() > 0 {
        import(precision, &wisdom);
    }
}

/// Gives the first rank that of all, along a binary tree.
pub fn gather(comm: &Comm, precision: Precision) {
    let rank = comm.rank();
    for distance in (0..).map(|level| 1 << level).take_while(|&distance| distance < comm.size()) {
        if rank & distance != 0 {
            let (parent, wisdom) = (rank - distance, exported(precision));
            swap(comm, parent, &[wisdom.len()], parent, &mut []);
            return swap(comm, parent, &wisdom, parent, &mut []);
        }
        if rank + distance < comm.size() {
            let (child, mut len) = (rank + distance, [0]);
            swap(comm, child, &[], child, &mut len);
            let mut wisdom = vec![0; len[0]];
            swap(comm, child, &[], child, &mut wisdom);
            import(precision, &wisdom);
        }
    }
}
