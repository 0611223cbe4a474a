//! NeXus's conventions: an `NXdata` group names its signal and that signal's axes, and may scale them.

use crate::error::{Error, Result};
use crate::store::formats::conventions::attributes::Attributes;
use crate::store::formats::h5::library::checked;
use crate::store::formats::h5::library::node::{Node, joined};

pub fn is_data(group: &Node) -> bool {
    group.text("NX_class").is_ok_and(|class| class.as_deref() == Some("NXdata"))
}

/// The name of the field that a group is about, if it is `NXdata`. Older files mark the field itself.
pub fn signal(group: &Node) -> Option<String> {
    if !is_data(group) {
        return None;
    }
    let is_marked =
        |name: &String| matches!(group.find(name), Ok(Some(field)) if field.number("signal") == Ok(Some(1.0)));
    group.text("signal").ok()?.or_else(|| group.names().ok()?.into_iter().find(is_marked))
}

/// The path of the signal to which the `default` attributes lead from a group at `path`.
pub fn default_signal(group: &Node, path: &str) -> Option<String> {
    const DEEPEST: usize = 8;
    let (mut group, mut path) = (group.clone(), path.to_owned());
    for _ in 0..DEEPEST {
        if let Some(signal) = signal(&group) {
            return Some(joined(&path, &signal));
        }
        let next = group.text("default").ok()??;
        (group, path) = (group.find(&next).ok()??, joined(&path, &next));
    }
    None
}

/// The factor and the offset that give the values of a group's field, as `factor × stored + offset`.
pub fn scaling(group: &Node, field: &str) -> Result<(f64, f64)> {
    if !is_data(group) {
        return Ok((1.0, 0.0));
    }
    let is_signal = signal(group).as_deref() == Some(field);
    let number = |what: &str| -> Result<Option<f64>> {
        let node = match group.find(&format!("{field}_{what}"))? {
            None if is_signal => group.find(what)?,
            own => own,
        };
        let Some(node) = node else { return Ok(None) };
        let dataset = checked(node.object.as_dataset())?;
        let numbers = if dataset.size() == 1 { dataset.read_raw::<f64>().unwrap_or_default() } else { Vec::new() };
        let number =
            numbers.first().ok_or_else(|| Error::invalid(format!("its {what} {} is not one number", node.path)));
        number.map(|&number| Some(number))
    };
    // NeXus adds its offset first.
    let factor = number("scaling_factor")?.unwrap_or(1.0);
    Ok((factor, factor * number("offset")?.unwrap_or(0.0)))
}

/// The name of the field with the coordinates of each axis of a group's field.
pub fn axes(group: &Node, field: &Node, ndim: usize) -> Result<Vec<Option<String>>> {
    let mut axes = vec![None; ndim];
    if !is_data(group) {
        return Ok(axes);
    }
    // Older files have one string, on the field.
    let lists = if group.has("axes")? { group } else { field }.texts("axes")?;
    let names: Vec<_> =
        lists.iter().flat_map(|list| list.split([':', ','])).map(|name| name.trim_matches([' ', '[', ']'])).collect();
    for (place, name) in names.iter().enumerate().filter(|(_, name)| **name != ".") {
        let axis = match group.numbers(&format!("{name}_indices"))?[..] {
            [] if names.len() <= ndim => place,
            [axis] => axis as usize,
            _ => continue,
        };
        axes.get_mut(axis).into_iter().for_each(|slot| *slot = Some(name.to_string()));
    }
    Ok(axes)
}
