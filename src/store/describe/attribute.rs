//! The attributes of an array, apart from any format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use num_complex::Complex64;
use serde_json::{Value, json};

/// By name.
pub type AttributeMap = BTreeMap<String, Attribute>;

/// How the stored numbers stand for values, or tie an array to its file. An output has its own such facts.
const STORAGE_NAMES: [&str; 29] = [
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "valid_range",
    "valid_min",
    "valid_max",
    "_Unsigned",
    "_Encoding",
    "_ChunkSizes",
    "_Storage",
    "_DeflateLevel",
    "_Shuffle",
    "_Endianness",
    "_ARRAY_DIMENSIONS",
    "least_significant_digit",
    "unitSI",
    "DIMENSION_LABELS",
    "SIMPLE",
    "XTENSION",
    "EXTEND",
    "BITPIX",
    "BSCALE",
    "BZERO",
    "BLANK",
    "PCOUNT",
    "GCOUNT",
    "CHECKSUM",
    "DATASUM",
];
const STORAGE_PREFIXES: [&str; 7] = ["_Netcdf4", "_NC", "_nczarr", "_Quantize", "MATLAB_", "OCTAVE_", "NAXIS"];

/// A number, a truth value or a text that is stored with an array, or a list of them. It is made by `into()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// Empty for a single value.
    pub(in crate::store) shape: Vec<usize>,
    pub(in crate::store) values: AttributeValues,
    /// The HDF5 file and dataset that it is from. Another HDF5 file gets it from there, with its exact type.
    pub(in crate::store) origin: Option<(PathBuf, String)>,
}

/// In C order.
#[derive(Clone, Debug, PartialEq)]
pub enum AttributeValues {
    Truths(Vec<bool>),
    Integers(Vec<i64>),
    Reals(Vec<f64>),
    Complexes(Vec<Complex64>),
    Texts(Vec<String>),
    /// What no array can hold. HDF5 gets it as text.
    Json(Value),
    /// What only HDF5 can hold, such as a compound.
    Opaque,
}

macro_rules! attribute_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Attribute {
            fn from(value: $from) -> Self {
                Self::new(Vec::new(), AttributeValues::$variant(vec![value.into()]))
            }
        }

        impl From<Vec<$from>> for Attribute {
            fn from(list: Vec<$from>) -> Self {
                Self::new(vec![list.len()], AttributeValues::$variant(list.into_iter().map(Into::into).collect()))
            }
        }
    )*};
}

attribute_from!(
    bool => Truths, i32 => Integers, u32 => Integers, i64 => Integers, f32 => Reals, f64 => Reals,
    Complex64 => Complexes, &str => Texts, String => Texts
);

/// Whether an output writes an attribute of this name itself.
pub fn is_reserved(name: &str) -> bool {
    name.starts_with("vastfft_") || ["DIMENSION_LIST", "REFERENCE_LIST", "CLASS"].contains(&name)
}

/// Whether an input's attribute would be false of an output.
pub fn describes_storage(name: &str) -> bool {
    is_reserved(name) || STORAGE_NAMES.contains(&name) || STORAGE_PREFIXES.iter().any(|start| name.starts_with(start))
}

impl Attribute {
    #[doc(hidden)]
    pub fn new(shape: Vec<usize>, values: AttributeValues) -> Self {
        Self { shape, values, origin: None }
    }

    /// Lists of equal lengths, of one kind of value, become an array.
    pub(in crate::store) fn from_json(value: &Value) -> Self {
        let (mut shape, mut items) = (Vec::new(), vec![value]);
        while let Some(len) = items.first().and_then(|first| first.as_array()).map(Vec::len)
            && items.iter().all(|item| item.as_array().is_some_and(|list| list.len() == len))
        {
            shape.push(len);
            items = items.iter().filter_map(|item| item.as_array()).flatten().collect();
        }
        fn all<V>(items: &[&Value], read: impl Fn(&Value) -> Option<V>) -> Option<Vec<V>> {
            items.iter().map(|item| read(item)).collect()
        }
        let values = (all(&items, Value::as_i64).map(AttributeValues::Integers))
            .or_else(|| all(&items, Value::as_f64).map(AttributeValues::Reals))
            .or_else(|| all(&items, Value::as_bool).map(AttributeValues::Truths))
            .or_else(|| all(&items, |item| item.as_str().map(str::to_owned)).map(AttributeValues::Texts));
        match values {
            Some(values) => Self::new(shape, values),
            None => Self::new(Vec::new(), AttributeValues::Json(value.clone())),
        }
    }

    /// Numbers that JSON lacks are written as Zarr writes its fill values.
    pub(in crate::store) fn to_json(&self) -> Option<Value> {
        let real = |real: f64| match real {
            f64::INFINITY => json!("Infinity"),
            f64::NEG_INFINITY => json!("-Infinity"),
            _ if real.is_nan() => json!("NaN"),
            _ => json!(real),
        };
        let mut items: Vec<Value> = match &self.values {
            AttributeValues::Truths(truths) => truths.iter().map(|truth| json!(truth)).collect(),
            AttributeValues::Integers(integers) => integers.iter().map(|integer| json!(integer)).collect(),
            AttributeValues::Reals(reals) => reals.iter().copied().map(real).collect(),
            AttributeValues::Complexes(numbers) => numbers.iter().map(|z| json!([real(z.re), real(z.im)])).collect(),
            AttributeValues::Texts(texts) => texts.iter().map(|text| json!(text)).collect(),
            AttributeValues::Json(value) => return Some(value.clone()),
            AttributeValues::Opaque => return None,
        };
        for &len in self.shape.iter().rev() {
            items = items.chunks(len.max(1)).map(Value::from).collect();
        }
        Some(items.pop().unwrap_or(json!([])))
    }
}
