//! netCDF's conventions: packed, unsigned and missing numbers, and complex ones along a last dimension.

use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::formats::h5::library::node::{Node, split};

const PAIR_DIMENSIONS: [&str; 3] = ["complex", "ri", "_pfnc_complex"];
/// How the `NAME` of a dimension without coordinates begins.
pub const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";
/// Stands before the name of a variable that is named as a dimension, without being its coordinates.
pub const NAMESAKE: &str = "_nc4_non_coord_";

pub fn is_bare_dimension(node: &Node) -> bool {
    node.text("NAME").is_ok_and(|name| name.is_some_and(|name| name.starts_with(BARE_DIMENSION)))
}

/// The dimension scales of each axis. A variable that is itself a scale has none attached, and names them by number.
pub fn scales(node: &Node) -> Result<Vec<Vec<Node>>> {
    let numbers = node.numbers("_Netcdf4Coordinates")?;
    if !node.is_scale() || numbers.len() < 2 {
        return node.scales();
    }
    let group = node.parent()?;
    let members: Vec<Node> = group.names()?.iter().filter_map(|name| group.find(name).ok()?).collect();
    let numbered = |number| members.iter().filter(move |member| member.number("_Netcdf4Dimid") == Ok(Some(number)));
    Ok(numbers
        .into_iter()
        .map(|number| numbered(number).filter(|member| member.is_scale()).cloned().collect())
        .collect())
}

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

/// What stands for no value in a variable that names no `_FillValue`. Bytes have no number to spare for that.
fn default_fill(dtype: Dtype) -> Option<f64> {
    match (dtype.kind(), dtype.bytes()) {
        ('f', 4 | 8) => Some(9.969_209_968_386_869e36),
        ('i', bytes @ 2..) => Some(1.0 - 2f64.powi(8 * bytes as i32 - 1)),
        ('u', bytes @ 2..) => Some(2f64.powi(8 * bytes as i32) - 1.0),
        _ => None,
    }
}

fn is_netcdf(node: &Node) -> Result<bool> {
    let root = node.find("/")?.expect("a file has a root");
    let marks =
        [(node, "_Netcdf4Coordinates"), (node, "_Netcdf4Dimid"), (&root, "_NCProperties"), (&root, "_nc3_strict")];
    Ok(marks.iter().any(|(node, mark)| node.has(mark) == Ok(true)))
}

/// The least and the most valid number, and whether they are floating-point numbers.
fn valid_range(node: &Node) -> Result<Option<([f64; 2], bool)>> {
    Ok(match (&node.numbers("valid_range")?[..], node.number("valid_min")?, node.number("valid_max")?) {
        (&[least, most], ..) => Some(([least, most], node.holds_floats("valid_range")?)),
        ([], None, None) => None,
        ([], least, most) => {
            let are_floats = node.holds_floats("valid_min")? || node.holds_floats("valid_max")?;
            Some(([least.unwrap_or(f64::NEG_INFINITY), most.unwrap_or(f64::INFINITY)], are_floats))
        }
        (other, ..) => return Err(Error::invalid(format!("its valid_range has {} numbers, not two", other.len()))),
    })
}

/// How the stored numbers give values. `unwritten` is the real number in cells that were never written.
pub fn decoding(node: &Node, mut element: Element, unwritten: f64) -> Result<Decoding> {
    let (factor, offset) = (node.number("scale_factor")?.unwrap_or(1.0), node.number("add_offset")?.unwrap_or(0.0));
    let stored = element.real.dtype;
    let (is_integer, count) = (matches!(stored.kind(), 'i' | 'u'), 2f64.powi(8 * stored.bytes() as i32));
    let is_packed = is_integer && (factor, offset) != (1.0, 0.0);
    let packed = |value: f64| (value - offset) / factor;

    let mut valid = valid_range(node)?;
    let mut kind = match node.text("_Unsigned")?.map(|truth| truth.to_lowercase()).as_deref() {
        Some("true") => Some('u'),
        Some("false") => Some('i'),
        _ => node.number("_Unsigned")?.map(|truth| if truth == 0.0 { 'i' } else { 'u' }),
    };
    match &mut valid {
        // A range in the type of the unpacked values is in their units. Its ends were rounded, by far less than a step.
        Some((ends, true)) if is_packed => {
            let [one, other] = ends.map(packed);
            *ends = [(one.min(other) - 0.1).ceil(), (one.max(other) + 0.1).floor()];
        }
        // The older way to say that bytes are unsigned.
        Some(([least, most], _)) if stored == Dtype::Int8 && *least >= 0.0 && (128.0..256.0).contains(most) => {
            kind = kind.or(Some('u'));
        }
        _ => {}
    }
    for part in std::iter::once(&mut element.real).chain(&mut element.imaginary) {
        if let (Some(kind), 'i' | 'u') = (kind, part.dtype.kind()) {
            part.dtype = Dtype::sized(kind, part.dtype.bytes()).expect("each size has both signs");
        }
    }
    // An attribute is often stored in another type than the values are.
    let as_stored = |number: f64| match (stored, kind) {
        (Dtype::Float32, _) => f64::from(number as f32),
        (Dtype::Float16, _) => half::f16::from_f64(number).to_f64(),
        (_, Some('u')) if stored.kind() == 'i' && (-count / 2.0..0.0).contains(&number) => number + count,
        (_, Some('i')) if stored.kind() == 'u' && (count / 2.0..count).contains(&number) => number - count,
        _ => number,
    };

    let mut missing = [markers(node, "_FillValue")?, markers(node, "missing_value")?].concat();
    if let Some(default) = default_fill(stored) {
        let is_unwritten = stored.kind() == 'f' && unwritten == default;
        missing.extend((is_unwritten || (is_netcdf(node)? && !node.has("_FillValue")?)).then_some(default));
    }
    // A marker that is no integer can only be meant as an unpacked value.
    let marker = |number: f64| if is_packed && number.fract() != 0.0 { packed(number).round() } else { number };
    let mut missing: Vec<f64> =
        missing.into_iter().map(marker).map(as_stored).filter(|mark| mark.is_finite()).collect();
    missing.dedup();

    let valid = valid.map(|(ends, are_floats)| if are_floats && is_integer { ends } else { ends.map(as_stored) });
    if valid.is_some_and(|[least, most]| least.is_nan() || most.is_nan() || least > most) {
        return Err(Error::invalid("its valid_range, or its valid_min and valid_max, leave no number valid"));
    }
    let mut decoding = Decoding { element, scaling: None, missing, valid: valid.map(Into::into) };
    decoding.rescale(factor, offset);
    Ok(decoding)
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
