//! The sole right to write an output, and the step that gives a finished file its name.
//!
//! Rank 0 locks `.NAME.vastfft-lock` beside the output. The system drops the lock when the process ends, however
//! it ends, so a dead job never blocks the next.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::refusal::{Kind, Target};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::store::{ArrayName, Receipt, system};

/// A killed job's ranks take a moment to end, and a new file takes one to show on another node.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);
/// Leaves room for a prefix and a suffix within the 255 bytes of a name.
const LONGEST_STEM: usize = 200;

struct Lock {
    file: File,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Clones are the same claim, which ends with the last of them.
#[derive(Clone)]
pub struct Claim {
    pub(in crate::store) comm: Comm,
    pub(in crate::store) target: Target,
    lock: Option<Rc<Lock>>,
    receipt: Option<Receipt>,
}

/// Tries until `attempt` gives something or patience ends.
fn patiently<V>(mut attempt: impl FnMut() -> io::Result<Option<V>>) -> io::Result<Option<V>> {
    let start = Instant::now();
    loop {
        match attempt()? {
            None if start.elapsed() < PATIENCE => std::thread::sleep(PAUSE),
            outcome => return Ok(outcome),
        }
    }
}

fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    // Any other failure says that the file system has no locks, which must not stop a job.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(None);
    }
    // The last holder removes the file, perhaps after it was opened here.
    let inode = file.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|facts| facts.ino() == inode).then(|| Lock { file, path: path.to_owned() }))
}

/// FNV-1a, for what is stored and so must not change with the compiler.
pub fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The name `.NAME.vastfft-ROLE` in the folder of `path`.
pub fn hidden_beside(path: &Path, role: &str) -> PathBuf {
    let mut stem = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if stem.len() > LONGEST_STEM {
        let hash = stable_hash(&stem);
        stem = stem.chars().take(LONGEST_STEM / 5).chain(format!("-{hash:016x}").chars()).collect();
    }
    path.with_file_name(format!(".{stem}.vastfft-{role}"))
}

impl Claim {
    /// Collective. Applies the rules for outputs, shuts other jobs out, and proves that all ranks see the folder.
    pub fn new(comm: &Comm, name: &ArrayName, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, comm.together(Target::array(name, overwrite, inputs))?)
    }

    /// As [`new`](Self::new), for a file that [`publish_bytes`](Self::publish_bytes) will write.
    pub fn plain(comm: &Comm, path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        Self::of(comm, Target::new(path, Kind::Plain, overwrite, inputs))
    }

    /// A claim for clearing up after a dead job, if no living one holds it. Local.
    pub fn of_remains(path: &Path) -> Option<Self> {
        let target = Target::new(path, Kind::Plain, false, &[]);
        let lock = try_lock(&hidden_beside(&target.path, "lock")).ok()??;
        Some(Self { comm: Comm::alone(), target, lock: Some(Rc::new(lock)), receipt: None })
    }

    /// The output will be entered in this receipt before it gets its name.
    pub fn against(self, receipt: Option<&Receipt>) -> Self {
        Self { receipt: receipt.cloned(), ..self }
    }

    fn of(comm: &Comm, target: Target) -> Result<Self> {
        let mut claim = Self { comm: comm.clone(), target, lock: None, receipt: None };
        let token = comm.on_first(|| claim.lock())?;
        comm.together(if comm.rank() == 0 { Ok(()) } else { claim.find(&token) })?;
        Ok(claim)
    }

    /// Returns what it wrote in the lock file.
    fn lock(&mut self) -> Result<String> {
        self.target.check()?;
        let path = self.sibling("lock");
        let Some(mut lock) = patiently(|| try_lock(&path)).map_err(|cause| self.failure(&cause))? else {
            return Err(Error::invalid(format!("another job is writing {}", self.path().display()))
                .with_help("wait for it to end, or choose another output"));
        };
        // The job that was waited for may have published.
        self.target.check()?;
        let token = format!("{:016x}\n", RandomState::new().hash_one(std::process::id()));
        if self.comm.size() > 1 {
            let written = lock.file.write_all(token.as_bytes()).and_then(|()| lock.file.sync_data());
            written.map_err(|cause| self.failure(&cause))?;
        }
        self.lock = Some(Rc::new(lock));
        Ok(token)
    }

    fn find(&self, token: &str) -> Result<()> {
        let (path, folder) = (self.sibling("lock"), system::folder_of(self.path()));
        let look = || {
            let found = fs::read(&path).is_ok_and(|text| text.starts_with(token.as_bytes()));
            if !found {
                // Opening the folder makes NFS forget that the name was missing.
                _ = fs::read_dir(folder);
            }
            Ok(found.then_some(()))
        };
        patiently(look).ok().flatten().ok_or_else(|| {
            let (rank, output) = (self.comm.rank(), self.path().display());
            Error::invalid(format!("rank {rank} does not see the same folder as rank 0 for the output {output}"))
                .with_help("write to a file system that all nodes share")
        })
    }

    pub fn path(&self) -> &Path {
        &self.target.path
    }

    /// The hidden name `.NAME.vastfft-ROLE` beside the output. It is the same in every run.
    pub fn sibling(&self, role: &str) -> PathBuf {
        hidden_beside(self.path(), role)
    }

    pub(in crate::store) fn partial(&self) -> PathBuf {
        self.sibling("partial")
    }

    /// Removes the unfinished output, this job's or a dead one's. Only rank 0's call does anything.
    pub fn remove_partial(&self) {
        if self.lock.is_some() {
            _ = fs::remove_file(self.partial());
        }
    }

    /// The error for a failed write, under the name that the user knows.
    pub fn failure(&self, cause: &io::Error) -> Error {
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

    /// On rank 0: gives the partial file, which is whole and synced, the output's name.
    pub(in crate::store) fn rename_partial(&self) -> Result<()> {
        // Hours may have passed since the claim.
        self.target.check()?;
        let (from, to) = (self.partial(), self.path());
        self.receipt.iter().try_for_each(|receipt| receipt.add(&from))?;
        let renamed = if self.target.overwrite { fs::rename(from, to) } else { system::rename_new(&from, to) };
        renamed.map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => self.target.exists_already(),
            _ => self.failure(&cause),
        })?;
        // The file is whole under either name, so a folder that cannot be synced is no failure.
        _ = File::open(system::folder_of(to)).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// Collective: the output becomes rank 0's bytes.
    pub fn publish_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.comm.on_first(|| {
            self.remove_partial();
            let written = File::create_new(self.partial())
                .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()));
            written
                .map_err(|cause| self.failure(&cause))
                .and_then(|()| self.rename_partial())
                .inspect_err(|_| self.remove_partial())
        })
    }
}
