//! Timing the library's forward transform in memory.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::Context;
use crate::check::{self, Check};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::geometry::{Bytes, Domain, Precision};
use crate::library::{Ranks, Spec, Storage};
use crate::machine::Machine;
use crate::memory::peak_resident_bytes;
use crate::plan::{Direction, Schedule};
use crate::site::Site;
use crate::store::Dtype;

#[derive(Clone, Debug)]
pub struct Bench {
    pub shape: Vec<usize>,
    /// Real values time `rfft`.
    pub domain: Domain,
    pub precision: Precision,
    pub axes: Option<Vec<isize>>,
    pub transposed: bool,
    pub reps: usize,
    pub threads: Option<usize>,
    pub grid: Option<Vec<usize>>,
    pub site: Site,
}

impl Bench {
    fn spec(&self) -> Spec {
        let spec = Spec::new(&self.shape).transposed(self.transposed);
        let spec = self.axes.iter().fold(spec, |spec, axes| spec.axes(axes));
        self.grid.iter().fold(spec, |spec, grid| spec.grid(grid))
    }

    /// The plan that would be timed on this machine.
    pub fn schedule(&self, machine: Machine) -> Result<Schedule> {
        self.spec().schedule(self.domain, self.precision, machine)
    }
}

/// Each time and size is that of the slowest or fullest rank.
#[derive(Clone, Debug, Serialize)]
pub struct BenchReport {
    pub ranks: usize,
    pub threads: usize,
    pub grid: Vec<usize>,
    pub median_seconds: f64,
    pub min_seconds: f64,
    pub max_seconds: f64,
    pub plan_seconds: f64,
    pub peak_rss_bytes: usize,
    /// A rank's part of the signal or of the spectrum, whichever is larger, without gaps.
    pub share_bytes: usize,
    /// Of the last run, by the built-in check.
    pub estimated_error: f64,
    #[serde(skip)]
    steps: String,
}

/// Collective. Every run starts from fresh noise and behind a barrier, and the first only warms up.
pub fn bench(comm: &Comm, bench: &Bench) -> Result<BenchReport> {
    let Bench { domain, precision, reps, .. } = *bench;
    if reps == 0 {
        return Err(Error::invalid("a benchmark needs one repetition or more"));
    }
    let spec = bench.spec();
    let context = Context { ranks: Ranks::at_site(comm.clone(), bench.threads, bench.site)? };

    let (mut checked, plan_seconds) = timed(&context, || context.plan_untyped(&spec, domain, precision))?;
    let mut array = checked.allocate(false)?;
    let noise = format!("noise:{}:{}", checked.schedule().input().shape, Dtype::of(domain, precision));
    let mut seconds = Vec::new();
    let program = spec.program(domain, precision)?;
    let check = comm.together(Check::new(&program, context.threads()))?;
    let show = |place: usize, array: &mut Storage| match precision {
        Precision::Single => check.sweep(place, &mut array.block::<f32>(), context.pool()),
        Precision::Double => check.sweep(place, &mut array.block::<f64>(), context.pool()),
    };
    for rep in 0..=reps {
        checked.relabel(&mut array, false)?;
        context.read_storage(Path::new(&noise), &mut array)?;
        if rep == reps {
            show(0, &mut array);
        }
        seconds.push(timed(&context, || checked.run(Direction::Forward, &mut array, None))?.1);
    }
    show(program.ops.len(), &mut array);
    let estimated_error = check::judge(check.estimated_error(comm, context.threads()), precision)?;
    let seconds = &mut seconds[1..];
    seconds.sort_by(f64::total_cmp);
    let schedule = checked.schedule();
    Ok(BenchReport {
        ranks: comm.size(),
        threads: context.threads(),
        grid: schedule.grid(),
        median_seconds: seconds[reps / 2],
        min_seconds: seconds[0],
        max_seconds: seconds[reps - 1],
        plan_seconds,
        peak_rss_bytes: comm.largest(peak_resident_bytes()),
        share_bytes: schedule.input().local_reals().max(schedule.output().local_reals()) * precision.bytes(),
        estimated_error,
        steps: schedule.to_string(),
    })
}

fn timed<V>(context: &Context, work: impl FnOnce() -> Result<V>) -> Result<(V, f64)> {
    context.comm().barrier();
    let start = Instant::now();
    let value = work()?;
    Ok((value, context.max(start.elapsed().as_secs_f64())?))
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median_seconds, min_seconds, max_seconds, plan_seconds, .. } = self;
        writeln!(f, "{}", self.steps)?;
        writeln!(
            f,
            "forward  {median_seconds:.4} s ({min_seconds:.4} to {max_seconds:.4}), planned in {plan_seconds:.4} s"
        )?;
        writeln!(f, "memory   {} at peak, for a share of {}", Bytes(self.peak_rss_bytes), Bytes(self.share_bytes))?;
        write!(f, "error    {:.1e}, estimated", self.estimated_error)
    }
}
