//! The mark of a finished job, `.NAME.vastfft-done` beside its output. It holds while neither the job nor any of its
//! files changes. Without it a job is refused for its output, or done again, which loses nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stored::StoredReport;
use crate::job::{Job, Report};
use crate::store::{ArrayName, FileStamp, Receipt, for_each_file, hidden_beside, true_name, write_new};

const VERSION: u32 = 1;

/// The names in this type and the next are the format's.
#[derive(Serialize, Deserialize)]
struct Mark {
    version: u32,
    job: MarkedJob,
    /// The files that the job names: its inputs, then its outputs.
    files: Vec<Option<FileStamp>>,
    /// Every file behind its inputs. The first release leaves these out.
    behind: Option<Vec<Option<FileStamp>>>,
    report: StoredReport,
}

/// What bears on the result, as a job file spells it. A requeued run may have other resources.
#[derive(PartialEq, Serialize, Deserialize)]
struct MarkedJob {
    input: String,
    output: String,
    steps: Vec<serde_json::Map<String, Value>>,
    precision: Value,
    fill: Value,
    emit: Value,
    check: bool,
    /// The first release has no such options.
    #[serde(default)]
    storage: Value,
    #[serde(default)]
    spacing: Value,
}

impl MarkedJob {
    fn of(job: &Job) -> Option<Self> {
        let steps = serde_json::to_value(&job.steps).and_then(serde_json::from_value).ok()?;
        let (precision, fill, emit) = (json!(job.precision), json!(job.fill), json!(job.emit));
        let (input, output) = (job.input.clone(), job.output.clone());
        let (check, storage, spacing) = (job.check, job.storage_options(), json!(job.spacing));
        Some(Self { input, output, steps, precision, fill, emit, check, storage, spacing }.without_absent_options())
    }

    /// So a version that adds an option still knows the job.
    fn without_absent_options(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.retain(|_, option| !option.is_null()));
        self
    }
}

fn anchor(job: &Job) -> Option<PathBuf> {
    if job.append { job.anchors() } else { job.output_files() }.into_iter().next()
}

/// Where a job notes its output just before that gets its name, for a run that dies before it has left the mark.
pub fn receipt(job: &Job) -> Option<Receipt> {
    Some(Receipt { path: hidden_beside(&anchor(job)?, "receipt"), warrant: job.file.clone()?, veto: PathBuf::new() })
}

fn path(job: &Job) -> Option<PathBuf> {
    Some(hidden_beside(&anchor(job)?, "done"))
}

fn stamps(paths: &[PathBuf]) -> Vec<Option<FileStamp>> {
    paths.iter().map(|path| FileStamp::of(path)).collect()
}

fn named_stamps(job: &Job) -> Vec<Option<FileStamp>> {
    let inputs: Vec<_> = job.input_arrays().iter().filter_map(ArrayName::path).map(Path::to_owned).collect();
    let extras = stamps(job.output_files().get(1..).unwrap_or_default());
    [stamps(&inputs), vec![job.output_stamp()], extras].concat()
}

/// The job's input files, with those in a folder of chunks in its place.
fn files_behind(job: &Job) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in job.input_files() {
        let first = files.len();
        if for_each_file(&path, &mut |file, _| files.push(file.to_owned())).is_err() {
            files.push(path);
        }
        files[first..].sort();
    }
    files
}

/// Whether a file has changed since `other` was written. No program can set back the time of a change.
fn has_changed_since(file: &Path, other: &Path) -> bool {
    let (Ok(file), Ok(other)) = (file.metadata(), other.metadata()) else { return false };
    (file.ctime(), file.ctime_nsec()) > (other.mtime(), other.mtime_nsec())
}

/// Marks a job, unless an input has changed since it ran. `is_ours` tells the files that jobs of its list write.
pub fn leave(job: &Job, report: Report, is_ours: impl Fn(&Path) -> bool) -> Option<()> {
    let (inputs, output) = (files_behind(job), job.output_files().into_iter().next()?);
    if inputs.iter().any(|input| has_changed_since(input, &output) && !is_ours(&true_name(input))) {
        return None;
    }
    let (files, behind) = (named_stamps(job), Some(stamps(&inputs)));
    let mark = Mark { version: VERSION, job: MarkedJob::of(job)?, files, behind, report: report.into() };
    remove(job);
    write_new(&path(job)?, &serde_json::to_vec(&mark).ok()?, 0o600).ok()
}

/// The job's report, if it has a mark that holds.
pub fn find(job: &Job) -> Option<Report> {
    let path = path(job)?;
    let mark: Mark = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
    let inputs = files_behind(job);
    let is_same_job = mark.version == VERSION && mark.job.without_absent_options() == MarkedJob::of(job)?;
    let has_same_files = mark.files == named_stamps(job)
        && mark.behind.is_none_or(|behind| behind == stamps(&inputs))
        && !inputs.iter().any(|input| has_changed_since(input, &path));
    (is_same_job && has_same_files).then(|| mark.report.into())
}

pub fn remove(job: &Job) {
    _ = path(job).map(fs::remove_file);
}
