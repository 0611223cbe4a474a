//! The header of a .npy file, versions 1 to 3.

use std::io::Read;

use super::literal::{self, Literal};
use crate::error::{Error, Result};
use crate::geometry::{Dims, MAX_VALUES};
use crate::store::Dtype;
use crate::store::decode::element::{Element, Part};
use crate::store::describe::dtype::split_order;
use crate::store::system::unread_header;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: usize = 64 << 10;
/// Headers are padded to this length when written, so that the values begin on a page.
pub const WRITTEN_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub shape: Vec<usize>,
    /// Fails for what is no number.
    pub element: Result<Element>,
    pub fortran_order: bool,
    /// Where the values begin.
    pub offset: usize,
}

fn damaged(why: &str) -> Error {
    Error::invalid(format!("the .npy header is damaged: {why}"))
}

impl Header {
    /// Reads from the start of the file.
    pub fn read(mut file: impl Read) -> Result<Self> {
        let mut read = |bytes: &mut [u8]| file.read_exact(bytes).map_err(|cause| unread_header(".npy", &cause));
        let (mut lead, mut len) = ([0; 8], [0; 4]);
        read(&mut lead)?;
        let len_bytes = match lead.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => {
                return Err(Error::invalid(format!(
                    "it is a .npy file of version {major}.{minor}, and 1.0 to 3.0 are known"
                )));
            }
            _ => return Err(damaged("it has no signature")),
        };
        read(&mut len[..len_bytes])?;
        let len = u32::from_le_bytes(len) as usize;
        if len > LONGEST_HEADER {
            return Err(Error::invalid(format!(
                "its .npy header claims {len} bytes, and the limit is {LONGEST_HEADER}"
            )));
        }
        let mut text = vec![0; len];
        read(&mut text)?;
        Self::parse(&text, lead.len() + len_bytes + len)
    }

    fn parse(text: &[u8], offset: usize) -> Result<Self> {
        let Some(Literal::Dictionary(entries)) = literal::parse(text) else {
            return Err(damaged("it is not a dictionary of a type, an order and a shape"));
        };
        // As in Python, the last of equal keys counts.
        let entry = |key: &str| {
            let found = entries.iter().rfind(|entry| matches!(&entry.0, Literal::Text(name) if name == key));
            found.map(|entry| &entry.1).ok_or_else(|| damaged(&format!("it has no '{key}'")))
        };
        let length = |length: &Literal| match length {
            Literal::Count(count) => usize::try_from(*count).map_err(|_| {
                Error::invalid(format!("its shape has more values than the limit of 2^{}", MAX_VALUES.ilog2()))
            }),
            _ => Err(damaged("its shape is not a list of lengths")),
        };
        let shape = match entry("shape")? {
            Literal::Sequence(lengths) => lengths.iter().map(length).collect::<Result<_>>()?,
            other => vec![length(other)?],
        };
        let fortran_order = match entry("fortran_order")? {
            Literal::Truth(truth) => *truth,
            Literal::Count(count @ (0 | 1)) => *count == 1,
            _ => return Err(damaged("its order is neither True nor False")),
        };
        let element = match entry("descr")? {
            Literal::Text(code) => number(code),
            Literal::Sequence(fields) => record(fields),
            _ => return Err(damaged("its 'descr' is not a type")),
        };
        Ok(Self { shape, element, fortran_order, offset })
    }
}

fn number(descr: &str) -> Result<Element> {
    let (dtype, big_endian) = Dtype::of_code(descr)
        .map_err(|error| error.with_help("save an array of numbers: numpy.save(name, array.astype(float))"))?;
    Ok(Element::plain(dtype, big_endian))
}

fn record(fields: &[Literal]) -> Result<Element> {
    let (mut members, mut bytes) = (Vec::new(), 0usize);
    for field in fields {
        let Literal::Sequence(field) = field else { return Err(damaged("a field of its type is not a tuple")) };
        match &field[..] {
            [Literal::Text(name), Literal::Text(code)] => {
                let padding = split_order(code).1.strip_prefix('V').and_then(|bytes| bytes.parse::<u32>().ok());
                if let (Some(padding), "") = (padding, name.as_str()) {
                    bytes += padding as usize;
                    continue;
                }
                let element = number(code).ok().filter(|element| element.imaginary.is_none());
                members.push((name.clone(), element.map(|element| Part { offset: bytes, ..element.real })));
                bytes += element.map_or(0, |element| element.bytes);
            }
            [Literal::Text(name), ..] => members.push((name.clone(), None)),
            _ => members.push(("?".to_owned(), None)),
        }
    }
    Element::from_members(&members, bytes)
}

/// The header of an array in C order and this machine's byte order.
pub fn write_header(shape: &Dims, dtype: Dtype) -> Vec<u8> {
    let order = match dtype.bytes() {
        1 => '|',
        _ if cfg!(target_endian = "big") => '>',
        _ => '<',
    };
    let lengths: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!(
        "{{'descr': '{order}{}{}', 'fortran_order': False, 'shape': ({lengths}), }}",
        dtype.kind(),
        dtype.bytes()
    );
    let len = WRITTEN_BYTES - MAGIC.len() - 4;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()].concat()
}
