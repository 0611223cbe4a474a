//! NumPy's basic indexing, as it is typed: `[3, 0:256, ::2]`, `[..., None]`.

use std::fmt;
use std::num::IntErrorKind;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::selection::{Pick, Selection};
use crate::error::{Error, Result};
use crate::geometry::{Dims, MAX_DIMS};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Index(Vec<Subscript>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Subscript {
    At(isize),
    Slice { start: Option<isize>, stop: Option<isize>, step: Option<isize> },
    Ellipsis,
    NewAxis,
}

const ALL: Subscript = Subscript::Slice { start: None, stop: None, step: None };

impl Index {
    /// What stands before the brackets in which a text ends, and those with all that they hold.
    pub fn split_off(text: &str) -> Option<(&str, &str)> {
        let mut depth = 0;
        let (open, _) = text.strip_suffix(']')?.char_indices().rfind(|&(_, letter)| {
            depth += i32::from(letter == ']') - i32::from(letter == '[');
            depth < 0
        })?;
        let before = text[..open].trim_end();
        (!before.is_empty()).then_some((before, &text[open..]))
    }

    /// With a subscript for each of so many axes, unless it has more.
    fn spelt_out(&self, ndim: usize) -> Option<Vec<Subscript>> {
        let (unnamed, mut subscripts) = (ndim.checked_sub(self.named_axes())?, self.0.clone());
        match subscripts.iter().position(|&each| each == Subscript::Ellipsis) {
            Some(place) => _ = subscripts.splice(place..=place, vec![ALL; unnamed]),
            None => subscripts.extend(vec![ALL; unnamed]),
        }
        Some(subscripts)
    }

    fn named_axes(&self) -> usize {
        self.0.iter().filter(|each| matches!(each, Subscript::At(_) | Subscript::Slice { .. })).count()
    }

    /// The [`Selection::sources`] of any array of so many axes. There are none if it does not fit.
    pub fn sources(&self, ndim: usize) -> Vec<Option<usize>> {
        let mut axes = 0..ndim;
        let source = |subscript| match subscript {
            Subscript::At(_) => axes.next().and(None),
            Subscript::Slice { .. } => Some(axes.next()),
            Subscript::NewAxis | Subscript::Ellipsis => Some(None),
        };
        self.spelt_out(ndim).into_iter().flatten().filter_map(source).collect()
    }

    /// What it takes of an array of this shape. Neither a single value nor nothing at all is an array.
    pub fn resolve(&self, shape: &Dims) -> Result<Selection> {
        let refusal = |why: String| Error::invalid(format!("the index {self} {why}"));
        let Some(subscripts) = self.spelt_out(shape.len()) else {
            let (named, ndim) = (self.named_axes(), shape.len());
            return Err(refusal(format!("is for {named} axes, and the array of shape {shape} has {ndim}")));
        };
        let (mut picks, mut sources) = (Vec::new(), Vec::new());
        for subscript in subscripts {
            let axis = picks.len();
            let of_axis = || format!("axis {axis}, of length {}", shape[axis]);
            match subscript {
                Subscript::At(at) => {
                    picks.push(single(at, shape[axis]).ok_or_else(|| refusal(format!("is outside {}", of_axis())))?);
                }
                Subscript::Slice { start, stop, step } => {
                    let pick = slice(start, stop, step.unwrap_or(1), shape[axis]);
                    picks.push(pick.ok_or_else(|| refusal(format!("leaves nothing of {}", of_axis())))?);
                    sources.push(Some(axis));
                }
                Subscript::NewAxis | Subscript::Ellipsis => sources.push(None),
            }
        }
        match sources.len() {
            0 => Err(refusal("leaves a scalar, not an array".into()).with_help("keep an axis, as 3:4 does for 3")),
            ndim if ndim > MAX_DIMS => Err(refusal(format!("leaves {ndim} axes, and the limit is {MAX_DIMS}"))),
            _ => Ok(Selection { picks, sources }),
        }
    }
}

fn single(at: isize, len: usize) -> Option<Pick> {
    let start = usize::try_from(if at < 0 { at + len as isize } else { at }).ok()?;
    (start < len).then_some(Pick { start, step: 1, count: 1 })
}

fn slice(start: Option<isize>, stop: Option<isize>, step: isize, len: usize) -> Option<Pick> {
    let len = len as isize;
    let (first, end) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let clipped = |at: isize| (if at < 0 { at + len } else { at }).clamp(first.min(end), first.max(end));
    let (start, stop) = (start.map_or(first, clipped), stop.map_or(end, clipped));
    let count = usize::try_from((stop - start) * step.signum()).ok()?.div_ceil(step.unsigned_abs());
    (count > 0).then_some(Pick { start: start as usize, step: if count > 1 { step } else { 1 }, count })
}

/// One that is too large is as good as the largest, since slices are clipped.
fn integer(word: &str) -> Option<isize> {
    match word.trim().replace('_', "").replace('−', "-").parse() {
        Ok(number) => Some(number),
        Err(cause) if *cause.kind() == IntErrorKind::PosOverflow => Some(isize::MAX),
        Err(cause) => (*cause.kind() == IntErrorKind::NegOverflow).then_some(isize::MIN),
    }
}

impl Subscript {
    fn parse(text: &str) -> Option<Self> {
        let bound = |word: &str| if matches!(word.trim(), "" | "None") { Some(None) } else { integer(word).map(Some) };
        match text.trim().split(':').collect::<Vec<_>>()[..] {
            ["..." | "…"] => Some(Self::Ellipsis),
            ["None" | "newaxis" | "np.newaxis" | "numpy.newaxis"] => Some(Self::NewAxis),
            [at] => integer(at).map(Self::At),
            [start, stop] => Some(Self::Slice { start: bound(start)?, stop: bound(stop)?, step: None }),
            [start, stop, step] => Some(Self::Slice { start: bound(start)?, stop: bound(stop)?, step: bound(step)? }),
            _ => None,
        }
    }
}

/// The brackets may be left out.
impl FromStr for Index {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).trim();
        let subscripts: Option<Vec<_>> =
            inside.strip_suffix(',').unwrap_or(inside).split(',').map(Subscript::parse).collect();
        let Some(subscripts) = subscripts else {
            return Err(Error::invalid(format!("{text} is not a basic index")).with_help(
                "write integers, slices, ... and None, as in [3, 0:256, ::2]; lists and masks are not taken",
            ));
        };
        if subscripts.iter().any(|each| matches!(each, Subscript::Slice { step: Some(0), .. })) {
            return Err(Error::invalid(format!("the index {text} has a step of 0")));
        }
        if subscripts.iter().filter(|&&each| each == Subscript::Ellipsis).count() > 1 {
            return Err(Error::invalid(format!("the index {text} has more than one ellipsis (...)")));
        }
        Ok(Self(subscripts))
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = |bound: Option<isize>| bound.map_or(String::new(), |bound| bound.to_string());
        let text = |subscript: &Subscript| match *subscript {
            Subscript::At(at) => at.to_string(),
            Subscript::Slice { start, stop, step: None } => format!("{}:{}", bound(start), bound(stop)),
            Subscript::Slice { start, stop, step } => format!("{}:{}:{}", bound(start), bound(stop), bound(step)),
            Subscript::Ellipsis => "...".to_owned(),
            Subscript::NewAxis => "None".to_owned(),
        };
        write!(f, "[{}]", self.0.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}
