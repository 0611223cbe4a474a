//! Giving a finished job's outputs their names.

use crate::error::Result;
use crate::job::compile::CompiledJob;
use crate::job::compile::hook::Rendering;
use crate::job::plan::wiring::last_hook_sums;
use crate::store::{Claim, Output};

/// Collective. A summary's files are made now, from the job's sums.
pub fn publish(compiled: &CompiledJob, mut output: Option<Output>, sums: &[f64], claims: &[Claim]) -> Result<()> {
    let Some(summary) = &compiled.summary else { return output.map_or(Ok(()), Output::publish) };
    let result = output.as_mut().map(Output::read_back).transpose()?.flatten();
    let sums = last_hook_sums(compiled, sums);
    // The output's own name appears last, so that it stands for the whole job.
    claims.iter().enumerate().rev().try_for_each(|(file, claim)| {
        claim.publish_written(|append| (summary.render)(Rendering { file, sums, result: result.as_ref(), append }))
    })
}
