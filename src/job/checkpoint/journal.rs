//! The record by which a streamed or out-of-core job goes on after it was stopped or killed.
//!
//! `.NAME.vastfft-journal` lies beside the output. Rank 0 replaces it whole after each round that all ranks have
//! synced, so it never claims more than the disks hold.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::format::{self, Entry, Frame, Position, StoredPlan};
use super::format1;
use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::compile::CompiledJob;
use crate::job::plan::JobPlan;
use crate::job::plan::disks::Inherited;
use crate::job::plan::passes::Passes;
use crate::job::{Activity, Job};
use crate::store::{
    Checksum, Claim, Contents, Identity, Output, Packer, Scratch, folder_of, hidden_beside, is_same_file, plain_words,
    scratch_failure, stable_hash, true_name,
};

/// An earlier run's journal.
pub struct EarlierJournal {
    pub entry: Entry,
    pub sums: Vec<f64>,
    /// Of a journal that is still to be migrated: its entry then lacks the inputs and the plan.
    pub format1: Option<format1::OldHeader>,
}

pub fn path(output: &Path) -> PathBuf {
    hidden_beside(output, "journal")
}

/// The folder of a job's own files, beside its output or in the user's scratch folder.
pub fn scratch_folder(output: &Path, chosen: Option<&Path>) -> PathBuf {
    let beside = hidden_beside(&true_name(folder_of(output)).join(output.file_name().unwrap_or_default()), "scratch");
    let Some(chosen) = chosen else { return beside };
    // Outputs of one name in different folders may share a scratch folder.
    let (name, hash) = (beside.file_name().unwrap_or_default().display(), stable_hash(&beside.to_string_lossy()));
    true_name(chosen).join(format!("{name}-{hash:016x}"))
}

/// Local: the journal of an earlier run if there is one, or why it cannot be read.
pub fn read(output: &Path) -> Result<Option<EarlierJournal>, String> {
    let bytes = match fs::read(path(output)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|cause| plain_words(&cause))?,
    };
    if let Some((entry, sums)) = Entry::decode(&bytes) {
        return Ok(Some(EarlierJournal { entry, sums, format1: None }));
    }
    let (entry, sums, header) =
        format1::decode(&bytes).ok_or("it is damaged, or a later version of vastfft wrote it")?;
    Ok(Some(EarlierJournal { entry, sums, format1: Some(header) }))
}

fn entry(output: &Path) -> Option<Entry> {
    Some(read(output).ok()??.entry)
}

/// Local: the number of ranks that an output's checkpoint needs, if it has one.
pub fn ranks(output: &Path) -> Option<usize> {
    entry(output).filter(|entry| entry.position != Position::default()).map(|entry| entry.ranks)
}

/// Local: what tells the job's inputs from others.
pub fn inputs(compiled: &CompiledJob) -> Result<Vec<Identity>> {
    compiled.sources().map(|source| source.identity().sampled(&source.files())).collect()
}

/// Local: what the partial output now holds beside its values.
pub fn frame(claim: &Claim, values: Range<usize>) -> io::Result<Frame> {
    let (file, mut checksum) = (File::open(claim.sibling("partial"))?, Checksum::default());
    let bytes = file.metadata()?.len() as usize;
    if bytes < values.end {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    checksum.read(&file, 0..values.start)?;
    checksum.read(&file, values.end..bytes)?;
    Ok(Frame { start: values.start, end: values.end, checksum: checksum.take() })
}

/// Local: removes an earlier run's journal, unfinished output and scratch, wherever that or this job puts it.
pub fn remove(claim: &Claim, chosen: Option<&Path>) {
    let output = claim.anchor();
    // A journal may be a copy of another job's, so of the folder that it names only the parent is believed.
    let earlier = entry(output).map(|entry| folder_of(entry.scratch.as_ref()).to_owned());
    for parent in earlier.as_deref().into_iter().chain(chosen).map(Some).chain([None]) {
        let folder = scratch_folder(output, parent);
        // What was there while the claim held is not a later owner's.
        let sections: Vec<_> = sections_in(&folder).collect();
        if !folder.is_symlink() && claim.confirm().is_ok() {
            sections.iter().for_each(|section| _ = fs::remove_file(section));
            _ = fs::remove_dir(folder);
        }
    }
    ["journal-next", "journal", "partial"].iter().chain(&Packer::ROLES).for_each(|role| claim.remove(role));
}

/// Local: removes what a job leaves that is killed just after it has published.
pub fn sweep(output: &Path) {
    let is_left = hidden_beside(output, "lock").exists() && !hidden_beside(output, "partial").exists();
    if let Some(claim) = (is_left && output.exists()).then(|| Claim::of_remains(output)).flatten()
        && entry(claim.path()).is_some_and(|entry| entry.is_finished())
    {
        remove(&claim, None);
    }
}

pub fn sections_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_section = |name: OsString| name.as_encoded_bytes().iter().all(|byte| b"0123456789-".contains(byte));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(move |entry| is_section(entry.file_name())).map(|entry| entry.path())
}

/// Local: what an earlier run that has done this many passes leaves to this one.
pub fn inherited(output: &Path, chosen: Option<&Path>, passes: usize) -> Inherited {
    let held = |path: PathBuf| path.metadata().map_or(0, |facts| facts.blocks() as usize * 512);
    let in_scratch = sections_in(&scratch_folder(output, chosen)).map(held).sum();
    let has_packed = Packer::ROLES.iter().any(|role| hidden_beside(output, role).exists());
    Inherited { passes, in_scratch, in_output: held(hidden_beside(output, "partial")), has_packed }
}

pub struct Journal {
    comm: Comm,
    claim: Claim,
    /// Its checksums and the sums are of all ranks, up to the last round that was added.
    pub(super) entry: Entry,
    pub sums: Vec<f64>,
}

impl Journal {
    /// Collective. Removes all that an earlier run has left, and writes nothing yet.
    pub fn fresh(comm: &Comm, claim: &Claim, job: &Job, compiled: &CompiledJob, plan: &JobPlan) -> Result<Self> {
        let entry = comm.on_first(|| {
            Ok(Entry {
                version: format::VERSION,
                options: format::options(job),
                inputs: if plan.passes() > 0 { inputs(compiled)? } else { Vec::new() },
                widened: compiled.is_widened,
                ranks: comm.size(),
                cap: plan.budget.cap,
                scratch: scratch_folder(claim.anchor(), job.scratch.as_deref()).into(),
                run: Some(RandomState::new().hash_one(()) as u32),
                plan: StoredPlan::new(compiled, &plan.route),
                ..Entry::default()
            })
        })?;
        let journal = Self::resumed(comm, claim, entry, Vec::new());
        journal.remove();
        Ok(journal)
    }

    pub(super) fn resumed(comm: &Comm, claim: &Claim, mut entry: Entry, sums: Vec<f64>) -> Self {
        entry.checksums.resize(entry.plan.units.len(), Vec::new());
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
        self.entry.is_finished()
    }

    /// What tells the job from others, in all its runs, if it has checkpoints.
    pub fn job_number(&self) -> Option<u32> {
        (!self.entry.plan.units.is_empty()).then_some(self.entry.run.unwrap_or_default())
    }

    /// Collective: takes the file that the job has begun to append to as it is now, for the same input.
    /// `compile` opens the inputs anew.
    pub fn accept_own_writes(&mut self, compile: impl FnOnce() -> Result<CompiledJob>) -> Result<()> {
        self.entry.inputs = self.comm.on_first(|| {
            let (compiled, mut known) = (compile()?, self.entry.inputs.clone());
            for ((sequence, now), known) in compiled.sequences().zip(inputs(&compiled)?).zip(&mut known) {
                if matches!(&sequence.source.files()[..], [file] if is_same_file(file, self.claim.path())) {
                    *known = now;
                }
            }
            Ok(known)
        })?;
        self.commit(self.position())
    }

    /// Says that the work so far is of no use.
    pub fn disown(&mut self) {
        self.entry.position = Position::default();
    }

    fn scratch(&self) -> &Path {
        self.entry.scratch.as_ref()
    }

    pub fn scratch_arrays(&self, passes: &Passes) -> Vec<Scratch> {
        let array = |(number, layout)| Scratch::new(self.scratch(), self.entry.run, number, layout);
        passes.scratch.iter().enumerate().map(array).collect()
    }

    /// Collective: a new partial output, which is kept for a later run if the job has checkpoints.
    pub fn create_output(&mut self, contents: &Contents) -> Result<Output> {
        let mut output = Output::create(&self.claim, contents)?;
        if !self.entry.plan.units.is_empty() {
            self.enter_frame(&output)?;
            output.keep();
        }
        Ok(output)
    }

    /// Collective.
    pub(super) fn enter_frame(&mut self, output: &Output) -> Result<()> {
        let read = || frame(&self.claim, output.value_range()).map_err(|cause| self.claim.failure(&cause));
        self.entry.frame = Some(self.comm.on_first(read)?);
        Ok(())
    }

    /// Collective. Makes the scratch folder, once the journal names it: a later run must be able to find it.
    pub fn make_scratch(&mut self) -> Result<()> {
        self.commit(self.position())?;
        let (folder, parent) = (self.scratch(), folder_of(self.scratch()));
        let unusable = |error: Error| {
            Error::invalid(error.message()).with_remedy("scratch", "", "with a folder that you may write in")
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
            .with_remedy("scratch", "", "with a folder that all nodes share")
        }))
    }

    /// Collective: adds each rank's sums of a round.
    pub fn add(&mut self, mut sums: Vec<f64>) {
        self.comm.sum(&mut sums);
        sums.iter_mut().zip(&self.sums).for_each(|(sum, earlier)| *sum += earlier);
        self.sums = sums;
    }

    /// Collective: adds each rank's checksums of what it has written in the present pass.
    pub fn add_checksums(&mut self, own: &[u32]) {
        let (more, checksums) = (self.of_all_ranks(own), &mut self.entry.checksums[self.entry.position.pass]);
        checksums.resize(more.len(), 0);
        checksums.iter_mut().zip(more).for_each(|(checksum, more)| *checksum ^= more);
    }

    /// Collective: whether the ranks have read back what a pass wrote, to its files from the `first` on. A journal of
    /// format 1 has no checksums, and takes these.
    pub(super) fn has_checksums(&mut self, pass: usize, first: usize, own: &[u32]) -> bool {
        let (found, stored) = (self.of_all_ranks(own), &mut self.entry.checksums[pass]);
        if stored.is_empty() {
            stored.clone_from(&found);
        }
        stored.get(first..) == found.get(first..)
    }

    /// The XOR over the ranks: each bit is the parity of a sum.
    fn of_all_ranks(&self, own: &[u32]) -> Vec<u32> {
        let mut bits: Vec<f64> =
            own.iter().flat_map(|word| (0..32).map(move |bit| f64::from(word >> bit & 1))).collect();
        self.comm.sum(&mut bits);
        bits.chunks(32).map(|counts| counts.iter().rfold(0, |word, &count| word << 1 | count as u32 & 1)).collect()
    }

    /// Collective. All that was written up to this position is on the disks, and its sums have been added.
    pub fn commit(&mut self, position: Position) -> Result<()> {
        let entry = Entry { position, ..self.entry.clone() };
        self.comm.on_first(|| self.claim.store("journal", &entry.encode(&self.sums)))?;
        self.entry = entry;
        Ok(())
    }

    /// Collective: removes the journal, the scratch and the unfinished output.
    pub fn remove(&self) {
        self.comm.barrier();
        if self.comm.rank() == 0 {
            remove(&self.claim, Some(folder_of(self.scratch())));
        }
        self.comm.barrier();
    }

    pub fn stopped(&self, activity: Activity, done: f64) -> Error {
        let (output, done) = (self.claim.path().display(), (100.0 * done).floor());
        Error::new(ErrorKind::Stopped, format!("{output} is at a checkpoint ({activity}, {done}% done)"))
            .with_help("run the same command again to go on")
    }
}
