//! Jobs that share a file, which one of them writes, run in the order in which they were given.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::job::{Job, true_name};

/// The files of a job, each under its one true name.
#[derive(Default)]
pub struct Touches {
    pub reads: Vec<PathBuf>,
    pub writes: Vec<PathBuf>,
}

impl Touches {
    pub fn of(job: &Job) -> Self {
        let resolved = |paths: Vec<PathBuf>| paths.iter().map(|path| true_name(path)).collect();
        Self { reads: resolved(job.input_files()), writes: resolved(job.output_files()) }
    }
}

/// The files of all earlier jobs that have not ended.
#[derive(Default)]
pub struct Earlier<'a> {
    reads: HashSet<&'a Path>,
    writes: HashSet<&'a Path>,
}

impl<'a> Earlier<'a> {
    pub fn add(&mut self, job: &'a Touches) {
        self.reads.extend(job.reads.iter().map(PathBuf::as_path));
        self.writes.extend(job.writes.iter().map(PathBuf::as_path));
    }

    pub fn hold_up(&self, job: &Touches) -> bool {
        job.reads.iter().chain(&job.writes).any(|path| self.writes.contains(path.as_path()))
            || job.writes.iter().any(|path| self.reads.contains(path.as_path()))
    }
}
