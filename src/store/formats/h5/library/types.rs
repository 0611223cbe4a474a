//! HDF5's datatypes, from and to ours.

use std::ffi::CStr;

use hdf5::globals as known;
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5t::*;

use super::{Id, ask, c_text, call, own};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::store::Dtype;
use crate::store::decode::element::{Element, Part};

/// The class of HDF5 2.0's complex numbers, which earlier versions have no name for.
const COMPLEX_CLASS: i32 = 11;

/// Bytes; the places of the sign, the exponent and its width, the mantissa and its width; the exponent's bias.
const IEEE_FLOATS: [(usize, [usize; 5], usize); 3] =
    [(2, [15, 10, 5, 0, 10], 15), (4, [31, 23, 8, 0, 23], 127), (8, [63, 52, 11, 0, 52], 1023)];

/// How to read a datatype.
pub struct Reading {
    /// The type to ask the library for.
    pub memory: Id,
    /// The layout of that type.
    pub element: Element,
    /// Whether it is the stored type, so that stored bytes can be decoded without the library.
    pub verbatim: bool,
    /// A compound's members, in alphabetical order.
    pub members: Vec<String>,
}

pub fn class(datatype: &Id) -> H5T_class_t {
    ask!(H5Tget_class(datatype.0))
}

pub fn size(datatype: &Id) -> usize {
    ask!(H5Tget_size(datatype.0))
}

fn member_names(datatype: &Id) -> Result<Vec<String>> {
    let name = |number| {
        let text = ask!(H5Tget_member_name(datatype.0, number));
        // SAFETY: the library gives null, or text of ours that ends in NUL.
        let name = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
        ask!(H5free_memory(text.cast()));
        name.unwrap_or_default()
    };
    Ok((0..call!(H5Tget_nmembers(datatype.0))? as u32).map(name).collect())
}

/// The type that holds a real number's values, and the number's own layout if that is the standard one for it.
fn real_number(datatype: &Id) -> Result<Option<(Dtype, Option<Part>)>> {
    let (id, bytes) = (datatype.0, size(datatype));
    let (dtype, standard) = match class(datatype) {
        H5T_class_t::H5T_INTEGER | H5T_class_t::H5T_BITFIELD => {
            let is_integer = class(datatype) == H5T_class_t::H5T_INTEGER;
            let kind = if is_integer && ask!(H5Tget_sign(id)) == H5T_sign_t::H5T_SGN_2 { 'i' } else { 'u' };
            let dtype = Dtype::sized(kind, bytes.next_power_of_two()).unwrap_or(Dtype::Float64);
            (dtype, dtype.bytes() == bytes && ask!(H5Tget_precision(id)) == 8 * bytes)
        }
        H5T_class_t::H5T_FLOAT => {
            let mut fields = [0; 5];
            let [sign, exponent, exponent_bits, mantissa, mantissa_bits] = &mut fields;
            call!(H5Tget_fields(id, sign, exponent, exponent_bits, mantissa, mantissa_bits))?;
            let standard = IEEE_FLOATS.contains(&(bytes, fields, ask!(H5Tget_ebias(id))))
                && ask!(H5Tget_norm(id)) == H5T_norm_t::H5T_NORM_IMPLIED;
            let wider = if fields[2] <= 8 && fields[4] <= 23 { Dtype::Float32 } else { Dtype::Float64 };
            (if standard { Dtype::sized('f', bytes).unwrap_or(wider) } else { wider }, standard)
        }
        H5T_class_t::H5T_ENUM => {
            let Some((dtype, Some(part))) = real_number(&own!(H5Tget_super(id))?)? else { return Ok(None) };
            let mut truth = 0u8;
            // The value that is fetched has the type's one byte.
            let is_bool = bytes == 1
                && member_names(datatype)? == ["FALSE", "TRUE"]
                && call!(H5Tget_member_value(id, 1, (&raw mut truth).cast())).is_ok_and(|_| truth == 1);
            let dtype = if is_bool { Dtype::Bool } else { dtype };
            return Ok(Some((dtype, Some(Part { dtype, ..part }))));
        }
        _ => return Ok(None),
    };
    let part = match ask!(H5Tget_order(id)) {
        H5T_order_t::H5T_ORDER_LE => Some(Part { dtype, big_endian: false, offset: 0 }),
        H5T_order_t::H5T_ORDER_BE => Some(Part { dtype, big_endian: true, offset: 0 }),
        _ => None,
    };
    Ok(Some((dtype, if standard { part } else { None })))
}

impl Reading {
    /// Fails for what is no number.
    pub fn of(datatype: Id) -> Result<Self> {
        let verbatim = |memory, element| Ok(Self { memory, element, verbatim: true, members: Vec::new() });
        let what = match (real_number(&datatype)?, class(&datatype)) {
            (Some((_, Some(part))), _) => return verbatim(datatype, Element::plain(part.dtype, part.big_endian)),
            (Some((dtype, None)), _) => {
                let (memory, element) = (native(dtype)?, Element::native(dtype));
                return Ok(Self { memory, element, verbatim: false, members: Vec::new() });
            }
            (_, H5T_class_t::H5T_COMPOUND) => return Self::of_compound(datatype),
            (_, class) if class as i32 == COMPLEX_CLASS => match real_number(&own!(H5Tget_super(datatype.0))?)? {
                Some((_, Some(part))) => {
                    return verbatim(datatype, Element::plain(part.dtype, part.big_endian).doubled());
                }
                _ => "complex numbers whose parts are not float16, float32 or float64",
            },
            (_, H5T_class_t::H5T_STRING) => "strings, not numbers",
            (_, H5T_class_t::H5T_VLEN) => "lists of varying length, so it is not a plain array",
            (_, H5T_class_t::H5T_ARRAY) => "a small array in each cell, so it is not a plain array",
            (_, H5T_class_t::H5T_REFERENCE) => "references to other objects, as a cell array does, not numbers",
            _ => "opaque values, not numbers",
        };
        Err(Error::invalid(format!("it holds {what}"))
            .with_help("name an array of numbers; `vastfft info FILE` lists them"))
    }

    fn of_compound(datatype: Id) -> Result<Self> {
        let mut names = member_names(&datatype)?;
        let (mut members, mut verbatim) = (Vec::new(), true);
        for (name, number) in names.iter().zip(0..) {
            let offset = ask!(H5Tget_member_offset(datatype.0, number));
            let part = real_number(&own!(H5Tget_member_type(datatype.0, number))?)?.map(|(dtype, part)| {
                verbatim &= part.is_some();
                Part { offset, ..part.unwrap_or(Element::native(dtype).real) }
            });
            members.push((name.clone(), part));
        }
        if !verbatim && let [(first, Some(_)), (second, Some(_))] = &members[..] {
            // The library matches members by name as it converts them.
            return Self::of_compound(pair([first, second], Dtype::Float64)?)
                .map(|reading| Self { verbatim, ..reading });
        }
        names.sort();
        Ok(Self {
            element: Element::from_members(&members, size(&datatype))?,
            memory: datatype,
            verbatim,
            members: names,
        })
    }
}

/// A compound with its members, each a name, an offset and a type.
pub fn compound(bytes: usize, members: [(&str, usize, hid_t); 2]) -> Result<Id> {
    let compound = own!(H5Tcreate(H5T_class_t::H5T_COMPOUND, bytes))?;
    for (name, offset, datatype) in members {
        let name = c_text(name)?;
        call!(H5Tinsert(compound.0, name.as_ptr(), offset, datatype))?;
    }
    Ok(compound)
}

fn pair([first, second]: [&str; 2], part: Dtype) -> Result<Id> {
    let datatype = native(part)?;
    compound(2 * part.bytes(), [(first, 0, datatype.0), (second, part.bytes(), datatype.0)])
}

/// The type that h5py writes for this one, in this machine's byte order.
pub fn native(dtype: Dtype) -> Result<Id> {
    let known = match dtype {
        Dtype::Int8 => *known::H5T_NATIVE_INT8,
        Dtype::Int16 => *known::H5T_NATIVE_INT16,
        Dtype::Int32 => *known::H5T_NATIVE_INT32,
        Dtype::Int64 => *known::H5T_NATIVE_INT64,
        Dtype::Uint8 => *known::H5T_NATIVE_UINT8,
        Dtype::Uint16 => *known::H5T_NATIVE_UINT16,
        Dtype::Uint32 => *known::H5T_NATIVE_UINT32,
        Dtype::Uint64 => *known::H5T_NATIVE_UINT64,
        Dtype::Float32 => *known::H5T_NATIVE_FLOAT,
        Dtype::Float64 => *known::H5T_NATIVE_DOUBLE,
        Dtype::Complex64 => return pair(["r", "i"], Dtype::of(Domain::Real, Precision::Single)),
        Dtype::Complex128 => return pair(["r", "i"], Dtype::of(Domain::Real, Precision::Double)),
        Dtype::Float16 => {
            let (half, (bytes, fields, bias)) = (native(Dtype::Float32)?, IEEE_FLOATS[0]);
            call!(H5Tset_fields(half.0, fields[0], fields[1], fields[2], fields[3], fields[4]))?;
            call!(H5Tset_size(half.0, bytes))?;
            call!(H5Tset_ebias(half.0, bias))?;
            return Ok(half);
        }
        Dtype::Bool => {
            let truths = own!(H5Tenum_create(*known::H5T_NATIVE_INT8))?;
            for (name, value) in [(c"FALSE", 0i8), (c"TRUE", 1)] {
                call!(H5Tenum_insert(truths.0, name.as_ptr(), (&raw const value).cast()))?;
            }
            return Ok(truths);
        }
    };
    Ok(own!(H5Tcopy(known))?)
}
