//! `run`: job files, one or many.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::flags::JobFlags;
use super::summary::{arrangement, crossed};
use super::{Answer, Call};
use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result, Shown};
use crate::job::{self, Job, JobFile, Report, Spelling};
use crate::service;

/// An error names this many of the jobs that failed.
const FAILURES_SHOWN: usize = 20;

#[derive(Args)]
pub struct Run {
    /// Job files. Flags override their keys. Several run side by side, on groups of ranks
    #[arg(value_name = "JOB.toml", required = true, value_hint = clap::ValueHint::FilePath)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: JobFlags,
}

impl Run {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let dry_run = &self.flags.dry_run;
        if let [path] = &self.files[..] {
            return dry_run.run(&self.job(call.comm, path)?, call).map_err(|error| Spelling::JobFile.word(error));
        }
        let Some(machine) = dry_run.machine(&call) else {
            let reports =
                self.all(service::run_all(call.comm, &self.files, &|job| self.flags.applied_to(job), call.control)?)?;
            let line =
                |report: &Report| format!(" {} {}, {}", crossed(&report.shape), report.dtype, arrangement(report));
            return Ok(Answer { is_summary: true, ..self.answer(reports.iter().map(|report| (report, line(report)))) });
        };
        if dry_run.sbatch {
            return Err(Error::invalid("--sbatch takes one job file").with_help("for many, see launch/serve.sbatch"));
        }
        let outlines =
            self.all(self.files.iter().map(|path| job::dry_run(&self.job(call.comm, path)?, machine)).collect())?;
        Ok(self.answer(outlines.iter().map(|outline| (&outline.report, format!("\n{outline}")))))
    }

    /// Only rank 0 reads the file, so all ranks have the same job.
    fn job(&self, comm: &Comm, path: &std::path::Path) -> Result<Job> {
        Ok(self.flags.applied_to(comm.on_first(|| JobFile::read(path))?.job()?))
    }

    fn answer<'a>(&self, jobs: impl Iterator<Item = (&'a Report, String)>) -> Answer {
        let (mut reports, mut text) = (Vec::new(), String::new());
        for (path, (report, words)) in self.files.iter().zip(jobs) {
            let mut report = json!(report);
            report["file"] = json!(path);
            reports.push(report);
            text += &format!("{}:{words}\n", Shown(path.display()));
        }
        Answer::new(&json!({ "jobs": reports }), text)
    }

    /// The results of all jobs, or one error for all that failed.
    fn all<V>(&self, results: Vec<Result<V>>) -> Result<Vec<V>> {
        let failures: Vec<_> =
            self.files.iter().zip(&results).filter_map(|(path, result)| Some((path, result.as_ref().err()?))).collect();
        if failures.is_empty() {
            return results.into_iter().collect();
        }
        let mut details = Vec::new();
        for (path, error) in failures.iter().take(FAILURES_SHOWN) {
            let error = Spelling::JobFile.word(Error::clone(error));
            let (path, message) = (path.display().to_string(), error.message());
            details.push(if message.starts_with(&path) { message.to_owned() } else { format!("{path}: {message}") });
            details.extend(error.help().map(|help| format!("  help: {help}")));
        }
        if failures.len() > FAILURES_SHOWN {
            details.push(format!("and {} more", failures.len() - FAILURES_SHOWN));
        }
        let message = format!("{} of {} jobs failed", failures.len(), results.len());
        let is_usage = failures.iter().all(|(_, error)| error.kind() == ErrorKind::Invalid);
        Err(Error::new(if is_usage { ErrorKind::Invalid } else { ErrorKind::Failed }, message).with_details(details))
    }
}
