//! The attributes of an array or a group, in whatever format.

use crate::error::{Error, Result};
use crate::geometry::Domain;

pub trait Attributes {
    fn has(&self, name: &str) -> Result<bool>;

    /// Its first string, unless that is empty.
    fn text(&self, name: &str) -> Result<Option<String>>;

    /// Its real numbers, which may be written as text; two for each value if it is complex.
    fn reals(&self, name: &str) -> Result<(Vec<f64>, Domain)>;

    fn holds_floats(&self, name: &str) -> Result<bool>;

    /// Empty if there is no such attribute.
    fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        match self.reals(name)? {
            (numbers, Domain::Real) => Ok(numbers),
            (_, Domain::Complex) => Err(Error::invalid(format!("its attribute {name} is not a real number"))),
        }
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        match self.numbers(name)?[..] {
            [] => Ok(None),
            [number] => Ok(Some(number)),
            ref many => Err(Error::invalid(format!("its attribute {name} has {} numbers, not one", many.len()))),
        }
    }
}
