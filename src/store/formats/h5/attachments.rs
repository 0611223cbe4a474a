//! Which datasets a dimension scale is attached to. Datasets of one group share the scales that they have in common.

use hdf5::globals::{H5T_NATIVE_INT32, H5T_STD_REF_OBJ};
use hdf5_sys::h5a::H5Adelete;
use hdf5_sys::h5l::H5Ldelete;
use hdf5_sys::h5o::H5Oincr_refcount;
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5r::H5Rcreate;

use super::library::attributes::{OBJECT_REFERENCE, put};
use super::library::node::{Node, split};
use super::library::{Id, c_text, call, types};
use crate::error::Result;
use crate::store::formats::conventions::attributes::Attributes;

const LIST: &str = "REFERENCE_LIST";
/// An attribute has at most 64 KiB, and this one is written anew for each entry.
pub const MOST_ATTACHMENTS: usize = 2000;

/// An entry of a scale's list.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attachment {
    dataset: u64,
    axis: i32,
    padding: i32,
}

fn attachment_type() -> Result<Id> {
    types::compound(size_of::<Attachment>(), [("dataset", 0, *H5T_STD_REF_OBJ), ("dimension", 8, *H5T_NATIVE_INT32)])
}

/// The address of an object's header.
pub fn reference_to(root: &Node, name: &str) -> Result<u64> {
    let (name, mut reference) = (c_text(name)?, 0u64);
    call!(H5Rcreate((&raw mut reference).cast(), root.id(), name.as_ptr(), OBJECT_REFERENCE, -1))?;
    Ok(reference)
}

pub fn attachments(scale: &Node) -> Result<Vec<Attachment>> {
    let bytes = scale.attribute_as(LIST, &attachment_type()?)?;
    let entry = |bytes: &[u8]| Attachment {
        dataset: bytemuck::pod_read_unaligned(&bytes[..8]),
        axis: bytemuck::pod_read_unaligned(&bytes[8..12]),
        padding: 0,
    };
    Ok(bytes.chunks(size_of::<Attachment>()).map(entry).collect())
}

fn replace(scale: &Node, list: &[Attachment]) -> Result<()> {
    if scale.has(LIST)? {
        let name = c_text(LIST)?;
        call!(H5Adelete(scale.id(), name.as_ptr()))?;
    }
    if list.is_empty() { Ok(()) } else { put(scale.id(), LIST, &attachment_type()?, list, &[list.len()]) }
}

pub fn attach(scale: &Node, dataset: u64, axis: usize) -> Result<()> {
    let mut list = attachments(scale)?;
    list.push(Attachment { dataset, axis: axis as i32, padding: 0 });
    replace(scale, &list)
}

/// Takes away a dataset's name, and with it the frequencies that were written for it alone.
pub fn unlink(root: &Node, name: &str) -> Result<()> {
    let Some(dataset) = root.only_holder(name)? else { return remove_link(root, name) };
    let (address, is_ours) = (reference_to(root, name)?, dataset.has("vastfft_format")?);
    for scale in dataset.scales()?.iter().flatten() {
        let Ok(mut list) = attachments(scale) else { continue };
        let (was_attached, label) = (!list.is_empty(), split(&scale.path).1);
        list.retain(|attachment| attachment.dataset != address);
        replace(scale, &list)?;
        if is_ours && was_attached && list.is_empty() && (label.starts_with("freq_") || label.starts_with("axis_")) {
            abandon(root, scale)?;
        }
    }
    abandon(root, &dataset)
}

/// Its space is not freed, so nothing new is written over values that a reader may still have open.
fn abandon(root: &Node, node: &Node) -> Result<()> {
    call!(H5Oincr_refcount(node.id()))?;
    remove_link(root, &node.path)
}

fn remove_link(root: &Node, name: &str) -> Result<()> {
    let name = c_text(name)?;
    Ok(call!(H5Ldelete(root.id(), name.as_ptr(), H5P_DEFAULT)).map(drop)?)
}
