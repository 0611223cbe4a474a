//! Finding the least amount that is enough.

use crate::error::Result;

/// The least number from `low` to `high` for which `holds` does, if it holds for all larger ones too.
pub fn first_that(mut low: usize, high: usize, holds: &mut dyn FnMut(usize) -> Result<bool>) -> Result<Option<usize>> {
    if low > high {
        return Ok(None);
    }
    let mut known = low;
    while !holds(known)? {
        if known == high {
            return Ok(None);
        }
        (low, known) = (known + 1, known.saturating_mul(2).clamp(1, high));
    }
    while low < known {
        let middle = low + (known - low) / 2;
        if holds(middle)? { known = middle } else { low = middle + 1 }
    }
    Ok(Some(known))
}
