//! Where an input's points lie: from its dimension scales, or from openPMD's attributes.

use super::dataset::Dataset;
use super::netcdf::BARE_DIMENSION;
use super::node::{Node, split};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::Block;
use crate::store::describe::metadata::{Axis, Grid};

const WINDOW_LEN: usize = 1 << 14;
/// A longer scale than these windows cover is tested in as many, spread evenly.
const MOST_WINDOWS: usize = 1 << 10;
/// A coordinate may be off by this part of a step, as it is when written with few decimals.
const SLACK: f64 = 1e-3;

/// Coordinates that cannot be read are as good as none: the values do not depend on them.
pub fn axes(node: &Node, shape: &Dims) -> Vec<Axis> {
    let scales = node.scales().unwrap_or_default();
    if scales.is_empty() {
        return mesh_axes(node, shape.len()).unwrap_or_default();
    }
    let axis = |(scales, &len): (&Vec<Node>, &usize)| {
        let even = scales.iter().find_map(|scale| Some((scale, grid_of(scale, len).ok()??)));
        let scale = even.as_ref().map(|even| even.0).or(scales.first());
        let name = scale.map(|scale| split(&scale.path).1.to_owned()).filter(|name| !name.is_empty());
        Axis { name, grid: even.map(|even| even.1), spectrum: None }
    };
    scales.iter().zip(&**shape).map(axis).collect()
}

/// The grid, if the scale has `len` evenly spaced numbers.
fn grid_of(scale: &Node, len: usize) -> Result<Option<Grid>> {
    if scale.text("NAME")?.is_some_and(|name| name.starts_with(BARE_DIMENSION)) {
        return Ok(None);
    }
    let array = Dataset::of(scale)?.array()?;
    if *array.shape != [len] || array.decoding.element.domain() != Domain::Real {
        return Ok(None);
    }
    let read = |start: usize, numbers: &mut [f64]| {
        let view = View::packed(&Region::whole(&array.shape).with(0, start..start + numbers.len()), Domain::Real);
        array.fill(&array.decoding, &mut Block::new(numbers, view))
    };
    let (mut first, mut last) = ([0.0], [0.0]);
    read(0, &mut first)?;
    read(len - 1, &mut last)?;
    let (start, step) = (first[0], if len > 1 { (last[0] - first[0]) / (len - 1) as f64 } else { 1.0 });

    let is_single = array.decoding.dtype().precision() == Precision::Single;
    let rounding = start.abs().max(last[0].abs()) * if is_single { f32::EPSILON.into() } else { f64::EPSILON };
    let slack = (SLACK * step.abs() + rounding).min(step.abs() / 4.0);
    let mut window = vec![0.0; len.min(WINDOW_LEN)];
    let windows = len.div_ceil(window.len()).min(MOST_WINDOWS);
    for number in 0..windows {
        let at = ((len - window.len()) as u128 * number as u128 / (windows - 1).max(1) as u128) as usize;
        read(at, &mut window)?;
        if !window.iter().zip(at..).all(|(found, at)| (found - (start + at as f64 * step)).abs() < slack) {
            return Ok(None);
        }
    }
    Ok(Some(Grid { start, step, units: scale.text("units")?, calendar: scale.text("calendar")? }))
}

/// openPMD describes the last axes on a mesh, which is the dataset or the group of its components.
fn mesh_axes(node: &Node, ndim: usize) -> Result<Vec<Axis>> {
    let mesh = if node.has("gridSpacing")? { node.clone() } else { node.parent()? };
    let (steps, starts, names) =
        (mesh.numbers("gridSpacing")?, mesh.numbers("gridGlobalOffset")?, mesh.texts("axisLabels")?);
    let metres = mesh.number("gridUnitSI")?;
    let (Some(metres), true) = (metres, steps.len() <= ndim && starts.len() == steps.len()) else {
        return Ok(Vec::new());
    };
    // Values may lie some way into their cells.
    let offsets = Some(node.numbers("position")?).filter(|offsets| offsets.len() == steps.len());
    let axis = |at: usize| {
        let start = starts[at] + offsets.as_ref().map_or(0.0, |offsets| offsets[at] * steps[at]);
        let grid =
            Grid { start: start * metres, step: steps[at] * metres, units: Some("m".to_owned()), calendar: None };
        let grid = Some(grid).filter(|grid| grid.start.is_finite() && grid.step.is_normal());
        Axis { name: names.get(at).cloned(), grid, spectrum: None }
    };
    let mut axes: Vec<_> = (0..steps.len()).map(axis).collect();
    if mesh.text("dataOrder")?.as_deref() == Some("F") {
        axes.reverse();
    }
    Ok([vec![Axis::default(); ndim - axes.len()], axes].concat())
}
