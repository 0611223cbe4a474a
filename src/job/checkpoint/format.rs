//! The journal's format: a line of JSON, the job's sums as little-endian doubles, and the XXH3 hash of both.
//!
//! The types here are the format. The names of their fields do not follow those in the rest of the code.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::job::Job;
use crate::job::compile::CompiledJob;
use crate::job::plan::passes::candidate::Cut;
use crate::job::plan::{Route, wiring};
use crate::program::Op;
use crate::store::Identity;

/// Of the journal and of the scratch that it names.
pub const VERSION: u32 = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    pub position: Position,
    /// As [`options`] gives them.
    pub options: Value,
    pub inputs: Vec<Identity>,
    /// The job went over to double precision, because its result cancelled in single.
    pub widened: bool,
    pub ranks: usize,
    pub cap: Option<usize>,
    /// The folder, as bytes: JSON takes no path that is not UTF-8.
    pub scratch: OsString,
    /// Drawn by the run that began the work. It ends the names of the files in scratch.
    pub run: Option<u32>,
    pub plan: StoredPlan,
    pub frame: Option<Frame>,
    /// For each pass, of what it has written: one for each section of its scratch, or one for the output.
    pub checksums: Vec<Vec<u32>>,
}

/// The passes before `pass` are done, and so are this many rounds of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub pass: usize,
    pub round: usize,
}

/// All that decides what the stored files hold. How a unit is computed is free.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredPlan {
    /// As [`programs`] gives them: what the cuts' numbers refer to.
    pub programs: Vec<String>,
    /// A conversion has none.
    pub cuts: Vec<StoredCut>,
    pub shortest_map: usize,
    /// The shape of each pass's units, or of a conversion's shares.
    pub units: Vec<Vec<usize>>,
    /// The units in each pass's rounds. Where it is missing, each rank has one.
    #[serde(default)]
    pub widths: Vec<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredCut {
    Before(usize),
    Inside { op: usize, rows: usize, columns: usize },
    End,
}

/// What the partial output holds beside its values, which lie from `start` to `end`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Frame {
    pub start: usize,
    pub end: usize,
    pub checksum: u32,
}

impl Entry {
    pub fn encode(&self, sums: &[f64]) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(self).expect("an entry is plain data");
        bytes.push(b'\n');
        bytes.extend(sums.iter().flat_map(|sum| sum.to_le_bytes()));
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// The entry and the sums, unless the bytes are damaged or of another version.
    pub fn decode(bytes: &[u8]) -> Option<(Self, Vec<f64>)> {
        let (hashed, hash) = bytes.split_last_chunk()?;
        let (entry, sums) = split::<Self>(hashed)?;
        (xxh3_64(hashed) == u64::from_le_bytes(*hash) && entry.version == VERSION).then_some((entry, sums))
    }

    pub fn is_finished(&self) -> bool {
        self.position.pass == self.plan.units.len()
    }
}

/// A line of JSON, and the doubles that follow it.
pub fn split<V: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<(V, Vec<f64>)> {
    let (line, sums) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    Some((serde_json::from_slice(line).ok()?, sums.as_chunks().0.iter().map(|sum| f64::from_le_bytes(*sum)).collect()))
}

impl Position {
    /// Once `done` of a pass's `rounds` are done.
    pub fn after(pass: usize, done: usize, rounds: usize) -> Self {
        if done < rounds { Self { pass, round: done } } else { Self { pass: pass + 1, round: 0 } }
    }

    /// How many of a pass's `rounds` are done.
    pub fn rounds_done(&self, pass: usize, rounds: usize) -> usize {
        match pass.cmp(&self.pass) {
            std::cmp::Ordering::Less => rounds,
            std::cmp::Ordering::Equal => self.round,
            std::cmp::Ordering::Greater => 0,
        }
    }
}

impl StoredPlan {
    pub fn new(compiled: &CompiledJob, route: &Route) -> Self {
        let mut plan = Self { programs: programs(compiled), ..Self::default() };
        match route {
            Route::InMemory(_) | Route::NonUniform(_) => {}
            Route::Convert(conversion) => plan.units.push(conversion.shares.tile(0).shape.to_vec()),
            Route::Passes(passes) => {
                let stored = |cut: &Cut| match *cut {
                    Cut::Before(op) => StoredCut::Before(op),
                    Cut::Inside(op, [rows, columns]) => StoredCut::Inside { op, rows, columns },
                    Cut::End => StoredCut::End,
                };
                (plan.cuts, plan.shortest_map) = (passes.cuts.iter().map(stored).collect(), passes.shortest_map);
                plan.widths = passes.passes.iter().map(|pass| pass.cost.width).collect();
                plan.units = passes.passes.iter().map(|pass| pass.units().tile(0).shape.to_vec()).collect();
            }
        }
        plan
    }

    pub fn cuts(&self) -> Vec<Cut> {
        let cut = |stored: &StoredCut| match *stored {
            StoredCut::Before(op) => Cut::Before(op),
            StoredCut::Inside { op, rows, columns } => Cut::Inside(op, [rows, columns]),
            StoredCut::End => Cut::End,
        };
        self.cuts.iter().map(cut).collect()
    }
}

/// All that the user said that bears on the result. Options that are not given are left out, so that a release which
/// adds one still knows an earlier journal's job.
pub fn options(job: &Job) -> Value {
    // JSON takes no path that is not UTF-8.
    let mut steps = serde_json::to_value(&job.steps).unwrap_or_else(|_| format!("{:?}", job.steps).into());
    let tables = steps.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    tables.for_each(|step| step.retain(|_, option| !option.is_null()));
    let mut options = vec![steps, json!(job.precision), json!(job.fill), json!(job.emit), json!(job.check)];
    options.extend(Some(job.storage_options()).filter(|storage| !storage.is_null()));
    options.extend(job.spacing.as_ref().map(|spacing| json!({ "spacing": spacing })));
    options.into()
}

/// Each sequence's shape, the bytes of its reals and its ops, such as `24x20 4 1:20>20 hook 0:48>24`.
pub fn programs(compiled: &CompiledJob) -> Vec<String> {
    let op = |op: &Op| match op.as_line() {
        Some((axis, line)) => format!(" {axis}:{}>{}", line.length, line.output.len),
        None => " hook".to_owned(),
    };
    let text = |sequence| {
        let program = wiring::wired(compiled, sequence);
        format!("{} {}{}", program.shape, program.precision.bytes(), program.ops.iter().map(op).collect::<String>())
    };
    compiled.sequences().map(text).collect()
}
