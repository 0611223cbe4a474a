//! A job's plan, as it is shown before the job starts.

use std::fmt;

use super::Report;
use super::compile::CompiledJob;
use super::in_memory::InMemory;
use super::plan::{Plan, Route};
use crate::comm::Comm;
use crate::geometry::Bytes;
use crate::store::Dtype;

/// What a dry run plans for.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    /// These ranks, with the memory, cores and disks that they have now. The dry run is then collective.
    Here(&'a Comm),
    /// This many ranks, with no limit but the job's own `memory`.
    Ranks(usize),
    /// The fewest nodes of one size that hold the job in memory.
    Nodes {
        /// Cores in a node.
        cores: usize,
        /// Bytes of memory in a node.
        memory: usize,
    },
}

/// A job's plan. It prints as `--dry-run` shows it.
#[derive(Clone, Debug)]
pub struct Outline {
    /// What `--json` prints.
    pub report: Report,
    /// Threads in each rank.
    pub threads: usize,
    /// The number of nodes, if the plan is for [`Machine::Nodes`].
    pub nodes: Option<usize>,
    /// The cap on each rank's memory, if there is one.
    pub cap_bytes: Option<usize>,
    /// The bytes that all ranks together send to each other.
    pub exchanged_bytes: usize,
    /// The bytes of the output's values.
    pub output_bytes: usize,
    /// A model's estimate of the time, for a batch script's limit.
    pub seconds: f64,
    /// The steps, one to a line.
    pub steps: Vec<String>,
}

impl Outline {
    pub(super) fn of(compiled: &CompiledJob, plan: &Plan, nodes: Option<usize>) -> Self {
        let (ranks, contents) = (plan.budget.ranks, compiled.contents());
        let output_bytes = contents.as_ref().map_or(0, |contents| contents.shape.product() * contents.dtype.bytes());
        let report = Report {
            shape: compiled.summary.as_ref().map_or(compiled.array.shape().to_vec(), |summary| summary.shape.clone()),
            dtype: contents.map_or(Dtype::Float64, |contents| contents.dtype).to_string(),
            ranks,
            grid: vec![ranks],
            mode: plan.mode(),
            exchanges: 0,
            planned_bytes_per_rank: plan.bytes,
            scratch_bytes: 0,
            peak_bytes_per_rank: None,
            estimated_error: None,
            resumed: None,
            seconds: None,
        };
        let (threads, cap_bytes, steps) = (plan.budget.threads, plan.budget.cap, Vec::new());
        let mut outline =
            Self { report, threads, nodes, cap_bytes, exchanged_bytes: 0, output_bytes, seconds: 0.0, steps };
        match &plan.route {
            Route::Convert => {
                outline.steps.push(format!("copy {}, a few megabytes at a time", compiled.array.describe()));
                outline.seconds = 2.0 * output_bytes as f64 / ranks as f64 / crate::machine::Rates::ASSUMED.file;
            }
            Route::InMemory(route) => outline.add_schedules(compiled, route),
            Route::Passes(passes) => {
                (outline.steps, outline.seconds) = (passes.describe(compiled), passes.seconds());
                outline.report.scratch_bytes = passes.scratch_bytes();
            }
        }
        let hooks = compiled.hooks.iter().map(|step| format!("on the way: {}", step.hook.describe()));
        outline.steps.extend(hooks);
        outline
    }

    fn add_schedules(&mut self, compiled: &CompiledJob, route: &InMemory) {
        for (sequence, schedule) in compiled.sequences().zip(&route.schedules) {
            self.steps.push(format!("read {}", sequence.describe()));
            let Some(schedule) = schedule else { continue };
            self.steps.extend(schedule.to_string().lines().map(str::to_owned));
            self.report.exchanges += schedule.exchanges();
            self.exchanged_bytes += schedule.bytes_sent();
        }
        (self.report.grid, self.seconds) = (route.main().grid(), route.seconds(compiled));
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))?;
        let report = &self.report;
        let crossed = |lengths: &[usize]| lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let counted = |count: usize, thing: &str| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
        let nodes = self.nodes.map(|nodes| format!(" on {}", counted(nodes, "node"))).unwrap_or_default();
        let cap = self.cap_bytes.map(|cap| format!(", of {} allowed", Bytes(cap))).unwrap_or_default();
        let size = if self.output_bytes > 0 { format!(", {}", Bytes(self.output_bytes)) } else { String::new() };
        writeln!(f, "\nmode       {}", report.mode)?;
        writeln!(
            f,
            "ranks      {}{nodes}, with {} each, grid {}",
            report.ranks,
            counted(self.threads, "thread"),
            crossed(&report.grid)
        )?;
        writeln!(f, "memory     {} per rank{cap}", Bytes(report.planned_bytes_per_rank))?;
        writeln!(f, "exchanged  {} in {}", Bytes(self.exchanged_bytes), counted(report.exchanges, "exchange"))?;
        writeln!(f, "scratch    {}", Bytes(report.scratch_bytes))?;
        writeln!(f, "output     {} {}{size}", crossed(&report.shape), report.dtype)?;
        let time = match self.seconds {
            ..1.0 => "under a second".to_owned(),
            ..120.0 => format!("about {:.0} s", self.seconds),
            ..7200.0 => format!("about {:.0} min", self.seconds / 60.0),
            _ => format!("about {:.1} h", self.seconds / 3600.0),
        };
        writeln!(f, "time       {time}, by a model that assumes {}", crate::machine::Machine::new(1, 1).assumptions())
    }
}
