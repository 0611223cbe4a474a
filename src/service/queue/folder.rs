//! The queue folder, which is all that clients and services share.
//!
//! A job is one file, and its state is the folder that holds it. It changes state by one rename, which only one
//! process can win; so no job is lost, and none has two owners.
//!
//! ```text
//! vastfft-queue           the version of this layout
//! next/18                 the next job's number, taken by renaming it
//! new/                    what is not yet whole
//! queued/17
//! running/SERVICE/16      and the service's `lease`
//! done/  failed/  cancelled/
//! receipts/16             the outputs that a job was about to publish
//! cancel/16               asks that a running job be cancelled
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::lease;
use super::record::{JobRecord, JobState};
use crate::error::{Error, Result};
use crate::service::backlog::JobId;
use crate::store::liveness::unique_name;
use crate::store::{Receipt, names_in, plain_words, write_new};

const MARK: &str = "vastfft-queue";
const VERSION: &str = "1";
const FOLDERS: [&str; 8] = ["new", "queued", "running", "done", "failed", "cancelled", "receipts", "cancel"];

#[derive(Clone, Debug)]
pub struct Queue {
    pub(super) folder: PathBuf,
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Queue {
    /// Opens a queue, which a missing or empty folder becomes.
    pub fn create(folder: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| {
            Error::invalid(format!("cannot make the queue {}: {}", folder.display(), plain_words(&cause)))
        };
        if !folder.exists() {
            folder.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make_folder(folder)).map_err(unusable)?;
        }
        let queue = Self::open(folder)?;
        if !queue.folder.join(MARK).exists() {
            // The setgid bit stays: it books the files to a project's quota.
            let mode = folder.metadata().map_err(unusable)?.mode();
            if mode & 0o777 != 0o700 {
                fs::set_permissions(folder, fs::Permissions::from_mode(mode & 0o7000 | 0o700)).map_err(unusable)?;
            }
            // Now that no one else can add to it, it must still be empty.
            queue.check()?;
            let draft = queue.folder.join(format!("{MARK}.{}", unique_name()));
            write_new(&draft, format!("{VERSION}\n").as_bytes(), 0o600)
                .and_then(|()| fs::rename(draft, queue.folder.join(MARK)))
                .map_err(unusable)?;
        }
        FOLDERS.iter().try_for_each(|name| make_folder(&queue.folder.join(name))).map_err(unusable)?;
        if !queue.folder.join("next").exists() {
            // A rename cannot replace a folder that holds something, so of two first users only one sets the count.
            let draft = queue.folder.join("new").join(unique_name());
            make_folder(&draft).and_then(|()| File::create(draft.join("1"))).map_err(unusable)?;
            _ = fs::rename(&draft, queue.folder.join("next")).or_else(|_| fs::remove_dir_all(&draft));
        }
        Ok(queue)
    }

    /// Opens a queue that exists. An empty folder is one with no jobs.
    pub fn open(folder: &Path) -> Result<Self> {
        let whole = folder.canonicalize().map_err(|cause| {
            Error::invalid(format!("cannot open the queue {}: {}", folder.display(), plain_words(&cause)))
                .with_help("name the folder that was given to submit or serve")
        })?;
        let queue = Self { folder: whole };
        queue.check().map(|()| queue)
    }

    /// Whoever can write in a queue can read and write files as its owner.
    fn check(&self) -> Result<()> {
        let refusal =
            |why: &str, help: &str| Error::invalid(format!("{} {why}", self.folder.display())).with_help(help);
        let facts = self.io(self.folder.metadata())?;
        if !facts.is_dir() || self.folder.to_str().is_none() {
            return Err(refusal("cannot be a queue", "name a folder, by a UTF-8 path; the queue comes before the job"));
        }
        if facts.uid() != rustix::process::geteuid().as_raw() {
            return Err(refusal("belongs to another user", "a queue is private: name a folder of your own"));
        }
        // Listed first: whoever makes a queue marks it before adding anything else.
        let is_empty = self.io(names_in(&self.folder))?.iter().all(|name| name.starts_with(MARK));
        match fs::read_to_string(self.folder.join(MARK)) {
            Err(cause) if cause.kind() == NotFound && is_empty => Ok(()),
            Err(cause) if cause.kind() == NotFound => {
                Err(refusal("is not a queue, and holds other files", "name a new or empty folder"))
            }
            Err(cause) => self.io(Err(cause)),
            Ok(version) if version.trim() != VERSION => Err(refusal(
                &format!(
                    "is a queue of version {}, and this vastfft knows version {VERSION}",
                    version.trim().escape_debug()
                ),
                "use the vastfft that made it, or another folder",
            )),
            Ok(_) if self.io(self.folder.metadata())?.mode() & 0o077 != 0 => {
                Err(refusal("is open to other users", "make sure that its jobs are yours, then chmod 700 it"))
            }
            Ok(_) => Ok(()),
        }
    }

    pub(super) fn io<V>(&self, result: io::Result<V>) -> Result<V> {
        result.map_err(|cause| {
            Error::failed(format!("cannot use the queue {}: {}", self.folder.display(), plain_words(&cause)))
        })
    }

    pub(super) fn path(&self, folder: &str, id: JobId) -> PathBuf {
        self.folder.join(folder).join(id.to_string())
    }

    /// The numbers in a folder of the queue.
    pub(super) fn ids_in(&self, folder: impl AsRef<Path>) -> Result<Vec<JobId>> {
        Ok(self.io(names_in(&self.folder.join(folder)))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The number that the next job will get.
    pub(super) fn next_id(&self) -> Result<JobId> {
        // A listing can miss a name that is being changed.
        for _ in 0..1000 {
            if let Some(id) = self.ids_in("next")?.into_iter().max() {
                return Ok(id);
            }
        }
        Err(Error::failed(format!("the queue {} has been removed or damaged", self.folder.display())))
    }

    /// The folders of the services, living or not.
    pub(super) fn services(&self) -> Result<Vec<PathBuf>> {
        let running = self.folder.join("running");
        Ok(self.io(names_in(&running))?.iter().map(|name| running.join(name)).collect())
    }

    /// The folders that hold the jobs in a state.
    pub(super) fn folders_of(&self, state: JobState) -> Result<Vec<PathBuf>> {
        if state == JobState::Running { self.services() } else { Ok(vec![self.folder.join(state.name())]) }
    }

    pub(super) fn find(&self, id: JobId) -> Result<Option<(JobState, JobRecord)>> {
        // A job that goes back to the queue can slip through one search.
        for state in JobState::ALL.repeat(2) {
            for folder in self.folders_of(state)? {
                if let Some(record) = JobRecord::read(&folder.join(id.to_string()), state)? {
                    return Ok(Some((state, record)));
                }
            }
        }
        Ok(None)
    }

    /// Whether this process is the one that moved it.
    pub(super) fn rename(&self, from: &Path, to: &Path) -> Result<bool> {
        match fs::rename(from, to) {
            Err(cause) if cause.kind() == NotFound && to.parent().is_some_and(Path::exists) => Ok(false),
            result => self.io(result).map(|()| true),
        }
    }

    /// Whether the file of this name is one that the job has published.
    pub(super) fn has_published(&self, id: JobId, output: &Path) -> bool {
        Receipt::names(&self.path("receipts", id), output)
    }

    /// Moves a job to the folder of `state`, unless another process has moved it first.
    pub(super) fn file_under(&self, state: JobState, id: JobId, from: &Path) -> Result<bool> {
        let moved = self.rename(from, &self.path(state.name(), id))?;
        if moved && state.has_ended() {
            ["receipts", "cancel"].iter().for_each(|folder| _ = fs::remove_file(self.path(folder, id)));
        }
        Ok(moved)
    }

    /// The state that is due to a job which no one is running.
    pub(super) fn state_due(&self, id: JobId, record: &JobRecord) -> JobState {
        let is_published = || {
            let outputs = record.job().map(|job| job.output_files());
            outputs
                .is_some_and(|outputs| !outputs.is_empty() && outputs.iter().all(|path| self.has_published(id, path)))
        };
        match record.ending() {
            Some(state) => state,
            None if record.starts > 0 && is_published() => JobState::Done,
            None if self.path("cancel", id).exists() => JobState::Cancelled,
            None => JobState::Queued,
        }
    }

    /// Files a job that no one is running, and clears up after it if it has ended.
    pub(super) fn settle(&self, id: JobId, from: &Path, state: JobState, record: &JobRecord) -> Result<bool> {
        let moved = self.file_under(state, id, from)?;
        // A job that failed keeps its checkpoint, as when it is run by itself.
        if moved && matches!(state, JobState::Done | JobState::Cancelled) && record.starts > 0 {
            record.job().iter().for_each(crate::job::discard);
        }
        Ok(moved)
    }

    /// Takes back the jobs of services that have died. Any process may, since each job can be moved only once.
    pub(super) fn recover(&self, own: Option<&Path>) -> Result<()> {
        for service in self.services()?.into_iter().filter(|service| Some(service.as_path()) != own) {
            if !lease::has_lapsed(&service) {
                continue;
            }
            for id in self.ids_in(&service)? {
                let path = service.join(id.to_string());
                if let Some(record) = JobRecord::read(&path, JobState::Running)? {
                    self.settle(id, &path, self.state_due(id, &record), &record)?;
                }
            }
            lease::remove(&service);
        }
        Ok(())
    }
}
