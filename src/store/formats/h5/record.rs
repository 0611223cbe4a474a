//! The `vastfft_` attributes, which let an inverse undo the transform that made an array.

use hdf5_sys::h5i::hid_t;

use super::attributes::{put_count, put_counts, put_text};
use super::coordinates;
use super::node::Node;
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::store::describe::metadata::Axis;
use crate::store::{Metadata, Record};

const FORMAT: usize = 1;
const TRANSFORMS: [&str; 8] = ["fft", "ifft", "rfft", "irfft", "dct", "idct", "dst", "idst"];
/// The axes as JSON: the scales alone cannot tell where the samples began.
const COORDINATES: &str = "vastfft_coordinates";

pub fn write(dataset: hid_t, metadata: &Metadata) -> Result<()> {
    put_count(dataset, "vastfft_format", FORMAT)?;
    if metadata.axes.iter().any(|axis| axis.spectrum.is_some() || axis.grid.is_some()) {
        put_text(dataset, COORDINATES, &serde_json::to_string(&metadata.axes).expect("axes are plain data"))?;
    }
    let Some(record) = &metadata.record else { return Ok(()) };
    put_text(dataset, "vastfft_transform", &record.transform)?;
    put_counts(dataset, "vastfft_axes", &record.axes)?;
    put_counts(dataset, "vastfft_lengths", &record.lengths)?;
    put_text(dataset, "vastfft_norm", &record.norm)?;
    put_count(dataset, "vastfft_shift", record.shift.into())?;
    record.kind.map_or(Ok(()), |kind| put_count(dataset, "vastfft_type", kind.into()))
}

/// The record as it is stored, whether or not it fits the array.
pub fn read(node: &Node) -> Result<Option<Record>> {
    let Some(transform) = node.text("vastfft_transform")? else { return Ok(None) };
    let counts = |name| -> Result<Vec<usize>> {
        let count = |number: f64| if number >= 0.0 && number.fract() == 0.0 { number as usize } else { usize::MAX };
        Ok(node.numbers(name)?.into_iter().map(count).collect())
    };
    Ok(Some(Record {
        transform,
        axes: counts("vastfft_axes")?,
        lengths: counts("vastfft_lengths")?,
        norm: node.text("vastfft_norm")?.unwrap_or_default(),
        shift: node.number("vastfft_shift")?.is_some_and(|shift| shift != 0.0),
        kind: node.number("vastfft_type")?.map(|kind| kind as u8),
    }))
}

/// Whether this transform gives an array of this shape.
fn fits(record: &Record, shape: &Dims) -> bool {
    let Record { transform, axes, lengths, norm, kind, .. } = record;
    let is_in_place = |(place, (axis, len)): (usize, (&usize, &usize))| {
        let is_halved = transform == "rfft" && place + 1 == axes.len();
        *len > 0
            && !axes[..place].contains(axis)
            && shape.get(*axis) == Some(&if is_halved { len / 2 + 1 } else { *len })
    };
    TRANSFORMS.contains(&transform.as_str())
        && ["backward", "ortho", "forward"].contains(&norm.as_str())
        && kind.is_none_or(|kind| (1..=4).contains(&kind))
        && axes.len() == lengths.len()
        && axes.iter().zip(lengths).enumerate().all(is_in_place)
}

/// All that the file tells of the dataset beside its values.
pub fn metadata(node: &Node, shape: &Dims, notes: &mut Vec<String>) -> Result<Metadata> {
    if let Some(format) = node.number("vastfft_format")?.filter(|&format| format != FORMAT as f64) {
        return Err(Error::invalid(format!("its vastfft_format is {format}, and this version knows {FORMAT}"))
            .with_help("read it with the vastfft that wrote it, or a later one"));
    }
    let record = read(node)?;
    if record.as_ref().is_some_and(|record| !fits(record, shape)) {
        let (file, path) = (node.file.display(), &node.path);
        notes.push(format!("the vastfft_ attributes of {file}:{path} do not fit its shape {shape}, and are ignored"));
        return Ok(Metadata { record: None, axes: coordinates::axes(node, shape) });
    }
    let stored = node.text(COORDINATES)?.and_then(|text| serde_json::from_str::<Vec<Axis>>(&text).ok());
    let is_sound =
        |axis: &Axis, len: usize| axis.spectrum.is_none_or(|spectrum| !spectrum.wraps || spectrum.period == len);
    let stored = stored
        .filter(|axes| axes.len() <= shape.len() && axes.iter().zip(&**shape).all(|(axis, &len)| is_sound(axis, len)));
    Ok(Metadata { record, axes: stored.unwrap_or_else(|| coordinates::axes(node, shape)) })
}
