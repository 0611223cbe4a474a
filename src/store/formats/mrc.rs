//! MRC2014 and CCP4 files, with their axes as they are stored: sections, rows, columns.

use std::io::Read;
use std::path::Path;

use super::interface::{Found, Reader, refuse_dataset};
use crate::error::{Error, Result};
use crate::geometry::checked_shape;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::describe::metadata::{Axis, Grid, Metadata};
use crate::store::runs::c_order;
use crate::store::system::{self, damaged};
use crate::store::{Dtype, Listing};

pub const HEADER_BYTES: usize = 1024;

// The numbers of the header's words of four bytes. Some are the first of three.
const LENGTHS: usize = 0;
const MODE: usize = 3;
const STARTS: usize = 4;
const CELL_SAMPLES: usize = 7;
const CELL_LENGTHS: usize = 10;
const CELL_ANGLES: usize = 13;
const AXES: usize = 16;
const SPACE_GROUP: usize = 22;
const EXTENDED_BYTES: usize = 23;
const IMOD_STAMP: usize = 38;
const IMOD_FLAGS: usize = 39;
const ORIGIN: usize = 49;
const SIGNATURE: usize = 52;
const MACHINE_STAMP: usize = 53;

pub struct Mrc;

pub struct MrcHeader {
    words: Vec<[u8; 4]>,
    big_endian: bool,
}

pub fn has_signature(head: &[u8]) -> bool {
    head.get(4 * SIGNATURE..).is_some_and(|rest| rest.starts_with(b"MAP"))
}

impl MrcHeader {
    pub fn new(bytes: &[u8; HEADER_BYTES]) -> Self {
        let words = bytes.as_chunks().0.to_vec();
        // Some programs set no stamp, or a wrong one. A small number that is not zero tells its own byte order.
        let big_endian = match (words[MODE], words[AXES]) {
            ([1..=u8::MAX, 0, 0, 0], _) | ([0, 0, 0, 0], [1..=3, 0, 0, 0]) => false,
            ([0, 0, 0, 1..=u8::MAX], _) | ([0, 0, 0, 0], [0, 0, 0, 1..=3]) => true,
            _ => words[MACHINE_STAMP][0] == 0x11,
        };
        Self { words, big_endian }
    }

    fn integer(&self, word: usize) -> i32 {
        if self.big_endian { i32::from_be_bytes(self.words[word]) } else { i32::from_le_bytes(self.words[word]) }
    }

    fn real(&self, word: usize) -> f64 {
        f32::from_bits(self.integer(word) as u32).into()
    }

    fn count(&self, word: usize) -> Result<usize> {
        self.integer(word).try_into().map_err(|_| damaged("its MRC header has a negative length"))
    }

    /// Where the values begin.
    pub fn offset(&self) -> Result<usize> {
        Ok(HEADER_BYTES + self.count(EXTENDED_BYTES)?)
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        let (columns, rows, sections) = (self.count(LENGTHS)?, self.count(LENGTHS + 1)?, self.count(LENGTHS + 2)?);
        match self.integer(SPACE_GROUP) {
            0 if sections == 1 => Ok(vec![rows, columns]),
            401..=630 => match self.count(CELL_SAMPLES + 2)? {
                depth @ 1.. if sections % depth == 0 => Ok(vec![sections / depth, depth, rows, columns]),
                depth => Err(damaged(&format!("its {sections} sections are no stack of volumes of {depth}"))),
            },
            _ => Ok(vec![sections, rows, columns]),
        }
    }

    /// Bytes are signed, unless IMOD has marked them otherwise.
    fn has_unsigned_bytes(&self) -> bool {
        self.integer(MODE) == 0 && self.integer(IMOD_STAMP) == 0x444f_4d49 && self.integer(IMOD_FLAGS) & 1 == 0
    }

    pub fn element(&self) -> Result<Element> {
        let plain = |dtype| Element::plain(dtype, self.big_endian);
        let unread = |what: &str| {
            Error::invalid(format!("it has MRC mode {}, {what}, which is not supported", self.integer(MODE)))
                .with_help("convert it to mode 2, as IMOD's newstack -mode 2 does")
        };
        match self.integer(MODE) {
            0 => Ok(plain(if self.has_unsigned_bytes() { Dtype::Uint8 } else { Dtype::Int8 })),
            1 => Ok(plain(Dtype::Int16)),
            2 => Ok(plain(Dtype::Float32)),
            3 => Ok(plain(Dtype::Int16).doubled()),
            4 => Ok(plain(Dtype::Complex64)),
            6 => Ok(plain(Dtype::Uint16)),
            12 => Ok(plain(Dtype::Float16)),
            16 => Err(unread("of colours")),
            101 => Err(unread("of 4-bit numbers")),
            _ => Err(unread("of no known type")),
        }
    }

    /// Of an array with `ndim` axes. Those of a transform, or of an oblique cell, have no coordinates.
    pub fn metadata(&self, ndim: usize) -> Metadata {
        let directions = [0, 1, 2].map(|place| (self.integer(AXES + place) as usize).wrapping_sub(1));
        let is_upright = (0..3).all(|place| [0.0, 90.0].contains(&self.real(CELL_ANGLES + place)));
        let is_transform = matches!(self.integer(MODE), 3 | 4);
        let mut metadata = Metadata::default();
        if !(0..3).all(|direction| directions.contains(&direction)) || !is_upright || is_transform {
            return metadata;
        }
        let is_image_stack = self.integer(SPACE_GROUP) == 0 && self.integer(CELL_SAMPLES + 2) <= 1;
        let has_origin = (0..3).any(|direction| self.real(ORIGIN + direction) != 0.0);
        for (place, &direction) in directions.iter().enumerate().take(if is_image_stack { 2 } else { ndim }) {
            let step = self.real(CELL_LENGTHS + direction) / f64::from(self.integer(CELL_SAMPLES + direction));
            let start =
                if has_origin { self.real(ORIGIN + direction) } else { f64::from(self.integer(STARTS + place)) * step };
            if step.is_normal() && start.is_finite() {
                let grid = Grid { start, step, units: Some("angstrom".into()), calendar: None };
                let name = ["x", "y", "z"][direction].to_owned();
                *metadata.axis_mut(ndim - 1 - place) = Axis { name: Some(name), grid: Some(grid), ..Axis::default() };
            }
        }
        metadata
    }
}

fn open(path: &Path) -> Result<Found> {
    let mut bytes = [0; HEADER_BYTES];
    system::open(path)?.0.read_exact(&mut bytes).map_err(|cause| system::unread_header("MRC", &cause))?;
    let header = MrcHeader::new(&bytes);
    let (element, shape) = (header.element()?, checked_shape(&header.shape()?)?);
    let mut found = Found::flat(path, header.offset()?, shape, &c_order(shape.len()), Decoding::plain(element))?;
    if header.has_unsigned_bytes() {
        found.notes.push(format!("{} has IMOD's mark for unsigned bytes, and is read so", path.display()));
    }
    Ok(Found { metadata: header.metadata(shape.len()), ..found })
}

impl Reader for Mrc {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        refuse_dataset(path, "an MRC file", dataset)?;
        open(path).map_err(|error| error.about(path.display()))
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        Ok(self.open(path, dataset)?.listing("mrc"))
    }
}
