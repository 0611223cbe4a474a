//! The jobs that `run` is given: one for each job file, or one for each file that a pattern matches.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::group::Adjust;
use crate::error::{Error, Result};
use crate::job::JobFile;
use crate::store::{pattern::matches, true_name};

#[derive(Clone, Serialize, Deserialize)]
pub struct JobName {
    pub file: PathBuf,
    pub matched: Option<PathBuf>,
}

impl JobName {
    /// What the user knows the job by.
    pub fn path(&self) -> &Path {
        self.matched.as_ref().unwrap_or(&self.file)
    }

    pub fn read(&self) -> Result<JobFile> {
        Ok(JobFile { matched: self.matched.clone(), ..JobFile::read(&self.file)? })
    }
}

/// Local. `pattern` overrides the files' own. A file that cannot be read stays in the list, to fail there.
pub fn job_names(files: &[PathBuf], pattern: Option<&Path>, adjust: Adjust<'_>) -> Result<Vec<JobName>> {
    let mut names = Vec::new();
    for path in files {
        let file = JobFile::read(path);
        let own_pattern = file.as_ref().map_or(Ok(None), JobFile::pattern)?;
        match pattern.or(own_pattern.as_deref()) {
            Some(pattern) => names.extend(for_each_match(&file?, pattern, adjust)?),
            None => names.push(JobName { file: path.clone(), matched: None }),
        }
    }
    Ok(names)
}

fn for_each_match(file: &JobFile, pattern: &Path, adjust: Adjust<'_>) -> Result<Vec<JobName>> {
    let mut jobs = Vec::new();
    for matched in matches(pattern)? {
        let job = adjust(JobFile { matched: Some(matched.clone()), ..file.clone() }.job()?);
        jobs.push((matched, job));
    }
    // What an earlier run has written may match too.
    let mut written = HashSet::new();
    for (matched, job) in &jobs {
        let own = true_name(matched);
        written.extend(job.output_files().iter().map(|path| true_name(path)).filter(|output| *output != own));
    }
    jobs.retain(|(matched, _)| !written.contains(&true_name(matched)));
    if jobs.is_empty() {
        return Err(Error::invalid(format!("no file matches {}", pattern.display())).with_help("check the pattern"));
    }
    let mut writers = HashMap::new();
    for (matched, job) in &jobs {
        if let Some(other) = job.anchors().into_iter().find_map(|anchor| writers.insert(anchor, matched)) {
            let (one, other) = (other.display(), matched.display());
            return Err(Error::invalid(format!("the jobs for {one} and {other} would write the same output"))
                .about(file.path.display())
                .with_help("put {stem} or {path} in each output's name, so that each match has its own"));
        }
    }
    Ok(jobs.into_iter().map(|(matched, _)| JobName { file: file.path.clone(), matched: Some(matched) }).collect())
}
