//! A job's right to its outputs.

use std::path::Path;

use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::job::Job;
use crate::job::compile::CompiledJob;
use crate::job::control::monitor::Monitor;
use crate::store::{self, ArrayName, Claim, Receipt, output_stamp};

/// Collective, and before the inputs are opened: the claim on the file that the job appends to, if it reads that too.
/// No other job changes the file then.
pub fn on_shared_file(comm: &Comm, job: &Job, monitor: &mut Monitor<'_>) -> Result<Option<Claim>> {
    let (true, Some(output)) = (job.append, job.output_files().into_iter().next()) else { return Ok(None) };
    if !comm.on_first(|| Ok(job.appends_to_one_of(&job.input_files())))? {
        return Ok(None);
    }
    Claim::await_file(comm, &output, &mut monitor.waiting_for(&output, true)).map(Some)
}

/// Collective: the output, and then a summary's extra files.
pub fn on_outputs(comm: &Comm, job: &Job, compiled: &CompiledJob, receipt: Option<&Receipt>) -> Result<Vec<Claim>> {
    let inputs = job.protected_files(compiled.files());
    let claims = match &compiled.summary {
        Some(summary) => {
            let paths = [Path::new(&job.output)].into_iter().chain(summary.extra_files.iter().map(|path| &**path));
            paths.map(|path| Claim::plain(comm, path, job.overwrite, &inputs)).collect::<Result<_>>()?
        }
        None => {
            let name = ArrayName::parse(&job.output)?;
            // A run that died just as it had published is not refused for its own output.
            let is_own = comm.on_first(|| {
                refuse_own_input(job, compiled)?;
                Ok(receipt.is_some_and(|receipt| receipt.has(job.output_stamp())))
            })?;
            vec![Claim::new(comm, &name, &job.write_options().overwrite(job.overwrite || is_own), &inputs)?]
        }
    };
    Ok(claims.into_iter().map(|claim| claim.against(receipt)).collect())
}

/// Appending may replace a dataset in the file that is read, but not one that is read.
fn refuse_own_input(job: &Job, compiled: &CompiledJob) -> Result<()> {
    let replaced = if compiled.appends_to_input { job.output_stamp() } else { None };
    let is_replaced = |(path, dataset): (&Path, Option<&str>)| {
        let name = ArrayName::File { path: path.to_owned(), dataset: dataset.map(str::to_owned) };
        replaced.is_some() && output_stamp(&name, true) == replaced
    };
    if compiled.sequences().filter_map(|sequence| sequence.source.origin()).any(is_replaced) {
        return Err(Error::invalid(format!("the output {} is also an input", job.output))
            .with_help("give the dataset another name"));
    }
    Ok(())
}

/// Local: applies the rules for the outputs, and writes nothing.
pub fn check(job: &Job, compiled: &CompiledJob, overwrite: bool) -> Result<()> {
    let inputs = job.protected_files(compiled.files());
    if compiled.summary.is_some() {
        return job.output_files().iter().try_for_each(|path| store::check_plain_output(path, overwrite, &inputs));
    }
    refuse_own_input(job, compiled)?;
    store::check_output(&ArrayName::parse(&job.output)?, &job.write_options().overwrite(overwrite), &inputs)
}

/// Local: the error that the job would get for an output that exists, were it not allowed to replace that.
pub fn existing_output(job: &Job, compiled: &CompiledJob) -> Option<Error> {
    check(job, compiled, false).err().filter(|error| error.cause() == Cause::OutputExists)
}
