//! What a name stands for in the files of programs that do not keep an array as one plain dataset.

use hdf5_sys::h5t::H5T_class_t;

use super::dataset::Dataset;
use super::node::Node;
use super::{catalogue, types};
use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::store::decode::array::Array;

const OCTAVE_MARK: &str = "OCTAVE_NEW_FORMAT";
/// The endings of Meep's names for the real and the imaginary part.
pub const PART_ENDINGS: [&str; 2] = [".r", ".i"];

pub struct Variable {
    /// One dataset, or those of the real and the imaginary part.
    pub parts: Vec<Node>,
    /// The program that wrote it, if its place tells of one that keeps arrays in column order.
    pub writer: Option<&'static str>,
}

/// The dataset of an Octave variable, given its group.
pub fn octave_value(group: &Node) -> Result<Option<Node>> {
    if !(group.is_group() && (group.has(OCTAVE_MARK)? || octave_type(group).ends_with("matrix"))) {
        return Ok(None);
    }
    Ok(group.find("value")?.filter(Node::is_dataset))
}

impl Variable {
    /// Nothing if the name leads nowhere; an error if it leads to what is no dataset.
    pub fn find(root: &Node, name: &str) -> Result<Option<Self>> {
        let Some(node) = root.find(name)? else {
            let part = |ending| Ok(root.find(&format!("{name}{ending}"))?.filter(Node::is_dataset));
            let parts = PART_ENDINGS.into_iter().map(part).collect::<Result<Option<Vec<_>>>>()?;
            return Ok(parts.map(|parts| Self { parts, writer: None }));
        };
        let node = octave_value(&node)?.unwrap_or(node);
        if !node.is_dataset() {
            return Err(no_dataset(&node, name)?);
        }
        let writer = match (octave_value(&node.parent()?)?.is_some(), node.has("MATLAB_class")?) {
            (true, _) => Some("Octave"),
            (_, true) => Some("MATLAB"),
            _ => None,
        };
        Ok(Some(Self { parts: vec![node], writer }))
    }

    /// Whether it holds text, which MATLAB and Octave store as integers.
    pub fn is_text(&self) -> Result<bool> {
        let node = &self.parts[0];
        if self.writer == Some("Octave") {
            return Ok(octave_type(&node.parent()?).ends_with("string"));
        }
        let is_string = types::class(&Dataset::of(node)?.datatype()?) == H5T_class_t::H5T_STRING;
        Ok(is_string || node.text("MATLAB_class")?.as_deref() == Some("char"))
    }

    pub fn arrays(&self) -> Result<Vec<Array>> {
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
        if self.writer.is_some() && self.is_text()? {
            return Err(Error::invalid("it holds strings, not numbers"));
        }
        let arrays: Vec<_> = self.parts.iter().map(|part| Dataset::of(part)?.array()).collect::<Result<_>>()?;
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
}

/// What Octave calls the type of the variable that this group stands for, or nothing.
fn octave_type(group: &Node) -> String {
    let read = || {
        let kind = group.find("type").ok().flatten()?.object.as_dataset().ok()?;
        let text = kind.read_scalar::<hdf5::types::FixedAscii<64>>().ok()?;
        Some(String::from_utf8_lossy(text.as_bytes()).into_owned())
    };
    read().filter(|_| group.names().is_ok_and(|names| names.len() == 2)).unwrap_or_default()
}

fn no_dataset(node: &Node, name: &str) -> Result<Error> {
    Ok(if !node.is_group() {
        Error::invalid("it is a named type, not an array")
    } else if node.has("MATLAB_sparse")? {
        Error::invalid("it is a group that holds a sparse matrix, not a plain array").with_help("save full(...) of it")
    } else if let (true, Ok(Some(value))) = (node.has("shape")?, node.number("value")) {
        Error::invalid(format!(
            "it is a group, not an array: it stands for the constant {value}, as openPMD writes one"
        ))
    } else {
        catalogue::with_arrays_under(Error::invalid("it is a group, not an array"), node, name)
    })
}
