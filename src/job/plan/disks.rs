//! Whether the disks have room for a job, before it starts.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Error, Result};
use crate::geometry::Bytes;
use crate::job::compile::CompiledJob;
use crate::job::plan::{JobPlan, Route};
use crate::store::{folder_of, free_bytes};

/// What an earlier run has left for this one: the passes that it has done, and the disk space that it holds.
#[derive(Clone, Copy, Default)]
pub struct Inherited {
    pub passes: usize,
    pub in_scratch: usize,
    pub in_output: usize,
    /// It has begun to pack the output.
    pub has_packed: bool,
}

/// `scratch` is the user's folder, if there is one.
pub fn check(
    compiled: &CompiledJob,
    plan: &JobPlan,
    output: &Path,
    scratch: Option<&Path>,
    held: Inherited,
) -> Result<()> {
    let summary = compiled.summary.as_ref().map_or(0, |summary| summary.file_bytes);
    let file = compiled.contents().map_or(0, |contents| contents.file_bytes()) + summary;
    let Inherited { passes: pass, in_scratch, in_output, has_packed } = held;
    // What compressed chunks will take is not known.
    let packed = plan.packing.and_then(|plan| plan.packing.stored_bytes()).unwrap_or(0);
    let file = if plan.packs_directly() { 0 } else { file } + if has_packed { 0 } else { packed };
    let folder = folder_of(output);
    // A scratch folder that does not exist yet will be made in its parent.
    let scratch = scratch.map_or(folder, |scratch| if scratch.exists() { scratch } else { folder_of(scratch) });
    let device = |folder: &Path| folder.metadata().ok().map(|facts| facts.dev());
    let (is_shared, in_both) = (device(scratch) == device(folder), in_scratch + in_output);
    let advise = |error: Error| {
        error
            .with_remedy("scratch", "", "with a folder on a larger disk")
            .with_help("make room, or use more ranks or memory")
    };
    match &plan.route {
        Route::Passes(passes) if passes.scratch_bytes() > 0 && is_shared => {
            refuse(output, folder, [passes.disk_bytes(pass, file), in_both], " with its scratch").map_err(advise)
        }
        Route::Passes(passes) if passes.scratch_bytes() > 0 => {
            refuse(output, folder, [file, in_output], "")?;
            refuse(output, scratch, [passes.disk_bytes(pass, 0), in_scratch], " for scratch").map_err(advise)
        }
        _ => refuse(output, folder, [file, if is_shared { in_both } else { in_output }], ""),
    }
}

fn refuse(output: &Path, folder: &Path, [needed, held]: [usize; 2], purpose: &str) -> Result<()> {
    let Some(free) = free_bytes(folder).filter(|free| free.saturating_add(held) < needed) else { return Ok(()) };
    let (needed, more, free) = (Bytes(needed - held), if held > 0 { " more" } else { "" }, Bytes(free));
    let disk =
        if folder == folder_of(output) { "its disk".into() } else { format!("the disk of {}", folder.display()) };
    let output = output.display();
    Err(Error::invalid(format!("{output} needs {needed}{more} of disk space{purpose}, and {disk} has {free} free"))
        .with_help("make room, or write elsewhere"))
}
