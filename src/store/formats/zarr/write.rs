//! All of a Zarr 3 output but its array's chunks: a group, with an array of coordinates for each axis, as xarray has it.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::store::Dtype;
use crate::store::describe::attribute::describes_storage;
use crate::store::describe::codec::Encoder;
use crate::store::describe::packing::Packing;
use crate::store::formats::axes::{OutputAxis, Positions};
use crate::store::formats::h5::Labels;
use crate::store::formats::interface::Contents;
use crate::store::system::{names_in, sync_folder, write_failure, write_new};

pub const METADATA: &str = "zarr.json";
/// What a group of Zarr 2 has in place of that.
const OLDER_METADATA: [&str; 3] = [".zgroup", ".zattrs", ".zmetadata"];
/// The coordinates in one chunk.
const WINDOW_LEN: usize = 1 << 16;

/// The folder of the array or group with this path.
pub fn node_folder(store: &Path, path: &str) -> PathBuf {
    store.join(path.trim_start_matches('/'))
}

/// With dots, all chunks lie in one folder, and no rank has to make any.
pub fn chunk_key(index: &[usize]) -> String {
    index.iter().fold("c".to_owned(), |key, number| format!("{key}.{number}"))
}

pub fn is_node_name(name: &str) -> bool {
    !(name.bytes().all(|byte| byte == b'.') || name.starts_with("__") || name == METADATA)
}

fn unwritten(cause: io::Error) -> Error {
    write_failure(&cause)
}

fn array_metadata(shape: &[usize], chunk: &[usize], dtype: Dtype, encoder: Encoder, dimensions: &[String]) -> Value {
    let endian = if cfg!(target_endian = "big") { "big" } else { "little" };
    let mut codecs = vec![json!({ "name": "bytes", "configuration": { "endian": endian } })];
    codecs.extend(match encoder {
        Encoder::Plain => None,
        Encoder::Gzip(level) => Some(json!({ "name": "gzip", "configuration": { "level": level } })),
        Encoder::Zstd(level) => Some(json!({ "name": "zstd", "configuration": { "level": level, "checksum": false } })),
        Encoder::Zlib(_) | Encoder::BloscZstd(_) => unreachable!("these wrappings are HDF5's"),
    });
    let fill_value = match dtype.kind() {
        'b' => json!(false),
        'f' => json!("NaN"),
        'c' => json!(["NaN", "NaN"]),
        _ => json!(0),
    };
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.to_string(),
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": chunk } },
        "chunk_key_encoding": { "name": "default", "configuration": { "separator": "." } },
        "fill_value": fill_value,
        "codecs": codecs,
        "dimension_names": dimensions,
    })
}

/// Writes the array's metadata, its coordinates and its groups into `store`, and syncs them.
pub fn write_frame(store: &Path, path: &str, contents: &Contents, packing: &Packing) -> Result<()> {
    let (group, name) = path.rsplit_once('/').expect("a path begins with a slash");
    let (mut nodes, mut dimensions) = (BTreeMap::new(), Vec::new());
    for axis in contents.axes() {
        let mut label = if is_node_name(&axis.label) { axis.label.clone() } else { format!("axis{}", axis.label) };
        while label == name || dimensions.contains(&label) {
            label.push('_');
        }
        let path = format!("{group}/{label}");
        nodes.extend(write_coordinates(&node_folder(store, &path), &label, &axis)?.map(|metadata| (path, metadata)));
        dimensions.push(label);
    }
    let mut array = array_metadata(&contents.shape, &packing.chunk, contents.dtype, packing.encoder, &dimensions);
    let attributes = contents.all_attributes().into_iter().filter_map(|(name, value)| Some((name, value.to_json()?)));
    array["attributes"] = attributes.collect::<Map<_, _>>().into();
    nodes.insert(path.to_owned(), array);
    let mut root = json!({ "zarr_format": 3, "node_type": "group", "attributes": {} });
    nodes.extend(path.match_indices('/').skip(1).map(|(end, _)| (path[..end].to_owned(), root.clone())));

    // xarray looks here first, and warns if it has to list the store.
    let all: Map<_, _> = nodes.iter().map(|(path, metadata)| (path[1..].to_owned(), metadata.clone())).collect();
    root["consolidated_metadata"] = json!({ "kind": "inline", "must_understand": false, "metadata": all });
    nodes.insert(String::new(), root);
    for (path, metadata) in nodes {
        let folder = node_folder(store, &path);
        replace(&folder.join(METADATA), format!("{metadata:#}\n").as_bytes())?;
        sync_folder(&folder);
    }
    Ok(())
}

/// A run that is resumed may find the file there.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    _ = fs::remove_file(path);
    write_new(path, bytes, 0o666).map_err(unwritten)
}

/// Writes the chunks of an axis's coordinates, if it has any, and returns their metadata.
fn write_coordinates(folder: &Path, label: &str, axis: &OutputAxis<'_>) -> Result<Option<Value>> {
    let (len, window) = (axis.len, axis.len.min(WINDOW_LEN));
    let metadata = |dtype| array_metadata(&[len], &[window], dtype, Encoder::Plain, &[label.to_owned()]);
    let write = |encode: &dyn Fn(usize, usize) -> Result<Vec<u8>>| {
        fs::create_dir_all(folder).map_err(unwritten)?;
        let put = |start| replace(&folder.join(chunk_key(&[start / window])), &encode(start, window.min(len - start))?);
        (0..len).step_by(window).try_for_each(put)
    };
    let (mut metadata, texts) = match &axis.positions {
        Positions::Unknown => return Ok(None),
        Positions::Even(even) => {
            write(&|start, count| Ok(number_chunk(even.read(start, count), window)))?;
            (metadata(Dtype::Float64), even.texts())
        }
        Positions::Listed(listed) => {
            let source = listed.open()?;
            let metadata = match Labels::of(listed)? {
                Some(labels) if labels.are_texts()? => {
                    write(&|start, count| Ok(text_chunk(labels.texts(start, count)?, window)))?;
                    let mut texts = metadata(Dtype::Uint8);
                    (texts["data_type"], texts["fill_value"]) = (json!("string"), json!(""));
                    texts["codecs"] = json!([{ "name": "vlen-utf8", "configuration": {} }]);
                    texts
                }
                Some(labels) => {
                    write(&|start, count| Ok(number_chunk(labels.integers(start, count)?, window)))?;
                    metadata(Dtype::Int64)
                }
                None => {
                    write(&|start, count| Ok(number_chunk(source.read(start, count)?, window)))?;
                    metadata(Dtype::Float64)
                }
            };
            (metadata, source.texts().to_vec())
        }
    };
    let texts = texts.into_iter().filter(|(name, _)| !describes_storage(name));
    metadata["attributes"] = texts.map(|(name, text)| (name.to_owned(), json!(text))).collect::<Map<_, _>>().into();
    Ok(Some(metadata))
}

fn number_chunk<N: bytemuck::Pod>(mut numbers: Vec<N>, len: usize) -> Vec<u8> {
    numbers.resize(len, N::zeroed());
    bytemuck::cast_slice(&numbers).to_vec()
}

/// The count, and then each text after its length.
fn text_chunk(mut texts: Vec<String>, len: usize) -> Vec<u8> {
    texts.resize(len, String::new());
    let word = |count: usize| (count as u32).to_le_bytes();
    word(len)
        .into_iter()
        .chain(texts.iter().flat_map(|text| word(text.len()).into_iter().chain(text.bytes())))
        .collect()
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// The dimensions' names, if the folder is an array's in either version.
fn dimensions_of(folder: &Path) -> Option<Vec<String>> {
    let names = match read_json(&folder.join(METADATA)) {
        Some(metadata) if metadata["node_type"] == "array" => metadata["dimension_names"].clone(),
        None if folder.join(".zarray").exists() => {
            read_json(&folder.join(".zattrs")).unwrap_or_default()["_ARRAY_DIMENSIONS"].clone()
        }
        _ => return None,
    };
    Some(names.as_array().into_iter().flatten().filter_map(|name| Some(name.as_str()?.to_owned())).collect())
}

/// What would be lost with the folder `store`, beside the array at `path` and its coordinates.
pub fn other_contents(store: &Path, path: &str) -> io::Result<Vec<String>> {
    let (group, _) = path.rsplit_once('/').expect("a path begins with a slash");
    let dimensions = dimensions_of(&node_folder(store, path)).unwrap_or_default();
    let own: Vec<_> = dimensions.iter().map(|name| format!("{group}/{name}")).chain([path.to_owned()]).collect();
    let is_own = |found: &String| own.contains(found) && dimensions_of(&node_folder(store, found)).is_some();
    let (mut others, groups) = (Vec::new(), path.match_indices('/').map(|(end, _)| &path[..end]));
    for group in groups {
        for name in names_in(&node_folder(store, group))? {
            let found = format!("{group}/{name}");
            let is_on_the_way = path.starts_with(&format!("{found}/")) && node_folder(store, &found).is_dir();
            if !(name == METADATA || OLDER_METADATA.contains(&&*name) || is_on_the_way || is_own(&found)) {
                others.push(found);
            }
        }
    }
    others.sort();
    Ok(others)
}
