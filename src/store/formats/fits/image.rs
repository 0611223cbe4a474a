//! What a FITS header says of an image's values and coordinates.

use super::header::Hdu;
use crate::error::Result;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::describe::metadata::{Axis, Grid, Metadata};

/// Gives the types that astropy does.
pub fn decoding(unit: &Hdu) -> Result<Decoding> {
    let (bits, factor, offset) =
        (unit.bits()?, unit.real("BSCALE")?.unwrap_or(1.0), unit.real("BZERO")?.unwrap_or(0.0));
    // FITS has unsigned bytes and signed words. The others are stored with an offset of half their range.
    let (stored, other, half_range) = match bits {
        8 => ('u', 'i', -128.0),
        16.. => ('i', 'u', 2f64.powi(bits - 1)),
        _ => ('f', 'f', f64::NAN),
    };
    let flips_sign = (factor, offset) == (1.0, half_range);
    let dtype = Dtype::sized(if flips_sign { other } else { stored }, bits.unsigned_abs() as usize / 8);
    let mut decoding = Decoding::plain(Element::plain(dtype.expect("each BITPIX has a type"), true));
    if flips_sign {
        decoding.flips_sign = true;
    } else {
        decoding.rescale(factor, offset);
    }
    if bits > 0
        && let Some(blank) = unit.real("BLANK")?
    {
        decoding.missing.push(if flips_sign { blank + half_range } else { blank });
    }
    decoding.is_single = matches!(bits, 8 | 16) && decoding.scaling.is_some();
    Ok(decoding)
}

/// Coordinates that cannot be read are as good as none: the values do not depend on them.
pub fn metadata(unit: &Hdu, ndim: usize) -> Metadata {
    let mut metadata = Metadata::default();
    for number in 1..=ndim {
        // As in `RA---TAN` and `WAVE-LOG`.
        let kind = unit.text(&format!("CTYPE{number}")).unwrap_or_default();
        let (name, algorithm) = match kind.split_at_checked(4) {
            Some((name, rest)) if rest.starts_with('-') => (name.trim_end_matches('-'), Some(rest)),
            _ => (kind, None),
        };
        let is_celestial =
            matches!(name, "RA" | "DEC") || ["LON", "LAT", "LN", "LT"].iter().any(|end| name.ends_with(end));
        let grid = match (algorithm, grid(unit, number, ndim).ok().flatten()) {
            (None, Some((reference, grid))) => Some(Grid { start: reference + grid.start, ..grid }),
            // The steps are even in the plane of the projection, whose origin is the reference point.
            (Some(_), Some((_, grid))) if is_celestial => {
                Some(Grid { units: grid.units.or(Some("deg".into())), ..grid })
            }
            _ => None,
        };
        let name = (!name.is_empty()).then(|| name.to_owned());
        *metadata.axis_mut(ndim - number) = Axis { name, grid, ..Axis::default() };
    }
    metadata
}

/// The value at the reference pixel and the offsets from it, if the header gives a step and mixes in no other axis.
fn grid(unit: &Hdu, number: usize, ndim: usize) -> Result<Option<(f64, Grid)>> {
    let own = |keyword: &str| unit.real(&format!("{keyword}{number}"));
    let entry = |matrix: &str, row: usize, column: usize| -> Result<_> {
        // The second is the form of the standard's drafts.
        Ok(unit.real(&format!("{matrix}{row}_{column}"))?.or(unit.real(&format!("{matrix}{row:03}{column:03}"))?))
    };
    let (matrix, step) = match (entry("PC", number, number)?, entry("CD", number, number)?, own("CDELT")?) {
        (None, Some(step), _) => ("CD", step),
        (None, None, None) => return Ok(None),
        (factor, _, delta) => ("PC", factor.unwrap_or(1.0) * delta.unwrap_or(1.0)),
    };
    for other in (1..=ndim).filter(|&other| other != number) {
        let mixed =
            [matrix, "CD"].into_iter().flat_map(|matrix| [entry(matrix, number, other), entry(matrix, other, number)]);
        if mixed.collect::<Result<Vec<_>>>()?.into_iter().flatten().any(|entry| entry != 0.0) {
            return Ok(None);
        }
    }
    let is_rotated = number <= 2 && matrix == "PC" && unit.real("CROTA2")?.is_some_and(|angle| angle != 0.0);
    let (start, units) = ((1.0 - own("CRPIX")?.unwrap_or(0.0)) * step, unit.text(&format!("CUNIT{number}")));
    let grid = Grid { start, step, units: units.map(str::to_owned), calendar: None };
    Ok((step.is_normal() && start.is_finite() && !is_rotated).then_some((own("CRVAL")?.unwrap_or(0.0), grid)))
}
