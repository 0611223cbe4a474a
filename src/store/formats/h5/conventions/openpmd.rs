//! openPMD's conventions: the grid of a mesh, and components that are one constant.

use crate::error::{Error, Result};
use crate::geometry::{Precision, Region, checked_shape};
use crate::memory::Buffer;
use crate::store::decode::array::{Access, Fetcher, Needs, StoredArray};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::describe::dtype::Dtype;
use crate::store::describe::metadata::{Axis, Grid};
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::h5::library::node::Node;

/// In the order of their powers in `gridUnitDimension`.
const BASE_UNITS: [&str; 7] = ["m", "kg", "s", "A", "K", "mol", "cd"];

/// Whether it is a group that stands for an array of one value throughout.
pub fn is_constant(node: &Node) -> Result<bool> {
    Ok(node.is_group() && node.has("value")? && node.has("shape")?)
}

/// The array that such a group stands for, in double precision.
pub fn constant(node: &Node) -> Result<StoredArray> {
    let (value, domain) = node.reals("value")?;
    if value.len() != domain.width() {
        return Err(Error::invalid("it stands for a constant, as openPMD writes one, and its value is not one number"));
    }
    let shape = checked_shape(&node.numbers("shape")?.iter().map(|&len| len as usize).collect::<Vec<_>>())?;
    let decoding = Decoding::plain(Element::native(Dtype::of(domain, Precision::Double)));
    let constant = Constant { value: bytemuck::cast_slice(&value).to_vec(), ndim: shape.len() };
    Ok(StoredArray::new(shape, decoding, Access::Boxes(Box::new(constant))))
}

struct Constant {
    value: Vec<u8>,
    ndim: usize,
}

impl Fetcher for Constant {
    fn needs(&self) -> Needs {
        Needs::plain(self.ndim, self.value.len())
    }

    fn fetch(&self, region: &Region, stored: &mut Buffer<u8>, _: &mut Buffer<u8>) -> Result<()> {
        let cells = stored.chunks_exact_mut(self.value.len()).take(region.count());
        cells.for_each(|cell| cell.copy_from_slice(&self.value));
        Ok(())
    }
}

/// The SI units of an axis: by the powers of the base units, or before openPMD 2 by its label alone.
fn units(powers: Option<&[f64]>, label: Option<&str>) -> Option<String> {
    let Some(powers) = powers else {
        return match label.unwrap_or("x").to_lowercase().trim_end_matches(|letter: char| letter.is_ascii_digit()) {
            "x" | "y" | "z" | "r" | "rho" | "xi" | "zeta" => Some("m".to_owned()),
            "t" | "time" | "tau" => Some("s".to_owned()),
            _ => None,
        };
    };
    let factors = BASE_UNITS.iter().zip(powers).filter(|(_, power)| **power != 0.0);
    let factors: Vec<_> =
        factors.map(|(unit, &power)| if power == 1.0 { unit.to_string() } else { format!("{unit}^{power}") }).collect();
    (!factors.is_empty()).then(|| factors.join(" "))
}

/// The last axes of a component, which its mesh describes. That is the component itself, or its group.
pub fn axes(component: &Node, group: &Node) -> Result<Vec<Axis>> {
    let mesh = if component.has("gridSpacing")? { component } else { group };
    let (steps, starts) = (mesh.numbers("gridSpacing")?, mesh.numbers("gridGlobalOffset")?);
    if starts.len() != steps.len() {
        return Ok(Vec::new());
    }
    let (labels, to_si) = (mesh.texts("axisLabels")?, mesh.numbers("gridUnitSI")?);
    let powers = mesh.numbers("gridUnitDimension")?;
    // Values may lie some way into their cells. Some writers give a position for the azimuthal modes too.
    let mut positions = component.numbers("position")?;
    positions.drain(..positions.len().saturating_sub(steps.len()));
    let axis = |at: usize| {
        let (name, to_si) = (labels.get(at).cloned(), to_si.get(at).or(to_si.first()));
        let (start, factor) = (starts[at] + positions.get(at).unwrap_or(&0.0) * steps[at], to_si.unwrap_or(&1.0));
        let units = to_si.and(units(powers.chunks_exact(BASE_UNITS.len()).nth(at), name.as_deref()));
        let grid = Grid { start: start * factor, step: steps[at] * factor, units, calendar: None };
        Axis { name, grid: (grid.start.is_finite() && grid.step.is_normal()).then_some(grid), ..Axis::default() }
    };
    let mut axes: Vec<_> = (0..steps.len()).map(axis).collect();
    if mesh.text("dataOrder")?.as_deref() == Some("F") {
        axes.reverse();
    }
    Ok(axes)
}
