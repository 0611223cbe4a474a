//! The flags that all jobs share, and running or only planning a job as they say.

use std::path::PathBuf;

use clap::Args;

use super::values::{Lengths, count, word};
use super::{Answer, Call, sbatch, summary};
use crate::error::Result;
use crate::geometry::{Bytes, Precision};
use crate::job::{self, Emit, Job, Outline, Report, Resources, Step};

#[derive(Args)]
pub struct Files {
    #[arg(value_name = "IN", value_hint = clap::ValueHint::FilePath, help = INPUT_HELP)]
    pub input: String,
    /// file.h5, file.h5:/path or file.npy
    #[arg(value_name = "OUT", value_hint = clap::ValueHint::FilePath)]
    pub output: String,
}

/// As a doc comment, rustdoc would take the brackets for a link.
pub const INPUT_HELP: &str = "file.h5:/path, file.h5 if it holds one array, file.npy, or noise:SHAPE:DTYPE[:SEED]";

#[derive(Args)]
pub struct JobFlags {
    /// Precision to compute and write in [default: single for float16, float32 and complex64, else double]
    #[arg(long, value_parser = word::<Precision>(&["single", "double"]))]
    precision: Option<Precision>,
    /// Write this real quantity, not the complex result
    #[arg(long, value_parser = word::<Emit>(&["real", "imag", "abs", "intensity", "phase"]))]
    emit: Option<Emit>,
    /// The value for missing and non-finite cells, which are otherwise an error
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    fill: Option<f64>,
    /// Replace the output file, unless it is an input or holds other arrays
    #[arg(long)]
    overwrite: bool,
    /// Skip the built-in check of the result
    #[arg(long)]
    no_check: bool,
    /// Cap on each rank's peak resident memory, such as 4GiB [default: from SLURM, the cgroup or free memory]
    #[arg(long, value_name = "SIZE", help_heading = "Resources")]
    memory: Option<Bytes>,
    /// Where a job over its cap keeps data [default: beside the output]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, help_heading = "Resources")]
    scratch: Option<PathBuf>,
    #[command(flatten)]
    spread: Spread,
    #[command(flatten)]
    pub dry_run: DryRun,
}

/// How the work is spread over ranks and cores.
#[derive(Args)]
pub struct Spread {
    /// The process grid: one number for slabs, two (4x8) for pencils [default: chosen]
    #[arg(long, help_heading = "Resources")]
    pub grid: Option<Lengths>,
    /// Threads in each rank [default: the cores that are the rank's alone]
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Resources")]
    pub threads: Option<usize>,
}

impl JobFlags {
    pub fn run(self, files: Files, steps: Vec<Step>, call: Call<'_, '_>) -> Result<Answer> {
        self.dry_run.run(&self.applied_to(Job::new(files.input, files.output, steps)), call)
    }

    /// The job with the flags that were given in place of its own settings.
    pub fn applied_to(&self, job: Job) -> Job {
        Job {
            memory: self.memory.map(|memory| memory.0).or(job.memory),
            scratch: self.scratch.clone().or(job.scratch),
            grid: self.spread.grid.clone().map(|grid| grid.0).or(job.grid),
            threads: self.spread.threads.or(job.threads),
            overwrite: self.overwrite || job.overwrite,
            precision: self.precision.or(job.precision),
            fill: self.fill.or(job.fill),
            emit: self.emit.or(job.emit),
            check: !self.no_check && job.check,
            ..job
        }
    }
}

#[derive(Args)]
pub struct DryRun {
    /// Print the plan and write nothing; needs no launcher
    #[arg(long, help_heading = "Planning")]
    dry_run: bool,
    /// Plan for this many ranks, whatever this machine's memory and disk
    #[arg(long, value_name = "N", value_parser = count, requires = "dry_run", help_heading = "Planning")]
    #[arg(conflicts_with_all = ["node_cores", "node_memory"])]
    ranks: Option<usize>,
    /// Plan for the fewest nodes that have this many cores
    #[arg(long, value_name = "C", value_parser = count, requires_all = ["dry_run", "node_memory"])]
    #[arg(help_heading = "Planning")]
    node_cores: Option<usize>,
    /// The memory of each such node, such as 256GiB
    #[arg(long, value_name = "SIZE", requires = "node_cores", help_heading = "Planning")]
    node_memory: Option<Bytes>,
    /// Print a SLURM batch script for the plan
    #[arg(long, requires = "dry_run", help_heading = "Planning")]
    pub sbatch: bool,
}

impl DryRun {
    /// Runs the job, or only plans it.
    pub fn run(&self, job: &Job, call: Call<'_, '_>) -> Result<Answer> {
        match self.machine(&call) {
            Some(machine) => self.show(&job::dry_run(job, machine)?, job.memory, call.arguments),
            None => Ok(finished(&job.output, &job::run(call.comm, job, call.control)?)),
        }
    }

    /// What to plan for, if this is a dry run.
    pub fn machine<'a>(&self, call: &Call<'a, '_>) -> Option<Resources<'a>> {
        self.dry_run.then_some(match (self.ranks, self.node_cores.zip(self.node_memory)) {
            (Some(ranks), _) => Resources::Ranks(ranks),
            (None, Some((cores, Bytes(memory)))) => Resources::Nodes { cores, memory },
            (None, None) => Resources::Here(call.comm),
        })
    }

    /// The plan, or its batch script. `memory` is the cap that the user gave.
    pub fn show(&self, outline: &Outline, memory: Option<usize>, arguments: &[String]) -> Result<Answer> {
        let mut answer = Answer::new(&outline.report, outline);
        answer.report["exchanged_bytes"] = outline.exchanged_bytes.into();
        if self.sbatch {
            answer.text = sbatch::script(outline, memory, arguments)?;
            answer.report["script"] = answer.text.as_str().into();
        }
        Ok(answer)
    }
}

/// The answer of a job that has written `output`.
pub fn finished(output: &str, report: &Report) -> Answer {
    Answer::summary(report, summary::of_job(output, report))
}
