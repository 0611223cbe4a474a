//! An array's metadata document: `.zarray` in Zarr 2, `zarr.json` in Zarr 3.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::codecs::{Extension, Pipeline, invalid, lengths, unsupported};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, checked_shape};
use crate::store::Dtype;
use crate::store::system::damaged;

const KEYS_OF_VERSION_3: [&str; 11] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "storage_transformers",
    "dimension_names",
];

#[derive(Clone, Debug)]
pub struct ArrayDocument {
    pub shape: Dims,
    pub dtype: Dtype,
    pub pipeline: Pipeline,
    /// What stands before the numbers in the name of a chunk's file, and what between them.
    key_prefix: String,
    pub separator: &'static str,
    /// The stored bytes of the value in cells that were never written.
    pub fill_value: Vec<u8>,
}

/// Python writes NaN and infinities as bare words, which JSON lacks. They become the strings that Zarr has for them.
pub fn parse_json(text: &[u8]) -> Result<Map<String, Value>> {
    let (mut quoted, mut rest) = (Vec::with_capacity(text.len()), text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text));
    let mut is_in_string = false;
    while let Some(&byte) = rest.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| rest.starts_with(word));
        let len = match word {
            Some(word) if !is_in_string => {
                quoted.extend([b"\"", word, b"\""].concat());
                word.len()
            }
            _ => {
                let len = if byte == b'\\' { rest.len().min(2) } else { 1 };
                is_in_string ^= byte == b'"';
                quoted.extend(&rest[..len]);
                len
            }
        };
        rest = &rest[len..];
    }
    serde_json::from_slice(&quoted).map_err(|cause| damaged(&format!("its metadata is not a JSON object ({cause})")))
}

fn separator(value: &Value, default: &'static str) -> Result<&'static str> {
    match value.as_str() {
        None => Ok(default),
        Some(".") => Ok("."),
        Some("/") => Ok("/"),
        Some(_) => Err(invalid("separator")),
    }
}

impl ArrayDocument {
    pub fn new(document: &Map<String, Value>) -> Result<Self> {
        let document = Value::Object(document.clone());
        let shape = checked_shape(&Vec::<usize>::deserialize(&document["shape"]).map_err(|_| invalid("shape"))?)?;
        let array = match document["zarr_format"].as_u64() {
            Some(2) => Self::of_version_2(&document, shape)?,
            Some(3) => Self::of_version_3(&document, shape)?,
            Some(other) => return Err(Error::invalid(format!("it is of Zarr {other}, and 2 and 3 are known"))),
            None => return Err(invalid("zarr_format")),
        };
        let fill_value = stored(&document["fill_value"], array.dtype, array.pipeline.big_endian);
        Ok(Self { fill_value: fill_value.ok_or_else(|| invalid("fill_value"))?, ..array })
    }

    fn of_version_2(document: &Value, shape: Dims) -> Result<Self> {
        let (dtype, big_endian) = match &document["dtype"] {
            Value::String(code) => Dtype::of_code(code)?,
            Value::Array(_) => return Err(Error::invalid("it holds compound records, not plain numbers")),
            _ => return Err(invalid("dtype")),
        };
        let mut pipeline = Pipeline::plain(lengths(&document["chunks"], shape.len())?, big_endian);
        match document["order"].as_str() {
            Some("C") => {}
            Some("F") => pipeline.order.reverse(),
            _ => return Err(invalid("order")),
        }
        let filters = Option::<Vec<Value>>::deserialize(&document["filters"]).map_err(|_| invalid("filters"))?;
        for codec in filters.iter().flatten().chain([&document["compressor"]]).filter(|codec| !codec.is_null()) {
            pipeline.add_filter(codec["id"].as_str().ok_or_else(|| invalid("codec"))?, codec)?;
        }
        let separator = separator(&document["dimension_separator"], ".")?;
        Ok(Self { shape, dtype, pipeline, key_prefix: String::new(), separator, fill_value: Vec::new() })
    }

    fn of_version_3(document: &Value, shape: Dims) -> Result<Self> {
        let may_be_ignored = |key: &str| KEYS_OF_VERSION_3.contains(&key) || document[key]["must_understand"] == false;
        if let Some(key) = document.as_object().into_iter().flat_map(Map::keys).find(|key| !may_be_ignored(key)) {
            return Err(unsupported("extension", key));
        }
        if let Some(transformer) = document["storage_transformers"].get(0) {
            return Err(unsupported("storage transformer", &Extension::from(transformer.clone()).name));
        }
        let extension = |key: &str| document.get(key).cloned().map(Extension::from).ok_or_else(|| invalid(key));
        let (data_type, grid, keys) =
            (extension("data_type")?, extension("chunk_grid")?, extension("chunk_key_encoding")?);
        let dtype = data_type.name.parse().map_err(|_| {
            Error::invalid(format!("it holds values of the type {}, which is not supported", data_type.name))
        })?;
        if grid.name != "regular" {
            return Err(unsupported("chunk grid", &grid.name));
        }
        let mut pipeline = Pipeline::plain(lengths(&grid.configuration["chunk_shape"], shape.len())?, false);
        pipeline.add_codecs(&document["codecs"])?;
        let (key_prefix, separator) = match keys.name.as_str() {
            "default" => separator(&keys.configuration["separator"], "/").map(|mark| (format!("c{mark}"), mark))?,
            "v2" => (String::new(), separator(&keys.configuration["separator"], ".")?),
            other => return Err(unsupported("chunk key encoding", other)),
        };
        Ok(Self { shape, dtype, pipeline, key_prefix, separator, fill_value: Vec::new() })
    }

    /// The name of the file with these numbers in the grid of chunks or shards.
    pub fn key(&self, numbers: &Dims) -> String {
        format!("{}{}", self.key_prefix, numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(self.separator))
    }
}

/// A value's bytes. Null stands for zero, as in zarr.
fn stored(value: &Value, dtype: Dtype, big_endian: bool) -> Option<Vec<u8>> {
    if dtype.domain() == Domain::Complex {
        let part = |value| stored(value, Dtype::of(Domain::Real, dtype.precision()), big_endian);
        return match value.as_array().map(Vec::as_slice) {
            Some([real, imaginary]) => Some([part(real)?, part(imaginary)?].concat()),
            _ => Some([part(value)?, part(&Value::Null)?].concat()),
        };
    }
    let real = || value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let bits = match (value, dtype) {
        (Value::Null, _) => 0,
        (Value::String(text), _) if text.starts_with("0x") => u64::from_str_radix(&text[2..], 16).ok()?,
        (_, Dtype::Float16) => half::f16::from_f64(real()?).to_bits().into(),
        (_, Dtype::Float32) => (real()? as f32).to_bits().into(),
        (_, Dtype::Float64) => real()?.to_bits(),
        (&Value::Bool(truth), _) => truth.into(),
        _ => {
            let whole = real().filter(|real| real.fract() == 0.0).map(|real| real as i128);
            let (number, count) = (value.as_number()?.as_i128().or(whole)?, 1 << (8 * dtype.bytes()));
            let range = if dtype.kind() == 'i' { -count / 2..count / 2 } else { 0..count };
            range.contains(&number).then_some(number as u64)?
        }
    };
    let mut bytes = bits.to_le_bytes()[..dtype.bytes()].to_vec();
    if big_endian {
        bytes.reverse();
    }
    Some(bytes)
}
