//! The plan of a job whose array the ranks hold between them.

use super::wiring::{self, needed};
use crate::error::Result;
use crate::geometry::View;
use crate::job::compile::CompiledJob;
use crate::machine::Machine;
use crate::plan::{Layouts, PlanRequest, Reshape, Schedule, schedule};

pub struct InMemory {
    /// One for each sequence. An operand that is only read has none.
    pub schedules: Vec<Option<Schedule>>,
}

impl InMemory {
    pub fn plan(compiled: &CompiledJob, machine: Machine, grid: Option<&[usize]>) -> Result<Self> {
        let request = PlanRequest { layout: Layouts::Either, for_files: true, ..PlanRequest::new(machine) };
        let operands = compiled.operands.iter().map(|operand| {
            (!operand.program.ops.is_empty()).then(|| schedule(&wiring::wired(compiled, operand), &request)).transpose()
        });
        let mut schedules = operands.collect::<Result<Vec<_>>>()?;
        let request = PlanRequest { grid: grid.map(<[usize]>::to_vec), ..request };
        schedules.push(Some(schedule(&wiring::wired(compiled, &compiled.array), &request)?));
        Ok(Self { schedules })
    }

    /// The schedule of the job's own array.
    pub fn main(&self) -> &Schedule {
        self.schedules.last().and_then(Option::as_ref).expect("the array has a schedule")
    }

    /// What a rank keeps of an operand while the array is transformed.
    pub fn kept(&self, compiled: &CompiledJob, operand: usize, rank: usize) -> View {
        let (hook, shape, array_shape) = compiled.use_of(operand);
        View::packed(
            &needed(&shape, &array_shape, &self.main().hook_region(hook, rank)),
            compiled.operands[operand].domain(),
        )
    }

    /// The most memory that arrays and executors take on a rank. Rank 0 holds the most.
    pub fn bytes(&self, compiled: &CompiledJob) -> usize {
        let (real, mut kept, mut most) = (compiled.precision().bytes(), 0, 0);
        for (sequence, schedule) in self.schedules.iter().enumerate() {
            let mut running = schedule.as_ref().map_or(0, Schedule::bytes);
            if sequence < compiled.operands.len() {
                kept += self.kept(compiled, sequence, 0).span() * real;
                running += Reshape::most_bytes(self.main().machine(), compiled.precision());
            }
            most = most.max(kept + running);
        }
        most
    }

    /// The cost model's time.
    pub fn seconds(&self, compiled: &CompiledJob) -> f64 {
        let operands = self.schedules[..compiled.operands.len()].iter().flatten();
        operands.map(|schedule| schedule.seconds_with_files(false)).sum::<f64>()
            + self.main().seconds_with_files(compiled.summary.is_none())
    }
}
