//! Looking at the header of every frame of a stack, before any values are read. The ranks share the frames.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::locate::{self, Located};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::geometry::part;
use crate::store::decode::array::StoredArray;
use crate::store::describe::metadata::Axis;
use crate::store::formats::interface::Found;
use crate::store::{ArrayName, Dtype};

/// What holds for some frames together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FrameFacts {
    pub dtypes: Vec<Dtype>,
    pub marks_missing: bool,
    pub narrows_to_single: bool,
    /// The most that one thread needs to read a frame.
    pub working_bytes: usize,
    /// Those along which a frame has other coordinates than the first.
    pub differing_axes: Vec<usize>,
    pub companions: Vec<PathBuf>,
    /// Of the first frame that has any.
    pub notes: Vec<String>,
}

/// The stacks among some inputs, as all ranks have seen them together. Opening any other looks at each frame.
#[derive(Default)]
pub struct Surveys(HashMap<ArrayName, (Located, FrameFacts)>);

fn unite<V: PartialEq>(all: &mut Vec<V>, more: Vec<V>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

impl FrameFacts {
    /// Of part `share` of the frames, cut in `shares`.
    fn of_share(stack: &Located, shares: usize, share: usize) -> Result<Self> {
        let (frames, mut facts) = (&stack.frames[part(stack.frames.len(), shares, share)], Self::default());
        if !frames.is_empty() {
            let first = locate::open(&stack.first())?;
            for name in frames.iter().map(|frame| stack.whole.in_file(frame.clone())) {
                let found = locate::open(&name)?;
                require_like(&name, &found, &stack.first(), &first)?;
                facts.add(Self::of(found, &first));
            }
        }
        Ok(facts)
    }

    fn of(frame: Found, first: &Found) -> Self {
        let any = |holds: fn(&StoredArray) -> bool| frame.arrays.iter().any(holds);
        let coordinates = |axis: &Axis| (axis.grid.clone(), axis.listed.as_ref().map(|listed| listed.are_uneven));
        let differs = |&axis: &usize| coordinates(frame.metadata.axis(axis)) != coordinates(first.metadata.axis(axis));
        Self {
            dtypes: vec![frame.dtype()],
            marks_missing: any(|array| array.decoding.marks_missing()),
            narrows_to_single: any(|array| array.decoding.narrows_to::<f32>()),
            working_bytes: super::stored::working_bytes(&frame.arrays, true, 1),
            differing_axes: (0..frame.shape().len()).filter(differs).collect(),
            companions: frame.companions,
            notes: frame.notes,
        }
    }

    fn add(&mut self, later: Self) {
        unite(&mut self.dtypes, later.dtypes);
        unite(&mut self.differing_axes, later.differing_axes);
        self.marks_missing |= later.marks_missing;
        self.narrows_to_single |= later.narrows_to_single;
        self.working_bytes = self.working_bytes.max(later.working_bytes);
        self.companions.extend(later.companions);
        if self.notes.is_empty() {
            self.notes = later.notes;
        }
    }
}

fn require_like(name: &ArrayName, frame: &Found, first_name: &ArrayName, first: &Found) -> Result<()> {
    let unlike =
        |how: String| Error::invalid(format!("the frame {name} {how}")).with_help("make the pattern leave it out");
    if frame.shape() != first.shape() {
        return Err(unlike(format!("has shape {}, and the first, {first_name}, has {}", frame.shape(), first.shape())));
    }
    let differs = |&axis: &usize| {
        let (own, firsts) = (frame.metadata.axis(axis), first.metadata.axis(axis));
        own.spectra != firsts.spectra || own.is_altered != firsts.is_altered
    };
    match (0..frame.shape().len()).find(differs) {
        Some(axis) => Err(unlike(format!("records another transform along axis {axis} than the first, {first_name}"))),
        None => Ok(()),
    }
}

impl Surveys {
    /// Collective, over the names that rank 0 gives. One that cannot be located fails when it is opened.
    pub fn together(comm: &Comm, names: &[ArrayName]) -> Result<Self> {
        let stack =
            |name: &ArrayName| Some((name.clone(), Located::new(name).ok().filter(|it| !it.frames.is_empty())?));
        let stacks: Vec<_> = comm.on_first(|| Ok(names.iter().filter_map(stack).collect()))?;
        let mut surveys = Self::default();
        for (name, stack) in stacks {
            let own = comm.together(FrameFacts::of_share(&stack, comm.size(), comm.rank()))?;
            let mut facts = FrameFacts::default();
            gathered(comm, &own).into_iter().for_each(|share| facts.add(share));
            surveys.0.insert(name, (stack, facts));
        }
        Ok(surveys)
    }

    /// What the name means, and the facts of its frames if it has any.
    pub(super) fn locate(&self, name: &ArrayName) -> Result<(Located, FrameFacts)> {
        if let Some(known) = self.0.get(name) {
            return Ok(known.clone());
        }
        let located = Located::new(name)?;
        let facts = FrameFacts::of_share(&located, 1, 0)?;
        Ok((located, facts))
    }
}

/// Every rank's facts, as JSON that is padded to one length.
fn gathered(comm: &Comm, own: &FrameFacts) -> Vec<FrameFacts> {
    let mut text = serde_json::to_vec(own).expect("a companion's name is UTF-8");
    text.resize(comm.largest(text.len()).next_multiple_of(size_of::<u64>()), b' ');
    let words: Vec<_> = text.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    let parse = |text| serde_json::from_slice(text).expect("the ranks run one program");
    bytemuck::cast_slice(&comm.all_gathered(&words)).chunks(text.len()).map(parse).collect()
}
