//! A problem as a few steps on the caller's arrays. None needs more of an array than the larger of input and output
//! fills, and none writes to an input that is not the output.

use vastfft_core::error::Result;
use vastfft_core::program::Core;

use crate::axis::values_in;
use crate::problem::{Movement, Problem};
use crate::step::{EngineStep, Starts};
use crate::sweep::{Bands, Sweep};
use crate::team::Team;
use crate::transpose::DenseTranspose;

/// The most lines that a kernel takes at once.
const LANES: usize = 16;

enum PlanStep {
    Local(Sweep),
    Distributed(Box<EngineStep>),
    Transpose(Box<DenseTranspose>),
}

/// The first step goes from the input to the output, and a second stays there.
pub struct FftwPlan(Vec<PlanStep>);

impl FftwPlan {
    /// Local.
    pub fn new(team: &Team, problem: &Problem) -> Result<Self> {
        let Problem { ref axes, values, slabs, movement } = *problem;
        Ok(Self(match movement {
            Movement::None => natural_steps(team, problem)?,
            Movement::Transpose => vec![PlanStep::Transpose(Box::new(DenseTranspose::new(team, problem)?))],
            Movement::Resplit(is_by_columns) => {
                let step = EngineStep::resplit(team, values_in(&axes[2..]), values.precision, slabs, is_by_columns)?;
                vec![PlanStep::Distributed(Box::new(step))]
            }
        }))
    }

    /// Takes the memory that a run between such arrays needs, unless it has. Local, and it does not touch them.
    pub fn prepare(&mut self, starts: Starts) -> Result<()> {
        self.steps(starts).try_for_each(|(step, starts)| match step {
            PlanStep::Local(sweep) => sweep.prepare(starts),
            PlanStep::Distributed(step) => step.prepare(starts),
            PlanStep::Transpose(transpose) => transpose.prepare(starts),
        })
    }

    /// Collective. It can fail only for want of memory, if it runs in place and was not planned so, or the reverse.
    ///
    /// # Safety
    /// The arrays are as long as `local_size` has said, and nothing else uses them.
    pub unsafe fn run(&mut self, starts: Starts) -> Result<()> {
        self.prepare(starts)?;
        // SAFETY: the caller's promise, and the steps have just been prepared.
        self.steps(starts).for_each(|(step, starts)| unsafe {
            match step {
                PlanStep::Local(sweep) => sweep.run(starts),
                PlanStep::Distributed(step) => step.run(starts),
                PlanStep::Transpose(transpose) => transpose.run(starts),
            }
        });
        Ok(())
    }

    fn steps(&mut self, [input, output]: Starts) -> impl Iterator<Item = (&mut PlanStep, Starts)> {
        self.0.iter_mut().zip([[input, output], [output, output]])
    }
}

fn natural_steps(team: &Team, problem: &Problem) -> Result<Vec<PlanStep>> {
    let Problem { ref axes, values, slabs, .. } = *problem;
    let (row, has) = (&axes[1..], |core: Core| axes.iter().any(|axis| axis.is(core)));
    let across =
        PlanStep::Distributed(Box::new(EngineStep::along_split(team, axes[0], values_in(row), values, slabs)?));
    if row.len() == 1 {
        return Ok(vec![across]);
    }
    // Lines that return to the addresses that they left find them in cache. So the rows come first, where they can.
    let rows_come_first = has(Core::RealToHalf) || (!has(Core::HalfToReal) && slabs[0] == slabs[1]);
    let (row_bytes, held) = (values_in(row) * values.bytes(), slabs[usize::from(!rows_come_first)]);
    let for_lanes = if row.len() == 2 { LANES } else { 1 };
    let height = (team.machine.core_cache / 2).div_ceil(row_bytes).next_multiple_of(for_lanes) * team.pool.threads();
    let bands = Bands { rows: held.range(team.comm.rank()).len(), height };
    let within = PlanStep::Local(Sweep::new(team, row, values, bands, [row_bytes; 2])?);
    Ok(if rows_come_first { vec![within, across] } else { vec![across, within] })
}
