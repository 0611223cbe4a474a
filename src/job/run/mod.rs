//! Running a planned job: the values go from the inputs, past the hooks and the check, to the output.

mod callbacks;
mod convert;
mod feed;
mod finish;
mod in_memory;
mod nufft;
pub mod packing;
mod passes;
mod regrouping;
mod sink;
pub mod verdict;

use self::callbacks::Callbacks;
use self::packing::PackedOutput;
use self::verdict::Soundness;
use crate::error::Result;
use crate::job::checkpoint::journal::Journal;
use crate::job::compile::CompiledJob;
use crate::job::control::cache::Cache;
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::{JobPlan, Route};
use crate::memory::Real;
use crate::store::Output;

/// Collective. Goes on from the journal's position to the end, and leaves the job's sums in the journal.
/// The values go to `output` if there is one, and else straight to what is `packed`.
pub fn execute<T: Real>(
    compiled: &CompiledJob,
    plan: &JobPlan,
    output: Option<&mut Output>,
    packed: Option<&mut PackedOutput<'_>>,
    journal: &mut Journal,
    monitor: &mut Monitor<'_>,
) -> Result<Soundness> {
    let callbacks =
        Cache::pool(monitor.cache(), plan.budget.threads).and_then(|pool| Callbacks::<T>::new(compiled, pool));
    let callbacks = monitor.together(callbacks)?;
    monitor.book(Account::Transform);
    match &plan.route {
        Route::InMemory(route) => {
            route.run(compiled, &callbacks, output, packed, monitor)?;
            journal.add(callbacks.drain());
        }
        Route::Passes(passes) => passes.run(compiled, &callbacks, output, journal, monitor)?,
        Route::Convert(conversion) => match (output, &compiled.array.source) {
            (Some(output), source) => convert::run(conversion, source, &callbacks, output, journal, monitor)?,
            (None, source) => {
                packed.expect("a conversion writes an array").pack_input(source, &callbacks, journal, monitor)?
            }
        },
        Route::NonUniform(batches) => {
            return nufft::run::<T>(compiled, batches, callbacks.pool, output.expect("it writes an array"), monitor);
        }
    }
    let sums = callbacks.split(&journal.sums);
    if !matches!(plan.route, Route::Convert(_)) && verdict::may_have_rounded(compiled, &sums) {
        return Ok(Soundness::NeedsBits);
    }
    let verdict = verdict::judge(compiled, &sums);
    monitor
        .together(verdict.map_err(|error| error.about(compiled.array.source.name())))
        .inspect_err(|_| journal.disown())
}
