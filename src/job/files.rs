//! The files that a job names.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::checkpoint::journal;
use super::{Job, Step};
use crate::error::{Error, Result};
use crate::ops::MultiplyOptions;
use crate::site::Site;
use crate::store::{
    ArrayName, Claim, FileStamp, WriteOptions, anchor, files_sought, is_same_file, output_stamp, true_name,
};

impl Job {
    /// The arrays that the job reads, the input first.
    pub(crate) fn input_arrays(&self) -> Vec<ArrayName> {
        let others = self.steps.iter().filter_map(|step| match step {
            Step::Convolve(options) | Step::Correlate(options) => Some(&options.with),
            Step::Power(options) => options.cross.as_ref(),
            Step::Multiply(options) => options.with.as_ref(),
            Step::Nufft1(options) | Step::Nufft2(options) => Some(&options.points),
            _ => None,
        });
        [&self.input].into_iter().chain(others).filter_map(|name| ArrayName::parse(name).ok()).collect()
    }

    /// The files of those arrays, and all that their links and virtual datasets point to, which may not exist yet;
    /// and the formulas' tables.
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        let tables = self.steps.iter().flat_map(|step| match step {
            Step::Multiply(MultiplyOptions { formula: Some(formula), .. }) => formula.files(),
            _ => Vec::new(),
        });
        self.input_arrays().iter().flat_map(files_sought).chain(tables).chain(self.machine.clone()).collect()
    }

    /// What no output may replace: the files of the opened arrays, the job's own and its machine file.
    pub(super) fn protected_files(&self, opened: Vec<PathBuf>) -> Vec<PathBuf> {
        opened.into_iter().chain(self.file.clone()).chain(Site::path(self.machine.as_deref())).collect()
    }

    /// The output first.
    pub(crate) fn output_files(&self) -> Vec<PathBuf> {
        let plots = self.steps.iter().filter_map(|step| match step {
            Step::Power(options) => options.plot.clone(),
            _ => None,
        });
        let array = ArrayName::parse(&self.output).ok();
        array.as_ref().and_then(ArrayName::path).map(Path::to_owned).into_iter().chain(plots).collect()
    }

    /// For each output, the one path that its hidden files are named after. No two jobs that run at once share one.
    pub(crate) fn anchors(&self) -> Vec<PathBuf> {
        let first = ArrayName::parse(&self.output).ok().and_then(|name| anchor(&name, self.append));
        first.into_iter().chain(self.output_files().iter().skip(1).map(|path| true_name(path))).collect()
    }

    /// Of the first output, if that exists.
    pub(crate) fn output_stamp(&self) -> Option<FileStamp> {
        output_stamp(&ArrayName::parse(&self.output).ok()?, self.append)
    }

    pub(super) fn appends_to_one_of(&self, files: &[PathBuf]) -> bool {
        self.append && self.output_files().iter().any(|output| files.iter().any(|file| is_same_file(file, output)))
    }

    pub(super) fn write_options(&self) -> WriteOptions {
        let (compression, chunks) = (self.compress, self.chunks.clone());
        WriteOptions { overwrite: self.overwrite, append: self.append, compression, chunks, ..WriteOptions::new() }
    }

    /// How the array is to be stored, as journals and marks have it: null unless any of that is given.
    pub(crate) fn storage_options(&self) -> Value {
        if !self.append && self.compress.is_none() && self.chunks.is_none() && !self.keep_attrs {
            return Value::Null;
        }
        let compress = self.compress.map(|compression| compression.to_string());
        json!({ "append": self.append, "compress": compress, "chunks": self.chunks, "keep_attrs": self.keep_attrs })
    }

    /// Refuses to write a table or a picture under a name that promises another format, or both under one name.
    pub(super) fn check_extensions(&self) -> Result<()> {
        let is_table = match self.steps.last() {
            Some(Step::Power(_)) => true,
            Some(Step::Preview(_)) => false,
            _ => return Ok(()),
        };
        let outputs = self.output_files();
        if let [table, picture] = &outputs[..]
            && true_name(table) == true_name(picture)
        {
            let message = format!("{} is named for two outputs", self.output);
            return Err(Error::invalid(message).with_help("give each its own name"));
        }
        for (number, path) in outputs.iter().enumerate() {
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

/// The number of ranks on which the job can go on from its checkpoint, if it has one. Local.
pub fn checkpoint_ranks(job: &Job) -> Option<usize> {
    journal::ranks(job.anchors().first()?)
}

/// Removes what earlier runs of a job have left for resuming, unless a living job is writing the same output. Local.
pub fn discard(job: &Job) {
    for claim in job.anchors().iter().filter_map(|path| Claim::of_remains(path)) {
        journal::remove(&claim, job.scratch.as_deref());
    }
}
