//! The options of `Plan.write`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use vastfft::internal::foreign::AttributeValues;
use vastfft::num_complex::Complex64;
use vastfft::{Attribute, WriteOptions};

/// The first kind that fits is taken.
#[derive(FromPyObject)]
enum GivenValues {
    Truths(Vec<bool>),
    Integers(Vec<i64>),
    Reals(Vec<f64>),
    Complexes(Vec<(f64, f64)>),
    Texts(Vec<String>),
}

#[pyclass(frozen)]
pub struct Writing(pub WriteOptions);

#[pymethods]
impl Writing {
    /// Each attribute comes with its name and its shape.
    #[new]
    fn new(
        overwrite: bool,
        append: bool,
        compress: Option<String>,
        chunks: Option<Vec<usize>>,
        attributes: Vec<(String, Vec<usize>, GivenValues)>,
    ) -> PyResult<Self> {
        let mut options = WriteOptions::new().overwrite(overwrite).append(append);
        if let Some(text) = compress {
            let refusal = |advice| PyValueError::new_err(format!("compress cannot be {text:?}: {advice}"));
            options = options.compress(text.parse().map_err(refusal)?);
        }
        if let Some(chunks) = chunks {
            options = options.chunks(&chunks);
        }
        for (name, shape, values) in attributes {
            let values = match values {
                GivenValues::Truths(truths) => AttributeValues::Truths(truths),
                GivenValues::Integers(integers) => AttributeValues::Integers(integers),
                GivenValues::Reals(reals) => AttributeValues::Reals(reals),
                GivenValues::Complexes(pairs) => {
                    AttributeValues::Complexes(pairs.into_iter().map(|(re, im)| Complex64::new(re, im)).collect())
                }
                GivenValues::Texts(texts) => AttributeValues::Texts(texts),
            };
            options = options.attribute(&name, Attribute::new(shape, values));
        }
        Ok(Self(options))
    }
}
