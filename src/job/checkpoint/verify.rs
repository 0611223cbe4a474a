//! Reading back all that a resumed job builds on, before it does: each rank reads what it wrote.

use std::io;

use super::format::Frame;
use super::journal::{self, Journal};
use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::geometry::Region;
use crate::job::compile::CompiledJob;
use crate::job::plan::{JobPlan, Route};
use crate::store::{Claim, Output, plain_words};

const SCRATCH: &str = "its scratch";
const OUTPUT: &str = "its unfinished output";

fn damaged(what: &str, how: &str) -> Error {
    Error::failed(format!("{what} is {how}")).with_cause(Cause::Damaged)
}

/// A file that cannot be read now may be whole, so only one that is gone or short counts as damaged.
fn failure(what: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => damaged(what, "missing or cut short"),
        _ => Error::failed(format!("{what} cannot be read: {}", plain_words(cause)))
            .with_cause(Cause::UnusableCheckpoint),
    }
}

/// Collective. Returns the unfinished output, if values have been written to it.
pub fn stored_work(
    compiled: &CompiledJob,
    plan: &JobPlan,
    claim: &Claim,
    journal: &mut Journal,
    comm: &Comm,
) -> Result<Option<Output>> {
    let (at, rank) = (journal.position(), comm.rank());
    match &plan.route {
        Route::InMemory(_) | Route::NonUniform(_) => Ok(None),
        // Packing checks each chunk that it finds.
        Route::Convert(_) if plan.packs_directly() => Ok(None),
        Route::Convert(conversion) => {
            let done = at.rounds_done(0, conversion.rounds());
            let shares = (0..done).flat_map(|round| conversion.shares_of(rank, round));
            output(compiled, claim, journal, comm, 0, shares)
        }
        Route::Passes(passes) => {
            let (scratch, mut reopened) = (journal.scratch_arrays(passes), None);
            for (number, pass) in passes.passes.iter().enumerate() {
                let done = at.rounds_done(number, pass.rounds());
                let written = || (0..done).flat_map(|round| pass.written(rank, round));
                match pass.writes() {
                    _ if done == 0 => {}
                    Some(array) => {
                        let first = passes.sections_used(array, at.pass, at.round);
                        let array = &scratch[array];
                        let read = (first..array.layout.section_count())
                            .try_for_each(|section| array.reread(section, written()));
                        comm.together(read.map_err(|cause| failure(SCRATCH, &cause)))?;
                        if !journal.has_checksums(number, first, &array.take_checksums()) {
                            return Err(damaged(SCRATCH, "damaged"));
                        }
                    }
                    None => reopened = output(compiled, claim, journal, comm, number, written())?,
                }
            }
            Ok(reopened)
        }
    }
}

/// `written` is what this rank wrote in pass `number`.
fn output(
    compiled: &CompiledJob,
    claim: &Claim,
    journal: &mut Journal,
    comm: &Comm,
    number: usize,
    written: impl Iterator<Item = Region>,
) -> Result<Option<Output>> {
    let Some(contents) = compiled.contents() else { return Ok(None) };
    // The frame comes first, since HDF5 is not safe from a damaged one.
    let is_whole = |frame: Frame| match journal::frame(claim, frame.start..frame.end) {
        Ok(found) if found.checksum == frame.checksum => Ok(()),
        Ok(_) => Err(damaged(OUTPUT, "damaged")),
        Err(cause) => Err(failure(OUTPUT, &cause)),
    };
    let frame = journal.entry.frame;
    comm.on_first(|| frame.map_or(Ok(()), is_whole))?;
    let mut output = Output::reopen(claim, &contents)?.ok_or_else(|| match frame {
        Some(_) => Error::invalid(format!("{OUTPUT} holds another array")).with_cause(Cause::UnusableCheckpoint),
        None => damaged(OUTPUT, "missing or cut short"),
    })?;
    if frame.is_none() {
        journal.enter_frame(&output)?;
    }
    let outlet = compiled.outlet();
    let mut written = written.filter_map(|region| outlet.as_ref().map_or(Some(region), |it| it.part_within(&region)));
    comm.together(written.try_for_each(|region| output.reread(&region)).map_err(|cause| failure(OUTPUT, &cause)))?;
    if !journal.has_checksums(number, 0, &[output.take_checksum()]) {
        return Err(damaged(OUTPUT, "damaged"));
    }
    Ok(Some(output))
}
