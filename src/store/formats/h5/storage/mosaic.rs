//! A virtual dataset of many sources, read source by source. The library would visit them all for each box, and keep
//! open each that it has read.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use hdf5_sys::h5d::{H5Dget_space, H5Dopen2, H5Dread};
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_virtual_srcspace, H5Pget_virtual_vspace};
use hdf5_sys::h5s::*;

use super::mappings::Mapping;
use crate::error::{Error, Result};
use crate::store::formats::h5::library::node::Node;
use crate::store::formats::h5::library::{Id, ask, c_text, call, own};

pub const MOST_OPEN_SOURCES: usize = 16;

/// One box of a virtual dataset on its way into memory.
pub struct Request<'a> {
    pub start: &'a [usize],
    pub shape: &'a [usize],
    /// The dataset's space with the box selected, and the space of the box alone.
    pub stored: &'a Id,
    pub packed: &'a Id,
    pub memory_type: &'a Id,
    /// The settings with which a source is opened.
    pub access: &'a Id,
}

pub struct Mosaic {
    /// The virtual dataset's creation properties, which hold the selections.
    properties: Id,
    /// In the order of their starts along `axis`, where none is longer than `longest`.
    mappings: Vec<Mapping>,
    axis: usize,
    longest: usize,
    /// Of the cells that no source fills.
    fill_value: Vec<u8>,
    /// The sources that were opened last, with their mappings' numbers.
    open: Mutex<VecDeque<(usize, Id)>>,
}

impl Mosaic {
    pub fn new(properties: Id, shape: &[usize], mut mappings: Vec<Mapping>, fill_value: Vec<u8>) -> Self {
        let longest = |axis: usize| mappings.iter().map(|mapping| mapping.shape[axis]).max().unwrap_or(1).max(1);
        let axis = (0..shape.len()).rev().max_by_key(|&axis| shape[axis] / longest(axis)).unwrap_or(0);
        let longest = longest(axis);
        mappings.sort_by_key(|mapping| mapping.start[axis]);
        Self { properties, mappings, axis, longest, fill_value, open: Mutex::default() }
    }

    pub fn release(&self) {
        self.open.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// Those that may fill cells of a box, in the dataset's order: a later one covers an earlier one.
    fn meeting(&self, &Request { start, shape, .. }: &Request<'_>) -> Vec<&Mapping> {
        let before = |index: usize| self.mappings.partition_point(|mapping| mapping.start[self.axis] < index);
        let (first, end) = (start[self.axis], start[self.axis] + shape[self.axis]);
        let near = &self.mappings[before(first.saturating_sub(self.longest))..before(end)];
        let meets = |other: &&Mapping| {
            (0..start.len()).all(|axis| {
                other.start[axis] < start[axis] + shape[axis] && start[axis] < other.start[axis] + other.shape[axis]
            })
        };
        let mut found: Vec<_> = near.iter().filter(meets).collect();
        found.sort_by_key(|mapping| mapping.number);
        found
    }

    /// `target` holds the box exactly.
    pub fn read(&self, request: &Request<'_>, target: &mut [u8]) -> Result<()> {
        target.chunks_exact_mut(self.fill_value.len()).for_each(|cell| cell.copy_from_slice(&self.fill_value));
        self.meeting(request).into_iter().try_for_each(|mapping| {
            let named =
                |error: Error| error.about(format_args!("its source {}:{}", mapping.file.display(), mapping.path));
            self.read_source(mapping, request, target).map_err(named)
        })
    }

    fn read_source(&self, mapping: &Mapping, request: &Request<'_>, target: &mut [u8]) -> Result<()> {
        let Request { stored, packed, memory_type, access, .. } = request;
        let cells = own!(H5Pget_virtual_vspace(self.properties.0, mapping.number))?;
        call!(H5Sextent_copy(cells.0, stored.0))?;
        let in_memory = own!(H5Sselect_project_intersection(stored.0, packed.0, cells.0))?;
        if ask!(H5Sget_select_npoints(in_memory.0)) == 0 {
            return Ok(());
        }

        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let place = match open.iter().position(|source| source.0 == mapping.number) {
            Some(place) => place,
            None => {
                let (root, path) = (Node::root(&mapping.file)?, c_text(&mapping.path)?);
                open.truncate(MOST_OPEN_SOURCES - 1);
                open.push_front((mapping.number, own!(H5Dopen2(root.id(), path.as_ptr(), access.0))?));
                0
            }
        };
        let source = &open[place].1;
        // A mapping stores a source's selection without its shape.
        let (whole, taken) =
            (own!(H5Dget_space(source.0))?, own!(H5Pget_virtual_srcspace(self.properties.0, mapping.number))?);
        call!(H5Sextent_copy(taken.0, whole.0))?;
        let in_source = own!(H5Sselect_project_intersection(cells.0, taken.0, stored.0))?;
        // The selection in memory lies within the box, which the target holds.
        call!(H5Dread(source.0, memory_type.0, in_memory.0, in_source.0, H5P_DEFAULT, target.as_mut_ptr().cast()))?;
        Ok(())
    }
}
