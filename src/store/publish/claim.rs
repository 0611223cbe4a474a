//! The sole right to write an output and the hidden files beside it, and the step that gives the output its name.
//!
//! Rank 0 holds the lock `.NAME.vastfft-lock`. It makes, replaces and removes the hidden files by way of its own
//! folder in the lock, so that it can do none of this once another job has taken the lock over.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::access::{self, OWNER_READS_AND_WRITES};
use super::liveness;
use super::lock::Lock;
use super::paths::{hidden_beside, sync_folder, true_name, write_new};
use super::receipt::Receipt;
use super::refusal::{Destination, OutputKind};
use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::store::{ArrayName, stripes, system};

/// A killed job's ranks take a moment to end, and a new file takes one to show on another node.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);
const PARTIAL: &str = "partial";

/// Clones are the same claim, which ends with the last of them.
#[derive(Clone)]
pub struct Claim {
    pub(in crate::store) comm: Comm,
    pub(in crate::store) target: Destination,
    /// On rank 0.
    lock: Option<Rc<Lock>>,
    /// The holder's folder in the lock.
    folder: PathBuf,
    receipt: Option<Receipt>,
}

impl Claim {
    /// Collective. Applies the rules for outputs, shuts other jobs out, and proves that all ranks see the folder.
    pub fn new(comm: &Comm, name: &ArrayName, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, comm.together(Destination::array(name, overwrite, inputs))?)
    }

    /// As [`new`](Self::new), for a file that [`publish_bytes`](Self::publish_bytes) will write.
    pub fn plain(comm: &Comm, path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, Destination::new(path, OutputKind::Plain, overwrite, inputs))
    }

    /// A claim for clearing up after a dead job, if no living one holds it. Local.
    pub fn of_remains(path: &Path) -> Option<Self> {
        let mut claim = Self::unlocked(&Comm::alone(), Destination::new(path, OutputKind::Plain, false, &[]));
        claim.lock(Duration::ZERO).ok().map(|()| claim)
    }

    /// Local. What to tell the user, if claiming this output may take long.
    pub fn delay(path: &Path) -> Option<String> {
        let (lock, minutes) = (hidden_beside(&true_name(path), "lock"), liveness::TERM.as_secs() / 60);
        Lock::is_held_elsewhere(&lock).then(|| {
            let wait = format!("waiting up to {minutes} minutes to learn whether it is alive");
            format!(
                "a job on another host has claimed the output: {wait}; if it is not, you may remove {}",
                lock.display()
            )
        })
    }

    /// The output will be entered in this receipt before it gets its name.
    pub fn against(self, receipt: Option<&Receipt>) -> Self {
        Self { receipt: receipt.cloned(), ..self }
    }

    fn unlocked(comm: &Comm, target: Destination) -> Self {
        Self { comm: comm.clone(), target, lock: None, folder: PathBuf::new(), receipt: None }
    }

    fn of(comm: &Comm, target: Destination) -> Result<Self> {
        let mut claim = Self::unlocked(comm, target);
        let holder = comm.on_first(|| {
            claim.target.check()?;
            claim.lock(PATIENCE)?;
            // The job that was waited for may have published.
            claim.target.check()?;
            Ok(claim.folder.file_name().unwrap_or_default().to_string_lossy().into_owned())
        })?;
        claim.folder = claim.sibling("lock").join(holder);
        comm.together(claim.find_folder())?;
        Ok(claim)
    }

    fn lock(&mut self, patience: Duration) -> Result<()> {
        // A job that died as it was publishing has its work in its own folder.
        let salvage = |folder: &Path| _ = fs::rename(folder.join(PARTIAL), self.partial());
        let taken = Lock::take(&self.sibling("lock"), access::folder_mode(self.path()), patience, salvage);
        let Some(lock) = taken.map_err(|cause| self.failure(&cause))? else {
            return Err(Error::invalid(format!("another job is writing {}", self.path().display()))
                .with_cause(Cause::OutputBusy)
                .with_help("wait for it to end, or choose another output"));
        };
        self.folder = lock.folder.clone();
        self.lock = Some(Rc::new(lock));
        Ok(())
    }

    fn find_folder(&self) -> Result<()> {
        let began = Instant::now();
        while !self.folder.exists() {
            if began.elapsed() > PATIENCE {
                let (rank, output) = (self.comm.rank(), self.path().display());
                let message = format!("rank {rank} does not see the same folder as rank 0 for the output {output}");
                return Err(Error::invalid(message).with_help("write to a file system that all nodes share"));
            }
            std::thread::sleep(PAUSE);
            // Opening a folder makes NFS forget that a name in it was missing.
            _ = (fs::read_dir(system::folder_of(self.path())), fs::read_dir(self.sibling("lock")));
        }
        Ok(())
    }

    /// Local. Fails if this job was silent for so long that another process took it for dead.
    pub fn confirm(&self) -> Result<()> {
        // Opening makes NFS ask the server afresh.
        let is_gone = |path: &Path| File::open(path).is_err() && !path.exists();
        if !is_gone(&self.folder) && !self.receipt.as_ref().is_some_and(|receipt| is_gone(&receipt.warrant)) {
            return Ok(());
        }
        Err(Error::failed(format!("this job has lost its claim on {}, and leaves it alone", self.path().display()))
            .with_cause(Cause::OutputBusy)
            .with_help("it was stalled for so long that another job took over; if none did, run it again"))
    }

    pub fn path(&self) -> &Path {
        &self.target.path
    }

    /// The hidden name `.NAME.vastfft-ROLE` beside the output. It is the same in every run.
    pub fn sibling(&self, role: &str) -> PathBuf {
        hidden_beside(self.path(), role)
    }

    pub(in crate::store) fn partial(&self) -> PathBuf {
        self.sibling(PARTIAL)
    }

    /// On rank 0: replaces a hidden file whole, by one that only its owner can read. Returns once it is on the disk.
    pub fn store(&self, role: &str, bytes: &[u8]) -> Result<()> {
        self.confirm()?;
        let draft = self.folder.join(role);
        let stored = write_new(&draft, bytes, OWNER_READS_AND_WRITES);
        stored.and_then(|()| fs::rename(draft, self.sibling(role))).map_err(|cause| self.failure(&cause))?;
        sync_folder(system::folder_of(self.path()));
        Ok(())
    }

    /// Removes a hidden file, this job's or a dead one's. Only rank 0's call does anything.
    pub fn remove(&self, role: &str) {
        if self.lock.is_none() {
            return;
        }
        let (path, bin) = (self.sibling(role), self.folder.join("removed"));
        match fs::rename(&path, &bin) {
            Ok(()) => _ = fs::remove_file(bin),
            // A full disk may have no room for the new name.
            Err(cause) if cause.kind() != io::ErrorKind::NotFound && self.confirm().is_ok() => {
                _ = fs::remove_file(path);
            }
            Err(_) => {}
        }
    }

    pub fn remove_partial(&self) {
        self.remove(PARTIAL);
    }

    /// On rank 0: makes a new, empty partial file. One that will replace a file is private.
    pub(in crate::store) fn renew_partial(&self) -> Result<()> {
        self.remove_partial();
        let mode = if self.path().exists() { OWNER_READS_AND_WRITES } else { 0o666 };
        let draft = self.folder.join(PARTIAL);
        let made = stripes::create_unopened(&draft, mode).and_then(|()| fs::rename(draft, self.partial()));
        made.map_err(|cause| self.failure(&cause))
    }

    /// On rank 0: does `work` on the partial file, under a name that no other job's file can have.
    /// The file is then as open as the one that it will replace.
    pub(in crate::store) fn with_partial<V>(&self, work: impl FnOnce(&Path) -> Result<V>) -> Result<V> {
        let own = self.folder.join(PARTIAL);
        fs::rename(self.partial(), &own).map_err(|cause| self.failure(&cause))?;
        let outcome = work(&own).map_err(|error| self.confirm().err().unwrap_or(error));
        // Unless the work has given it the output's name.
        if own.exists() {
            access::inherit(&own, self.path(), OWNER_READS_AND_WRITES);
            fs::rename(own, self.partial()).map_err(|cause| self.failure(&cause))?;
        }
        outcome
    }

    /// The error for a failed write, under the name that the user knows.
    pub fn failure(&self, cause: &io::Error) -> Error {
        if self.lock.is_some()
            && let Err(lost) = self.confirm()
        {
            return lost;
        }
        let error = Error::failed(format!("cannot write {}: {}", self.path().display(), system::plain_words(cause)));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.with_help("the disk is full: make room, or write elsewhere, and run the command again")
            }
            io::ErrorKind::FileTooLarge => {
                error.with_help("raise `ulimit -f`, or write to a file system that takes larger files")
            }
            _ => error,
        }
    }

    /// On rank 0: gives a file in the holder's folder, which is whole and synced, the output's name.
    pub(in crate::store) fn publish(&self, finished: &Path) -> Result<()> {
        // Hours may have passed since the claim.
        self.confirm()?;
        self.target.check()?;
        if let Some(receipt) = &self.receipt {
            receipt.add(finished)?;
        }
        let output = self.path();
        access::inherit(finished, output, 0);
        let renamed =
            if self.target.overwrite { fs::rename(finished, output) } else { system::rename_new(finished, output) };
        renamed.map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => self.target.exists_already(),
            _ => self.failure(&cause),
        })?;
        sync_folder(system::folder_of(output));
        Ok(())
    }

    /// Collective: the output becomes rank 0's bytes.
    pub fn publish_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.publish_written(|append| append(bytes))
    }

    /// Collective: the output becomes what `write` appends to it on rank 0.
    pub fn publish_written(&self, write: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>) -> Result<()> {
        self.comm.on_first(|| {
            let (draft, failure) = (self.folder.join("partial-bytes"), |cause| self.failure(&cause));
            let mode = if self.path().exists() { OWNER_READS_AND_WRITES } else { 0o666 };
            let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft).map_err(failure)?;
            write(&mut |bytes| file.write_all(bytes).map_err(failure))?;
            file.sync_data().map_err(failure)?;
            drop(file);
            self.remove_partial();
            self.publish(&draft)
        })
    }
}
