//! Telling a living service from a dead one.
//!
//! A service's lease names the boot of rank 0's host, and then each rank on that host, a line each: a rank can outlive
//! rank 0 for a moment, and publish an output in it. On other hosts the lease's time serves as a heartbeat.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::store::liveness::{self, Heartbeat};

const NAME: &str = "lease";

pub struct Lease {
    pub folder: PathBuf,
    _heartbeat: Heartbeat,
}

impl Lease {
    /// The service's folder appears with the lease already held.
    pub fn new(queue: &Path) -> io::Result<Self> {
        let name = liveness::unique_name();
        let (draft, folder) = (queue.join("new").join(&name), queue.join("running").join(&name));
        DirBuilder::new().mode(0o700).create(&draft)?;
        fs::write(draft.join(NAME), format!("{}\n{}\n", liveness::boot_id(), liveness::this_process()))?;
        fs::rename(draft, &folder)?;
        Ok(Self { _heartbeat: Heartbeat::start(folder.join(NAME))?, folder })
    }

    /// It is not, once another process has taken this service for dead.
    pub fn is_held(&self) -> bool {
        self.folder.join(NAME).try_exists().unwrap_or(true)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        remove(&self.folder);
    }
}

/// Whether a process of the lease is alive, for each that is on this host.
fn lives_here(lease: &str) -> Vec<bool> {
    lease.lines().skip(1).filter_map(liveness::is_alive).collect()
}

/// Enters a further rank in the lease, if it is on rank 0's host.
pub fn join(service: &Path) -> io::Result<()> {
    let path = service.join(NAME);
    if lives_here(&fs::read_to_string(&path)?).is_empty() {
        return Ok(());
    }
    File::options().append(true).open(path)?.write_all(format!("{}\n", liveness::this_process()).as_bytes())
}

/// The folder stays if a job is left in it.
pub fn remove(service: &Path) {
    _ = fs::remove_file(service.join(NAME));
    _ = fs::remove_dir(service);
}

/// Whether the service is dead or stalled.
pub fn is_missed(service: &Path) -> bool {
    liveness::is_missed(&service.join(NAME))
}

pub fn has_lapsed(service: &Path) -> bool {
    let path = service.join(NAME);
    let text = match fs::read_to_string(&path) {
        Ok(text) => text,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return true,
        Err(_) => String::new(),
    };
    let lives = lives_here(&text);
    if !lives.is_empty() {
        return !lives.contains(&true);
    }
    // The first release names only the boot, and its ranks hold the file under `flock`.
    let is_first_releases = !text.trim().is_empty() && text.trim() == liveness::boot_id();
    let is_unlocked = || File::options().write(true).open(&path).is_ok_and(|file| file.try_lock().is_ok());
    (is_first_releases && is_unlocked()) || liveness::has_lapsed(&path, text.lines().nth(1).unwrap_or_default())
}
