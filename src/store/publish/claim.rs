//! The sole right to write an output and the hidden files beside it, and the step that gives the output its name.
//!
//! Rank 0 holds the lock `.NAME.vastfft-lock`. It makes, replaces and removes the hidden files by way of its own
//! folder in the lock, so that it can do none of this once another job has taken the lock over.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::access::{self, OWNER_READS_AND_WRITES};
use super::liveness;
use super::lock::Lock;
use super::paths::{hidden_beside, true_name};
use super::receipt::{FileStamp, Receipt};
use super::refusal::Destination;
use super::undo;
use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::store::system::{sync_folder, write_new};
use crate::store::{ArrayName, WriteOptions, stripes, system};

/// A killed job's ranks take a moment to end, and a new file takes one to show on another node.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);
pub(in crate::store) const PARTIAL: &str = "partial";
/// A rank that outlives rank 0 gets no new place to write to, so it is waited for no longer than a write may take.
const LONGEST_WRITE: Duration = Duration::from_secs(30);

/// Clones are the same claim, which ends with the last of them.
#[derive(Clone)]
pub struct Claim {
    pub(in crate::store) comm: Comm,
    pub(in crate::store) target: Destination,
    /// On rank 0.
    lock: Option<Rc<Lock>>,
    /// The holder's folder in the lock.
    pub(super) folder: PathBuf,
    receipt: Option<Receipt>,
    /// On the file of a dataset that is to be appended, if the job has that from its start.
    pub(super) file: Option<Rc<Claim>>,
}

impl Claim {
    /// Collective. Applies the rules for outputs, shuts other jobs out, and proves that all ranks see the folder.
    pub fn new(comm: &Comm, name: &ArrayName, options: &WriteOptions, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, comm.together(Destination::array(name, options, inputs))?)
    }

    /// As [`new`](Self::new), for a file that [`publish_bytes`](Self::publish_bytes) will write.
    pub fn plain(comm: &Comm, path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, Destination::plain(path, overwrite, inputs))
    }

    /// A claim for clearing up after a dead job, if no living one holds it. Local.
    pub fn of_remains(path: &Path) -> Option<Self> {
        let mut claim = Self::unlocked(&Comm::alone(), Destination::plain(path, false, &[]));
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

    pub(super) fn unlocked(comm: &Comm, target: Destination) -> Self {
        Self { comm: comm.clone(), target, lock: None, folder: PathBuf::new(), receipt: None, file: None }
    }

    fn of(comm: &Comm, target: Destination) -> Result<Self> {
        let mut claim = Self::unlocked(comm, target);
        claim.lock_together(|claim| {
            if hidden_beside(claim.path(), undo::ROLE).exists() {
                // Locking the file mends it, before it is looked into.
                drop(Self::of_remains(claim.path()));
            }
            claim.target.check()?;
            claim.lock(PATIENCE)?;
            // The job that was waited for may have published.
            claim.target.check()
        })?;
        Ok(claim)
    }

    /// Collective: rank 0 takes the lock in this way, and all ranks find its folder there.
    pub(super) fn lock_together(&mut self, lock: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let comm = self.comm.clone();
        let holder = comm.on_first(|| {
            lock(self)?;
            Ok(self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned())
        })?;
        self.folder = self.sibling("lock").join(holder);
        comm.together(self.find_folder(&self.folder))
    }

    pub(super) fn lock(&mut self, patience: Duration) -> Result<()> {
        let salvage = |folder: &Path| {
            await_ranks(folder);
            // A job that died as it was publishing has its work in its own folder.
            _ = fs::rename(folder.join(PARTIAL), self.partial());
        };
        let taken = Lock::take(&self.sibling("lock"), access::folder_mode(self.path()), patience, salvage);
        let Some(lock) = taken.map_err(|cause| self.failure(&cause))? else {
            return Err(Error::invalid(format!("another job is writing {}", self.target))
                .with_cause(Cause::OutputBusy)
                .with_help("wait for it to end, or choose another output"));
        };
        self.folder = lock.folder.clone();
        self.lock = Some(Rc::new(lock));
        if self.sibling(undo::ROLE).exists() {
            undo::mend(self.path(), &self.sibling(undo::ROLE)).map_err(|cause| self.failure(&cause))?;
            self.remove(undo::ROLE);
        }
        Ok(())
    }

    /// Local: waits for a folder that rank 0 has made beside the output to show.
    pub(in crate::store) fn find_folder(&self, folder: &Path) -> Result<()> {
        let began = Instant::now();
        while !folder.exists() {
            if began.elapsed() > PATIENCE {
                let (rank, output) = (self.comm.rank(), self.path().display());
                let message = format!("rank {rank} does not see the same folder as rank 0 for the output {output}");
                return Err(Error::invalid(message).with_help("write to a file system that all nodes share"));
            }
            std::thread::sleep(PAUSE);
            // Opening a folder makes NFS forget that a name in it was missing.
            _ = (fs::read_dir(system::folder_of(self.path())), fs::read_dir(system::folder_of(folder)));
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

    /// The path that the hidden files are named after: the output's, unless that is only a dataset in its file.
    pub fn anchor(&self) -> &Path {
        &self.target.anchor
    }

    /// The hidden name `.NAME.vastfft-ROLE` beside the output. It is the same in every run.
    pub fn sibling(&self, role: &str) -> PathBuf {
        hidden_beside(self.anchor(), role)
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
        let remove = |path: &Path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        match fs::rename(&path, &bin) {
            Ok(()) => remove(&bin),
            // A full disk may have no room for the new name.
            Err(cause) if cause.kind() != io::ErrorKind::NotFound && self.confirm().is_ok() => remove(&path),
            Err(_) => {}
        }
    }

    pub fn remove_partial(&self) {
        self.remove(PARTIAL);
    }

    /// On rank 0: makes a new, empty hidden file. One that will replace a file, or join it, is private.
    pub(in crate::store) fn renew_hidden(&self, role: &str) -> Result<()> {
        self.remove(role);
        let mode = if self.path().exists() { OWNER_READS_AND_WRITES } else { 0o666 };
        let draft = self.folder.join(role);
        let made = stripes::create_unopened(&draft, mode).and_then(|()| fs::rename(draft, self.sibling(role)));
        made.map_err(|cause| self.failure(&cause))
    }

    /// On rank 0: likewise a hidden folder, unless it is there.
    pub(in crate::store) fn make_hidden_folder(&self, role: &str) -> Result<()> {
        if self.sibling(role).symlink_metadata().is_ok_and(|facts| facts.is_dir()) {
            return Ok(());
        }
        self.remove(role);
        let (draft, mode) = (self.folder.join(role), if self.path().exists() { 0o700 } else { 0o777 });
        let made = DirBuilder::new().mode(mode).create(&draft).and_then(|()| fs::rename(draft, self.sibling(role)));
        made.map_err(|cause| self.failure(&cause))
    }

    /// On rank 0: does `work` on a hidden file, under a name that no other job's file can have.
    /// The file is then as open as the one that it will replace.
    pub(in crate::store) fn with_hidden<V>(&self, role: &str, work: impl FnOnce(&Path) -> Result<V>) -> Result<V> {
        let own = self.folder.join(role);
        fs::rename(self.sibling(role), &own).map_err(|cause| self.failure(&cause))?;
        let outcome = work(&own).map_err(|error| self.confirm().err().unwrap_or(error));
        // Unless the work has given it the output's name.
        if own.exists() {
            access::inherit(&own, self.path(), OWNER_READS_AND_WRITES);
            fs::rename(own, self.sibling(role)).map_err(|cause| self.failure(&cause))?;
        }
        outcome
    }

    /// The error for a failed write, under the name that the user knows.
    pub fn failure(&self, cause: &io::Error) -> Error {
        self.unwritten(system::write_failure(cause))
    }

    pub(in crate::store) fn unwritten(&self, error: Error) -> Error {
        if self.lock.is_some()
            && let Err(lost) = self.confirm()
        {
            return lost;
        }
        error.about(format_args!("cannot write {}", self.path().display()))
    }

    /// On rank 0, just before the output with this stamp gets its name.
    pub(in crate::store) fn enter_in_receipt(&self, stamp: impl FnOnce() -> Option<FileStamp>) -> Result<()> {
        self.receipt.as_ref().map_or(Ok(()), |receipt| receipt.add(stamp()))
    }

    /// On rank 0: gives a file or a folder in the holder's folder, which is whole and synced, the output's name.
    pub(in crate::store) fn publish(&self, finished: &Path) -> Result<()> {
        // Hours may have passed since the claim.
        self.confirm()?;
        self.target.check()?;
        self.enter_in_receipt(|| self.target.stamp_of(finished))?;
        let output = self.path();
        access::inherit(finished, output, 0);
        let renamed = match (self.target.replaces_file(), output.is_dir()) {
            (false, _) => system::rename_new(finished, output),
            (true, false) => fs::rename(finished, output),
            (true, true) => system::replace_folder(finished, output),
        };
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

/// Waits for the ranks of a dead holder that may still write to the output itself.
fn await_ranks(holder: &Path) {
    let (Ok(folder), began) = (File::open(holder), Instant::now()) else { return };
    while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < LONGEST_WRITE {
        std::thread::sleep(PAUSE);
    }
}
