//! The codecs of Zarr 3 and of numcodecs: how a chunk's values become its stored bytes.

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::store::decode::filters::Filter;
use crate::store::runs::c_order;
use crate::store::system::damaged;

/// Each filter has a bit in a word.
const MOST_CODECS: usize = 32;

/// A data type, a chunk grid, a key encoding or a codec of Zarr 3.
#[derive(Clone, Deserialize)]
#[serde(from = "Value")]
pub struct Extension {
    pub name: String,
    pub configuration: Value,
}

impl From<Value> for Extension {
    fn from(value: Value) -> Self {
        let name = value.as_str().or(value["name"].as_str()).map_or_else(|| value.to_string(), str::to_owned);
        Self { name, configuration: value["configuration"].clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    /// Of what is decoded as a whole.
    pub chunk_shape: Dims,
    /// How a chunk's axes nest.
    pub order: Dims,
    pub big_endian: bool,
    pub filters: Vec<Filter>,
    pub names: Vec<String>,
    pub sharding: Option<Sharding>,
}

/// Many chunks in one file, with an index of their offsets and lengths.
#[derive(Clone, Debug)]
pub struct Sharding {
    /// The chunks along each axis of a shard, and how those axes nest in the index.
    pub counts: Dims,
    pub order: Dims,
    pub is_index_first: bool,
    pub big_endian: bool,
    pub has_checksum: bool,
}

pub fn unsupported(what: &str, name: &str) -> Error {
    Error::invalid(format!("it needs the Zarr {what} {name}, which is not supported"))
        .with_help("write the array again with zarr's default settings")
}

pub fn invalid(key: &str) -> Error {
    damaged(&format!("its metadata has no valid {key}"))
}

/// A chunk's shape, with an entry for each of `ndim` axes.
pub fn lengths(value: &Value, ndim: usize) -> Result<Dims> {
    match Vec::<usize>::deserialize(value) {
        Ok(lengths) if lengths.len() == ndim && !lengths.contains(&0) => Ok(Dims::new(&lengths)),
        _ => Err(invalid("chunk shape")),
    }
}

impl Pipeline {
    pub fn plain(chunk_shape: Dims, big_endian: bool) -> Self {
        let order = c_order(chunk_shape.len());
        Self { chunk_shape, order, big_endian, filters: Vec::new(), names: Vec::new(), sharding: None }
    }

    /// Adds one that turns bytes into bytes, or that only rounds values when they are written.
    pub fn add_filter(&mut self, name: &str, configuration: &Value) -> Result<()> {
        let is_at_end = configuration["location"].as_str().is_none_or(|location| location == "end");
        let short_name = name.trim_start_matches("numcodecs.");
        self.filters.extend(match short_name {
            "zlib" => Some(Filter::Zlib),
            "gzip" => Some(Filter::Gzip),
            "zstd" => Some(Filter::Zstd),
            "blosc" => Some(Filter::Blosc),
            "lz4" => Some(Filter::Lz4),
            "crc32c" if is_at_end => Some(Filter::Crc32c),
            "fletcher32" => Some(Filter::Fletcher32),
            "shuffle" => Some(Filter::Shuffle(configuration["elementsize"].as_u64().unwrap_or(4).max(1) as usize)),
            "bitround" => None,
            "quantize" if configuration["astype"].is_null() || configuration["astype"] == configuration["dtype"] => {
                None
            }
            _ => return Err(unsupported("codec", name)),
        });
        self.names.push(short_name.to_owned());
        if self.names.len() > MOST_CODECS {
            return Err(Error::invalid(format!("it has more codecs than the limit of {MOST_CODECS}")));
        }
        Ok(())
    }

    /// Adds a list of Zarr 3: some that rearrange the values, one that makes bytes of them, and then filters.
    pub fn add_codecs(&mut self, codecs: &Value) -> Result<()> {
        let codecs = Vec::<Extension>::deserialize(codecs).map_err(|_| invalid("codecs"))?;
        let mut has_bytes = false;
        for (place, Extension { name, configuration }) in codecs.iter().enumerate() {
            match (name.as_str(), has_bytes) {
                ("transpose", false) => self.transpose(&configuration["order"])?,
                ("bytes" | "endian", false) => (self.big_endian, has_bytes) = (is_big_endian(configuration)?, true),
                ("sharding_indexed", false) if self.sharding.is_some() => {
                    return Err(unsupported("codec", "sharding_indexed within a shard"));
                }
                ("sharding_indexed", false) => match codecs.get(place + 1) {
                    Some(next) => return Err(unsupported("codec", &format!("{} around whole shards", next.name))),
                    None => return self.shard(configuration),
                },
                _ => self.add_filter(name, configuration)?,
            }
            if !has_bytes && !self.filters.is_empty() {
                break;
            }
        }
        if has_bytes { Ok(()) } else { Err(invalid("codecs")) }
    }

    fn transpose(&mut self, order: &Value) -> Result<()> {
        let ndim = self.order.len();
        match Vec::<usize>::deserialize(order) {
            Ok(order) if order.len() == ndim && (0..ndim).all(|axis| order.contains(&axis)) => {
                self.order = order.into_iter().map(|place| self.order[place]).collect();
                Ok(())
            }
            _ => Err(invalid("order of a transpose")),
        }
    }

    fn shard(&mut self, configuration: &Value) -> Result<()> {
        // The inner shape is given for the axes as they are transposed so far.
        let (nested, shard_shape) = (lengths(&configuration["chunk_shape"], self.order.len())?, self.chunk_shape);
        self.order.iter().zip(&*nested).for_each(|(&axis, &len)| self.chunk_shape[axis] = len);
        if shard_shape.iter().zip(&*self.chunk_shape).any(|(shard, chunk)| shard % chunk != 0) {
            return Err(invalid("chunk shape for its shards"));
        }
        let codecs =
            Vec::<Extension>::deserialize(&configuration["index_codecs"]).map_err(|_| invalid("index_codecs"))?;
        let names: Vec<_> = codecs.iter().map(|codec| codec.name.as_str()).collect();
        let (["bytes"] | ["bytes", "crc32c"]) = names[..] else {
            return Err(unsupported("index codecs", &format!("[{}]", names.join(", "))));
        };
        self.sharding = Some(Sharding {
            counts: shard_shape.iter().zip(&*self.chunk_shape).map(|(shard, chunk)| shard / chunk).collect(),
            order: self.order,
            is_index_first: match configuration["index_location"].as_str() {
                None | Some("end") => false,
                Some("start") => true,
                Some(_) => return Err(invalid("index_location")),
            },
            big_endian: is_big_endian(&codecs[0].configuration)?,
            has_checksum: codecs.len() == 2,
        });
        self.names.push("sharding".to_owned());
        self.add_codecs(&configuration["codecs"])
    }
}

fn is_big_endian(configuration: &Value) -> Result<bool> {
    match configuration["endian"].as_str() {
        None | Some("little") => Ok(false),
        Some("big") => Ok(true),
        Some(_) => Err(invalid("endian")),
    }
}
