//! Plans and reshapes, which the caller holds by pointer.

use vastfft_core::comm::Comm;
use vastfft_core::comm::guest::{self, RawComm};
use vastfft_core::error::{Error, Result};

use crate::arguments::non_null;

/// Leaves at `place` what `make` makes of the arguments, or else null. Collective.
///
/// # Safety
/// As [`guest::join`]. The place is null, or may be written.
pub(crate) unsafe fn create<A, V>(
    call: &str,
    comm: Result<RawComm>,
    arguments: Result<A>,
    make: fn(Comm, A) -> Result<V>,
    place: *mut *mut V,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let place = non_null("place for the result", place).inspect(|place| place.write(std::ptr::null_mut()));
        let comm = guest::join(comm?)?;
        let mine = place.and_then(|place| Ok((place, arguments?)));
        let (place, arguments) =
            comm.agree(call, 0, mine.map_err(|error| error.about(format_args!("on rank {}", comm.rank()))))?;
        place.write(Box::into_raw(Box::new(make(comm, arguments)?)));
    }
    Ok(())
}

pub(crate) fn live<V>(name: &str, handle: Option<V>) -> Result<V> {
    handle.ok_or_else(|| Error::invalid(format!("the {name} was never created, or has been destroyed")))
}

/// # Safety
/// The handle is null, or is from [`create`] and is not used again.
pub(crate) unsafe fn destroy<V>(handle: *mut V) -> Result<()> {
    if !handle.is_null() {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(handle) });
    }
    Ok(())
}
