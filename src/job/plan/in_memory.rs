//! The plan of a job whose array the ranks hold between them.

use super::regrouping::{FileAccess, Regrouping, SHORT_WRITE_BYTES, run_len};
use super::wiring::{self, needed};
use crate::error::Result;
use crate::geometry::{Dims, View};
use crate::job::compile::CompiledJob;
use crate::machine::Machine;
use crate::plan::{Layouts, PlanRequest, Reshape, Schedule, schedule};
use crate::store::{OUTPUT_STAGING_BYTES, tiles};

pub struct InMemory {
    /// One for each sequence. An operand that is only read has none.
    pub schedules: Vec<Option<Schedule>>,
    pub writing: Option<Regrouping>,
    pub write_run_bytes: Option<usize>,
}

impl InMemory {
    pub fn plan(compiled: &CompiledJob, machine: Machine, grid: Option<&[usize]>) -> Result<Self> {
        let request = PlanRequest { layout: Layouts::Either, for_files: true, ..PlanRequest::new(machine) };
        let operands = compiled.operands.iter().map(|operand| {
            (!operand.program.ops.is_empty()).then(|| schedule(&wiring::wired(compiled, operand), &request)).transpose()
        });
        let mut schedules = operands.collect::<Result<Vec<_>>>()?;
        let chunk_shape = Some(compiled.array.source.chunk_shape()).filter(|chunk| chunk.product() > 1);
        let request = PlanRequest { grid: grid.map(<[usize]>::to_vec), chunk_shape, ..request };
        schedules.push(Some(schedule(&wiring::wired(compiled, &compiled.array), &request)?));
        let mut plan = Self { schedules, writing: None, write_run_bytes: None };
        if let (Some(contents), None) = (compiled.contents(), compiled.packing()) {
            plan.plan_writing(contents.dtype.bytes());
        }
        Ok(plan)
    }

    fn plan_writing(&mut self, stored_bytes: usize) {
        let (schedule, view) = (self.main(), self.main().output().view(0));
        let (shape, tile, precision) = (schedule.output().shape, view.region.shape, schedule.precision());
        let (order, chunk_shape): (Dims, _) = ((0..shape.len()).collect(), Dims::filled(shape.len(), 1));
        let run_bytes = |piece: &Dims| run_len(&shape, &order, piece) * stored_bytes;
        // Values that lie in another order in memory are turned in tiles, which may cut their runs.
        let turned = tiles(&view.region, &chunk_shape, &order, view.dense_axis(), OUTPUT_STAGING_BYTES / stored_bytes);
        let own = run_bytes(&if view.dense_axis() + 1 == shape.len() { tile } else { turned.tile(0).shape });
        let (machine, value_bytes) = (schedule.machine(), view.domain.width() * precision.bytes());
        let access =
            FileAccess { shape, tile, width: Some(machine.ranks), value_bytes, chunk_shape, run_bytes: &run_bytes };
        let spare = Regrouping::share_of(schedule.array_bytes(), machine, precision);
        if own < SHORT_WRITE_BYTES {
            self.writing = Regrouping::new(&access, own, spare, machine, precision);
        }
        self.write_run_bytes = Some(self.writing.map_or(own, |regrouping| regrouping.run_bytes));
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
            } else if let Some(regrouping) = &self.writing {
                running += regrouping.bytes;
            }
            most = most.max(kept + running);
        }
        most
    }

    /// The cost model's time.
    pub fn seconds(&self, compiled: &CompiledJob) -> f64 {
        let operands = self.schedules[..compiled.operands.len()].iter().flatten();
        let operands: f64 = operands.map(|schedule| schedule.seconds_with_files(false)).sum();
        let Some(Regrouping { run_bytes, .. }) = self.writing else {
            return operands + self.main().seconds_with_files(compiled.writes_array());
        };
        let (machine, bytes) =
            (self.main().machine(), self.main().output().local_reals() * compiled.precision().bytes());
        let writing = Regrouping::seconds(bytes, machine) + machine.write_seconds(bytes.div_ceil(run_bytes), run_bytes);
        operands + self.main().seconds_with_files(false) + writing
    }
}
