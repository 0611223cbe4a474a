//! The record by which a streamed or out-of-core job goes on after it was stopped or killed.
//!
//! `.NAME.vastfft-journal` lies beside the output: a line of JSON, and then the job's sums as little-endian doubles.
//! Rank 0 replaces it whole after each round that all ranks have synced, so it never claims more than the disks hold.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::compile::CompiledJob;
use crate::job::plan::budget::Budget;
use crate::job::{Activity, Job};
use crate::store::{Claim, Identity, folder_of, hidden_beside, scratch_failure, stable_hash};

/// Of this file and of the scratch that it names.
const VERSION: u32 = 1;

/// The passes before `pass` are done, and so are this many rounds of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub pass: usize,
    pub round: usize,
}

impl Position {
    /// Once `done` of a pass's `rounds` are done.
    pub fn after(pass: usize, done: usize, rounds: usize) -> Self {
        if done < rounds { Self { pass, round: done } } else { Self { pass: pass + 1, round: 0 } }
    }
}

/// What two runs must share for one to go on with the other's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    version: u32,
    inputs: Vec<Identity>,
    /// All of the job that bears on its result.
    job: String,
    ranks: usize,
    /// JSON takes no path that is not UTF-8.
    scratch: OsString,
}

/// Options that are not given are left out, so that a release which adds one still knows an earlier journal's job.
fn described(job: &Job) -> String {
    // JSON takes no path that is not UTF-8.
    let mut steps = serde_json::to_value(&job.steps).unwrap_or_else(|_| format!("{:?}", job.steps).into());
    let tables = steps.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    tables.for_each(|step| step.retain(|_, option| !option.is_null()));
    json!([steps, job.precision, job.fill, job.emit, job.check, job.threads]).to_string()
}

impl Subject {
    pub fn new(job: &Job, compiled: &CompiledJob, claim: &Claim, ranks: usize) -> Self {
        Self {
            version: VERSION,
            inputs: compiled.sequences().map(|sequence| sequence.source.identity().clone()).collect(),
            job: described(job),
            ranks,
            scratch: scratch_folder(claim.path(), job.scratch.as_deref()).into(),
        }
    }

    pub fn scratch(&self) -> &Path {
        Path::new(&self.scratch)
    }

    /// Why work on `earlier` is of no use.
    pub fn difference(&self, earlier: &Self) -> Option<&'static str> {
        let differences = [
            (self.version != earlier.version, "a later version of vastfft began it"),
            (self.inputs != earlier.inputs, "the input has changed"),
            (self.job != earlier.job, "the job has changed"),
            (self.ranks != earlier.ranks, "the number of ranks has changed"),
            (self.scratch != earlier.scratch, "the scratch folder has changed"),
        ];
        differences.into_iter().find(|difference| difference.0).map(|difference| difference.1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub subject: Subject,
    /// The plan is a function of this, which free memory would make differ from run to run.
    pub budget: Budget,
    /// A hash of the plan, to be sure of that.
    pub plan: u64,
    pub passes: usize,
    pub position: Position,
}

fn path(output: &Path) -> PathBuf {
    hidden_beside(output, "journal")
}

fn next_path(output: &Path) -> PathBuf {
    hidden_beside(output, "journal-next")
}

/// The one name of a path, whether or not it exists yet.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.file_name() {
        Some(name) => resolved(folder_of(path)).join(name),
        None => path.to_owned(),
    })
}

/// The folder of a job's own files, beside its output or in the user's scratch folder.
fn scratch_folder(output: &Path, chosen: Option<&Path>) -> PathBuf {
    let beside = hidden_beside(&resolved(folder_of(output)).join(output.file_name().unwrap_or_default()), "scratch");
    let Some(chosen) = chosen else { return beside };
    // Outputs of one name in different folders may share a scratch folder.
    let (name, hash) = (beside.file_name().unwrap_or_default().display(), stable_hash(&beside.to_string_lossy()));
    resolved(chosen).join(format!("{name}-{hash:016x}"))
}

/// Local: the journal of an earlier run, with its sums, unless there is none that this version can read.
pub fn find(output: &Path) -> Option<(Entry, Vec<f64>)> {
    let bytes = fs::read(path(output)).ok()?;
    let (line, sums) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    Some((serde_json::from_slice(line).ok()?, sums.as_chunks().0.iter().map(|sum| f64::from_le_bytes(*sum)).collect()))
}

pub fn exists(output: &Path) -> bool {
    path(output).exists()
}

/// Local, and under a claim: removes an earlier run's journal and scratch, wherever that or this job puts it.
pub fn remove(output: &Path, chosen: Option<&Path>) {
    // A journal may be a copy of another job's, so of the folder that it names only the parent is believed.
    let earlier = find(output).map(|found| folder_of(found.0.subject.scratch()).to_owned());
    for parent in earlier.as_deref().into_iter().chain(chosen).map(Some).chain([None]) {
        let folder = scratch_folder(output, parent);
        if !folder.is_symlink() {
            shelves_in(&folder).for_each(|shelf| _ = fs::remove_file(shelf));
            _ = fs::remove_dir(folder);
        }
    }
    _ = fs::remove_file(next_path(output));
    _ = fs::remove_file(path(output));
}

/// Local: removes what a job leaves that is killed just after it has published.
pub fn sweep(output: &Path) {
    let is_finished = |(entry, _): (Entry, _)| entry.position.pass == entry.passes;
    let is_left = hidden_beside(output, "lock").exists() && !hidden_beside(output, "partial").exists();
    if let Some(claim) = (is_left && output.exists()).then(|| Claim::of_remains(output)).flatten()
        && find(claim.path()).is_some_and(is_finished)
    {
        remove(claim.path(), None);
    }
}

fn shelves_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_shelf = |name: OsString| name.as_encoded_bytes().iter().all(|byte| b"0123456789-".contains(byte));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(move |entry| is_shelf(entry.file_name())).map(|entry| entry.path())
}

/// Local: the disk space that an earlier run holds in its scratch, and in its output.
pub fn held_bytes(output: &Path, chosen: Option<&Path>) -> (usize, usize) {
    let held = |path: PathBuf| path.metadata().map_or(0, |facts| facts.blocks() as usize * 512);
    (shelves_in(&scratch_folder(output, chosen)).map(held).sum(), held(hidden_beside(output, "partial")))
}

pub struct Journal {
    comm: Comm,
    claim: Claim,
    entry: Entry,
    /// Of all ranks, up to the last round that was added.
    pub sums: Vec<f64>,
}

impl Journal {
    /// Touches no file. `sums` is empty for a job that starts afresh.
    pub fn new(comm: &Comm, claim: &Claim, entry: Entry, sums: Vec<f64>) -> Self {
        Self { comm: comm.clone(), claim: claim.clone(), entry, sums }
    }

    pub fn position(&self) -> Position {
        self.entry.position
    }

    /// Whether some work would be lost with the journal.
    pub fn has_work(&self) -> bool {
        self.position() != Position::default()
    }

    pub fn is_finished(&self) -> bool {
        self.position().pass == self.entry.passes
    }

    /// Says that the work so far is of no use.
    pub fn disown(&mut self) {
        self.entry.position = Position::default();
    }

    pub fn scratch(&self) -> &Path {
        self.entry.subject.scratch()
    }

    /// Collective. Makes the scratch folder, once the journal names it: a later run must be able to find it.
    pub fn make_scratch(&mut self) -> Result<()> {
        self.commit(self.position())?;
        let (folder, parent) = (self.scratch(), folder_of(self.scratch()));
        let unusable = |error: Error| {
            Error::invalid(error.message()).with_help("pass --scratch with a folder that you may write in")
        };
        self.comm.on_first(|| {
            _ = fs::create_dir(parent);
            DirBuilder::new()
                .mode(0o700)
                .create(folder)
                .map_err(|cause| unusable(scratch_failure("write", folder, &cause)))?;
            _ = File::open(parent).and_then(|parent| parent.sync_all());
            Ok(())
        })?;
        // Opening the parent makes NFS forget what it knew of the name.
        self.comm.together(fs::read_dir(parent).and_then(|_| fs::read_dir(folder)).map(drop).map_err(|_| {
            Error::invalid(format!(
                "rank {} does not see the same scratch folder {} as rank 0",
                self.comm.rank(),
                parent.display()
            ))
            .with_help("pass --scratch with a folder that all nodes share")
        }))
    }

    /// Collective: adds each rank's sums of a round.
    pub fn add(&mut self, mut sums: Vec<f64>) {
        self.comm.sum(&mut sums);
        sums.iter_mut().zip(&self.sums).for_each(|(sum, earlier)| *sum += earlier);
        self.sums = sums;
    }

    /// Collective. All that was written up to this position is on the disks, and its sums have been added.
    pub fn commit(&mut self, position: Position) -> Result<()> {
        let entry = Entry { position, ..self.entry.clone() };
        self.comm.on_first(|| self.write(&entry))?;
        self.entry = entry;
        Ok(())
    }

    fn write(&self, entry: &Entry) -> Result<()> {
        let mut bytes = serde_json::to_vec(entry).expect("an entry is plain data");
        bytes.push(b'\n');
        bytes.extend(self.sums.iter().flat_map(|sum| sum.to_le_bytes()));
        self.claim.store("journal", &bytes)
    }

    /// Collective: removes the journal, the scratch and the unfinished output.
    pub fn remove(&self) {
        self.comm.barrier();
        if self.comm.rank() == 0 && self.claim.confirm().is_ok() {
            remove(self.claim.path(), Some(folder_of(self.scratch())));
            self.claim.remove_partial();
        }
        self.comm.barrier();
    }

    pub fn stopped(&self, activity: Activity, done: f64) -> Error {
        let (output, done) = (self.claim.path().display(), (100.0 * done).floor());
        Error::new(ErrorKind::Stopped, format!("{output} is at a checkpoint ({activity}, {done}% done)"))
            .with_help("run the same command again to go on")
    }
}
