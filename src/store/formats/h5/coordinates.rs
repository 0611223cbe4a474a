//! Where an input's points lie: by its dimension scales, or by the attributes of NeXus or openPMD.

use super::conventions::{netcdf, nexus, openpmd};
use super::library::node::{Node, joined, split};
use super::storage::dataset::Dataset;
use super::variable::Variable;
use crate::error::Result;
use crate::geometry::{Domain, Region, View};
use crate::memory::Block;
use crate::store::decode::array::StoredArray;
use crate::store::describe::dtype::Dtype;
use crate::store::describe::metadata::{Axis, Grid, Listed};

pub const WINDOW_LEN: usize = 1 << 14;
/// A longer scale than these windows cover is tested in as many, spread evenly.
const MOST_WINDOWS: usize = 1 << 10;
/// Where vastfft wrote the scale, only slicing and sorting are looked for, which a few windows show.
const MOST_OWN_WINDOWS: usize = 1 << 4;
/// A coordinate may be off by this part of a step, as it is when written with few decimals.
const SLACK: f64 = 1e-3;

/// A dataset with the coordinates of an axis. No more than a window of them is ever in memory.
pub struct DimensionScale {
    pub variable: Variable,
    /// None where they are strings.
    pub numbers: Option<StoredArray>,
    len: usize,
    /// It has the edges of bins, whose middles are the coordinates.
    pub has_edges: bool,
    most_windows: usize,
}

/// An axis as the file describes it.
#[derive(Default)]
pub struct Dimension {
    /// Without what the scale tells.
    pub axis: Axis,
    pub scale: Option<DimensionScale>,
}

/// Coordinates that cannot be read are as good as none: the values do not depend on them.
pub fn dimensions(variable: &Variable, shape: &[usize]) -> Vec<Dimension> {
    let (node, group) = (&variable.parts[0], &variable.group);
    let attached = netcdf::scales(node).unwrap_or_default();
    let fields = nexus::axes(group, node, shape.len()).unwrap_or_default();
    let mut mesh = openpmd::axes(node, group).unwrap_or_default();
    if mesh.len() > shape.len() {
        mesh.clear();
    }
    let most_windows = if node.has("vastfft_format") == Ok(true) { MOST_OWN_WINDOWS } else { MOST_WINDOWS };

    let dimension = |(number, &len): (usize, &usize)| {
        let scales = attached.get(number).map_or(&[][..], Vec::as_slice);
        let field = fields.get(number).and_then(Option::as_deref);
        let with_values = scales.iter().filter(|scale| !netcdf::is_bare_dimension(scale));
        let places = with_values.map(|scale| (scale, scale.path.clone()));
        let mut places = places.chain(field.map(|field| (group, joined(&group.path, field))));
        let scale = places.find_map(|(file, path)| {
            Some(DimensionScale { most_windows, ..DimensionScale::open(file, &path, len).ok()?? })
        });

        let first_name = scales.first().map(|scale| split(&scale.path).1).filter(|name| !name.is_empty());
        let name = scale.as_ref().map(|scale| scale.variable.name.as_str()).or(first_name).or(field);
        let axis = match (name, (number + mesh.len()).checked_sub(shape.len())) {
            (None, Some(place)) => mesh[place].clone(),
            _ => Axis { name: name.map(str::to_owned), ..Axis::default() },
        };
        Dimension { axis, scale }
    };
    shape.iter().enumerate().map(dimension).collect()
}

impl Dimension {
    /// The axis, taken to hold samples.
    pub fn into_axis(self) -> Axis {
        let Some(scale) = self.scale else { return self.axis };
        let Ok(grid) = scale.grid() else { return self.axis };
        let (file, path) = (scale.variable.group.file.clone(), scale.variable.path());
        let listed = Listed { file, path, are_uneven: grid.is_none() && scale.numbers.is_some() };
        Axis { grid, listed: Some(listed), ..self.axis }
    }
}

impl DimensionScale {
    /// The dataset at `path` in the file of a node, if it has a number or a string for each of `len` points.
    pub fn open(file: &Node, path: &str, len: usize) -> Result<Option<Self>> {
        let Some(variable) = Variable::find(file, path)? else { return Ok(None) };
        let [stored] = Dataset::of(&variable.parts[0])?.shape[..] else { return Ok(None) };
        let numbers = if variable.is_text()? { None } else { variable.arrays()?.pop() };
        let has_edges = stored == len + 1 && numbers.is_some() && nexus::is_data(&variable.group);
        // A netCDF variable may have fewer records than its dimension.
        let fits = stored == len || has_edges || (stored > len && variable.parts[0].has("_Netcdf4Dimid")?);
        let is_real = numbers.iter().all(|array| array.decoding.element.domain() == Domain::Real);
        Ok((fits && is_real).then_some(Self { variable, numbers, len, has_edges, most_windows: MOST_WINDOWS }))
    }

    /// The `count` coordinates from `start` on. Strings and missing ones are NaN.
    pub fn read(&self, start: usize, count: usize) -> Result<Vec<f64>> {
        let mut numbers = vec![f64::NAN; count + usize::from(self.has_edges)];
        if let Some(array) = &self.numbers {
            let region = Region::whole(&array.shape).with(0, start..start + numbers.len());
            array.fill(&array.decoding, &mut Block::new(&mut numbers, View::packed(&region, Domain::Real)))?;
        }
        Ok(if self.has_edges { numbers.windows(2).map(|edges| edges[0].midpoint(edges[1])).collect() } else { numbers })
    }

    /// Whether a test holds for each window of coordinates, given the index of its first. Neighbours overlap.
    pub fn all(&self, mut holds: impl FnMut(usize, &[f64]) -> bool) -> Result<bool> {
        let count = self.len.min(WINDOW_LEN);
        let windows = (self.len - 1).div_ceil(WINDOW_LEN - 1).clamp(1, self.most_windows);
        for number in 0..windows {
            let start = ((self.len - count) as u128 * number as u128 / (windows - 1).max(1) as u128) as usize;
            if !holds(start, &self.read(start, count)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The distance between the numbers that its type can hold, at up to this size and in steps of this length.
    pub fn rounding(&self, size: f64, step: f64) -> f64 {
        let Some(StoredArray { decoding, .. }) = &self.numbers else { return 0.0 };
        let (factor, offset) = decoding.scaling.unwrap_or((1.0, 0.0));
        let stored = match decoding.element.dtype() {
            // Floating-point coordinates were computed in their type, with a rounding or two.
            Dtype::Float16 => 2.0 * (size + offset.abs()) * half::f16::EPSILON.to_f64(),
            Dtype::Float32 => 2.0 * (size + offset.abs()) * f64::from(f32::EPSILON),
            Dtype::Float64 => 0.0,
            // Among integers that mostly follow one another, a step of 2 is a gap.
            _ if step.abs() < 2.0 * factor.abs() => 0.0,
            _ => factor.abs(),
        };
        stored + 2.0 * size * f64::EPSILON
    }

    pub fn text(&self, attribute: &str) -> Option<String> {
        self.variable.parts[0].text(attribute).ok()?
    }

    /// The grid, if the coordinates and their steps are even but for rounding.
    fn grid(&self) -> Result<Option<Grid>> {
        let (start, last) = (self.read(0, 1)?[0], self.read(self.len - 1, 1)?[0]);
        let step = if self.len > 1 { (last - start) / (self.len - 1) as f64 } else { 1.0 };
        let rounding = self.rounding(start.abs().max(last.abs()), step);
        let slack = SLACK * step.abs();
        let is_even = |first: usize, window: &[f64]| {
            let is_in_place =
                |(found, at): (&f64, usize)| (found - (start + at as f64 * step)).abs() < slack + rounding;
            // A step that is off by a whole unit of rounding is no rounding of the right one.
            let is_one_step = |pair: &[f64]| (pair[1] - pair[0] - step).abs() < (2.0 * slack).max(rounding);
            window.iter().zip(first..).all(is_in_place) && window.windows(2).all(is_one_step)
        };
        let grid = Grid { start, step, units: self.text("units"), calendar: self.text("calendar") };
        Ok((step.is_normal() && self.all(is_even)?).then_some(grid))
    }
}
