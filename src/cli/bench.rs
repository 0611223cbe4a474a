//! `bench`: the time of a transform in memory, measured or forecast.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::Answer;
use super::summary::Time;
use crate::api;
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::exchange::trace;
use crate::geometry::Bytes;
use crate::machine::Nodes;
use crate::plan::Schedule;
use crate::site::Site;
use crate::store::Dtype;
use crate::values::{Axes, Lengths, axes, count, lengths};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LayoutFlag {
    Natural,
    Transposed,
}

#[derive(Args)]
pub struct BenchFlags {
    /// The array's shape, such as 256x256x256
    #[arg(value_parser = lengths)]
    shape: Lengths,
    /// The type of its values. A real one times rfft
    #[arg(long, value_parser = dtype())]
    dtype: Dtype,
    /// Whether the spectrum is split among the ranks as the input is, or as is fastest
    #[arg(long, default_value = "natural")]
    layout: LayoutFlag,
    /// Axes to transform, such as 0,-1; the others are a batch [default: all]
    #[arg(long, value_parser = axes, allow_hyphen_values = true)]
    axes: Option<Axes>,
    /// Timed runs
    #[arg(long, value_name = "N", value_parser = count, default_value = "5")]
    reps: usize,
    /// The process grid, as for a job
    #[arg(long, value_parser = lengths, help_heading = "Resources")]
    grid: Option<Lengths>,
    /// Threads in each rank, as for a job
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Resources")]
    threads: Option<usize>,
    /// The site's rates, as for a job
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath, help_heading = "Resources")]
    machine: Option<PathBuf>,
    /// Run nothing, and print the plan with a model's time
    #[arg(long, help_heading = "Planning")]
    dry_run: bool,
    /// Plan for this many ranks
    #[arg(long, value_name = "N", value_parser = count, requires = "dry_run", help_heading = "Planning")]
    ranks: Option<usize>,
    /// Plan for this many of those ranks on each node
    #[arg(long, value_name = "N", value_parser = count, requires = "ranks", help_heading = "Planning")]
    ranks_per_node: Option<usize>,
    /// Write the plan to this new folder as a trace for each rank, which SimGrid replays
    #[arg(long, value_name = "FOLDER", requires = "dry_run", help_heading = "Planning")]
    trace: Option<PathBuf>,
}

fn dtype() -> impl TypedValueParser<Value = Dtype> {
    PossibleValuesParser::new(["float32", "float64", "complex64", "complex128"]).try_map(|name| name.parse::<Dtype>())
}

impl BenchFlags {
    pub fn run(self, comm: &Comm) -> Result<Answer> {
        let bench = api::Bench {
            shape: self.shape,
            domain: self.dtype.domain(),
            precision: self.dtype.precision(),
            axes: self.axes,
            transposed: self.layout == LayoutFlag::Transposed,
            reps: self.reps,
            threads: self.threads,
            grid: self.grid,
            site: Site::agreed(comm, self.machine.as_deref())?,
        };
        if !self.dry_run {
            return api::bench(comm, &bench).map(|report| Answer::new(&report, &report));
        }
        let (ranks, nodes) = match self.ranks {
            Some(ranks) => (ranks, self.ranks_per_node.map(|per_node| Nodes::filled(ranks, per_node))),
            None => (comm.size(), Some(comm.by_node().1)),
        };
        let machine = bench.site.machine(ranks, self.threads.unwrap_or(1), nodes);
        let schedule = bench.schedule(machine)?;
        if let Some(folder) = &self.trace {
            let unwritten = |cause| Error::invalid(format!("cannot write the traces to {}: {cause}", folder.display()));
            comm.on_first(|| write_traces(&schedule, folder).map_err(unwritten))?;
        }
        let (sent, seconds, traffic) = (schedule.bytes_sent(), schedule.seconds(), schedule.traffic());
        let report = json!({
            "grid": schedule.grid(),
            "exchanges": schedule.exchanges(),
            "exchanged_bytes": sent,
            "message_bytes": traffic.message_bytes,
            "open_requests": traffic.open_requests,
            "model_seconds": seconds,
            "rates": bench.site.origin(),
            "stages": stages(&schedule),
        });
        let (sent, seconds, rates) = (Bytes(sent), Time(seconds), bench.site.describe(&machine));
        Ok(Answer::new(&report, format!("{schedule}\n{sent} sent; {seconds}, by a model with {rates}")))
    }
}

fn write_traces(schedule: &Schedule, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    (0..schedule.machine().ranks)
        .try_for_each(|rank| fs::write(folder.join(format!("{rank}.txt")), trace(schedule, rank)))
}

/// From these a simulation can lay out the same work with other exchanges.
fn stages(schedule: &Schedule) -> Vec<serde_json::Value> {
    let stages = schedule.stages().iter().zip(schedule.costs()).map(|(stage, cost)| {
        let bytes: Vec<_> =
            stage.exchanged_reals().iter().map(|reals| reals * schedule.precision().bytes() as f64).collect();
        let (group, seconds) = (stage.subgroup(0), cost.transforming + cost.copying);
        json!({ "ways": group.size, "step": group.step, "exchanged_bytes": bytes, "compute_seconds": seconds })
    });
    stages.collect()
}
