//! Telling a living service from a dead one.
//!
//! Every rank of a service holds a shared lock on its lease, which the system drops however the rank ends. That is
//! proof on the service's own host. Some cluster file systems keep locks within a node, or have none; so rank 0 also
//! rewrites the lease now and then, and from another host it must have grown old as well.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use super::{make_folder, unique_name};

const NAME: &str = "lease";
const RENEWAL: Duration = Duration::from_secs(3);
/// How long a lease holds without being renewed.
pub const TERM: Duration = Duration::from_secs(60);

/// Tells this boot of this machine from all others, where a host's name may not. Empty if unknown.
fn host() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

fn open(service: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(service.join(NAME))
}

/// Holds the lease for as long as the file is open.
pub fn share(service: &Path) -> io::Result<File> {
    // A file system with no locks leaves the lease's age.
    open(service).inspect(|file| _ = file.try_lock_shared())
}

pub struct Lease {
    pub folder: PathBuf,
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// The service's folder appears with the lease already held.
    pub fn new(queue: &Path) -> io::Result<Self> {
        let name = unique_name();
        let (draft, folder) = (queue.join("new").join(&name), queue.join("running").join(&name));
        let text = format!("{}\n", host().trim());
        make_folder(&draft)?;
        fs::write(draft.join(NAME), &text)?;
        let file = share(&draft)?;
        fs::rename(draft, &folder)?;
        let (sender, ending) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            while ending.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                _ = file.write_all_at(text.as_bytes(), 0).and_then(|()| file.sync_data());
            }
        })?;
        Ok(Self { folder, renewer: Some((sender, thread)) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.renewer.take() {
            drop(sender);
            _ = thread.join();
        }
        remove(&self.folder);
    }
}

/// The folder stays if a job is left in it.
pub fn remove(service: &Path) {
    _ = fs::remove_file(service.join(NAME));
    _ = fs::remove_dir(service);
}

pub fn has_lapsed(service: &Path) -> bool {
    let file = match open(service) {
        Ok(file) => file,
        Err(cause) => return cause.kind() == io::ErrorKind::NotFound,
    };
    let is_here =
        || io::read_to_string(&file).is_ok_and(|text| !text.trim().is_empty() && text.trim() == host().trim());
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => false,
        Ok(()) if is_here() => true,
        _ => is_old(&file, service).unwrap_or(false),
    }
}

fn is_old(lease: &File, service: &Path) -> io::Result<bool> {
    let renewed = lease.metadata()?.modified()?;
    let is_past = |now: SystemTime| now.duration_since(renewed).is_ok_and(|age| age > TERM);
    if !is_past(SystemTime::now()) {
        return Ok(false);
    }
    // This host's clock may be ahead. A new file shows the file system's.
    let probe = service.join(format!("clock-{}", unique_name()));
    let now = File::create_new(&probe).and_then(|file| file.metadata()?.modified());
    _ = fs::remove_file(probe);
    now.map(is_past)
}
