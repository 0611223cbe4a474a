//! All the arrays in a file, by the names that users give them.

use std::collections::HashSet;
use std::path::Path;

use super::conventions::{netcdf, nexus, openpmd};
use super::library::node::{Node, joined, split};
use super::library::types::Reading;
use super::storage::dataset::Dataset;
use super::variable::{PART_ENDINGS, Variable, octave_value};
use crate::error::{Error, Result};
use crate::store::decode::element::complex_of;
use crate::store::describe::listing::{ListedArray, Listing, only_one, some_of};
use crate::store::formats::conventions::attributes::Attributes;

const DEEPEST: usize = 64;
/// Where MATLAB and Julia keep the pieces of other variables.
const INNER_GROUPS: [&str; 4] = ["/#refs#/", "/#subsystem#/", "/_refs/", "/_creator/"];

/// The paths of the datasets at and under `node`, whose own is `path`, and of all that cannot be opened there.
fn paths_under(node: &Node, path: &str) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    walk(node, path, 0, &mut HashSet::new(), &mut paths)?;
    Ok(paths)
}

fn walk(node: &Node, path: &str, depth: usize, seen: &mut HashSet<String>, paths: &mut Vec<String>) -> Result<()> {
    if node.is_dataset() || octave_value(node)?.is_some() || openpmd::is_constant(node)? || depth == DEEPEST {
        paths.push(path.to_owned());
        return Ok(());
    }
    if !node.is_group() || !seen.insert(node.identity()?) {
        return Ok(());
    }
    let names = node.names()?;
    let all: HashSet<&str> = names.iter().map(String::as_str).collect();
    let is_pair = |stem: &&str| {
        !all.contains(stem) && PART_ENDINGS.iter().all(|ending| all.contains(&*format!("{stem}{ending}")))
    };
    for name in &names {
        // Such a variable is met under its dimension's name.
        if name.strip_prefix(netcdf::NAMESAKE).is_some_and(|dimension| all.contains(dimension)) {
            continue;
        }
        match (PART_ENDINGS.map(|ending| name.strip_suffix(ending).filter(is_pair)), node.find(name)) {
            ([Some(stem), _], Ok(Some(part))) if part.is_dataset() => paths.push(joined(path, stem)),
            ([_, Some(_)], Ok(Some(part))) if part.is_dataset() => {}
            // Such a group is met under its own name.
            (_, Ok(Some(child))) if child.is_group() && node.is_alias(name) => {}
            (_, Ok(Some(child))) => walk(&child, &joined(path, name), depth + 1, seen, paths)?,
            _ => paths.push(joined(path, name)),
        }
    }
    Ok(())
}

/// Those of `paths` that may be meant as an array, each object once: no scales, constants, scalars or text.
fn candidates(root: &Node, paths: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut is_array = |path: &str| -> Result<bool> {
        let Some(variable) = Variable::find(root, path)? else { return Ok(true) };
        let node = &variable.parts[0];
        Ok(node.is_dataset()
            && Dataset::of(node)?.shape.len() > usize::from(node.is_scale())
            && !netcdf::is_bare_dimension(node)
            && !variable.is_text()?
            && seen.insert(node.identity()?))
    };
    paths.iter().filter(|path| is_array(path).unwrap_or(true)).cloned().collect()
}

/// The path of the array that is meant by a name within the file, or by the file alone.
pub fn resolve(root: &Node, name: Option<&str>) -> Result<String> {
    let path = name.unwrap_or("/");
    let signal = root.find(path).ok().flatten().and_then(|group| nexus::default_signal(&group, path));
    signal.or(name.map(str::to_owned)).map_or_else(|| only_array(root), Ok)
}

/// The path of the file's one array, or of its one NeXus signal.
fn only_array(root: &Node) -> Result<String> {
    let file = root.file.display();
    let mut paths = paths_under(root, "/").map_err(|error| error.about(&file))?;
    paths.retain(|path| !INNER_GROUPS.iter().any(|group| path.starts_with(group)));
    let is_signal = |path: &&String| {
        let (group, name) = split(path);
        matches!(root.find(group), Ok(Some(group)) if nexus::signal(&group).as_deref() == Some(name))
    };
    if let [only] = &candidates(root, &paths.iter().filter(is_signal).cloned().collect::<Vec<_>>())[..] {
        return Ok(only.clone());
    }
    match (&candidates(root, &paths)[..], &paths[..]) {
        ([], [only]) => Ok(only.clone()),
        ([], [_, ..]) => {
            Err(Error::invalid(format!("{file} holds no array, only scalars, strings or scales: {}", some_of(&paths))))
        }
        (arrays, _) => only_one(&root.file, arrays),
    }
}

/// The error for a name that leads to no array, with the arrays in the nearest group that exists.
pub fn absence(root: &Node, name: &str) -> Error {
    let mut groups = std::iter::successors(Some(name), |group| (*group != "/").then(|| split(group).0));
    let nearest = groups.find_map(|group| Some((root.find(group).ok()??, group)));
    let (node, path) = nearest.unwrap_or((root.clone(), "/"));
    let error = if path != name {
        Error::invalid("the file has no such dataset")
    } else if !node.is_group() {
        Error::invalid("it is a named type, not an array")
    } else if node.has("MATLAB_sparse") == Ok(true) {
        return Error::invalid("it is a group that holds a sparse matrix, not a plain array")
            .with_help("save full(...) of it");
    } else {
        Error::invalid("it is a group, not an array")
    };
    let paths = paths_under(&node, path).unwrap_or_default();
    if paths.is_empty() { error } else { error.with_help(format!("name one of {}", some_of(&paths))) }
}

/// The note on a file of a program that keeps arrays in column order.
pub fn reversed_axes(path: &Path, program: &str) -> String {
    format!("{} is from {program}, so its axes show reversed: axis 0 here is the last one there", path.display())
}

/// What would be lost with the file, beside the dataset `replaced` and its scales.
pub fn other_arrays(path: &Path, replaced: &str) -> Result<Vec<String>> {
    let list = || -> Result<_> {
        let root = Node::root(path)?;
        let scales = root.find(replaced).ok().flatten().map_or(Ok(Vec::new()), |node| node.scales())?;
        let mut paths = paths_under(&root, "/")?;
        paths.retain(|path| path != replaced && !scales.iter().flatten().any(|scale| scale.path == *path));
        Ok(paths)
    };
    list().map_err(|error| {
        error
            .about(format_args!("cannot tell what else the output {} holds", path.display()))
            .with_help("write to a new file, or remove this one yourself")
    })
}

pub fn list(path: &Path, dataset: Option<&str>, program: Option<&'static str>) -> Result<Listing> {
    let root = Node::root(path).map_err(|error| error.about(path.display()))?;
    let start = dataset.unwrap_or("/");
    let paths = match root.find(start) {
        Ok(Some(node)) => paths_under(&node, start),
        Ok(None) if matches!(Variable::find(&root, start), Ok(Some(_))) => Ok(vec![start.to_owned()]),
        Ok(None) => Err(absence(&root, start)),
        Err(error) => Err(error),
    };
    let paths = paths.map_err(|error| error.about(format_args!("{}:{start}", path.display())))?;
    let (mut arrays, mut program) = (Vec::new(), program);
    for path in paths {
        let mut entry = ListedArray { path, ..ListedArray::default() };
        entry.problem = describe(&root, &mut entry, &mut program).err().map(|error| error.message().to_owned());
        arrays.push(entry);
    }
    let notes = Vec::from_iter(program.map(|program| reversed_axes(path, program)));
    Ok(Listing { format: "hdf5".to_owned(), arrays, notes })
}

/// Fills in as much as can be learnt.
fn describe(root: &Node, entry: &mut ListedArray, program: &mut Option<&'static str>) -> Result<()> {
    let variable = Variable::find(root, &entry.path)?.ok_or_else(|| Error::invalid("its name is not UTF-8"))?;
    *program = program.or(variable.program);
    if variable.parts[0].is_dataset() {
        let dataset = Dataset::of(&variable.parts[0])?;
        entry.filters = dataset.pipeline.iter().map(|step| step.name.clone()).collect();
        (entry.shape, entry.chunks, entry.bytes) =
            (dataset.shape.clone(), dataset.chunk.clone(), dataset.stored_bytes()?);
        entry.dtype = match Reading::of(dataset.datatype()?) {
            _ if variable.is_text()? => "string".to_owned(),
            Ok(reading) => reading.element.dtype().to_string(),
            Err(_) => "other".to_owned(),
        };
    }
    let arrays = variable.arrays()?;
    let dtype = arrays.iter().map(|array| array.decoding.dtype()).reduce(complex_of).expect("a variable has a part");
    let shape = arrays[0].shape;
    (entry.shape, entry.dtype, entry.bytes) = (shape.to_vec(), dtype.to_string(), shape.product() * dtype.bytes());
    entry.chunks.iter_mut().for_each(|chunk| chunk.truncate(shape.len()));
    Ok(())
}
