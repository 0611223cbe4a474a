//! A lock on an output that needs only what is atomic on every file system.
//!
//! The lock is a folder. A process that wants it makes a folder of its own inside and then lists the lock: it is the
//! holder if it finds itself alone. Of two that try at once, at least one sees the other and steps back.
//!
//! Anyone may remove the folder of a dead holder. One that was only stalled has then lost the lock, and must do no
//! harm when it wakes. So a holder changes a shared name only by a rename to or from its own folder, which fails
//! once that folder is gone, however long before the call was made.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::liveness::{self, Heartbeat};
use crate::store::system::names_in;

const PREFIX: &str = "holder-";
const LONGEST_PAUSE_MICROS: u64 = 30_000;

pub struct Lock {
    /// This holder's own.
    pub folder: PathBuf,
    heartbeat: Option<Heartbeat>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.heartbeat = None;
        _ = fs::remove_dir_all(&self.folder);
        // This fails if another process has entered.
        _ = self.folder.parent().map(fs::remove_dir);
    }
}

fn holders(lock: &Path) -> io::Result<Vec<String>> {
    Ok(names_in(lock)?.into_iter().filter(|name| name.starts_with(PREFIX)).collect())
}

impl Lock {
    /// Whether a process on another host holds it.
    pub fn is_held_elsewhere(lock: &Path) -> bool {
        holders(lock).unwrap_or_default().iter().any(|holder| liveness::is_alive(&holder[PREFIX.len()..]).is_none())
    }

    /// Nothing, if a living process holds the lock for longer than `patience`. With any patience, a holder on
    /// another host is watched until it is known to be alive or dead. `salvage` is shown a dead holder's folder before that is removed.
    pub fn take(lock: &Path, mode: u32, patience: Duration, salvage: impl Fn(&Path)) -> io::Result<Option<Self>> {
        let began = Instant::now();
        loop {
            match Self::attempt(lock, mode, !patience.is_zero(), &salvage) {
                Ok(None) => {}
                // Another process has removed a folder meanwhile, or a stalled holder has added to its own.
                Err(cause) if is_race(&cause) && lock.parent().is_some_and(|folder| folder.join(".").exists()) => {}
                outcome => return outcome,
            }
            if began.elapsed() >= patience {
                return Ok(None);
            }
            // A random pause parts two that step back together.
            std::thread::sleep(Duration::from_micros(RandomState::new().hash_one(0) % LONGEST_PAUSE_MICROS));
        }
    }

    fn attempt(lock: &Path, mode: u32, may_wait: bool, salvage: impl Fn(&Path)) -> io::Result<Option<Self>> {
        if lock.symlink_metadata().is_ok_and(|facts| !facts.is_dir()) {
            // The first release's lock is a file under `flock`.
            if lock.is_file() && matches!(File::open(lock)?.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(None);
            }
            fs::remove_file(lock)?;
        }
        for holder in holders(lock)? {
            let (folder, process) = (lock.join(&holder), &holder[PREFIX.len()..]);
            let is_dead = match liveness::is_alive(process) {
                Some(is_alive) => !is_alive,
                None if may_wait => liveness::outwait(&folder, process)?,
                None => liveness::has_lapsed(&folder, process),
            };
            if !is_dead {
                return Ok(None);
            }
            salvage(&folder);
            fs::remove_dir_all(&folder)?;
        }
        let make = |folder: &Path| DirBuilder::new().mode(mode).create(folder);
        make(lock).or_else(|cause| if cause.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) })?;
        let name = format!("{PREFIX}{}-{}", liveness::this_process(), liveness::unique_name());
        let mut own = Self { folder: lock.join(&name), heartbeat: None };
        make(&own.folder)?;
        if holders(lock)? != [name] {
            return Ok(None);
        }
        own.heartbeat = Some(Heartbeat::start(own.folder.clone())?);
        Ok(Some(own))
    }
}

fn is_race(cause: &io::Error) -> bool {
    use ErrorKind::{DirectoryNotEmpty, IsADirectory, NotFound, StaleNetworkFileHandle};
    matches!(cause.kind(), NotFound | StaleNetworkFileHandle | DirectoryNotEmpty | IsADirectory)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn racing_takers_hold_the_lock_one_at_a_time_and_leave_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (lock, is_held) = (folder.path().join("lock"), AtomicBool::new(false));
        crate::comm::on_threads(4, None, |_| {
            for _ in 0..50 {
                let _held = Lock::take(&lock, 0o700, Duration::MAX, |_| panic!("none is dead")).unwrap().unwrap();
                assert!(!is_held.swap(true, SeqCst));
                std::thread::yield_now();
                is_held.store(false, SeqCst);
            }
        });
        assert!(!lock.exists());
    }
}
