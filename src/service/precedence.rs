//! Jobs that share a file, which one of them writes, run in the order in which they were given.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::backlog::JobId;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::store::{anchor, pattern, true_name};

/// The files of a job, each under its one true name.
#[derive(Default)]
pub struct JobFiles {
    reads: Vec<PathBuf>,
    /// Those of `reads` that also stand for any file that matches.
    patterns: Vec<PathBuf>,
    /// A dataset that is appended stands here by its anchor, and so does one that is read.
    pub writes: Vec<PathBuf>,
    /// Jobs may append to one file side by side.
    appends: Vec<PathBuf>,
}

impl JobFiles {
    pub fn of(job: &Job) -> Self {
        let mut reads: Vec<_> = job.input_files().iter().chain(&job.file).map(|path| true_name(path)).collect();
        let is_pattern = |path: &&PathBuf| pattern::has_wildcards(path) && !pattern::exists(path);
        let patterns = reads.iter().filter(is_pattern).cloned().collect();
        reads.extend(job.input_arrays().iter().filter_map(|name| anchor(name, true)));
        let appends = if job.append { Self::written_by(job) } else { Vec::new() };
        Self { reads, patterns, writes: job.anchors(), appends }
    }

    /// The files that it reads: all that it names, and those of `written` that match its patterns.
    pub fn reads<'a>(&'a self, written: impl Iterator<Item = &'a Path> + Clone) -> impl Iterator<Item = &'a Path> {
        let matching = move |pattern| written.clone().filter(move |path| pattern::would_match(pattern, path));
        self.reads.iter().map(PathBuf::as_path).chain(self.patterns.iter().map(PathBuf::as_path).flat_map(matching))
    }

    pub fn written_by(job: &Job) -> Vec<PathBuf> {
        job.output_files().iter().map(|path| true_name(path)).collect()
    }
}

/// The files of all earlier jobs that have not ended.
#[derive(Default)]
pub struct EarlierFiles<'a> {
    reads: HashSet<&'a Path>,
    patterns: HashSet<&'a Path>,
    writes: HashSet<&'a Path>,
    appends: HashSet<&'a Path>,
}

impl<'a> EarlierFiles<'a> {
    pub fn add(&mut self, job: &'a JobFiles) {
        self.reads.extend(job.reads.iter().map(PathBuf::as_path));
        self.patterns.extend(job.patterns.iter().map(PathBuf::as_path));
        self.writes.extend(job.writes.iter().map(PathBuf::as_path));
        self.appends.extend(job.appends.iter().map(PathBuf::as_path));
    }

    pub fn hold_up(&self, job: &JobFiles) -> bool {
        let is_read =
            |path| self.reads.contains(path) || self.patterns.iter().any(|read| pattern::would_match(read, path));
        let is_changed = |path| self.writes.contains(path) || self.appends.contains(path);
        job.reads(self.writes.iter().chain(&self.appends).copied()).any(is_changed)
            || job.writes.iter().map(PathBuf::as_path).any(|path| is_changed(path) || is_read(path))
            || job.appends.iter().map(PathBuf::as_path).any(|path| self.writes.contains(path) || is_read(path))
    }
}

/// The outputs of jobs that failed. To the jobs that were waiting for them, a file of that name is an old one.
/// Each span runs from the job that failed to the last that was waiting then.
#[derive(Default)]
pub struct Unwritten(HashMap<PathBuf, Vec<RangeInclusive<JobId>>>);

impl Unwritten {
    pub fn add_failure(&mut self, id: JobId, files: JobFiles, newest: JobId) {
        for file in files.writes {
            self.0.entry(file).or_default().push(id..=newest);
        }
    }

    /// The jobs after this one read what it wrote.
    pub fn add_success(&mut self, id: JobId, files: &JobFiles) {
        for file in &files.writes {
            for span in self.0.get_mut(file).into_iter().flatten().filter(|span| span.contains(&id)) {
                *span = *span.start()..=id;
            }
        }
    }

    pub fn check(&self, id: JobId, files: &JobFiles) -> Result<()> {
        for file in files.reads(self.0.keys().map(PathBuf::as_path)) {
            if let Some(span) = self.0.get(file).into_iter().flatten().find(|span| span.contains(&id)) {
                let (file, writer) = (file.display(), span.start());
                let cause = format!("its input {file} was to be written by job {writer}, which did not end well");
                return Err(Error::invalid(cause).with_help("run it again after that job"));
            }
        }
        Ok(())
    }
}
