//! The headers of a FITS file, by version 4.0 of the standard: cards of 80 letters, in blocks of 2,880 bytes.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};

use crate::error::{Error, Result};
use crate::store::describe::attribute::{Attribute, AttributeMap, describes_storage};
use crate::store::system::{damaged, unread_header};

pub const SIGNATURE: &[u8] = b"SIMPLE  =";
const EXTENSION: &[u8] = b"XTENSION";
const CARD_BYTES: usize = 80;
const BLOCK_BYTES: usize = 2880;
const LONGEST_HEADER: usize = 16 << 20;
const MOST_UNITS: usize = 100_000;
const MOST_AXES: usize = 999;

/// A header and data unit.
pub struct Hdu {
    pub number: usize,
    /// Where its data begin.
    pub offset: usize,
    /// By keyword, without quotes and comments. Of several cards with one keyword the first counts, as in astropy.
    values: HashMap<String, String>,
    /// The keywords whose values are strings.
    quoted: HashSet<String>,
}

/// The units of a file, up to the first that is damaged. What follows the last is no concern of FITS.
pub fn units(mut file: impl Read + Seek, size: usize) -> impl Iterator<Item = Result<Hdu>> {
    let mut next = Ok(0);
    (0..).map_while(move |number| {
        let start = match std::mem::replace(&mut next, Ok(usize::MAX)) {
            Ok(start) if start >= size => return None,
            Ok(start) => start,
            Err(error) => return Some(Err(error)),
        };
        let unit = Hdu::read(&mut file, number, start).transpose()?;
        if let Ok(unit) = &unit {
            next = unit.end(size);
        }
        Some(unit)
    })
}

fn value_of(field: &str) -> String {
    let Some(mut rest) = field.trim_start().strip_prefix('\'') else {
        return field.split('/').next().unwrap_or_default().trim().to_owned();
    };
    // A quote within a string is doubled.
    let mut text = String::new();
    while let Some((part, after)) = rest.split_once('\'') {
        text.push_str(part);
        let Some(after) = after.strip_prefix('\'') else { break };
        text.push('\'');
        rest = after;
    }
    text.trim_end().to_owned()
}

impl Hdu {
    fn read(file: &mut (impl Read + Seek), number: usize, start: usize) -> Result<Option<Self>> {
        let failure = |cause| unread_header("FITS", &cause);
        file.seek(SeekFrom::Start(start as u64)).map_err(failure)?;
        let (mut block, mut values, mut quoted) = (Vec::new(), HashMap::new(), HashSet::new());
        for offset in (start..start + LONGEST_HEADER).step_by(BLOCK_BYTES) {
            block.clear();
            file.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block).map_err(failure)?;
            if number > 0 && offset == start && !block.iter().zip(EXTENSION).all(|(found, letter)| found == letter) {
                return Ok(None);
            }
            if number == MOST_UNITS {
                return Err(Error::invalid(format!("it has more HDUs than the limit of {MOST_UNITS}")));
            }
            if block.len() < BLOCK_BYTES {
                return Err(failure(std::io::ErrorKind::UnexpectedEof.into()));
            }
            for card in block.as_chunks::<CARD_BYTES>().0 {
                match (String::from_utf8_lossy(&card[..8]).trim_end_matches([' ', '\0']), card[8]) {
                    ("END", _) => return Ok(Some(Self { number, offset: offset + BLOCK_BYTES, values, quoted })),
                    (keyword, b'=') => {
                        quoted.extend(card[9..].trim_ascii_start().starts_with(b"'").then(|| keyword.to_uppercase()));
                        values.entry(keyword.to_uppercase()).or_insert(value_of(&String::from_utf8_lossy(&card[9..])));
                    }
                    _ => {}
                }
            }
        }
        Err(damaged(&format!("its FITS header has no END within the limit of {LONGEST_HEADER} bytes")))
    }

    /// Where the next unit would begin, in a file of this size.
    fn end(&self, size: usize) -> Result<usize> {
        let mut lengths = self.shape()?;
        if self.has_groups() {
            lengths.pop();
        }
        let values = if lengths.is_empty() { 0 } else { lengths.into_iter().fold(1, usize::saturating_mul) };
        let count = |keyword, default| if self.text(keyword).is_some() { self.count(keyword) } else { Ok(default) };
        let numbers = values.saturating_add(count("PCOUNT", 0)?).saturating_mul(count("GCOUNT", 1)?);
        let end = self.offset.saturating_add(numbers.saturating_mul(self.bits()?.unsigned_abs() as usize / 8));
        if end > size {
            return Err(damaged(&format!("it is truncated within HDU {}", self.number)));
        }
        Ok(end.next_multiple_of(BLOCK_BYTES))
    }

    /// Its cards, but for those that describe how it is stored.
    pub fn attributes(&self) -> AttributeMap {
        let value = |keyword: &str, text: &str| match (text, text.parse::<i64>(), self.real(keyword)) {
            _ if self.quoted.contains(keyword) => Attribute::from(text),
            ("T" | "F", ..) => (text == "T").into(),
            (_, Ok(integer), _) => integer.into(),
            (_, _, Ok(Some(real))) => real.into(),
            _ => text.into(),
        };
        let is_own = |keyword: &str| !(keyword.is_empty() || keyword.contains('\0') || describes_storage(keyword));
        let own = self.values.iter().filter(|(keyword, _)| is_own(keyword));
        own.map(|(keyword, text)| (keyword.clone(), value(keyword, text))).collect()
    }

    pub fn text(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn real(&self, keyword: &str) -> Result<Option<f64>> {
        let Some(text) = self.text(keyword) else { return Ok(None) };
        match text.replace(['D', 'd'], "e").parse() {
            Ok(number) if f64::is_finite(number) => Ok(Some(number)),
            _ => Err(damaged(&format!("its {keyword} is '{text}' and not a number"))),
        }
    }

    fn count(&self, keyword: &str) -> Result<usize> {
        let count = self.text(keyword).and_then(|text| text.parse().ok());
        count.ok_or_else(|| damaged(&format!("HDU {} has no valid {keyword}", self.number)))
    }

    /// Negative for floating-point numbers.
    pub fn bits(&self) -> Result<i32> {
        match self.text("BITPIX").and_then(|text| text.parse().ok()) {
            Some(bits @ (8 | 16 | 32 | 64 | -32 | -64)) => Ok(bits),
            _ => Err(damaged(&format!("HDU {} has no valid BITPIX", self.number))),
        }
    }

    /// In C order, so `NAXIS1` comes last.
    pub fn shape(&self) -> Result<Vec<usize>> {
        match self.count("NAXIS")? {
            ndim @ ..=MOST_AXES => (1..=ndim).rev().map(|axis| self.count(&format!("NAXIS{axis}"))).collect(),
            _ => Err(damaged(&format!("HDU {} has no valid NAXIS", self.number))),
        }
    }

    pub fn has_groups(&self) -> bool {
        self.text("GROUPS") == Some("T") && self.count("NAXIS1") == Ok(0)
    }
}
