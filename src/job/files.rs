//! The files that a job names.

use std::path::{Path, PathBuf};

use super::checkpoint::journal;
use super::{Job, Step};
use crate::error::{Error, Result};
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

    /// Refuses to write a table or a picture under a name that promises another format.
    pub(super) fn check_extensions(&self) -> Result<()> {
        let is_table = match self.steps.last() {
            Some(Step::Power(_)) => true,
            Some(Step::Preview(_)) => false,
            _ => return Ok(()),
        };
        for (number, path) in self.output_files().iter().enumerate() {
            let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let (what, wanted) = match (is_table && number == 0, extension.as_str()) {
                (true, "h5" | "hdf5" | "nc" | "npy" | "npz" | "png") => ("a table of text", "csv"),
                (true, _) | (false, "png") => continue,
                (false, _) => ("a PNG picture", "png"),
            };
            return Err(Error::invalid(format!("{} would hold {what}", path.display()))
                .with_help(format!("end its name in .{wanted}")));
        }
        Ok(())
    }
}

/// Removes what earlier runs of a job have left for resuming, unless a living job is writing the same output. Local.
pub fn discard(job: &Job) {
    for claim in job.output_files().iter().filter_map(|path| Claim::of_remains(path)) {
        journal::remove(claim.path(), job.scratch.as_deref());
        claim.remove_partial();
    }
}
