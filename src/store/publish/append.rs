//! The claim on a file that jobs append to. Each has a claim on its own dataset for as long as it runs, and they take
//! this one in turn.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use super::claim::{Claim, PATIENCE};
use super::refusal::Destination;
use super::undo;
use crate::comm::Comm;
use crate::error::{Cause, Result};
use crate::store::patch::{self, Patch};

impl Claim {
    /// Collective: the claim on a file, once no other job has it. Until then `waiting` is called every few seconds,
    /// and may give up.
    pub fn await_file(comm: &Comm, path: &Path, waiting: &mut dyn FnMut() -> Result<()>) -> Result<Self> {
        let mut claim = Self::unlocked(comm, Destination::plain(path, false, &[]));
        loop {
            match claim.lock_together(|claim| claim.lock(PATIENCE)) {
                Err(error) if error.cause() == Cause::OutputBusy => waiting()?,
                locked => return locked.map(|()| claim),
            }
        }
    }

    /// The claim on a dataset, of a job that has the one on its file already.
    pub fn within(mut self, file: Option<Self>) -> Self {
        self.file = file.map(Rc::new);
        self
    }

    /// Collective: as [`await_file`](Self::await_file), if this claim is on a dataset that is to be appended.
    pub(in crate::store) fn on_file(&self, waiting: &mut dyn FnMut() -> Result<()>) -> Result<Option<Self>> {
        match &self.file {
            _ if !self.target.append => Ok(None),
            Some(file) => Ok(Some(Self::clone(file))),
            None => Self::await_file(&self.comm, self.path(), waiting).map(Some),
        }
    }

    /// Local. While a rank keeps this, the next holder waits for it, even if rank 0 has died.
    pub(in crate::store) fn mark_presence(&self) -> Option<File> {
        File::open(&self.folder).ok().filter(|folder| folder.try_lock_shared().is_ok())
    }

    /// On rank 0: gives the file all of the patches, or none.
    pub(in crate::store) fn patch(&self, patches: &[Patch]) -> Result<()> {
        let failure = |cause| self.failure(&cause);
        let file = File::options().read(true).write(true).open(self.path()).map_err(failure)?;
        self.store(undo::ROLE, &undo::encode(&file, patches).map_err(failure)?)?;
        let applied = patch::apply(&file, patches);
        if applied.is_ok() || patch::revert(&file, patches).is_ok() {
            self.remove(undo::ROLE);
        }
        applied.map_err(failure)
    }
}
