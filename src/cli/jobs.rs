//! The commands that run or plan jobs: one for each operation, and `run` for job files.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use serde_json::{Value, json};

use super::summary::{self, arrangement, crossed};
use super::{Answer, Call, sbatch};
use crate::error::{Error, ErrorKind, Result, Shown};
use crate::job::{self, Job, Outline, Report, Resources, Spelling, Step};
use crate::service::{self, JobName};
use crate::values::{count, size};

/// An error names this many of the jobs that failed.
const FAILURES_SHOWN: usize = 20;

/// A command for each operation: a job of that one step, whose arrays are named by their place.
pub fn commands() -> impl Iterator<Item = Command> {
    Step::operations().filter(|operation| !matches!(operation.get_name(), "multiply" | "select")).map(|operation| {
        let mut command = DryRun::augment_args(Job::with_options(operation, &[]));
        let operands: &[_] = match command.get_name() {
            "convolve" | "correlate" => &["input", "with", "output"],
            "nufft1" | "nufft2" => &["points", "input", "output"],
            _ => &["input", "output"],
        };
        for (id, place) in operands.iter().zip(1..) {
            command = command.mut_arg(id, |operand| operand.long(None).index(place));
        }
        with_own_help(command)
    })
}

/// Rewords the options of every job that mean something else, or nothing, to this command.
fn with_own_help(command: Command) -> Command {
    let (id, name, help) = match command.get_name() {
        "power" => ("output", "OUT.csv", "The table, with the columns k,power,modes"),
        "preview" => ("output", "OUT.png", "The picture"),
        "nufft1" => ("input", "VALUES", "A value for each point: of shape (M), or (T, M) for a stack"),
        "nufft2" => ("input", "MODES", "The modes, centred as by fftshift: d axes, and one more in front for a stack"),
        _ => return command,
    };
    let command = command.mut_arg(id, |operand| operand.value_name(name).help(help));
    if !command.get_name().starts_with("nufft") {
        let for_arrays = ["emit", "append", "compress", "chunks", "keep_attrs"];
        return for_arrays.iter().fold(command, |command, id| command.mut_arg(id, |flag| flag.hide(true)));
    }
    let grid = "GxP: G groups of ranks share the stack, and the P ranks of each share the modes [default: chosen]";
    command.mut_arg("scratch", |flag| flag.hide(true)).mut_arg("grid", |flag| flag.help(grid))
}

/// Runs one of the [`commands`]. `flags` are those that follow its name in the `line`.
pub fn run_step(line: &ArgMatches, flags: &ArgMatches, call: Call<'_, '_>) -> Result<Answer> {
    let job = Job::from_arg_matches(flags).expect("the flags are a job's");
    let dry_run = DryRun::from_arg_matches(flags).expect("every job can be planned");
    dry_run.run(&Job { steps: Step::matched(line).into_iter().collect(), ..job }, Spelling::Flags, call)
}

#[derive(Args)]
struct DryRun {
    /// Print the plan and write nothing; needs no launcher
    #[arg(long, help_heading = "Planning")]
    dry_run: bool,
    /// Plan for this many ranks, whatever this machine's memory and disk
    #[arg(long, value_name = "N", value_parser = count, requires = "dry_run", help_heading = "Planning")]
    #[arg(conflicts_with_all = ["node_cores", "node_memory"])]
    ranks: Option<usize>,
    /// Plan for this many of those ranks on each node [default: one for each of 32 cores]
    #[arg(long, value_name = "N", value_parser = count, requires = "ranks", help_heading = "Planning")]
    ranks_per_node: Option<usize>,
    /// Plan for the fewest nodes that have this many cores
    #[arg(long, value_name = "C", value_parser = count, requires_all = ["dry_run", "node_memory"])]
    #[arg(help_heading = "Planning")]
    node_cores: Option<usize>,
    /// The memory of each such node, such as 256GiB
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "node_cores", help_heading = "Planning")]
    node_memory: Option<usize>,
    /// Print a SLURM batch script for the plan
    #[arg(long, requires = "dry_run", help_heading = "Planning")]
    sbatch: bool,
    /// The script's time limit, as SLURM writes it: 90, 4:00:00 or 1-12 [default: from the forecast]
    #[arg(long, value_name = "LIMIT", value_parser = sbatch::minutes, requires = "sbatch", help_heading = "Planning")]
    time: Option<u64>,
}

impl DryRun {
    /// Runs the job, or only plans it.
    fn run(&self, job: &Job, spelling: Spelling, call: Call<'_, '_>) -> Result<Answer> {
        match self.resources(&call) {
            Some(resources) => self.show(&job::dry_run(job, resources)?, job, spelling, call),
            None => {
                let report = job::run(call.comm, job, call.control)?;
                Ok(Answer::summary(&report, summary::of_job(&job.output, &report)))
            }
        }
    }

    /// What to plan for, if this is a dry run.
    fn resources<'a>(&self, call: &Call<'a, '_>) -> Option<Resources<'a>> {
        self.dry_run.then_some(match (self.ranks, self.node_cores.zip(self.node_memory)) {
            (Some(ranks), _) => Resources::Ranks { ranks, per_node: self.ranks_per_node },
            (None, Some((cores, memory))) => Resources::Nodes { cores, memory },
            (None, None) => Resources::Here(call.comm),
        })
    }

    /// The plan, or its batch script.
    fn show(&self, outline: &Outline, job: &Job, spelling: Spelling, call: Call<'_, '_>) -> Result<Answer> {
        let mut answer = Answer::new(&planned(outline), shown(outline, job, spelling));
        if self.sbatch {
            let limits = sbatch::ScriptLimits { memory: job.memory, node_memory: self.node_memory, minutes: self.time };
            answer = answer.with_script(sbatch::script(outline, limits, call)?);
        }
        Ok(answer)
    }
}

/// A dry run's text.
fn shown(outline: &Outline, job: &Job, spelling: Spelling) -> String {
    match outline.existing_output.clone().map(|refusal| spelling.word(refusal)) {
        None => outline.to_string(),
        Some(refusal) if job.overwrite => format!("{outline}note       {}, and would be replaced\n", refusal.message()),
        Some(refusal) => format!("{outline}note       {}: {}\n", refusal.message(), refusal.help().unwrap_or_default()),
    }
}

/// A dry run's report.
fn planned(outline: &Outline) -> Value {
    let mut report = json!(outline.report);
    report["exchanged_bytes"] = json!(outline.exchanged_bytes);
    report["message_bytes"] = json!(outline.traffic.message_bytes);
    report["open_requests"] = json!(outline.traffic.open_requests);
    report["model_seconds"] = json!(outline.seconds);
    report["rates"] = json!(outline.rates);
    report["output_exists"] = json!(outline.existing_output.is_some());
    report
}

#[derive(Args)]
pub struct RunFlags {
    /// Job files. Flags override their keys. Several run side by side, on groups of ranks
    #[arg(value_name = "JOB.toml", required = true, value_hint = clap::ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Run the job for each file that matches, such as 'snap_*.h5'. In the job's paths, {path} is the match and
    /// {stem} its name without folder and extension. Jobs that an earlier run has done are skipped
    #[arg(long, value_name = "PATTERN", value_hint = clap::ValueHint::FilePath)]
    each: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRun,
}

impl RunFlags {
    pub fn run(self, flags: &ArgMatches, call: Call<'_, '_>) -> Result<Answer> {
        let (comm, dry_run, adjust) = (call.comm, &self.dry_run, |job: Job| job.overridden_by(flags));
        if self.each.is_some() && self.files.len() > 1 {
            return Err(Error::invalid(format!("--each takes one job file, and {} are given", self.files.len()))
                .with_help("put the pattern between quotes, so that the shell leaves it whole"));
        }
        // Only rank 0 reads files and folders, so all ranks have the same jobs.
        let names = comm.on_first(|| service::job_names(&self.files, self.each.as_deref(), &adjust))?;
        let read = |name: &JobName| comm.on_first(|| name.read())?.job().map(adjust);
        if let [name @ JobName { matched: None, .. }] = &names[..] {
            return dry_run.run(&read(name)?, Spelling::JobFile, call).map_err(|error| advised(error, flags));
        }
        let Some(resources) = dry_run.resources(&call) else {
            super::stopping::stop_on_sigterm();
            let reports = all(&names, service::run_all(call.comm, &names, &adjust, call.control)?)?;
            let line =
                |report: &Report| format!(" {} {}, {}", crossed(&report.shape), report.dtype, arrangement(report));
            let answer = listed(&names, reports.iter().map(|report| (json!(report), line(report))));
            return Ok(Answer { is_summary: true, ..answer });
        };
        if dry_run.sbatch {
            return Err(Error::invalid("--sbatch takes one job").with_help("for many, see launch/serve.sbatch"));
        }
        let plan = |name| {
            let job = read(name)?;
            let outline = job::dry_run(&job, resources)?;
            Ok((planned(&outline), format!("\n{}", shown(&outline, &job, Spelling::JobFile))))
        };
        Ok(listed(&names, all(&names, names.iter().map(plan).collect())?.into_iter()))
    }
}

/// The answer for many jobs, from each one's report and words.
fn listed(names: &[JobName], jobs: impl Iterator<Item = (Value, String)>) -> Answer {
    let (mut reports, mut text) = (Vec::new(), String::new());
    for (name, (mut report, words)) in names.iter().zip(jobs) {
        report["file"] = json!(name.file);
        name.matched.iter().for_each(|matched| report["match"] = json!(matched));
        reports.push(report);
        text += &format!("{}:{words}\n", Shown(name.path().display()));
    }
    Answer::new(&json!({ "jobs": reports }), text)
}

/// The results of all jobs, or one error for all that failed.
fn all<V>(names: &[JobName], results: Vec<Result<V>>) -> Result<Vec<V>> {
    let failures: Vec<_> =
        names.iter().zip(&results).filter_map(|(name, result)| Some((name.path(), result.as_ref().err()?))).collect();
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

/// The error with its advice as keys of the job file, unless a flag would override those.
fn advised(error: Error, flags: &ArgMatches) -> Error {
    let is_flagged = |option: &str| {
        flags.ids().any(|id| id == option) && flags.value_source(option) == Some(ValueSource::CommandLine)
    };
    if error.clone().retaining_remedies(|remedy| !is_flagged(&remedy.option)) == error {
        Spelling::JobFile.word(error)
    } else {
        error
    }
}
