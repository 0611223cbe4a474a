//! Where an input's points lie: by its dimension scales, or by the attributes of NeXus or openPMD.

use super::conventions::{netcdf, nexus, openpmd};
use super::library::node::{Node, joined, split};
use super::storage::dataset::Dataset;
use super::variable::Variable;
use crate::error::Result;
use crate::store::describe::metadata::{Axis, Listed};
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::conventions::scale::{Dimension, DimensionScale};

/// Coordinates that cannot be read are as good as none: the values do not depend on them.
pub fn dimensions(variable: &Variable, shape: &[usize]) -> Vec<Dimension> {
    let (node, group) = (&variable.parts[0], &variable.group);
    let attached = netcdf::scales(node).unwrap_or_default();
    let fields = nexus::axes(group, node, shape.len()).unwrap_or_default();
    let mut mesh = openpmd::axes(node, group).unwrap_or_default();
    if mesh.len() > shape.len() {
        mesh.clear();
    }

    let dimension = |(number, &len): (usize, &usize)| {
        let scales = attached.get(number).map_or(&[][..], Vec::as_slice);
        let field = fields.get(number).and_then(Option::as_deref);
        let with_values = scales.iter().filter(|scale| !netcdf::is_bare_dimension(scale));
        let places = with_values.map(|scale| (scale, scale.path.clone()));
        let mut places = places.chain(field.map(|field| (group, joined(&group.path, field))));
        let scale = places.find_map(|(file, path)| scale(file, &path, len).ok()?);

        let first_name = scales.first().map(|scale| split(&scale.path).1).filter(|name| !name.is_empty());
        let name = scale.as_ref().map(|scale| split(&scale.listed.path).1).or(first_name).or(field);
        let axis = match (name, (number + mesh.len()).checked_sub(shape.len())) {
            (None, Some(place)) => mesh[place].clone(),
            _ => Axis { name: name.map(str::to_owned), ..Axis::default() },
        };
        Dimension { axis, scale }
    };
    shape.iter().enumerate().map(dimension).collect()
}

/// The dataset at `path` in the file of a node, if it has a number or a string for each of `len` points.
fn scale(file: &Node, path: &str, len: usize) -> Result<Option<DimensionScale>> {
    let Some(variable) = Variable::find(file, path)? else { return Ok(None) };
    let [stored] = Dataset::of(&variable.parts[0])?.shape[..] else { return Ok(None) };
    let numbers = if variable.is_text()? { None } else { variable.arrays()?.pop() };
    let has_edges = stored == len + 1 && numbers.is_some() && nexus::is_data(&variable.group);
    // A netCDF variable may have fewer records than its dimension.
    if !(stored == len || has_edges || (stored > len && variable.parts[0].has("_Netcdf4Dimid")?)) {
        return Ok(None);
    }
    let listed = Listed::new(&variable.group.file, &variable.path(), len, |listed| Ok(Box::new(reopen(listed)?)));
    let mut scale = DimensionScale::new(listed, numbers, &variable.parts[0]);
    scale.iter_mut().for_each(|scale| scale.has_edges = has_edges);
    Ok(scale)
}

pub fn reopen(listed: &Listed) -> Result<DimensionScale> {
    let scale = scale(&Node::root(&listed.file)?, &listed.path, listed.len)?;
    Ok(scale.ok_or_else(|| listed.gone())?.picked(listed.pick))
}
