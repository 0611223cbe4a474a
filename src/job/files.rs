//! The files that a job names.

use std::path::{Path, PathBuf};

use super::{Job, Step};
use crate::store::{ArrayName, Claim};

fn file_of(name: &str) -> Option<PathBuf> {
    ArrayName::parse(name).ok()?.path().map(Path::to_owned)
}

impl Job {
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        let others = self.steps.iter().filter_map(|step| match step {
            Step::Convolve(options) => Some(&options.with),
            Step::Multiply(options) => Some(&options.with),
            Step::Nufft1(options) | Step::Nufft2(options) => Some(&options.points),
            _ => None,
        });
        [&self.input].into_iter().chain(others).filter_map(|name| file_of(name)).collect()
    }

    /// The output first.
    pub(crate) fn output_files(&self) -> Vec<PathBuf> {
        let plots = self.steps.iter().filter_map(|step| match step {
            Step::Power(options) => options.plot.clone(),
            _ => None,
        });
        file_of(&self.output).into_iter().chain(plots).collect()
    }
}

/// Removes what earlier runs of a job have left for resuming, unless a living job is writing the same output. Local.
pub fn discard(job: &Job) {
    for claim in job.output_files().iter().filter_map(|path| Claim::of_remains(path)) {
        claim.remove_partial();
    }
}
