//! One dataset: its shape, type and filters, and the way to its stored bytes.

use std::path::{Path, PathBuf};

use hdf5_sys::h5d::*;
use hdf5_sys::h5p::*;
use hdf5_sys::h5s::{H5S_class_t, H5Sget_simple_extent_type};
use hdf5_sys::h5z::H5Zfilter_avail;

use crate::error::{Error, Result};
use crate::store::decode::filters::{self, Filter};
use crate::store::decode::flat::FileExtent;
use crate::store::formats::h5::library::node::{Node, put_beside};
use crate::store::formats::h5::library::types::{self, Reading};
use crate::store::formats::h5::library::{Id, ask, call, fetch_lengths, own, shape_of, until_nul};
use crate::store::system;

const LONGEST_PATH: usize = 4096;

/// The names of registered filters, since files often carry none or a long one.
const FILTER_NAMES: [(i32, &str); 15] = [
    (1, "gzip"),
    (2, "shuffle"),
    (3, "fletcher32"),
    (4, "szip"),
    (5, "nbit"),
    (6, "scaleoffset"),
    (307, "bzip2"),
    (32000, "lzf"),
    (32001, "blosc"),
    (32004, "lz4"),
    (32008, "bitshuffle"),
    (32013, "zfp"),
    (32015, "zstd"),
    (32017, "sz"),
    (32026, "blosc2"),
];

pub struct FilterStep {
    pub name: String,
    number: i32,
    built_in: Option<Filter>,
}

pub struct Dataset {
    pub node: Node,
    /// Its creation properties.
    pub properties: Id,
    pub shape: Vec<usize>,
    pub chunk: Option<Vec<usize>>,
    pub pipeline: Vec<FilterStep>,
}

impl Dataset {
    pub fn of(node: &Node) -> Result<Self> {
        let (properties, space) = (own!(H5Dget_create_plist(node.id()))?, own!(H5Dget_space(node.id()))?);
        let is_null = ask!(H5Sget_simple_extent_type(space.0)) == H5S_class_t::H5S_NULL;
        let shape = if is_null { vec![0] } else { shape_of(&space)? };
        let is_chunked = ask!(H5Pget_layout(properties.0)) == H5D_layout_t::H5D_CHUNKED;
        let chunk =
            || fetch_lengths(|lengths| call!(H5Pget_chunk(properties.0, lengths.len() as i32, lengths.as_mut_ptr())));
        let chunk = is_chunked.then(chunk).transpose()?;
        let steps = 0..call!(H5Pget_nfilters(properties.0))? as u32;
        let pipeline = steps.map(|place| step(&properties, place)).collect::<Result<_>>()?;
        Ok(Self { node: node.clone(), properties, shape, chunk, pipeline })
    }

    pub fn datatype(&self) -> Result<Id> {
        Ok(own!(H5Dget_type(self.node.id()))?)
    }

    pub fn layout(&self) -> H5D_layout_t {
        ask!(H5Pget_layout(self.properties.0))
    }

    /// The bytes of one decoded chunk, if it has chunks that can be decoded.
    pub fn chunk_bytes(&self) -> Result<usize> {
        let Some(chunk) = &self.chunk else { return Ok(0) };
        self.require_filters(|step| step.built_in.is_none())?;
        let bytes = filters::chunk_bytes(chunk, types::size(&self.datatype()?))?;
        if chunk.len() != self.shape.len() || bytes == 0 {
            return Err(system::damaged("its chunks do not fit its shape"));
        }
        Ok(bytes)
    }

    /// Fails unless the library itself can undo these steps. It lacks szip.
    pub fn require_filters(&self, is_its_work: impl Fn(&FilterStep) -> bool) -> Result<()> {
        let lacking = self.pipeline.iter().find(|step| is_its_work(step) && ask!(H5Zfilter_avail(step.number)) <= 0);
        let Some(FilterStep { name, number, built_in }) = lacking else { return Ok(()) };
        let needs = format!("it needs the HDF5 filter {name} (number {number}), which is");
        Err(match built_in {
            Some(_) => {
                Error::invalid(format!("{needs} not read in virtual datasets, for rare types or beside plugins"))
                    .with_help("write the array again with gzip")
            }
            None => Error::invalid(format!("{needs} not built in"))
                .with_help("name the plugin's folder in HDF5_PLUGIN_PATH, or write the array again with gzip"),
        })
    }

    /// The value of cells that were never written, as `reading` lays it out.
    pub fn fill_value(&self, reading: &Reading) -> Vec<u8> {
        let mut value = vec![0u8; reading.element.bytes];
        // The element has the size of the type in memory. A value that is left undefined fails, and reads as zero.
        _ = call!(H5Pget_fill_value(self.properties.0, reading.memory.0, value.as_mut_ptr().cast()));
        value
    }

    /// Where a contiguous dataset's values begin in its file, if they were written.
    pub fn offset(&self) -> Option<usize> {
        let id = self.node.id();
        let is_flat = self.layout() == H5D_layout_t::H5D_CONTIGUOUS && ask!(H5Dget_storage_size(id)) > 0;
        is_flat.then(|| ask!(H5Dget_offset(id)) as usize)
    }

    pub fn stored_bytes(&self) -> Result<usize> {
        Ok(self.shape.iter().fold(types::size(&self.datatype()?), |bytes, &len| bytes.saturating_mul(len)))
    }

    /// The filters of chunks that can be decoded without the library.
    pub fn own_filters(&self, is_paired: bool) -> Result<Option<Vec<Filter>>> {
        let Some(chunk) = &self.chunk else { return Ok(None) };
        // The one option leaves the chunks at the edges unfiltered.
        let mut options = 0;
        call!(H5Pget_chunk_opts(self.properties.0, &mut options))?;
        let is_usual = options == 0 && (!is_paired || chunk.last() == Some(&2));
        Ok(if is_usual { self.pipeline.iter().map(|step| step.built_in).collect() } else { None })
    }

    /// The stretches that hold all `bytes` of a flat dataset, and the folder from which external ones are named.
    pub fn segments(&self, bytes: usize) -> Result<(Vec<FileExtent>, Option<PathBuf>)> {
        let damaged = || system::damaged("it has less storage than its shape needs");
        let count = call!(H5Pget_external_count(self.properties.0))? as usize;
        if count == 0 {
            let Some(offset) = self.offset() else { return Ok((Vec::new(), None)) };
            if (ask!(H5Dget_storage_size(self.node.id())) as usize) < bytes {
                return Err(damaged());
            }
            return Ok((vec![FileExtent::open(&self.node.file, offset, bytes)?], None));
        }
        system::allow_open_files(count)?;
        let (mut segments, mut left, mut found_in) = (Vec::new(), bytes, None);
        let mut parts = Vec::new();
        for number in 0..count as u32 {
            let (mut name, mut offset, mut size) = ([0u8; LONGEST_PATH], 0, 0);
            call!(H5Pget_external(
                self.properties.0,
                number,
                name.len(),
                name.as_mut_ptr().cast(),
                &mut offset,
                &mut size
            ))?;
            let (name, size) = (until_nul(&name), left.min(size as usize));
            if size > 0 {
                parts.push((self.folder_holding(&name), name, offset as usize, size));
                left -= size;
            }
        }
        // All files are sought before one that is missing is reported.
        for (folder, name, offset, size) in parts {
            segments.push(FileExtent::open(&found_in.insert(folder?).join(name), offset, size)?);
        }
        if left > 0 { Err(damaged()) } else { Ok((segments, found_in)) }
    }

    /// The library looks for external values in the current folder only, where users seldom mean them to be.
    fn folder_holding(&self, name: &str) -> Result<PathBuf> {
        const VARIABLE: &str = "HDF5_EXTFILE_PREFIX";
        let mut folders = self.node.folders_in(VARIABLE);
        if folders.is_empty() {
            folders = [system::folder_of(&self.node.file), Path::new(".")].map(Path::to_owned).into();
        }
        let mut found: Vec<_> = folders.into_iter().filter(|folder| self.node.seek(&folder.join(name))).collect();
        found.dedup_by(|one, other| system::is_same_file(&one.join(name), &other.join(name)));
        match &found[..] {
            [folder] => Ok(folder.clone()),
            [] => Err(Error::invalid(format!("its values are in the file {name}, which is missing"))
                .with_help(put_beside(&self.node, VARIABLE))),
            [one, other, ..] => {
                let (one, other) = (one.join(name), other.join(name));
                Err(Error::invalid(format!("its values may be in {} or in {}", one.display(), other.display()))
                    .with_help(format!("name the right folder in {VARIABLE}")))
            }
        }
    }
}

fn step(properties: &Id, place: u32) -> Result<FilterStep> {
    let (mut flags, mut parameters, mut count, mut name) = (0, [0; 4], 4, [0u8; 64]);
    let (values, text, no_more) = (parameters.as_mut_ptr(), name.as_mut_ptr().cast(), std::ptr::null_mut());
    let number = call!(H5Pget_filter2(properties.0, place, &mut flags, &mut count, values, name.len(), text, no_more))?;
    let name = match (FILTER_NAMES.iter().find(|known| known.0 == number), until_nul(&name)) {
        (Some(known), _) => known.1.to_owned(),
        (None, own) if own.is_empty() || own.starts_with("Unknown") => number.to_string(),
        (None, own) => own.split(';').next().unwrap_or_default().to_owned(),
    };
    Ok(FilterStep { name, number, built_in: Filter::numbered(number, &parameters[..count.min(4)]) })
}
