//! Reading and writing attributes.

use std::ffi::c_void;

use hdf5::globals::{H5T_C_S1, H5T_STD_REF_OBJ};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5a::{H5Acreate2, H5Aexists, H5Aget_space, H5Aget_type, H5Aopen, H5Aread, H5Awrite};
use hdf5_sys::h5i::{H5Iget_name, hid_t};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5r::{H5R_type_t, H5Rdereference2};
use hdf5_sys::h5s::H5Sget_simple_extent_npoints;
use hdf5_sys::h5t::*;

use super::fetched::Fetched;
use super::node::Node;
use super::types::{self, Reading};
use super::{Id, ask, c_text, call, fetch_text, own, shape_of, space};
use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::formats::conventions::attributes::Attributes;

/// No attribute that means anything here is larger.
const LARGEST_BYTES: usize = 1 << 20;

/// The kind of reference that dimension scales use.
#[cfg(hdf5_1_12)]
pub const OBJECT_REFERENCE: H5R_type_t = H5R_type_t::H5R_OBJECT1;
#[cfg(not(hdf5_1_12))]
pub const OBJECT_REFERENCE: H5R_type_t = H5R_type_t::H5R_OBJECT;

struct OpenAttribute {
    id: Id,
    datatype: Id,
    count: usize,
}

impl OpenAttribute {
    fn read(&self, datatype: &Id) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; self.count * types::size(datatype)];
        if !bytes.is_empty() {
            call!(H5Aread(self.id.0, datatype.0, bytes.as_mut_ptr().cast()))?;
        }
        Ok(bytes)
    }

    fn texts(&self) -> Result<Vec<String>> {
        if types::class(&self.datatype) != H5T_class_t::H5T_STRING {
            return Ok(Vec::new());
        }
        self.fetch(&self.datatype)?.texts()
    }

    fn fetch<'a>(&self, datatype: &'a Id) -> Result<Fetched<'a>> {
        Fetched::new(datatype, self.count, |to| call!(H5Aread(self.id.0, datatype.0, to)))
    }
}

impl Attributes for Node {
    fn has(&self, name: &str) -> Result<bool> {
        let name = c_text(name)?;
        Ok(call!(H5Aexists(self.id(), name.as_ptr()))? > 0)
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.texts(name)?.into_iter().next().filter(|text| !text.is_empty()))
    }

    fn reals(&self, name: &str) -> Result<(Vec<f64>, Domain)> {
        let Some(attribute) = self.attribute(name)? else { return Ok((Vec::new(), Domain::Real)) };
        let no_number = || Error::invalid(format!("its attribute {name} is not a number"));
        if types::class(&attribute.datatype) == H5T_class_t::H5T_STRING {
            let texts = attribute.texts()?;
            let words = texts.iter().flat_map(|text| text.split([',', ' '])).filter(|word| !word.is_empty());
            return Ok((words.map(str::parse).collect::<Result<_, _>>().map_err(|_| no_number())?, Domain::Real));
        }
        let reading = Reading::of(own!(H5Aget_type(attribute.id.0))?).map_err(|_| no_number())?;
        let domain = reading.element.domain();
        let mut reals = vec![0.0; attribute.count * domain.width()];
        if !reals.is_empty() {
            Decoding::plain(reading.element).decode(&attribute.read(&reading.memory)?, &mut reals);
        }
        Ok((reals, domain))
    }

    fn holds_floats(&self, name: &str) -> Result<bool> {
        Ok(self.attribute(name)?.is_some_and(|attribute| types::class(&attribute.datatype) == H5T_class_t::H5T_FLOAT))
    }
}

impl Node {
    fn attribute(&self, name: &str) -> Result<Option<OpenAttribute>> {
        if !self.has(name)? {
            return Ok(None);
        }
        let c_name = c_text(name)?;
        let id = own!(H5Aopen(self.id(), c_name.as_ptr(), H5P_DEFAULT))?;
        let (datatype, space) = (own!(H5Aget_type(id.0))?, own!(H5Aget_space(id.0))?);
        let count = ask!(H5Sget_simple_extent_npoints(space.0)) as usize;
        if count.saturating_mul(types::size(&datatype)) > LARGEST_BYTES {
            return Err(Error::invalid(format!("its attribute {name} is past the limit of {LARGEST_BYTES} bytes")));
        }
        Ok(Some(OpenAttribute { id, datatype, count }))
    }

    fn existing(&self, name: &str) -> Result<OpenAttribute> {
        self.attribute(name)?.ok_or_else(|| Error::failed(format!("its attribute {name} is gone")))
    }

    /// An attribute's shape, and its type if it holds numbers.
    pub fn kind_of(&self, name: &str) -> Result<(Vec<usize>, Option<Dtype>)> {
        let OpenAttribute { id, datatype, count } = self.existing(name)?;
        let shape = if count == 0 { vec![0] } else { shape_of(&own!(H5Aget_space(id.0))?)? };
        Ok((shape, Reading::of(datatype).ok().map(|reading| reading.element.dtype())))
    }

    pub fn holds_references(&self, name: &str) -> Result<bool> {
        let attribute = self.existing(name)?;
        Ok(call!(H5Tdetect_class(attribute.datatype.0, H5T_class_t::H5T_REFERENCE))? > 0)
    }

    /// Its values, converted to a type of fixed size. Empty if there is no such attribute.
    pub fn attribute_as(&self, name: &str, datatype: &Id) -> Result<Vec<u8>> {
        self.attribute(name)?.map_or(Ok(Vec::new()), |attribute| attribute.read(datatype))
    }

    /// Gives another object, of any file, the same attribute.
    pub fn copy_attribute(&self, name: &str, object: hid_t) -> Result<()> {
        let (attribute, name) = (self.existing(name)?, c_text(name)?);
        let (datatype, space) = (own!(H5Tcopy(attribute.datatype.0))?, own!(H5Aget_space(attribute.id.0))?);
        let copy = own!(H5Acreate2(object, name.as_ptr(), datatype.0, space.0, H5P_DEFAULT, H5P_DEFAULT))?;
        let values = attribute.fetch(&datatype)?;
        Ok(call!(H5Awrite(copy.0, datatype.0, values.bytes().as_ptr().cast())).map(drop)?)
    }

    /// Empty unless the attribute holds strings.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        self.attribute(name)?.map_or(Ok(Vec::new()), |attribute| attribute.texts())
    }

    pub fn is_scale(&self) -> bool {
        self.text("CLASS").is_ok_and(|class| class.as_deref() == Some("DIMENSION_SCALE"))
    }

    /// The dimension scales of each axis. Those that are gone from the file are left out.
    pub fn scales(&self) -> Result<Vec<Vec<Node>>> {
        let Some(attribute) = self.attribute("DIMENSION_LIST")? else { return Ok(Vec::new()) };
        let datatype = reference_lists()?;
        let mut lists = vec![hvl_t { len: 0, p: std::ptr::null_mut() }; attribute.count.max(1)];
        if call!(H5Aread(attribute.id.0, datatype.0, lists.as_mut_ptr().cast())).is_err() {
            return Ok(Vec::new());
        }
        let open = |reference: *const u64| -> Result<Node> {
            let id = call!(H5Rdereference2(self.id(), H5P_DEFAULT, OBJECT_REFERENCE, reference.cast()))?;
            let mut node = self.adopt(id, String::new())?;
            node.path = fetch_text(|name, bytes| call!(H5Iget_name(id, name, bytes)))?;
            Ok(node)
        };
        let take = |list: hvl_t| {
            // The library gives a list of `len` references, which is ours to free.
            let scales = (0..list.len).filter_map(|at| open(list.p.cast::<u64>().wrapping_add(at)).ok());
            let scales = scales.filter(Node::is_dataset).collect();
            ask!(H5free_memory(list.p));
            scales
        };
        Ok(lists.into_iter().take(attribute.count).map(take).collect())
    }
}

/// The type of `DIMENSION_LIST`.
pub fn reference_lists() -> Result<Id> {
    Ok(own!(H5Tvlen_create(*H5T_STD_REF_OBJ))?)
}

/// Writes values of `datatype`, or their bytes. An empty shape is a scalar's.
pub fn put<V>(object: hid_t, name: &str, datatype: &Id, values: &[V], shape: &[usize]) -> Result<()> {
    assert_eq!(
        size_of_val(values),
        shape.iter().product::<usize>() * types::size(datatype),
        "the values fill the shape"
    );
    let (name, space) = (c_text(name)?, space(shape)?);
    let attribute = own!(H5Acreate2(object, name.as_ptr(), datatype.0, space.0, H5P_DEFAULT, H5P_DEFAULT))?;
    call!(H5Awrite(attribute.0, datatype.0, values.as_ptr().cast::<c_void>()))?;
    Ok(())
}

/// Texts that h5py reads as `str`.
pub fn put_texts(object: hid_t, name: &str, texts: &[String], shape: &[usize]) -> Result<()> {
    let datatype = own!(H5Tcopy(*H5T_C_S1))?;
    call!(H5Tset_size(datatype.0, H5T_VARIABLE))?;
    call!(H5Tset_cset(datatype.0, H5T_cset_t::H5T_CSET_UTF8))?;
    let texts = texts.iter().map(|text| c_text(text)).collect::<Result<Vec<_>>>()?;
    put(object, name, &datatype, &texts.iter().map(|text| text.as_ptr()).collect::<Vec<_>>(), shape)
}

pub fn put_text(object: hid_t, name: &str, text: &str) -> Result<()> {
    put_texts(object, name, &[text.to_owned()], &[])
}

/// Text of a fixed length, as dimension scales must have.
pub fn put_label(object: hid_t, name: &str, text: &str) -> Result<()> {
    let datatype = own!(H5Tcopy(*H5T_C_S1))?;
    call!(H5Tset_size(datatype.0, text.len() + 1))?;
    put(object, name, &datatype, c_text(text)?.as_bytes_with_nul(), &[])
}
