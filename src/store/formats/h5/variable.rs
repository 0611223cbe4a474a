//! What a name stands for in the files of programs that do not keep an array as one plain dataset.

use hdf5_sys::h5d::H5D_layout_t;
use hdf5_sys::h5t::H5T_class_t;

use super::conventions::{netcdf, nexus, openpmd};
use super::library::node::{Node, joined, split};
use super::library::types::{self, Reading};
use super::storage::chunks::Chunks;
use super::storage::dataset::Dataset;
use super::storage::mappings;
use super::storage::selections::Selections;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, checked_shape};
use crate::store::decode::array::{Access, StoredArray};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::flat::Flat;
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::runs::c_order;

const OCTAVE_MARK: &str = "OCTAVE_NEW_FORMAT";
/// The endings of Meep's names for the real and the imaginary part.
pub const PART_ENDINGS: [&str; 2] = [".r", ".i"];

pub struct Variable {
    /// One dataset, or those of the real and the imaginary part; or the group of a constant.
    pub parts: Vec<Node>,
    /// The group in which it was named, and its name there. A link may lead far from it.
    pub group: Node,
    pub name: String,
    /// The program that wrote it, if its place tells of one that keeps arrays in column order.
    pub program: Option<&'static str>,
}

/// The dataset of an Octave variable, given its group.
pub fn octave_value(group: &Node) -> Result<Option<Node>> {
    if !(group.is_group() && (group.has(OCTAVE_MARK)? || octave_type(group).ends_with("matrix"))) {
        return Ok(None);
    }
    Ok(group.find("value")?.filter(Node::is_dataset))
}

impl Variable {
    /// Nothing if the path leads nowhere, or to a group of other things.
    pub fn find(root: &Node, path: &str) -> Result<Option<Self>> {
        let (folder, name) = split(path);
        let Some(group) = root.find(folder)? else { return Ok(None) };
        let mut found = group.find(name)?;
        if found.as_ref().is_none_or(netcdf::is_bare_dimension) {
            found = group.find(&format!("{}{name}", netcdf::NAMESAKE))?.or(found);
        }
        let name = name.to_owned();
        let Some(node) = found else {
            let part = |ending| Ok(group.find(&format!("{name}{ending}"))?.filter(Node::is_dataset));
            let parts = PART_ENDINGS.into_iter().map(part).collect::<Result<Option<Vec<_>>>>()?;
            return Ok(parts.map(|parts| Self { parts, group, name, program: None }));
        };
        let node = octave_value(&node)?.unwrap_or(node);
        if !(node.is_dataset() || openpmd::is_constant(&node)?) {
            return Ok(None);
        }
        let program = match (octave_value(&node.parent()?)?.is_some(), node.has("MATLAB_class")?) {
            (true, _) => Some("Octave"),
            (_, true) => Some("MATLAB"),
            _ => None,
        };
        Ok(Some(Self { parts: vec![node], group, name, program }))
    }

    /// Its path in the file of its group.
    pub fn path(&self) -> String {
        joined(&self.group.path, &self.name)
    }

    /// Whether it holds text, which MATLAB and Octave store as integers.
    pub fn is_text(&self) -> Result<bool> {
        let node = &self.parts[0];
        if self.program == Some("Octave") {
            return Ok(octave_type(&node.parent()?).ends_with("string"));
        }
        let is_string = node.is_dataset() && types::class(&Dataset::of(node)?.datatype()?) == H5T_class_t::H5T_STRING;
        Ok(is_string || node.text("MATLAB_class")?.as_deref() == Some("char"))
    }

    pub fn arrays(&self) -> Result<Vec<StoredArray>> {
        let node = &self.parts[0];
        // These datasets hold numbers that are not the variable's values.
        if node.has("MATLAB_empty")? || node.has("OCTAVE_EMPTY_MATRIX")? {
            return Err(Error::invalid("it is an empty array"));
        }
        if node.has("MATLAB_object_decode")? {
            let class = node.text("MATLAB_class")?.unwrap_or_default();
            return Err(Error::invalid(format!("it is a MATLAB object ({class}), not a plain array"))
                .with_help("save its numbers as a numeric array"));
        }
        if self.program.is_some() && self.is_text()? {
            return Err(Error::invalid("it holds strings, not numbers"));
        }
        if netcdf::is_bare_dimension(node) {
            return Err(Error::invalid("it is a netCDF dimension, which has no values"));
        }
        let arrays: Vec<_> = self.parts.iter().map(|part| self.array(part)).collect::<Result<_>>()?;
        if let [real, imaginary] = &arrays[..]
            && (real.shape != imaginary.shape
                || arrays.iter().any(|part| part.decoding.element.domain() != Domain::Real))
        {
            return Err(
                Error::invalid("its parts .r and .i are not real arrays of one shape").with_help("name one of them")
            );
        }
        Ok(arrays)
    }

    /// One part, in the units that openPMD and NeXus give it.
    fn array(&self, part: &Node) -> Result<StoredArray> {
        let mut array = if part.is_dataset() { stored_array(&Dataset::of(part)?)? } else { openpmd::constant(part)? };
        array.decoding.rescale(part.number("unitSI")?.unwrap_or(1.0), 0.0);
        let (factor, offset) = nexus::scaling(&self.group, &self.name)?;
        array.decoding.rescale(factor, offset);
        if array.decoding.scaling.is_some_and(|(factor, offset)| !(factor.is_finite() && offset.is_finite())) {
            return Err(Error::invalid(
                "its scale_factor, add_offset, unitSI or scaling_factor is not a finite number",
            ));
        }
        Ok(array)
    }
}

/// The dataset's array, with netCDF's conventions applied, read by the fastest way that its layout allows.
fn stored_array(dataset: &Dataset) -> Result<StoredArray> {
    let (node, reading) = (&dataset.node, Reading::of(dataset.datatype()?)?);
    // Without its sources a virtual dataset may look empty.
    let is_virtual = dataset.layout() == H5D_layout_t::H5D_VIRTUAL;
    let sources = is_virtual.then(|| mappings::check(dataset)).transpose()?;

    let is_paired = reading.element.domain() == Domain::Real && netcdf::ends_in_pair(node, &dataset.shape)?;
    let shape = checked_shape(&dataset.shape[..dataset.shape.len() - usize::from(is_paired)])?;
    let (fill_value, mut unwritten) = (dataset.fill_value(&reading), [0.0; 2]);
    Decoding::plain(reading.element).decode(&fill_value, &mut unwritten[..reading.element.domain().width()]);
    let element = if is_paired { reading.element.doubled() } else { reading.element };
    let decoding = netcdf::decoding(node, element, unwritten[0])?;

    let chunk_bytes = dataset.chunk_bytes()?;
    let (segments, folder) = dataset.segments(dataset.stored_bytes()?)?;
    let storage = match (dataset.own_filters(is_paired)?, &dataset.chunk) {
        _ if reading.verbatim && !segments.is_empty() => {
            Access::Flat(Box::new(Flat::new(segments, &shape, &c_order(shape.len()), element.bytes)))
        }
        (Some(filters), Some(chunk)) if reading.verbatim => {
            let chunk = Dims::new(&chunk[..shape.len()]);
            Access::Chunks(Box::new(Chunks::new(node, &shape, chunk, chunk_bytes, filters, fill_value)))
        }
        (_, chunk) => {
            dataset.require_filters(|_| true)?;
            let mut selections = Selections::new(node, reading.memory, &shape, is_paired, folder)?;
            match (sources, chunk) {
                (Some(sources), _) => selections.set_sources(dataset, sources, fill_value)?,
                (None, Some(chunk)) => selections.set_chunks(chunk, chunk_bytes),
                (None, None) => {}
            }
            Access::Boxes(Box::new(selections))
        }
    };
    Ok(StoredArray::new(shape, decoding, storage))
}

/// What Octave calls the type of the variable that this group stands for, or nothing.
fn octave_type(group: &Node) -> String {
    let read = || {
        let kind = group.find("type").ok().flatten()?.object.as_dataset().ok()?;
        let text = kind.read_scalar::<hdf5::types::FixedAscii<64>>().ok()?;
        Some(String::from_utf8_lossy(text.as_bytes()).into_owned())
    };
    match read() {
        Some(kind) if group.names().is_ok_and(|names| names.len() == 2) => kind,
        _ => String::new(),
    }
}
