//! The CF conventions for packed, unsigned and missing numbers.

use super::attributes::Attributes;
use crate::error::{Error, Result};
use crate::geometry::Domain;
use crate::store::Dtype;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;

/// The least and the most valid number, and whether they are floating-point numbers.
fn valid_range(array: &dyn Attributes) -> Result<Option<([f64; 2], bool)>> {
    Ok(match (&array.numbers("valid_range")?[..], array.number("valid_min")?, array.number("valid_max")?) {
        (&[least, most], ..) => Some(([least, most], array.holds_floats("valid_range")?)),
        ([], None, None) => None,
        ([], least, most) => {
            let are_floats = array.holds_floats("valid_min")? || array.holds_floats("valid_max")?;
            Some(([least.unwrap_or(f64::NEG_INFINITY), most.unwrap_or(f64::INFINITY)], are_floats))
        }
        (other, ..) => return Err(Error::invalid(format!("its valid_range has {} numbers, not two", other.len()))),
    })
}

/// How the stored numbers give values. `implied` marks missing cells, beside what the attributes name.
pub fn decoding(array: &dyn Attributes, mut element: Element, implied: Option<f64>) -> Result<Decoding> {
    let (factor, offset) = (array.number("scale_factor")?.unwrap_or(1.0), array.number("add_offset")?.unwrap_or(0.0));
    let stored = element.real.dtype;
    let (is_integer, count) = (matches!(stored.kind(), 'i' | 'u'), 2f64.powi(8 * stored.bytes() as i32));
    let is_packed = is_integer && (factor, offset) != (1.0, 0.0);
    let packed = |value: f64| (value - offset) / factor;

    let mut valid = valid_range(array)?;
    let mut kind = match array.text("_Unsigned")?.map(|truth| truth.to_lowercase()).as_deref() {
        Some("true") => Some('u'),
        Some("false") => Some('i'),
        _ => array.number("_Unsigned")?.map(|truth| if truth == 0.0 { 'i' } else { 'u' }),
    };
    match &mut valid {
        // A range in the type of the unpacked values is in their units. Its ends were rounded, by far less than a step.
        Some((ends, true)) if is_packed => {
            let [one, other] = ends.map(packed);
            *ends = [(one.min(other) - 0.1).ceil(), (one.max(other) + 0.1).floor()];
        }
        // The older way to say that bytes are unsigned.
        Some(([least, most], _)) if stored == Dtype::Int8 && *least >= 0.0 && (128.0..256.0).contains(most) => {
            kind = kind.or(Some('u'));
        }
        _ => {}
    }
    for part in std::iter::once(&mut element.real).chain(&mut element.imaginary) {
        if let (Some(kind), 'i' | 'u') = (kind, part.dtype.kind()) {
            part.dtype = Dtype::sized(kind, part.dtype.bytes()).expect("each size has both signs");
        }
    }
    // An attribute is often stored in another type than the values are.
    let as_stored = |number: f64| match (stored, kind) {
        (Dtype::Float32, _) => f64::from(number as f32),
        (Dtype::Float16, _) => half::f16::from_f64(number).to_f64(),
        (_, Some('u')) if stored.kind() == 'i' && (-count / 2.0..0.0).contains(&number) => number + count,
        (_, Some('i')) if stored.kind() == 'u' && (count / 2.0..count).contains(&number) => number - count,
        _ => number,
    };

    let mut missing = [markers(array, "_FillValue")?, markers(array, "missing_value")?].concat();
    missing.extend(implied);
    // A marker that is no integer can only be meant as an unpacked value.
    let marker = |number: f64| if is_packed && number.fract() != 0.0 { packed(number).round() } else { number };
    let mut missing: Vec<f64> =
        missing.into_iter().map(marker).map(as_stored).filter(|mark| mark.is_finite()).collect();
    missing.dedup();

    let valid = valid.map(|(ends, are_floats)| if are_floats && is_integer { ends } else { ends.map(as_stored) });
    if valid.is_some_and(|[least, most]| least.is_nan() || most.is_nan() || least > most) {
        return Err(Error::invalid("its valid_range, or its valid_min and valid_max, leave no number valid"));
    }
    let mut decoding = Decoding { missing, valid: valid.map(Into::into), ..Decoding::plain(element) };
    decoding.rescale(factor, offset);
    Ok(decoding)
}

/// The real numbers that mark a cell as missing, in either part of it.
fn markers(array: &dyn Attributes, name: &str) -> Result<Vec<f64>> {
    match array.reals(name)? {
        (reals, Domain::Real) => Ok(reals),
        (reals, _) if reals.iter().any(|real| !real.is_finite()) => Ok(Vec::new()),
        (reals, _) if reals.iter().all(|&real| real == reals[0] && real != 0.0) => Ok(reals),
        _ => Err(Error::invalid(format!("its {name} is a complex number whose parts may be those of true values"))
            .with_help("mark missing cells with NaN, or remove the attribute")),
    }
}
