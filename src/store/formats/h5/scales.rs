//! The dimension scales of an output.

use hdf5_sys::h5d::{H5D_alloc_time_t, H5Dread, H5Dwrite};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5s::{H5S_seloper_t, H5Sselect_elements};
use hdf5_sys::h5t::{H5T_class_t, H5Tcopy, hvl_t};

use super::attachments::{MOST_ATTACHMENTS, attach, attachments, reference_to};
use super::conventions::netcdf::{BARE_DIMENSION, is_bare_dimension};
use super::coordinates;
use super::library::attributes::{put, put_label, put_text, reference_lists};
use super::library::creation::{dataset_properties, new_dataset};
use super::library::fetched::Fetched;
use super::library::node::{Node, joined, split};
use super::library::types::{self, Reading};
use super::library::{Id, call, own, select, space};
use super::storage::dataset::Dataset;
use super::variable::Variable;
use crate::error::Result;
use crate::store::describe::metadata::Listed;
use crate::store::describe::selection::Pick;
use crate::store::formats::axes::{OutputAxis, Positions};
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::conventions::scale::WINDOW_LEN;
use crate::store::formats::interface::Contents;
use crate::store::system::is_same_file;
use crate::store::{AttributeMap, Dtype};

pub fn write(file: &hdf5::File, root: &Node, name: &str, dataset: &Id, contents: &Contents) -> Result<()> {
    // netCDF, and so xarray, wants a scale on all axes or on none: one without coordinates gets a bare dimension.
    if contents.axes().all(|axis| !axis.has_positions() && !axis.is_named) {
        return Ok(());
    }
    let mut references = Vec::new();
    for (number, axis) in contents.axes().enumerate() {
        let path = scale_for(file, root, split(name).0, &axis, &references)?;
        attach(&root.find(&path)?.expect("the scale is there"), reference_to(root, name)?, number)?;
        references.push(reference_to(root, &path)?);
    }
    let lists: Vec<_> =
        references.iter_mut().map(|reference| hvl_t { len: 1, p: std::ptr::from_mut(reference).cast() }).collect();
    put(dataset.0, "DIMENSION_LIST", &reference_lists()?, &lists, &[lists.len()])
}

/// The path of a scale with the axis's coordinates, other than those `taken`: one that the group has, or a new one.
fn scale_for(file: &hdf5::File, root: &Node, group: &str, axis: &OutputAxis<'_>, taken: &[u64]) -> Result<String> {
    let mut path = joined(group, &axis.label);
    while root.has_link(&path)? {
        if can_share(root, &path, axis).unwrap_or(false) && !taken.contains(&reference_to(root, &path)?) {
            return Ok(path);
        }
        path.push('_');
    }
    let scale = match &axis.positions {
        Positions::Unknown => new_scale(file, &path, &types::native(Dtype::Float64)?, axis.len)?,
        Positions::Listed(listed) => copy_scale(file, &path, listed, axis.len)?,
        Positions::Even(even) => {
            let scale = write_numbers(file, &path, axis.len, |start, count| Ok(even.read(start, count)))?;
            even.texts().iter().try_for_each(|(name, text)| put_text(scale.0, name, text))?;
            scale
        }
    };
    put_label(scale.0, "CLASS", "DIMENSION_SCALE")?;
    let bare = format!("{BARE_DIMENSION}{:10}", axis.len);
    put_label(scale.0, "NAME", if axis.has_positions() { split(&path).1 } else { &bare })?;
    Ok(path)
}

/// Whether the object at `path` is a scale with the axis's coordinates, but for the rounding of its type.
fn can_share(root: &Node, path: &str, axis: &OutputAxis<'_>) -> Result<bool> {
    let Some(node) = root.find(path)?.filter(|node| node.file == root.file && node.is_scale()) else {
        return Ok(false);
    };
    let found = Dataset::of(&node)?;
    if found.shape != [axis.len] || attachments(&node)?.len() >= MOST_ATTACHMENTS {
        return Ok(false);
    }
    let has_numbers = |numbers: &dyn Fn(usize, usize) -> Result<Vec<f64>>, texts: &[(&str, String)]| {
        let (doubles, mut is_equal) = (types::native(Dtype::Float64)?, !is_bare_dimension(&node));
        let is_single = Reading::of(found.datatype()?)?.element.dtype() == Dtype::Float32;
        let epsilon = if is_single { f32::EPSILON.into() } else { 8.0 * f64::EPSILON };
        for_each_window(axis.len, |start, count, packed, stored| {
            let (wanted, mut window) = (numbers(start, count)?, vec![0f64; count]);
            // The window has room for `count` doubles.
            call!(H5Dread(node.id(), doubles.0, packed.0, stored.0, H5P_DEFAULT, window.as_mut_ptr().cast()))?;
            let slack = epsilon * wanted.iter().fold(0f64, |largest, number| largest.max(number.abs()));
            is_equal &= window.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() <= slack);
            Ok(())
        })?;
        let text = |name| texts.iter().find(|text| text.0 == name).map(|text| text.1.clone());
        Ok(is_equal && ["units", "calendar"].into_iter().all(|name| node.text(name) == Ok(text(name))))
    };
    match &axis.positions {
        Positions::Unknown => Ok(is_bare_dimension(&node)),
        Positions::Even(even) => has_numbers(&|start, count| Ok(even.read(start, count)), &even.texts()),
        Positions::Listed(listed)
            if listed.path == path && listed.pick == Pick::all(axis.len) && is_same_file(&listed.file, &root.file) =>
        {
            Ok(true)
        }
        Positions::Listed(listed) => match Labels::of(listed)? {
            Some(labels) if labels.are_texts()? => labels.are_texts_of(Dataset::of(&node)?),
            _ => {
                listed.open().and_then(|source| has_numbers(&|start, count| source.read(start, count), source.texts()))
            }
        },
    }
}

fn new_scale(file: &hdf5::File, path: &str, datatype: &Id, len: usize) -> Result<Id> {
    new_dataset(
        file,
        path,
        datatype,
        &[len],
        &dataset_properties(H5D_alloc_time_t::H5D_ALLOC_TIME_LATE, &AttributeMap::new())?,
    )
}

/// Visits each window of a scale with its start, its length, and its dataspaces in memory and in the file.
fn for_each_window(len: usize, mut visit: impl FnMut(usize, usize, &Id, &Id) -> Result<()>) -> Result<()> {
    let stored = space(&[len])?;
    (0..len).step_by(WINDOW_LEN).try_for_each(|start| {
        let count = WINDOW_LEN.min(len - start);
        select(&stored, &[start], &[count])?;
        visit(start, count, &space(&[count])?, &stored)
    })
}

fn write_numbers(
    file: &hdf5::File,
    path: &str,
    len: usize,
    numbers: impl Fn(usize, usize) -> Result<Vec<f64>>,
) -> Result<Id> {
    let datatype = types::native(Dtype::Float64)?;
    let scale = new_scale(file, path, &datatype, len)?;
    for_each_window(len, |start, count, packed, stored| {
        let numbers = numbers(start, count)?;
        assert_eq!(numbers.len(), count, "the numbers fill the window");
        Ok(call!(H5Dwrite(scale.0, datatype.0, packed.0, stored.0, H5P_DEFAULT, numbers.as_ptr().cast())).map(drop)?)
    })?;
    Ok(scale)
}

fn copy_scale(file: &hdf5::File, path: &str, listed: &Listed, len: usize) -> Result<Id> {
    let source = listed.open()?;
    let scale = match Labels::of(listed)? {
        Some(labels) => labels.copy(file, path)?,
        None => write_numbers(file, path, len, |start, count| source.read(start, count))?,
    };
    source.texts().iter().try_for_each(|(name, text)| put_text(scale.0, name, text))?;
    Ok(scale)
}

/// Listed coordinates that are strings or plain integers in HDF5. They keep their type: doubles would round a time in
/// nanoseconds.
pub struct Labels {
    dataset: Dataset,
    pick: Pick,
}

impl Labels {
    pub fn of(listed: &Listed) -> Result<Option<Self>> {
        if listed.given.is_some() || listed.file.is_dir() {
            return Ok(None);
        }
        let variable = Variable::find(&Node::root(&listed.file)?, &listed.path)?.ok_or_else(|| listed.gone())?;
        let (source, dataset) = (coordinates::reopen(listed)?, Dataset::of(&variable.parts[0])?);
        let is_kept = source.numbers.as_ref().is_none_or(|array| {
            let is_whole = !source.has_edges && !dataset.node.has("_Unsigned").unwrap_or(true);
            is_whole && array.decoding.scaling.is_none() && matches!(array.decoding.dtype().kind(), 'i' | 'u')
        });
        Ok((is_kept && dataset.require_filters(|_| true).is_ok()).then_some(Self { dataset, pick: listed.pick }))
    }

    pub fn are_texts(&self) -> Result<bool> {
        Ok(types::class(&self.dataset.datatype()?) == H5T_class_t::H5T_STRING)
    }

    /// The `count` from `start` on.
    fn fetch<'a>(&self, datatype: &'a Id, start: usize, count: usize) -> Result<Fetched<'a>> {
        let (taken, packed) = (space(&self.dataset.shape)?, space(&[count])?);
        if self.pick.step == 1 {
            select(&taken, &[self.pick.at(start)], &[count])?;
        } else {
            let points: Vec<_> = (start..start + count).map(|entry| self.pick.at(entry) as u64).collect();
            call!(H5Sselect_elements(taken.0, H5S_seloper_t::H5S_SELECT_SET, count, points.as_ptr()))?;
        }
        let id = self.dataset.node.id();
        Fetched::new(datatype, count, |to| call!(H5Dread(id, datatype.0, packed.0, taken.0, H5P_DEFAULT, to)))
    }

    pub fn texts(&self, start: usize, count: usize) -> Result<Vec<String>> {
        self.fetch(&self.dataset.datatype()?, start, count)?.texts()
    }

    pub fn integers(&self, start: usize, count: usize) -> Result<Vec<i64>> {
        Ok(bytemuck::cast_slice(self.fetch(&types::native(Dtype::Int64)?, start, count)?.bytes()).to_vec())
    }

    fn copy(&self, file: &hdf5::File, path: &str) -> Result<Id> {
        let stored_type = self.dataset.datatype()?;
        let datatype = own!(H5Tcopy(stored_type.0))?;
        let scale = new_scale(file, path, &datatype, self.pick.count)?;
        for_each_window(self.pick.count, |start, count, packed, stored| {
            let window = self.fetch(&datatype, start, count)?;
            let values = window.bytes().as_ptr().cast();
            Ok(call!(H5Dwrite(scale.0, datatype.0, packed.0, stored.0, H5P_DEFAULT, values)).map(drop)?)
        })?;
        Ok(scale)
    }

    /// Whether a dataset of as many strings has the same.
    fn are_texts_of(&self, dataset: Dataset) -> Result<bool> {
        let (len, mut is_equal) = (self.pick.count, true);
        let other = Self { dataset, pick: Pick::all(len) };
        for_each_window(len, |start, count, _, _| {
            is_equal &= self.texts(start, count)? == other.texts(start, count)?;
            Ok(())
        })?;
        Ok(is_equal)
    }
}
