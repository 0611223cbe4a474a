//! netCDF's conventions: dimensions, default fill values, and complex numbers along a last dimension.

use crate::error::Result;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::conventions::cf;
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

/// How the stored numbers give values. `unwritten` is the real number in cells that were never written.
pub fn decoding(node: &Node, element: Element, unwritten: f64) -> Result<Decoding> {
    let (stored, mut missing) = (element.real.dtype, None);
    if let Some(default) = default_fill(stored) {
        let is_unwritten = stored.kind() == 'f' && unwritten == default;
        missing = (is_unwritten || (is_netcdf(node)? && !node.has("_FillValue")?)).then_some(default);
    }
    cf::decoding(node, element, missing)
}
