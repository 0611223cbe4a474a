//! FFTW's own libraries, which the program has loaded for its serial plans and which come after this one.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use vastfft_core::error::{Error, Result};
use vastfft_core::geometry::Precision;

fn prefix(precision: Precision) -> &'static str {
    if precision == Precision::Single { "fftwf_" } else { "fftw_" }
}

fn symbol(precision: Precision, name: &str) -> CString {
    CString::new([prefix(precision), name].concat()).expect("a name has no zero byte")
}

/// FFTW's function of this name, without its prefix, if the program has loaded one.
pub fn find(precision: Precision, name: &str) -> Option<*mut c_void> {
    let symbol = symbol(precision, name);
    // An interpreter loads a module's libraries out of the others' sight, so they are also asked for by their names.
    let in_library = |part: &str| {
        let single = if precision == Precision::Single { "f" } else { "" };
        let file = CString::new(format!("libfftw3{single}{part}.so.3")).expect("a name has no zero byte");
        // SAFETY: this loads nothing, and keeps a library that is loaded from being unloaded.
        let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if library.is_null() { None } else { look_up(library, &symbol) }
    };
    look_up(libc::RTLD_NEXT, &symbol).or_else(|| ["", "_omp", "_threads", "_mpi"].into_iter().find_map(in_library))
}

fn look_up(library: *mut c_void, symbol: &CStr) -> Option<*mut c_void> {
    // SAFETY: it only looks up, in a library that is open or under a name for several.
    let address = unsafe { libc::dlsym(library, symbol.as_ptr()) };
    (!address.is_null()).then_some(address)
}

/// The same, looked up once: a program may execute small serial plans by the million.
pub fn find_once(found: &AtomicPtr<c_void>, precision: Precision, name: &str) -> Option<*mut c_void> {
    match found.load(Ordering::Acquire) {
        known if !known.is_null() => Some(known),
        _ => find(precision, name).inspect(|&address| found.store(address, Ordering::Release)),
    }
}

/// Calls FFTW's function of a name with these arguments, and gives its result if there is such a function.
macro_rules! call_fftw {
    ($precision:expr, $name:expr, ($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        static FOUND: [std::sync::atomic::AtomicPtr<std::ffi::c_void>; 2] =
            [const { std::sync::atomic::AtomicPtr::new(std::ptr::null_mut()) }; 2];
        $crate::serial::find_once(&FOUND[$precision as usize], $precision, $name).map(|address| {
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*)
        })
    }};
}
pub(crate) use call_fftw;

/// An error if the program's calls of `fftw_execute` reach the serial library, which would crash on our plans.
pub fn check_order(precision: Precision) -> Result<()> {
    let provider = |name: &str| {
        let address = look_up(libc::RTLD_DEFAULT, &symbol(precision, name))?;
        // SAFETY: it only looks up, and the record is plain data.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut found) != 0).then_some(found.dli_fbase)
        }
    };
    // Only a serial library has the second function, and no program takes its address.
    if provider("execute").is_some_and(|library| Some(library) == provider("plan_guru64_split_dft_c2r")) {
        let serial = if precision == Precision::Single { "-lfftw3f" } else { "-lfftw3" };
        return Err(Error::invalid("the program is linked to FFTW's serial library before libvastfft_fftw")
            .with_help(format!("link with -lvastfft_fftw before {serial}, or preload libvastfft_fftw.so")));
    }
    Ok(())
}
