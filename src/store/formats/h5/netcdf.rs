//! netCDF's conventions: packed, unsigned and missing numbers, and complex ones along a last dimension.

use super::node::{Node, split};
use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;

/// What netCDF leaves in the unwritten cells of a floating-point variable that names no `_FillValue`.
const DEFAULT_FILL: f64 = 9.969_209_968_386_869e36;
const PAIR_DIMENSIONS: [&str; 3] = ["complex", "ri", "_pfnc_complex"];
/// How the `NAME` of a dimension without coordinates begins.
pub const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";

/// Whether the last axis holds the real and the imaginary part.
pub fn ends_in_pair(node: &Node, shape: &[usize]) -> Result<bool> {
    if shape.last() != Some(&2) {
        return Ok(false);
    }
    let scales = node.scales()?.into_iter().nth(shape.len() - 1).unwrap_or_default();
    let label = node.texts("DIMENSION_LABELS")?.into_iter().nth(shape.len() - 1);
    let mut names = scales.iter().map(|scale| split(&scale.path).1).chain(label.as_deref());
    Ok(names.any(|name| PAIR_DIMENSIONS.iter().any(|pair| name.eq_ignore_ascii_case(pair))))
}

/// How the stored numbers give values. `unwritten` is the real number in cells that were never written.
pub fn decoding(node: &Node, mut element: Element, unwritten: f64) -> Result<Decoding> {
    let kind = match node.text("_Unsigned")?.map(|truth| truth.to_lowercase()).as_deref() {
        Some("true") => Some('u'),
        Some("false") => Some('i'),
        _ => node.number("_Unsigned")?.map(|truth| if truth == 0.0 { 'i' } else { 'u' }),
    };
    let kind = kind.filter(|_| matches!(element.real.dtype.kind(), 'i' | 'u'));
    for part in std::iter::once(&mut element.real).chain(&mut element.imaginary) {
        let is_integer = matches!(part.dtype.kind(), 'i' | 'u');
        part.dtype =
            kind.filter(|_| is_integer).and_then(|kind| Dtype::sized(kind, part.dtype.bytes())).unwrap_or(part.dtype);
    }

    let mut missing = [markers(node, "_FillValue")?, markers(node, "missing_value")?].concat();
    missing.extend((unwritten == DEFAULT_FILL).then_some(DEFAULT_FILL));
    let count = 2f64.powi(8 * element.real.dtype.bytes() as i32);
    for marker in &mut missing {
        // A marker is often stored in another type than the values are.
        *marker = match (element.real.dtype, kind) {
            (Dtype::Float32, _) => f64::from(*marker as f32),
            (Dtype::Float16, _) => half::f16::from_f64(*marker).to_f64(),
            (_, Some('u')) if (-count / 2.0..0.0).contains(marker) => *marker + count,
            (_, Some('i')) if (count / 2.0..count).contains(marker) => *marker - count,
            _ => *marker,
        };
    }
    missing.retain(|marker| marker.is_finite());
    missing.dedup();

    let scaling = (node.number("scale_factor")?.unwrap_or(1.0), node.number("add_offset")?.unwrap_or(0.0));
    if !(scaling.0.is_finite() && scaling.1.is_finite()) {
        return Err(Error::invalid("its scale_factor or add_offset is not a finite number"));
    }
    Ok(Decoding { element, scaling: Some(scaling).filter(|&scaling| scaling != (1.0, 0.0)), missing })
}

/// The real numbers that mark a cell as missing, in either part of it.
fn markers(node: &Node, name: &str) -> Result<Vec<f64>> {
    match node.reals(name)? {
        (reals, Domain::Real) => Ok(reals),
        (reals, _) if reals.iter().any(|real| !real.is_finite()) => Ok(Vec::new()),
        (reals, _) if reals.iter().all(|&real| real == reals[0] && real != 0.0) => Ok(reals),
        _ => Err(Error::invalid(format!("its {name} is a complex number whose parts may be those of true values"))
            .with_help("mark missing cells with NaN, or remove the attribute")),
    }
}
