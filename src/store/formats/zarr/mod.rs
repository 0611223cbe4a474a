//! Zarr 2 and 3, in a folder.

mod chunks;
mod codecs;
pub mod document;
mod member;
pub mod write;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::member::Member;
pub use self::member::document_in;
use super::conventions::reconcile;
use super::conventions::scale::{Dimension, DimensionScale};
use super::interface::{Found, Reader};
use crate::error::{Error, Result};
use crate::store::describe::attribute::{Attribute, AttributeMap, describes_storage};
use crate::store::describe::listing::{ListedArray, Listing, only_one, some_of};
use crate::store::describe::metadata::{Axis, Coordinates, Listed};
use crate::store::pattern::natural_order;
use crate::store::system::{folder_of, plain_words};

pub struct Zarr;

/// `name` is empty, or begins with a slash.
fn folder_at(root: &Path, name: &str) -> PathBuf {
    name.split('/').filter(|step| !step.is_empty()).fold(root.to_owned(), |folder, step| folder.join(step))
}

/// The names of the arrays at and under `name`, and of all that cannot be read there.
fn arrays_under(root: &Path, name: &str) -> Result<Vec<String>> {
    let (mut names, mut waiting, mut seen) = (Vec::new(), vec![name.to_owned()], HashSet::new());
    while let Some(name) = waiting.pop() {
        let folder = folder_at(root, &name);
        match Member::find(&folder) {
            Ok(None) => {}
            // A link may lead back to a group above.
            Ok(Some(group)) if !group.is_array && !seen.insert(folder.canonicalize().ok()) => {}
            Ok(Some(group)) if !group.is_array => {
                let unlisted =
                    |cause| Error::invalid(format!("cannot list {}: {}", folder.display(), plain_words(&cause)));
                for entry in folder.read_dir().map_err(unlisted)? {
                    waiting.push(format!("{name}/{}", entry.map_err(unlisted)?.file_name().display()));
                }
            }
            _ => names.push(name),
        }
    }
    names.sort_by(|one, other| natural_order(one.as_bytes(), other.as_bytes()));
    Ok(names)
}

/// Scalars and coordinates are not what a group's name alone means.
fn may_be_meant(root: &Path, name: &str) -> bool {
    let Ok(Some(array)) = Member::find(&folder_at(root, name)) else { return true };
    array.ndim() > 0 && array.dimension_names() != [name.rsplit('/').next()]
}

/// The array of this name, or the only one in the group of this name.
fn find(root: &Path, name: &str) -> Result<(Member, String)> {
    let subject = if name.is_empty() { root.display().to_string() } else { format!("{}:{name}", root.display()) };
    match Member::find(&folder_at(root, name)).map_err(|error| error.about(&subject))? {
        Some(array) if array.is_array => Ok((array, name.to_owned())),
        Some(_) => {
            let all = arrays_under(root, name)?;
            let meant: Vec<_> = all.iter().filter(|name| may_be_meant(root, name)).cloned().collect();
            find(root, &only_one(root, if meant.is_empty() { &all } else { &meant })?)
        }
        None => {
            let absence = Error::invalid(format!("{subject}: the store has no such array"));
            Err(match &arrays_under(root, "")?[..] {
                [] => absence,
                [itself] if itself.is_empty() => absence.with_help("name the folder alone"),
                names => absence.with_help(format!("name one of {}", some_of(names))),
            })
        }
    }
}

/// The numbers that a group holds under a dimension's name, if there is one for each of `len` points.
fn scale(group: &Path, name: &str, len: usize) -> Option<DimensionScale> {
    let member = Member::find(&group.join(name)).ok()??;
    let numbers = member.array().ok().filter(|numbers| *numbers.shape == [len])?;
    DimensionScale::new(Listed::new(group, name, len, reopen), Some(numbers), &member)
}

fn reopen(listed: &Listed) -> Result<Box<dyn Coordinates>> {
    let scale = scale(&listed.file, &listed.path, listed.len).ok_or_else(|| listed.gone())?;
    Ok(Box::new(scale.picked(listed.pick)))
}

fn open(member: &Member) -> Result<Found> {
    let (array, group) = (member.array()?, folder_of(&member.folder));
    let (mut dimensions, mut companions) = (Vec::new(), vec![member.file.clone(), member.folder.clone()]);
    for (name, &len) in member.dimension_names().into_iter().zip(&*array.shape) {
        let beside = name.filter(|name| !name.contains('/') && document_in(group).is_some());
        let scale = beside.and_then(|name| scale(group, name, len));
        companions.extend(scale.as_ref().and(beside).map(|name| group.join(name)));
        dimensions.push(Dimension { axis: Axis { name: name.map(str::to_owned), ..Axis::default() }, scale });
    }
    let metadata = reconcile::metadata(member, dimensions, &array.shape)?;
    Ok(Found { arrays: vec![array], metadata, companions, ..Found::default() })
}

fn entry(root: &Path, name: &str) -> Result<ListedArray> {
    let member = Member::find(&folder_at(root, name))?.ok_or_else(|| Error::invalid("it is gone"))?;
    let (array, pipeline) = (member.array()?, member.array_document()?.pipeline);
    let entry = ListedArray::new(name.to_owned(), &array.shape, array.decoding.dtype());
    Ok(ListedArray { chunks: Some(pipeline.chunk_shape.to_vec()), filters: pipeline.names, ..entry })
}

impl Reader for Zarr {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        let (member, name) = find(path, dataset.unwrap_or_default())?;
        let colon = if name.is_empty() { "" } else { ":" };
        let found = open(&member).map_err(|error| error.about(format_args!("{}{colon}{name}", path.display())))?;
        Ok(Found { dataset: (!name.is_empty()).then_some(name), ..found })
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        let start = dataset.unwrap_or_default();
        if !matches!(Member::find(&folder_at(path, start)), Ok(Some(_))) {
            find(path, start)?;
        }
        let listed = |name: String| entry(path, &name).unwrap_or_else(|error| ListedArray::refused(name, &error));
        let arrays = arrays_under(path, start)?.into_iter().map(listed).collect();
        Ok(Listing { format: "zarr".to_owned(), arrays, notes: Vec::new() })
    }

    fn attributes(&self, path: &Path, dataset: Option<&str>) -> Result<AttributeMap> {
        let (member, _) = find(path, dataset.unwrap_or_default())?;
        let own = member.attributes.iter().filter(|(name, _)| !describes_storage(name));
        Ok(own.map(|(name, value)| (name.clone(), Attribute::from_json(value))).collect())
    }

    fn companions_sought(&self, path: &Path, dataset: Option<&str>) -> Vec<PathBuf> {
        self.open(path, dataset).map_or(Vec::new(), |found| found.companions)
    }
}
