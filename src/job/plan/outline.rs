//! A job's plan, as it is shown before the job starts.

use crate::job::compile::CompiledJob;
use crate::job::plan::in_memory::InMemory;
use crate::job::plan::{JobPlan, Route};
use crate::job::{Outline, Report};
use crate::plan::Traffic;
use crate::store::Dtype;

impl Outline {
    pub(in crate::job) fn of(compiled: &CompiledJob, plan: &JobPlan) -> Self {
        let ranks = plan.budget.ranks;
        let contents = if compiled.summary.is_some() { None } else { compiled.contents() };
        let output_bytes = contents.as_ref().map_or(0, |contents| contents.shape.product() * contents.dtype.bytes());
        let report = Report {
            shape: compiled.summary.as_ref().map_or(compiled.result().0.to_vec(), |summary| (summary.shape)(None)),
            dtype: contents.map_or(Dtype::Float64, |contents| contents.dtype).to_string(),
            ranks,
            grid: vec![ranks],
            mode: plan.mode(),
            checkpoints: plan.passes() > 0,
            exchanges: 0,
            planned_bytes_per_rank: plan.bytes,
            scratch_bytes: 0,
            write_run_bytes: None,
            peak_bytes_per_rank: None,
            estimated_error: None,
            resumed: None,
            seconds: None,
        };
        let (threads, cap_bytes, steps) = (plan.budget.threads, plan.budget.cap, Vec::new());
        let machine = plan.budget.machine();
        let assumptions = plan.budget.site.describe(&machine);
        let mut outline = Self {
            report,
            threads,
            nodes: None,
            traffic: Traffic::default(),
            rates: plan.budget.site.origin(),
            cap_bytes,
            exchanged_bytes: 0,
            input_values: compiled.sequences().map(|sequence| sequence.source.shape().product()).fold(0, usize::max),
            output_bytes,
            seconds: 0.0,
            assumptions,
            steps,
            existing_output: None,
        };
        match &plan.route {
            Route::Convert(conversion) => {
                outline.report.write_run_bytes =
                    compiled.contents().map(|contents| conversion.run_len() * contents.dtype.bytes());
                outline.steps.push(format!("copy {}, a few megabytes at a time", compiled.array.describe()));
                outline.seconds = machine.read_seconds(2, output_bytes / ranks);
            }
            Route::InMemory(route) => outline.add_schedules(compiled, route),
            Route::NonUniform(batches) => batches.describe(compiled, &plan.budget, &mut outline),
            Route::Passes(passes) => {
                (outline.steps, outline.seconds) = (passes.describe(compiled), passes.seconds());
                outline.report.scratch_bytes = passes.scratch_bytes();
                outline.report.write_run_bytes = passes.write_run_bytes();
                let regroupings =
                    passes.passes.iter().flat_map(|pass| [pass.cost.reading, pass.cost.writing]).flatten();
                let traffic: Vec<_> = regroupings.map(|regrouping| regrouping.traffic(&machine)).collect();
                outline.traffic.message_bytes = traffic.iter().filter_map(|traffic| traffic.message_bytes).min();
                outline.traffic.open_requests = traffic.iter().map(|traffic| traffic.open_requests).max().unwrap_or(0);
                outline.report.exchanges = passes.exchanged_bytes().count();
                outline.exchanged_bytes = passes.exchanged_bytes().sum();
            }
        }
        let hooks = compiled.hooks.iter().map(|step| format!("on the way: {}", step.hook.describe()));
        outline.steps.extend(hooks);
        if let Some(packing) = plan.packing {
            outline.steps.push(packing.describe());
            outline.seconds += packing.seconds(&plan.budget);
            if !packing.is_staged {
                outline.report.write_run_bytes = Some(packing.packing.chunk_bytes());
            }
        }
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
        self.traffic = route.main().traffic();
        self.steps.extend(route.writing.map(|regrouping| regrouping.describe("write")));
        self.report.write_run_bytes = route.write_run_bytes;
        (self.report.grid, self.seconds) = (route.main().grid(), route.seconds(compiled));
    }
}
