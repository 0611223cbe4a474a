//! The sources of a virtual dataset. The library reads a missing or short one as fill values, with no error.

use std::path::PathBuf;

use hdf5_sys::h5d::H5D_layout_t;
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::*;

use super::dataset::Dataset;
use crate::error::{Cause, Error, Result};
use crate::store::formats::h5::library::node::{Node, put_beside};
use crate::store::formats::h5::library::types::Reading;
use crate::store::formats::h5::library::{Id, ask, call, fetch_lengths, fetch_text, own, shape_of};

const VARIABLE: &str = "HDF5_VDS_PREFIX";
const DEEPEST: usize = 8;
/// A numbered series of sources is searched this far past its first missing one.
const LONGEST_GAP: usize = 16;
/// A chunk shape that spans unaligned sources has at most this many values.
const LARGEST_CHUNK_VALUES: usize = 1 << 22;

/// One source, and where its values go.
pub struct Mapping {
    /// Among the virtual dataset's.
    pub number: usize,
    /// Of the box around the cells that it fills.
    pub start: Vec<usize>,
    pub shape: Vec<usize>,
    pub file: PathBuf,
    pub path: String,
}

pub struct Sources {
    pub count: usize,
    /// In the dataset's order, unless some may grow.
    pub mappings: Option<Vec<Mapping>>,
    /// Boxes of this shape cut few of the sources' chunks.
    pub chunk_shape: Vec<usize>,
    /// Of their largest chunk.
    pub chunk_bytes: usize,
}

/// Fails unless every source can be read. All are sought before one that is missing is reported.
pub fn check(dataset: &Dataset) -> Result<Sources> {
    check_nested(dataset, 0)
}

fn check_nested(dataset: &Dataset, depth: usize) -> Result<Sources> {
    if depth == DEEPEST {
        return Err(Error::invalid(format!("it nests more than {DEEPEST} virtual datasets, or is its own source"))
            .with_cause(Cause::Damaged));
    }
    let (id, ndim, mut count) = (dataset.properties.0, dataset.shape.len(), 0);
    call!(H5Pget_virtual_count(id, &mut count))?;
    let members = Reading::of(dataset.datatype()?)?.members;
    let mut sources = Sources { count: 0, mappings: Some(Vec::new()), chunk_shape: vec![1; ndim], chunk_bytes: 0 };
    // The last source keeps its file open for the next, which often has the same.
    let (mut status, mut last) = (Ok(()), None);
    for number in 0..count {
        let file = fetch_text(|text, bytes| call!(H5Pget_virtual_filename(id, number, text, bytes)))?;
        let path = fetch_text(|text, bytes| call!(H5Pget_virtual_dsetname(id, number, text, bytes)))?;
        let cells = own!(H5Pget_virtual_vspace(id, number))?;
        if ask!(H5Sget_select_type(cells.0)) == H5S_sel_type::H5S_SEL_NONE {
            continue;
        }
        let bounds = bounds_of(&cells)?;
        let checked = for_each_source(&dataset.node, &file, &path, |node| {
            let source = Dataset::of(last.insert(node.clone()))?;
            if Reading::of(source.datatype()?)?.members != members {
                return Err(Error::invalid("its members have other names than the virtual dataset's"));
            }
            if bounds.is_some() && !covers(&source, &own!(H5Pget_virtual_srcspace(id, number))?, &cells)? {
                return Err(Error::invalid("it is not of the size that the virtual dataset takes from it"));
            }
            source.require_filters(|_| true)?;
            source.segments(source.stored_bytes()?)?;
            let is_virtual = source.layout() == H5D_layout_t::H5D_VIRTUAL;
            let inner = is_virtual.then(|| check_nested(&source, depth + 1)).transpose()?;
            sources.count += 1 + inner.as_ref().map_or(0, |inner| inner.count);
            let (chunk, bytes) = match &inner {
                Some(inner) => (&inner.chunk_shape[..], inner.chunk_bytes),
                None => (source.chunk.as_deref().unwrap_or_default(), source.chunk_bytes()?),
            };
            if bytes > sources.chunk_bytes {
                // A source with fewer axes is a slice: it lacks those along which it fills one cell, or the outer ones.
                let is_thin = |axis: usize| bounds.as_ref().is_some_and(|(_, shape)| shape[axis] == 1);
                let mut axes: Vec<_> = (0..ndim).filter(|&axis| !is_thin(axis)).collect();
                if axes.len() != chunk.len() {
                    axes = (0..ndim).collect();
                }
                axes.iter().rev().zip(chunk.iter().rev()).for_each(|(&axis, len)| sources.chunk_shape[axis] = *len);
                sources.chunk_bytes = bytes;
            }
            Ok(())
        });
        // Each mapping of a dataset that is its own source would descend to the limit.
        if checked.as_ref().is_err_and(|error| error.cause() == Cause::Damaged) {
            return checked.map(|()| sources);
        }
        status = status.and(checked);
        match (&mut sources.mappings, bounds, &last) {
            (Some(all), Some((start, shape)), Some(Node { file, path, .. })) => {
                all.push(Mapping { number, start, shape, file: file.clone(), path: path.clone() });
            }
            _ => sources.mappings = None,
        }
    }
    status?;
    // Where sources begin within a chunk, a whole axis is the only length that cuts no chunk.
    for axis in (0..ndim).rev() {
        let is_unaligned =
            sources.mappings.iter().flatten().any(|mapping| mapping.start[axis] % sources.chunk_shape[axis] != 0);
        let others: usize = sources.chunk_shape.iter().product::<usize>() / sources.chunk_shape[axis];
        if is_unaligned && others.saturating_mul(dataset.shape[axis]) <= LARGEST_CHUNK_VALUES {
            sources.chunk_shape[axis] = dataset.shape[axis].max(1);
        }
    }
    Ok(sources)
}

/// The start and the shape of the box around a selection, unless it has no end.
fn bounds_of(selection: &Id) -> Result<Option<(Vec<usize>, Vec<usize>)>> {
    let ndim = shape_of(selection)?.len() as i32;
    let mut last = [0; 32];
    let start = fetch_lengths(|start| {
        call!(H5Sget_select_bounds(selection.0, start.as_mut_ptr(), last.as_mut_ptr())).map(|_| ndim)
    });
    let (Ok(start), false) = (start, last.contains(&H5S_UNLIMITED)) else { return Ok(None) };
    let shape = start.iter().zip(last).map(|(start, last)| (last as usize + 1).saturating_sub(*start)).collect();
    Ok(Some((start, shape)))
}

/// Whether the source has what `taken` selects of it, to fill the virtual dataset's `cells`.
fn covers(source: &Dataset, taken: &Id, cells: &Id) -> Result<bool> {
    if ask!(H5Sget_select_type(taken.0)) == H5S_sel_type::H5S_SEL_ALL {
        let count = source.shape.iter().fold(1usize, |count, &len| count.saturating_mul(len));
        return Ok(count == ask!(H5Sget_select_npoints(cells.0)) as usize);
    }
    let Some((start, shape)) = bounds_of(taken)? else { return Ok(true) };
    Ok(start.len() == source.shape.len()
        && (0..start.len()).all(|axis| start[axis] + shape[axis] <= source.shape[axis]))
}

/// A source's name, in which `%b` stands for its number in a series and `%%` for a percent sign.
fn expand(pattern: &str, number: usize) -> String {
    pattern.split("%%").map(|part| part.replace("%b", &number.to_string())).collect::<Vec<_>>().join("%")
}

/// Visits the one source of a mapping, or each of its series.
fn for_each_source(node: &Node, file: &str, path: &str, mut visit: impl FnMut(&Node) -> Result<()>) -> Result<()> {
    let name = |number| format!("{}:/{}", expand(file, number), expand(path, number).trim_start_matches('/'));
    let find = |number| {
        let root = if file == "." { node.find("/")? } else { node.companion(&expand(file, number), VARIABLE)? };
        let found = root.map(|root| root.find(&expand(path, number))).transpose()?;
        Ok(found.flatten().filter(Node::is_dataset))
    };
    let is_series = name(0) != name(1);
    let mut number = 0;
    while let Some(source) = find(number)? {
        visit(&source).map_err(|error| error.about(format_args!("its source {}", name(number))))?;
        if !is_series {
            return Ok(());
        }
        number += 1;
    }
    let goes_on = (number + 1..=number + LONGEST_GAP).any(|later| !matches!(find(later), Result::<_>::Ok(None)));
    if number > 0 && !goes_on {
        return Ok(());
    }
    Err(Error::invalid(format!("it is a virtual dataset whose source {} is missing", name(number)))
        .with_help(put_beside(node, VARIABLE)))
}
