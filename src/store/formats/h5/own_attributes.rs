//! A dataset's attributes, from and to those of any format.

use std::path::Path;

use hdf5_sys::h5i::hid_t;
use num_complex::Complex64;

use super::library::attributes::{put, put_texts};
use super::library::node::Node;
use super::library::{checked, types};
use super::variable::Variable;
use crate::error::{Error, Result};
use crate::store::Dtype;
use crate::store::describe::attribute::{Attribute, AttributeMap, AttributeValues, describes_storage};
use crate::store::formats::conventions::attributes::Attributes;

fn holder(path: &Path, dataset: &str) -> Result<Node> {
    let gone = || Error::failed(format!("{dataset} is gone from {}", path.display()));
    Ok(Variable::find(&Node::root(path)?, dataset)?.ok_or_else(gone)?.parts.swap_remove(0))
}

/// But for those that describe its storage.
pub fn read(path: &Path, dataset: &str) -> Result<AttributeMap> {
    let node = holder(path, dataset)?;
    let mut names = checked(node.object.attr_names())?;
    let is_scale = node.is_scale();
    names.retain(|name| !(describes_storage(name) || (is_scale && name == "NAME")));
    let attribute = |name: String| {
        let (shape, dtype) = node.kind_of(&name)?;
        let values = match dtype.map(Dtype::kind) {
            Some('b') => AttributeValues::Truths(node.numbers(&name)?.iter().map(|&truth| truth != 0.0).collect()),
            Some('i' | 'u') => {
                let bytes = node.attribute_as(&name, &types::native(Dtype::Int64)?)?;
                let integers: Vec<i64> = bytes.chunks(size_of::<i64>()).map(bytemuck::pod_read_unaligned).collect();
                // The library clips larger ones.
                let is_clipped = dtype == Some(Dtype::Uint64) && integers.contains(&i64::MAX);
                if is_clipped {
                    AttributeValues::Reals(node.numbers(&name)?)
                } else {
                    AttributeValues::Integers(integers)
                }
            }
            Some('f') => AttributeValues::Reals(node.numbers(&name)?),
            Some(_) => {
                let parts = node.reals(&name)?.0;
                AttributeValues::Complexes(parts.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect())
            }
            None => match node.texts(&name)? {
                texts if texts.is_empty() => AttributeValues::Opaque,
                texts => AttributeValues::Texts(texts),
            },
        };
        let origin = (!node.holds_references(&name)?).then(|| (path.to_owned(), dataset.to_owned()));
        Ok((name, Attribute { shape, values, origin }))
    };
    names.into_iter().map(attribute).collect()
}

pub fn write(dataset: hid_t, attributes: &AttributeMap) -> Result<()> {
    // All that have an origin have the same.
    let origin = attributes.values().find_map(|attribute| attribute.origin.as_ref());
    let source = origin.map(|(path, dataset)| holder(path, dataset)).transpose()?;
    for (name, Attribute { shape, values, origin }) in attributes {
        if let (Some(source), Some(_)) = (&source, origin) {
            source.copy_attribute(name, dataset)?;
            continue;
        }
        match values {
            AttributeValues::Truths(truths) => put(dataset, name, &types::native(Dtype::Bool)?, truths, shape),
            AttributeValues::Integers(numbers) => put(dataset, name, &types::native(Dtype::Int64)?, numbers, shape),
            AttributeValues::Reals(numbers) => put(dataset, name, &types::native(Dtype::Float64)?, numbers, shape),
            AttributeValues::Complexes(numbers) => {
                put(dataset, name, &types::native(Dtype::Complex128)?, numbers, shape)
            }
            AttributeValues::Texts(texts) => put_texts(dataset, name, texts, shape),
            AttributeValues::Json(value) => put_texts(dataset, name, &[value.to_string()], &[]),
            AttributeValues::Opaque => Ok(()),
        }?;
    }
    Ok(())
}
