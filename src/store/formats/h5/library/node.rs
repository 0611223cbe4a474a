//! Groups and datasets, and the links between them.
//!
//! Links are followed here and not by the library, to learn which files an array depends on and which link is broken.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hdf5::file::MetadataCacheConfig;
use hdf5::{Location, LocationType};
use hdf5_sys::h5i::{H5I_type_t, H5Iget_type, hid_t};
use hdf5_sys::h5l::{H5L_info_t, H5L_type_t, H5Lexists, H5Lget_info, H5Lget_val, H5Lunpack_elink_val};
use hdf5_sys::h5o::H5Oopen;
use hdf5_sys::h5p::H5P_DEFAULT;

use super::{Failure, ask, c_text, call, checked, until_nul};
use crate::error::{Error, Result};
use crate::store::system;

/// As many as the library follows.
const MOST_LINKS: usize = 16;
/// The library's cache of one file's structure, which would otherwise grow to hundreds of megabytes in memory.
const STRUCTURE_CACHE_BYTES: usize = 512 << 10;
const LONGEST_LINK: usize = 64 << 10;

#[derive(Clone)]
pub struct Node {
    pub object: Location,
    /// The file that holds it.
    pub file: PathBuf,
    /// Its path in that file, by hard links alone.
    pub path: String,
    /// Every other file that was looked for, found or not, from any node that shares this one's first root.
    sought: Rc<RefCell<BTreeSet<PathBuf>>>,
}

enum LinkTarget {
    Hard,
    Soft(String),
    External { file: String, path: String },
}

pub fn joined(group: &str, name: &str) -> String {
    format!("{}/{name}", group.trim_end_matches('/'))
}

/// A path's group and its last name.
pub fn split(path: &str) -> (&str, &str) {
    let (group, name) = path.rsplit_once('/').unwrap_or(("", path));
    (if group.is_empty() { "/" } else { group }, name)
}

pub fn small_cache() -> MetadataCacheConfig {
    let bytes = STRUCTURE_CACHE_BYTES;
    MetadataCacheConfig { initial_size: bytes, min_size: bytes, max_size: bytes, ..Default::default() }
}

fn open_file(path: &Path, locking: bool) -> Result<hdf5::File, Failure> {
    let mut options = hdf5::File::with_options();
    options.fapl().mdc_config(&small_cache());
    if !locking {
        options.fapl().file_locking(false);
    }
    checked(options.open(path))
}

impl Node {
    pub fn root(path: &Path) -> Result<Self> {
        let file = match open_file(path, true) {
            // Some cluster file systems have no locks, and this process may have the file open without one.
            Err(failure) if !failure.is_locked_by_writer() => open_file(path, false),
            outcome => outcome,
        }?;
        Self::of_file(&file, path)
    }

    /// The root of a file that is open.
    pub fn of_file(file: &hdf5::File, path: &Path) -> Result<Self> {
        let root = checked(file.group("/"))?;
        Ok(Self { object: (*root).clone(), file: path.to_owned(), path: "/".to_owned(), sought: Rc::default() })
    }

    /// Another object of the same file, whose identifier this takes over.
    pub fn adopt(&self, id: hid_t, path: String) -> Result<Self> {
        // SAFETY: the identifier is new, and has no other owner.
        let object = checked(unsafe { hdf5::from_id(id) })?;
        Ok(Self { object, file: self.file.clone(), path, sought: self.sought.clone() })
    }

    pub fn id(&self) -> hid_t {
        self.object.id()
    }

    pub fn is_group(&self) -> bool {
        ask!(H5Iget_type(self.id())) == H5I_type_t::H5I_GROUP
    }

    pub fn is_dataset(&self) -> bool {
        self.object.loc_type().is_ok_and(|kind| kind == LocationType::Dataset)
    }

    /// The same for all names of one object.
    pub fn identity(&self) -> Result<String> {
        let file = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
        Ok(format!("{:?} {}", checked(self.object.loc_info())?.token, file.display()))
    }

    /// The names in a group.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(checked(self.object.as_group().and_then(|group| group.member_names()))?)
    }

    pub fn parent(&self) -> Result<Self> {
        self.through_hard_links(split(&self.path).0.to_owned())
    }

    fn through_hard_links(&self, path: String) -> Result<Self> {
        let name = c_text(&path)?;
        self.adopt(call!(H5Oopen(self.id(), name.as_ptr(), H5P_DEFAULT))?, path)
    }

    /// What a path leads to, from here or, with a leading slash, from this file's root. A broken link is an error.
    pub fn find(&self, path: &str) -> Result<Option<Self>> {
        self.follow(path, &mut 0)
    }

    fn follow(&self, path: &str, links: &mut usize) -> Result<Option<Self>> {
        let mut node = if path.starts_with('/') { self.through_hard_links("/".to_owned())? } else { self.clone() };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let Some(link) = node.link(name)? else { return Ok(None) };
            *links += usize::from(!matches!(link, LinkTarget::Hard));
            if *links > MOST_LINKS {
                return Err(Error::invalid(format!("it lies behind more than {MOST_LINKS} links, or a loop of them")));
            }
            let broken = |target: &str| Error::invalid(format!("the link {name} leads to {target}, which is missing"));
            node = match link {
                LinkTarget::Hard => node.through_hard_links(joined(&node.path, name))?,
                LinkTarget::Soft(target) => node.follow(&target, links)?.ok_or_else(|| broken(&target))?,
                LinkTarget::External { file, path } => {
                    let missing =
                        || broken(&format!("the file {file}")).with_help(put_beside(&node, "HDF5_EXT_PREFIX"));
                    let root = node.companion(&file, "HDF5_EXT_PREFIX")?.ok_or_else(missing)?;
                    root.follow(&path, links)?.ok_or_else(|| broken(&format!("{file}:{path}")))?
                }
            };
        }
        Ok(Some(node))
    }

    /// Whether this group's `name` is a soft link, whose target has another name in the file.
    pub fn is_alias(&self, name: &str) -> bool {
        matches!(self.link(name), Ok(Some(LinkTarget::Soft(_))))
    }

    /// Whether a path is taken, even if by a link that leads nowhere.
    pub fn has_link(&self, path: &str) -> Result<bool> {
        let (group, name) = split(path);
        self.find(group)?.map_or(Ok(false), |group| Ok(group.link(name)?.is_some()))
    }

    /// The object at a path, if that is its one name and no other link's.
    pub fn only_holder(&self, path: &str) -> Result<Option<Self>> {
        let (group, name) = split(path);
        let Some(group) = self.find(group)? else { return Ok(None) };
        if !matches!(group.link(name)?, Some(LinkTarget::Hard)) {
            return Ok(None);
        }
        Ok(group.find(name)?.filter(|node| node.object.loc_info().is_ok_and(|facts| facts.num_links == 1)))
    }

    fn link(&self, name: &str) -> Result<Option<LinkTarget>> {
        let (name, mut facts) = (c_text(name)?, H5L_info_t::default());
        if !self.is_group() || call!(H5Lexists(self.id(), name.as_ptr(), H5P_DEFAULT))? == 0 {
            return Ok(None);
        }
        call!(H5Lget_info(self.id(), name.as_ptr(), &mut facts, H5P_DEFAULT))?;
        if facts.type_ == H5L_type_t::H5L_TYPE_HARD {
            return Ok(Some(LinkTarget::Hard));
        }
        // The last bytes stay zero, so that both names of an external link end within the buffer.
        let mut value = vec![0u8; LONGEST_LINK + 2];
        call!(H5Lget_val(self.id(), name.as_ptr(), value.as_mut_ptr().cast(), LONGEST_LINK, H5P_DEFAULT))?;
        if facts.type_ == H5L_type_t::H5L_TYPE_SOFT {
            return Ok(Some(LinkTarget::Soft(until_nul(&value))));
        }
        let (mut flags, mut file, mut path) = (0, std::ptr::null(), std::ptr::null());
        call!(H5Lunpack_elink_val(value.as_ptr().cast(), value.len(), &mut flags, &mut file, &mut path))?;
        // SAFETY: both point into `value`, which ends in NUL.
        let [file, path] = [file, path].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
        Ok(Some(LinkTarget::External { file, path }))
    }

    /// The folders that an environment variable lists, where `${ORIGIN}` stands for that of this node's file.
    pub fn folders_in(&self, variable: &str) -> Vec<PathBuf> {
        let (list, origin) = (std::env::var(variable).unwrap_or_default(), system::folder_of(&self.file));
        let folders = list.split(':').filter(|folder| !folder.is_empty());
        folders.map(|folder| folder.replace("${ORIGIN}", &origin.to_string_lossy()).into()).collect()
    }

    /// The root of a file that this one names, looked for where the library looks.
    pub fn companion(&self, name: &str, variable: &str) -> Result<Option<Self>> {
        let name = Path::new(name);
        let relative = if name.is_absolute() { name.file_name().unwrap_or_default().as_ref() } else { name };
        let real_file = self.file.canonicalize().unwrap_or_else(|_| self.file.clone());
        let usual = [system::folder_of(&self.file), Path::new(""), system::folder_of(&real_file)].map(Path::to_owned);
        let elsewhere = self.folders_in(variable).into_iter().chain(usual).map(|folder| folder.join(relative));
        let mut places = name.is_absolute().then(|| name.to_owned()).into_iter().chain(elsewhere);
        let Some(place) = places.find(|place| self.seek(place)) else { return Ok(None) };
        let root = Self::root(&place).map_err(|error| error.about(format_args!("it needs {}", place.display())))?;
        Ok(Some(Self { sought: self.sought.clone(), ..root }))
    }

    /// Whether there is a file at this place. Either way, what is read depends on it.
    pub fn seek(&self, place: &Path) -> bool {
        self.sought.borrow_mut().insert(place.to_owned());
        place.is_file()
    }

    /// The places that were given to [`seek`](Self::seek) so far.
    pub fn sought(&self) -> Vec<PathBuf> {
        self.sought.borrow().iter().cloned().collect()
    }
}

/// The advice for a missing companion.
pub fn put_beside(node: &Node, variable: &str) -> String {
    format!("put the missing file beside {}, or name its folder in {variable}", node.file.display())
}
