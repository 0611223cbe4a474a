//! FITS files: the primary array and image extensions.

pub mod header;
pub mod image;

use std::collections::HashSet;
use std::path::Path;

use self::header::Hdu;
use super::interface::{Found, Reader};
use crate::error::{Error, Result};
use crate::geometry::checked_shape;
use crate::store::decode::array::StoredArray;
use crate::store::describe::listing::{ListedArray, Listing, only_one, some_of};
use crate::store::runs::c_order;
use crate::store::{AttributeMap, system};

pub struct Fits;

fn units(path: &Path) -> Result<impl Iterator<Item = Result<Hdu>>> {
    let (file, size) = system::open(path)?;
    Ok(header::units(file, size).map(move |unit| unit.map_err(|error| error.about(path.display()))))
}

fn name_of(unit: &Hdu) -> Option<&str> {
    unit.text("EXTNAME").or((unit.number == 0).then_some("PRIMARY"))
}

fn version_of(unit: &Hdu) -> &str {
    unit.text("EXTVER").unwrap_or("1")
}

/// `/2` is a unit's number, `/SCI` its name in any letter case, and `/SCI,2` that with its version.
fn is_named(unit: &Hdu, dataset: &str) -> bool {
    let wanted = dataset.trim_start_matches('/');
    let has_name = |wanted: &str| {
        let wanted = wanted.trim();
        name_of(unit).is_some_and(|name| name.eq_ignore_ascii_case(wanted))
            || (unit.number == 0 && wanted.eq_ignore_ascii_case("PRIMARY"))
    };
    match (wanted.parse::<usize>(), wanted.rsplit_once(',')) {
        (Ok(number), _) => number == unit.number,
        (_, Some((name, version))) if has_name(name) => version.trim() == version_of(unit),
        _ => has_name(wanted),
    }
}

/// Visits each unit that has data, with the shortest name that leads to it and to no earlier one.
fn for_each_unit(path: &Path, mut visit: impl FnMut(&Hdu, String)) -> Result<()> {
    let mut taken = HashSet::new();
    for unit in units(path)? {
        let unit = unit?;
        let name = name_of(&unit).filter(|name| name.parse::<usize>().is_err() && !name.contains('/'));
        let names = name.into_iter().flat_map(|name| [name.to_owned(), format!("{name},{}", version_of(&unit))]);
        let free: Vec<_> = names.filter(|name| taken.insert(name.to_uppercase())).collect();
        if unit.text("NAXIS") != Some("0") {
            visit(&unit, format!("/{}", free.first().unwrap_or(&unit.number.to_string())));
        }
    }
    Ok(())
}

fn is_table(unit: &Hdu) -> bool {
    unit.number > 0 && !matches!(unit.text("XTENSION"), Some("IMAGE" | "IUEIMAGE")) && unit.text("ZIMAGE") != Some("T")
}

fn image_names(path: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for_each_unit(path, |unit, name| names.extend((!is_table(unit)).then_some(name)))?;
    Ok(names)
}

/// The unit of this name; or else the primary one if it has an image, or the only extension that has.
fn find(path: &Path, dataset: Option<&str>) -> Result<(Hdu, String)> {
    let Some(dataset) = dataset else {
        return match units(path)?.next().transpose()? {
            Some(primary) if primary.text("NAXIS") != Some("0") => Ok((primary, "/PRIMARY".to_owned())),
            _ => find(path, Some(&only_one(path, &image_names(path)?)?)),
        };
    };
    for unit in units(path)? {
        let unit = unit?;
        if is_named(&unit, dataset) {
            return Ok((unit, dataset.to_owned()));
        }
    }
    let (absence, names) =
        (Error::invalid(format!("{}:{dataset}: the file has no such HDU", path.display())), image_names(path)?);
    Err(if names.is_empty() { absence } else { absence.with_help(format!("name one of {}", some_of(&names))) })
}

fn array(path: &Path, unit: &Hdu) -> Result<StoredArray> {
    if unit.text("ZIMAGE") == Some("T") {
        let method = unit.text("ZCMPTYPE").unwrap_or("an unknown method");
        return Err(Error::invalid(format!("it is a tile-compressed image ({method}), which is not supported"))
            .with_help("unpack it with funpack"));
    }
    if is_table(unit) {
        let kind = unit.text("XTENSION").unwrap_or_default();
        return Err(Error::invalid(format!("it is a table or another extension ({kind}), not an image")));
    }
    if unit.has_groups() {
        return Err(Error::invalid("it holds random groups, not an image"));
    }
    let shape = unit.shape()?;
    if shape.is_empty() {
        return Err(Error::invalid("it is a header with no data"));
    }
    let shape = checked_shape(&shape)?;
    StoredArray::flat(path, unit.offset, shape, &c_order(shape.len()), image::decoding(unit)?)
}

fn entry(path: &Path, unit: &Hdu, name: String) -> ListedArray {
    match array(path, unit) {
        Ok(array) => ListedArray::new(name, &array.shape, array.decoding.dtype()),
        Err(error) => ListedArray::refused(name, &error),
    }
}

impl Reader for Fits {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        let (unit, name) = find(path, dataset)?;
        let array = array(path, &unit).map_err(|error| error.about(format_args!("{}:{name}", path.display())))?;
        let metadata = image::metadata(&unit, array.shape.len());
        Ok(Found { arrays: vec![array], dataset: Some(name), metadata, ..Found::default() })
    }

    fn attributes(&self, path: &Path, dataset: Option<&str>) -> Result<AttributeMap> {
        Ok(find(path, dataset)?.0.attributes())
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        let mut arrays = Vec::new();
        match dataset {
            Some(_) => find(path, dataset).map(|(unit, name)| arrays.push(entry(path, &unit, name)))?,
            None => for_each_unit(path, |unit, name| arrays.push(entry(path, unit, name)))?,
        }
        Ok(Listing { format: "fits".to_owned(), arrays, notes: Vec::new() })
    }
}
