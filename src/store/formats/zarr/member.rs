//! An array or a group of a Zarr hierarchy: a folder with metadata.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::chunks::ChunkFiles;
use super::document::{ArrayDocument, parse_json};
use crate::error::{Error, Result};
use crate::geometry::{Bytes, Domain};
use crate::store::decode::array::{Access, StoredArray};
use crate::store::decode::element::Element;
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::conventions::cf;
use crate::store::system;

/// In the order in which they are looked for.
const DOCUMENTS: [&str; 3] = ["zarr.json", ".zarray", ".zgroup"];
const LARGEST_DOCUMENT: usize = 16 << 20;
/// Where xarray names the dimensions in Zarr 2.
const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

pub struct Member {
    pub folder: PathBuf,
    /// The file that it is described in.
    pub file: PathBuf,
    pub is_array: bool,
    document: Map<String, Value>,
    pub attributes: Map<String, Value>,
}

/// The file that makes a folder an array or a group.
pub fn document_in(folder: &Path) -> Option<PathBuf> {
    DOCUMENTS.iter().map(|name| folder.join(name)).find(|file| file.symlink_metadata().is_ok())
}

fn read_json(path: &Path) -> Result<Map<String, Value>> {
    let (mut file, size) = system::open(path)?;
    if size > LARGEST_DOCUMENT {
        let (size, limit) = (Bytes(size), Bytes(LARGEST_DOCUMENT));
        return Err(Error::invalid(format!("{} has {size}, and the limit is {limit}", path.display())));
    }
    let mut text = vec![0; size];
    file.read_exact(&mut text).map_err(|cause| system::unread_header("Zarr", &cause))?;
    parse_json(&text).map_err(|error| error.about(path.file_name().unwrap_or_default().display()))
}

impl Member {
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let Some(file) = document_in(folder) else { return Ok(None) };
        let (mut document, beside) = (read_json(&file)?, folder.join(".zattrs"));
        let attributes = match document.remove("attributes") {
            Some(Value::Object(attributes)) => attributes,
            _ if !file.ends_with("zarr.json") && beside.symlink_metadata().is_ok() => read_json(&beside)?,
            _ => Map::new(),
        };
        let is_group = file.ends_with(".zgroup") || document.get("node_type").is_some_and(|kind| kind == "group");
        Ok(Some(Self { folder: folder.to_owned(), file, is_array: !is_group, document, attributes }))
    }

    pub fn ndim(&self) -> usize {
        self.document.get("shape").and_then(Value::as_array).map_or(0, Vec::len)
    }

    /// One for each axis.
    pub fn dimension_names(&self) -> Vec<Option<&str>> {
        let names = self.document.get("dimension_names").or(self.attributes.get(DIMENSIONS)).and_then(Value::as_array);
        match names {
            Some(names) if names.len() == self.ndim() => names.iter().map(Value::as_str).collect(),
            _ => vec![None; self.ndim()],
        }
    }

    pub fn array_document(&self) -> Result<ArrayDocument> {
        let mut document = ArrayDocument::new(&self.document)?;
        let names_no_separator = self.document.get("dimension_separator").is_none_or(Value::is_null);
        if self.file.ends_with(".zarray") && names_no_separator && self.has_nested_chunks() {
            document.separator = "/";
        }
        Ok(document)
    }

    /// Before the metadata could say so, a store might keep chunks in folders. They would all seem unwritten.
    fn has_nested_chunks(&self) -> bool {
        let mut entries = self.folder.read_dir().into_iter().flatten().flatten();
        let first = entries.find(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit());
        first.is_some_and(|entry| entry.path().is_dir())
    }

    /// With CF's conventions applied.
    pub fn array(&self) -> Result<StoredArray> {
        let document = self.array_document()?;
        let (shape, element) = (document.shape, Element::plain(document.dtype, document.pipeline.big_endian));
        let decoding = cf::decoding(self, element, self.missing_by_fill_value())?;
        Ok(StoredArray::new(shape, decoding, Access::Chunks(Box::new(ChunkFiles::new(&self.folder, document)?))))
    }

    /// In Zarr 2, xarray keeps `_FillValue` as the fill value. Zero is zarr's own default, unless values are packed.
    fn missing_by_fill_value(&self) -> Option<f64> {
        let is_xarrays = self.file.ends_with(".zarray") && self.attributes.contains_key(DIMENSIONS);
        let is_packed = self.attributes.contains_key("scale_factor") || self.attributes.contains_key("add_offset");
        let fill_value = self.document.get("fill_value")?.as_f64()?;
        (is_xarrays && (fill_value != 0.0 || is_packed)).then_some(fill_value)
    }

    /// The attribute's values, be it one or a list.
    fn values(&self, name: &str) -> &[Value] {
        match self.attributes.get(name) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(values)) => values,
            Some(value) => std::slice::from_ref(value),
        }
    }
}

/// In Zarr 3, xarray writes a floating-point `_FillValue` as the Base64 of a little-endian double.
fn encoded_double(text: &str) -> Option<f64> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = text.strip_suffix('=').filter(|digits| digits.len() == 11)?;
    let bits = digits.chars().try_fold(0u128, |bits, digit| Some(bits << 6 | DIGITS.find(digit)? as u128))?;
    Some(f64::from_le_bytes(((bits >> 2) as u64).to_be_bytes()))
}

impl Attributes for Member {
    fn has(&self, name: &str) -> Result<bool> {
        Ok(self.attributes.contains_key(name))
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.values(name).first().and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned))
    }

    fn reals(&self, name: &str) -> Result<(Vec<f64>, Domain)> {
        let real = |value: &Value| match value {
            Value::String(text) => text.trim().parse().ok().or_else(|| encoded_double(text)),
            &Value::Bool(truth) => Some(truth.into()),
            _ => value.as_f64(),
        };
        let reals: Option<Vec<_>> = self.values(name).iter().map(real).collect();
        let reals = reals.ok_or_else(|| Error::invalid(format!("its attribute {name} is not a number")))?;
        let domain = if name == "_FillValue" && reals.len() == 2 { Domain::Complex } else { Domain::Real };
        Ok((reals, domain))
    }

    fn holds_floats(&self, name: &str) -> Result<bool> {
        Ok(self.values(name).iter().any(Value::is_f64))
    }
}
