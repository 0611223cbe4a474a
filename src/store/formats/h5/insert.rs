//! Adding a dataset to an HDF5 file, new or old, whose values the ranks write themselves.
//!
//! The dataset has no name while its values get their places. Only then is it linked, so none of them can be given
//! space that the linking frees.

use std::fs::File;
use std::path::{Path, PathBuf};

use hdf5::file::{FileAccess, LibraryVersion};
use hdf5_sys::h5d::{H5D_alloc_time_t, H5Dcreate_anon, H5Dget_offset};
use hdf5_sys::h5f::H5Fget_create_plist;
use hdf5_sys::h5o::H5Olink;
use hdf5_sys::h5p::*;

use super::attachments;
use super::library::creation::{dataset_properties, link_properties};
use super::library::driver::SharedOverlay;
use super::library::node::{Node, small_cache, split};
use super::library::overlay::Overlay;
use super::library::{Id, ask, c_text, call, checked, own, sizes, space, types};
use super::write::{self, PAGE_BYTES};
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::memory::Buffer;
use crate::store::describe::codec::Encoder;
use crate::store::describe::packing::Packing;
use crate::store::formats::interface::Contents;
use crate::store::patch::Patch;
use crate::store::system::write_failure;

/// Blosc's number in HDF5's register of filters, and zstd's in Blosc.
const BLOSC_FILTER: i32 = 32001;
const BLOSC_ZSTD: u32 = 5;
const NO_SHUFFLE: u32 = 0;

pub struct Insertion {
    /// The dataset and its file, until they are closed.
    open: Option<(Id, hdf5::File)>,
    overlay: SharedOverlay,
    path: PathBuf,
    /// Where the file's own space ended.
    pub old_end: usize,
    /// Its pages are never touched.
    placeholder: Buffer<u8>,
}

/// What is left to do when the library has linked the dataset.
pub struct Linked {
    pub patches: Vec<Patch>,
    /// Of the dataset's header.
    pub address: u64,
}

impl Insertion {
    /// `file` is open at `path`. `len` is 0 if it is to be made anew.
    pub fn begin(
        file: File,
        path: &Path,
        len: usize,
        contents: &Contents,
        packing: &Packing,
        stripe: usize,
    ) -> Result<Self> {
        let mut access = FileAccess::build();
        access.libver_bounds(LibraryVersion::Earliest, LibraryVersion::V110).mdc_config(&small_cache());
        if !packing.is_chunked {
            let alignment = write::alignment(contents, stripe);
            access.alignment(alignment, alignment);
        }
        let access = checked(access.finish())?;
        let (overlay, placeholder) = (Overlay::new(file, len), Buffer::zeroed(Encoder::room(packing.chunk_bytes()))?);
        let overlay = SharedOverlay::new(overlay);
        let mut insertion = Self { open: None, overlay, path: path.to_owned(), old_end: 0, placeholder };
        let opened = insertion.open_dataset(&access, len > 0, contents, packing);
        insertion.open = Some(insertion.judged(opened)?);
        Ok(insertion)
    }

    fn open_dataset(
        &mut self,
        access: &FileAccess,
        is_old: bool,
        contents: &Contents,
        packing: &Packing,
    ) -> Result<(Id, hdf5::File)> {
        let file = self.overlay.open(access.id())?;
        if is_old {
            // A file may hand out its space in whole pages, of a size of its own.
            let (creation, mut page) = (own!(H5Fget_create_plist(file.id()))?, 0);
            call!(H5Pget_file_space_page_size(creation.0, &mut page))?;
            self.old_end = self.overlay.get().begin_new_space(PAGE_BYTES.next_multiple_of(page.max(1) as usize));
        }
        let (datatype, space) = (types::native(contents.dtype)?, space(&contents.shape)?);
        let properties = properties(contents, packing)?;
        Ok((own!(H5Dcreate_anon(file.id(), datatype.0, space.0, properties.0, H5P_DEFAULT))?, file))
    }

    /// A failure of the system outranks what the library has made of it.
    fn judged<V>(&self, outcome: Result<V>) -> Result<V> {
        self.overlay.get().take_failure().map_err(|cause| write_failure(&cause))?;
        outcome
    }

    fn dataset(&self) -> &Id {
        &self.open.as_ref().expect("it is not linked yet").0
    }

    /// Where the values of a contiguous dataset begin.
    pub fn offset(&self) -> usize {
        ask!(H5Dget_offset(self.dataset().0)) as usize
    }

    /// Where a chunk of `len` stored bytes is to be written.
    pub fn place(&self, start: &Dims, len: usize) -> Result<usize> {
        self.judged(self.overlay.place_chunk(self.dataset(), start, &self.placeholder[..len]))
    }

    /// Whether no other program has written to the file meanwhile.
    pub fn is_undisturbed(&self) -> bool {
        self.overlay.get().is_undisturbed(self.old_end)
    }

    /// Gives the dataset its name, in place of any other's, and its attributes and scales. The new space is then on
    /// the disk, and the old is still as it was.
    pub fn link(&mut self, name: &str, contents: &Contents) -> Result<Linked> {
        let (dataset, file) = self.open.as_ref().expect("it is linked once");
        let link = || {
            let root = Node::of_file(file, &self.path)?;
            if root.has_link(name)? {
                attachments::unlink(&root, name)?;
            }
            let (c_name, creation) = (c_text(name)?, link_properties()?);
            call!(H5Olink(dataset.0, file.id(), c_name.as_ptr(), creation.0, H5P_DEFAULT))?;
            write::describe(file, &root, name, dataset, contents)?;
            // Closing reports no failure, and a flush does.
            checked(file.flush())?;
            attachments::reference_to(&root, name)
        };
        let address = self.judged(link())?;
        self.open = None;
        self.judged(Ok(()))?;
        let patches = self.overlay.get().settle().map_err(|cause| write_failure(&cause))?;
        Ok(Linked { patches, address })
    }
}

impl Drop for Insertion {
    fn drop(&mut self) {
        self.overlay.get().freeze();
    }
}

fn properties(contents: &Contents, packing: &Packing) -> Result<Id> {
    if !packing.is_chunked {
        return dataset_properties(H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY, &contents.attributes);
    }
    let properties = dataset_properties(H5D_alloc_time_t::H5D_ALLOC_TIME_INCR, &contents.attributes)?;
    let chunk = sizes(&packing.chunk);
    call!(H5Pset_chunk(properties.0, chunk.len() as i32, chunk.as_ptr()))?;
    match packing.encoder {
        Encoder::Plain => {}
        Encoder::Zlib(level) => _ = call!(H5Pset_deflate(properties.0, level.into()))?,
        Encoder::BloscZstd(level) => {
            // The filter fills in the first four itself.
            let settings = [0, 0, 0, 0, level.into(), NO_SHUFFLE, BLOSC_ZSTD];
            let is_optional = 1;
            call!(H5Pset_filter(properties.0, BLOSC_FILTER, is_optional, settings.len(), settings.as_ptr()))?;
        }
        Encoder::Gzip(_) | Encoder::Zstd(_) => unreachable!("these wrappings are Zarr's"),
    }
    Ok(properties)
}

/// What has a name in a file that is to be appended to.
pub struct Occupant {
    /// Of its header, or 0 if the name is a link that leads nowhere or out of the file.
    pub address: u64,
}

/// The dataset that appending `name` would replace. Fails if a dataset cannot be put there.
pub fn occupant(path: &Path, name: &str) -> Result<Option<Occupant>> {
    let root = Node::root(path)?;
    let refusal = |why: String| Err(Error::invalid(why).with_help("give the dataset another name"));
    for (end, _) in name.match_indices('/').skip(1) {
        match (&name[..end], root.find(&name[..end])?) {
            (_, None) => return Ok(None),
            (group, Some(node)) if node.file != root.file => {
                return refusal(format!("{group} is a link to another file, {}", node.file.display()));
            }
            (group, Some(node)) if !node.is_group() => return refusal(format!("{group} is not a group")),
            _ => {}
        }
    }
    if !root.has_link(name)? {
        return Ok(None);
    }
    match root.find(name).ok().flatten().filter(|node| node.file == root.file) {
        None => Ok(Some(Occupant { address: 0 })),
        Some(node) if !node.is_dataset() => refusal(format!("{name} is a group or a type, not a dataset")),
        Some(node) if node.is_scale() => refusal(format!("{name} holds the coordinates of the axis {}", split(name).1)),
        Some(_) => Ok(Some(Occupant { address: attachments::reference_to(&root, name)? })),
    }
}
