//! The frame of an HDF5 output: everything but the array's values, for which it leaves one aligned stretch.

use std::path::Path;

use hdf5::file::LibraryVersion;
use hdf5::globals::{H5P_DATASET_CREATE, H5P_LINK_CREATE, H5T_NATIVE_INT32, H5T_STD_REF_OBJ};
use hdf5_sys::h5d::*;
use hdf5_sys::h5p::*;
use hdf5_sys::h5r::H5Rcreate;
use hdf5_sys::h5t::hvl_t;

use super::attributes::{OBJECT_REFERENCE, put, put_label, put_number, put_text, reference_lists};
use super::dataset::Dataset;
use super::library::{Id, ask, c_text, call, checked, own, select, space};
use super::netcdf::BARE_DIMENSION;
use super::node::{Node, joined, split};
use super::record;
use super::types::{self, Reading};
use crate::error::{Error, Result};
use crate::store::describe::metadata::{Axis, Grid};
use crate::store::{Contents, Dtype};

/// A longer axis has a start and a step, and no scale.
const LONGEST_SCALE: usize = 1 << 24;
const PAGE_BYTES: usize = 4096;
const SCALE_VALUES_AT_ONCE: usize = 1 << 15;
/// More than the groups, headers and attributes take.
const STRUCTURE_BYTES: usize = 256 << 10;

/// An entry of a scale's `REFERENCE_LIST`.
#[repr(C)]
struct Attachment {
    dataset: u64,
    axis: i32,
    padding: i32,
}

fn axes_of(contents: &Contents) -> impl Iterator<Item = (Axis, usize)> {
    let known = contents.metadata.axes.iter().cloned().chain(std::iter::repeat_with(Axis::default));
    known.zip(contents.shape.iter().copied())
}

/// The axis's coordinates, if they are written out.
fn written_scale(axis: &Axis, len: usize) -> Option<Grid> {
    axis.scale().filter(|_| len <= LONGEST_SCALE)
}

/// An upper bound on the file's bytes beside the values.
pub fn overhead_bytes(contents: &Contents) -> usize {
    let scaled = axes_of(contents).filter(|(axis, len)| written_scale(axis, *len).is_some());
    STRUCTURE_BYTES + scaled.map(|(_, len)| len * size_of::<f64>() + PAGE_BYTES).sum::<usize>()
}

/// Writes the frame into the file at `path`, which keeps its striping. Returns where the values begin.
pub fn create(path: &Path, name: &str, contents: &Contents) -> Result<usize> {
    let mut options = hdf5::File::with_options();
    let access = options.fapl().libver_bounds(LibraryVersion::Earliest, LibraryVersion::V110);
    access.alignment(PAGE_BYTES as u64, PAGE_BYTES as u64).file_locking(false);
    let file = checked(options.create(path))?;

    let dataset = new_dataset(&file, name, contents.dtype, &contents.shape, H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY)?;
    record::write(dataset.0, &contents.metadata)?;
    write_axes(&file, name, &dataset, contents)?;
    let offset = ask!(H5Dget_offset(dataset.0)) as usize;
    // Closing reports no failure, and a flush does.
    checked(file.flush())?;
    drop(dataset);
    checked(file.close())?;
    Ok(offset)
}

fn new_dataset(
    file: &hdf5::File,
    name: &str,
    dtype: Dtype,
    shape: &[usize],
    allocation: H5D_alloc_time_t,
) -> Result<Id> {
    let (link, properties) = (own!(H5Pcreate(*H5P_LINK_CREATE))?, own!(H5Pcreate(*H5P_DATASET_CREATE))?);
    call!(H5Pset_create_intermediate_group(link.0, 1))?;
    call!(H5Pset_alloc_time(properties.0, allocation))?;
    call!(H5Pset_fill_time(properties.0, H5D_fill_time_t::H5D_FILL_TIME_NEVER))?;
    // The same job then gives the same bytes.
    call!(H5Pset_obj_track_times(properties.0, 0))?;
    let (name, datatype, space) = (c_text(name)?, types::native(dtype)?, space(shape)?);
    Ok(own!(H5Dcreate2(file.id(), name.as_ptr(), datatype.0, space.0, link.0, properties.0, H5P_DEFAULT))?)
}

fn reference_to(file: &hdf5::File, name: &str) -> Result<u64> {
    let (name, mut reference) = (c_text(name)?, 0u64);
    call!(H5Rcreate((&raw mut reference).cast(), file.id(), name.as_ptr(), OBJECT_REFERENCE, -1))?;
    Ok(reference)
}

/// netCDF, and so xarray, wants a scale on all axes or on none: one without coordinates gets a bare dimension.
fn write_axes(file: &hdf5::File, name: &str, dataset: &Id, contents: &Contents) -> Result<()> {
    for (number, (axis, _)) in axes_of(contents).enumerate().filter(|(_, (_, len))| *len > LONGEST_SCALE) {
        let Some(scale) = axis.scale() else { continue };
        put_number(dataset.0, &format!("vastfft_axis{number}_start"), scale.start)?;
        put_number(dataset.0, &format!("vastfft_axis{number}_step"), scale.step)?;
        scale.units.iter().try_for_each(|units| put_text(dataset.0, &format!("vastfft_axis{number}_units"), units))?;
    }
    if axes_of(contents).all(|(axis, len)| written_scale(&axis, len).is_none() && axis.name.is_none()) {
        return Ok(());
    }
    let attachment = types::compound(
        size_of::<Attachment>(),
        [("dataset", 0, *H5T_STD_REF_OBJ), ("dimension", 8, *H5T_NATIVE_INT32)],
    )?;
    let (mut taken, mut references) = (vec![name.to_owned()], Vec::new());
    for (number, (axis, len)) in axes_of(contents).enumerate() {
        let mut path = joined(split(name).0, &axis.label(number));
        while taken.contains(&path) {
            path.push('_');
        }
        let scale = write_scale(file, &path, &axis, len)?;
        let back = Attachment { dataset: reference_to(file, name)?, axis: number as i32, padding: 0 };
        put(scale.0, "REFERENCE_LIST", &attachment, &[back], true)?;
        references.push(reference_to(file, &path)?);
        taken.push(path);
    }
    let lists: Vec<_> =
        references.iter_mut().map(|reference| hvl_t { len: 1, p: std::ptr::from_mut(reference).cast() }).collect();
    put(dataset.0, "DIMENSION_LIST", &reference_lists()?, &lists, true)
}

fn write_scale(file: &hdf5::File, path: &str, axis: &Axis, len: usize) -> Result<Id> {
    let scale = new_dataset(file, path, Dtype::Float64, &[len], H5D_alloc_time_t::H5D_ALLOC_TIME_LATE)?;
    put_label(scale.0, "CLASS", "DIMENSION_SCALE")?;
    let Some(grid) = written_scale(axis, len) else {
        put_label(scale.0, "NAME", &format!("{BARE_DIMENSION}{len:10}"))?;
        return Ok(scale);
    };
    put_label(scale.0, "NAME", split(path).1)?;
    for (name, text) in [("units", &grid.units), ("calendar", &grid.calendar)] {
        text.iter().try_for_each(|text| put_text(scale.0, name, text))?;
    }
    let (datatype, stored) = (types::native(Dtype::Float64)?, space(&[len])?);
    for start in (0..len).step_by(SCALE_VALUES_AT_ONCE) {
        let values: Vec<f64> =
            (start..len.min(start + SCALE_VALUES_AT_ONCE)).map(|at| axis.coordinate(&grid, at)).collect();
        select(&stored, &[start], &[values.len()])?;
        let packed = space(&[values.len()])?;
        call!(H5Dwrite(scale.0, datatype.0, packed.0, stored.0, H5P_DEFAULT, values.as_ptr().cast()))?;
    }
    Ok(scale)
}

/// Where the values begin in a file that [`create`] made for these contents.
pub fn find_values(path: &Path, name: &str, contents: &Contents) -> Option<usize> {
    let find = || {
        let dataset = Dataset::of(&Node::root(path)?.find(name)?.ok_or_else(|| Error::invalid("no dataset"))?)?;
        let is_same = *dataset.shape == *contents.shape
            && Reading::of(dataset.datatype()?)?.element.dtype() == contents.dtype
            && record::read(&dataset.node)? == contents.metadata.record;
        Result::<_>::Ok(dataset.offset().filter(|_| is_same))
    };
    find().ok()?
}
