//! The frame of an HDF5 output: everything but the array's values, for which it leaves one aligned stretch.

use std::path::Path;

use hdf5::file::LibraryVersion;
use hdf5::globals::{H5P_DATASET_CREATE, H5P_LINK_CREATE, H5T_NATIVE_INT32, H5T_STD_REF_OBJ};
#[cfg(not(hdf5_1_12))]
use hdf5_sys::h5d::H5Dvlen_reclaim as H5Treclaim;
use hdf5_sys::h5d::*;
use hdf5_sys::h5p::*;
use hdf5_sys::h5r::H5Rcreate;
use hdf5_sys::h5s::{H5S_seloper_t, H5Sselect_elements};
#[cfg(hdf5_1_12)]
use hdf5_sys::h5t::H5Treclaim;
use hdf5_sys::h5t::{H5Tcopy, hvl_t};

use super::conventions::netcdf::BARE_DIMENSION;
use super::coordinates;
use super::library::attributes::{OBJECT_REFERENCE, put, put_json, put_label, put_number, put_text, reference_lists};
use super::library::node::{Node, joined, split};
use super::library::types::{self, Reading};
use super::library::{Id, ask, c_text, call, checked, own, select, space};
use super::storage::dataset::Dataset;
use super::variable::Variable;
use crate::error::Result;
use crate::store::Dtype;
use crate::store::describe::metadata::{Axis, Listed, label};
use crate::store::describe::selection::Pick;
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::conventions::reconcile::LONGEST_SCALE;
use crate::store::formats::conventions::record;
use crate::store::formats::conventions::scale::WINDOW_LEN;
use crate::store::formats::interface::{Contents, Writer};

const PAGE_BYTES: usize = 4096;
/// For fewer, the gap before the first would be much of the file.
const FEWEST_ALIGNED_STRIPES: usize = 16;
/// More than the groups, headers and attributes take.
const STRUCTURE_BYTES: usize = 256 << 10;

/// An entry of a scale's `REFERENCE_LIST`.
#[repr(C)]
struct Attachment {
    dataset: u64,
    axis: i32,
    padding: i32,
}

fn axes_of(contents: &Contents) -> impl Iterator<Item = (&Axis, usize)> {
    contents.shape.iter().enumerate().map(|(number, &len)| (contents.metadata.axis(number), len))
}

/// Whether the axis's coordinates are written out.
fn has_scale(axis: &Axis, len: usize) -> bool {
    if axis.spectrum().is_some() || axis.grid.is_some() { len <= LONGEST_SCALE } else { axis.listed.is_some() }
}

/// The file's bytes beside the values: at most this many, but for coordinates that are long strings.
pub fn overhead_bytes(contents: &Contents) -> usize {
    let scaled = axes_of(contents).filter(|&(axis, len)| has_scale(axis, len));
    STRUCTURE_BYTES + scaled.map(|(_, len)| len * size_of::<f64>() + PAGE_BYTES).sum::<usize>()
}

pub struct Hdf5Writer<'a> {
    pub dataset: &'a str,
}

impl Writer for Hdf5Writer<'_> {
    fn write_frame(&self, path: &Path, contents: &Contents, stripe_bytes: usize) -> Result<usize> {
        let mut options = hdf5::File::with_options();
        let access = options.fapl().libver_bounds(LibraryVersion::Earliest, LibraryVersion::V110);
        // Objects of this size or more begin on a multiple of it.
        let is_long = contents.array_bytes() >= FEWEST_ALIGNED_STRIPES * stripe_bytes;
        let alignment = if is_long { stripe_bytes } else { PAGE_BYTES } as u64;
        access.alignment(alignment, alignment).file_locking(false);
        let file = checked(options.create(path))?;

        let dataset = new_dataset(
            &file,
            self.dataset,
            &types::native(contents.dtype)?,
            &contents.shape,
            H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY,
        )?;
        for (name, value) in record::attributes(&contents.metadata, &contents.shape) {
            put_json(dataset.0, &name, &value)?;
        }
        write_axes(&file, self.dataset, &dataset, contents)?;
        let offset = ask!(H5Dget_offset(dataset.0)) as usize;
        // Closing reports no failure, and a flush does.
        checked(file.flush())?;
        drop(dataset);
        checked(file.close())?;
        Ok(offset)
    }

    fn find_values(&self, path: &Path, contents: &Contents) -> Option<usize> {
        let dataset = Dataset::of(&Node::root(path).ok()?.find(self.dataset).ok()??).ok()?;
        let dtype = Reading::of(dataset.datatype().ok()?).ok()?.element.dtype();
        if *dataset.shape == *contents.shape && dtype == contents.dtype { dataset.offset() } else { None }
    }
}

fn new_dataset(
    file: &hdf5::File,
    name: &str,
    datatype: &Id,
    shape: &[usize],
    allocation: H5D_alloc_time_t,
) -> Result<Id> {
    let (link, properties) = (own!(H5Pcreate(*H5P_LINK_CREATE))?, own!(H5Pcreate(*H5P_DATASET_CREATE))?);
    call!(H5Pset_create_intermediate_group(link.0, 1))?;
    call!(H5Pset_alloc_time(properties.0, allocation))?;
    if allocation == H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY {
        call!(H5Pset_fill_time(properties.0, H5D_fill_time_t::H5D_FILL_TIME_NEVER))?;
    }
    // The same job then gives the same bytes.
    call!(H5Pset_obj_track_times(properties.0, 0))?;
    let (name, space) = (c_text(name)?, space(shape)?);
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
        let Some(scale) = axis.grid_after(axis.spectra.len()) else { continue };
        put_number(dataset.0, &format!("vastfft_axis{number}_start"), scale.start)?;
        put_number(dataset.0, &format!("vastfft_axis{number}_step"), scale.step)?;
        scale.units.iter().try_for_each(|units| put_text(dataset.0, &format!("vastfft_axis{number}_units"), units))?;
    }
    if axes_of(contents).all(|(axis, len)| !has_scale(axis, len) && axis.name.is_none()) {
        return Ok(());
    }
    let attachment = types::compound(
        size_of::<Attachment>(),
        [("dataset", 0, *H5T_STD_REF_OBJ), ("dimension", 8, *H5T_NATIVE_INT32)],
    )?;
    let (mut taken, mut references) = (vec![name.to_owned()], Vec::new());
    for (number, (axis, len)) in axes_of(contents).enumerate() {
        let mut path = joined(split(name).0, &label(axis.name.as_deref(), axis.spectrum().is_some(), number));
        while taken.contains(&path) {
            path.push('_');
        }
        let scale = write_scale(file, &path, axis, len)?;
        put_label(scale.0, "CLASS", "DIMENSION_SCALE")?;
        let bare = format!("{BARE_DIMENSION}{len:10}");
        put_label(scale.0, "NAME", if has_scale(axis, len) { split(&path).1 } else { &bare })?;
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
    if !has_scale(axis, len) {
        return new_scale(file, path, &types::native(Dtype::Float64)?, len);
    }
    if let (Some(listed), None) = (&axis.listed, axis.spectrum()) {
        return copy_scale(file, path, listed, len);
    }
    let grid = axis.grid_after(axis.spectra.len()).expect("the axis has a scale");
    let coordinate = |at: usize| match axis.spectrum() {
        Some(spectrum) => spectrum.frequency(at) * grid.step,
        None => grid.start + at as f64 * grid.step,
    };
    let scale = write_numbers(file, path, len, |start, count| Ok((start..start + count).map(coordinate).collect()))?;
    for (name, text) in [("units", &grid.units), ("calendar", &grid.calendar)] {
        text.iter().try_for_each(|text| put_text(scale.0, name, text))?;
    }
    Ok(scale)
}

fn new_scale(file: &hdf5::File, path: &str, datatype: &Id, len: usize) -> Result<Id> {
    new_dataset(file, path, datatype, &[len], H5D_alloc_time_t::H5D_ALLOC_TIME_LATE)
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
    let scale = match kept_as_stored(listed)? {
        Some(original) => copy_as_stored(file, path, &original, listed.pick)?,
        None => write_numbers(file, path, len, |start, count| source.read(start, count))?,
    };
    source.texts().iter().try_for_each(|(name, text)| put_text(scale.0, name, text))?;
    Ok(scale)
}

/// The dataset, if it has strings or plain integers. They keep their type: doubles would round a time in nanoseconds.
fn kept_as_stored(listed: &Listed) -> Result<Option<Dataset>> {
    if listed.file.is_dir() {
        return Ok(None);
    }
    let variable = Variable::find(&Node::root(&listed.file)?, &listed.path)?.ok_or_else(|| listed.gone())?;
    let (source, original) = (coordinates::reopen(listed)?, Dataset::of(&variable.parts[0])?);
    let is_kept = source.numbers.as_ref().is_none_or(|array| {
        let is_whole = !source.has_edges && !original.node.has("_Unsigned").unwrap_or(true);
        is_whole && array.decoding.scaling.is_none() && matches!(array.decoding.dtype().kind(), 'i' | 'u')
    });
    Ok((is_kept && original.require_filters(|_| true).is_ok()).then_some(original))
}

fn copy_as_stored(file: &hdf5::File, path: &str, original: &Dataset, pick: Pick) -> Result<Id> {
    let stored_type = original.datatype()?;
    let datatype = own!(H5Tcopy(stored_type.0))?;
    let (scale, taken) = (new_scale(file, path, &datatype, pick.count)?, space(&original.shape)?);
    for_each_window(pick.count, |start, count, packed, stored| {
        // The buffer has room for the window, and the library's strings in it are freed once written.
        let mut buffer = vec![0u64; (count * types::size(&datatype)).div_ceil(size_of::<u64>())];
        let values = buffer.as_mut_ptr().cast();
        if pick.step == 1 {
            select(&taken, &[pick.at(start)], &[count])?;
        } else {
            let points: Vec<_> = (start..start + count).map(|entry| pick.at(entry) as u64).collect();
            call!(H5Sselect_elements(taken.0, H5S_seloper_t::H5S_SELECT_SET, count, points.as_ptr()))?;
        }
        call!(H5Dread(original.node.id(), datatype.0, packed.0, taken.0, H5P_DEFAULT, values))?;
        let status = call!(H5Dwrite(scale.0, datatype.0, packed.0, stored.0, H5P_DEFAULT, values));
        call!(H5Treclaim(datatype.0, packed.0, H5P_DEFAULT, values))?;
        Ok(status.map(drop)?)
    })?;
    Ok(scale)
}
