//! Giving a finished job's outputs their names.

use crate::comm::Comm;
use crate::error::Result;
use crate::job::compile::CompiledJob;
use crate::job::plan::wiring::last_hook_sums;
use crate::store::{Claim, Output};

/// Collective. A summary's files are made now, from the job's sums.
pub fn publish(
    compiled: &CompiledJob,
    output: Option<Output>,
    sums: &[f64],
    claims: &[Claim],
    comm: &Comm,
) -> Result<()> {
    let Some(summary) = &compiled.summary else { return output.map_or(Ok(()), Output::publish) };
    let files = comm.together(if comm.rank() == 0 {
        (summary.render)(last_hook_sums(compiled, sums))
    } else {
        Ok(Vec::new())
    })?;
    // The output's own name appears last, so that it stands for the whole job.
    let mut claims = claims.iter().enumerate().rev();
    claims.try_for_each(|(number, claim)| claim.publish_bytes(files.get(number).map_or(&[], |bytes| bytes)))
}
