//! How the values reach an output that is packed: straight from memory or from the input, or else by way of a plain
//! file beside it, which the job fills as it would any other output.

use super::budget::Budget;
use crate::job::compile::CompiledJob;
use crate::plan::Reshape;
use crate::store::{Conversion, Output, Packing};

#[derive(Clone, Copy)]
pub struct PackingPlan {
    pub packing: Packing,
    pub shares: Conversion,
    /// The values go through the plain file.
    pub is_staged: bool,
}

impl PackingPlan {
    pub fn staged(compiled: &CompiledJob, budget: &Budget) -> Option<Self> {
        let packing = compiled.packing()?;
        let shares = Conversion { shares: packing.shares(budget.threads), ranks: budget.ranks };
        Some(Self { packing, shares, is_staged: true })
    }

    /// Only a plain file takes a part of the result.
    pub fn from_memory(compiled: &CompiledJob, budget: &Budget) -> Option<Self> {
        Some(Self { is_staged: compiled.outlet().is_some(), ..Self::staged(compiled, budget)? })
    }

    /// Of a job that only converts, if the input can be read in the output's shares. Whether it can depends on the job
    /// alone.
    pub fn from_input(compiled: &CompiledJob, budget: &Budget) -> Option<Self> {
        let (packing, source) = (compiled.packing()?, &compiled.array.source);
        let is_in_rows = source.order().last() == Some(&(source.shape().len() - 1));
        // What is appended would look like a change of the input.
        if !compiled.only_converts() || !is_in_rows || compiled.appends_to_input {
            return None;
        }
        let shares = packing.shares_around(&source.chunk_shape(), budget.threads)?;
        Some(Self { packing, shares: Conversion { shares, ranks: budget.ranks }, is_staged: false })
    }

    /// The memory that it takes beyond what a plain output is given.
    pub fn bytes(&self, threads: usize) -> usize {
        let bytes = self.packing.working_bytes(&self.shares.shares, self.shares.ranks, threads);
        if self.is_staged { bytes } else { bytes.saturating_sub(Output::BUFFER_BYTES) }
    }

    /// The same with the buffers by which the ranks reshape their result into shares.
    pub fn bytes_from_memory(&self, compiled: &CompiledJob, budget: &Budget) -> usize {
        // Even a real result may lie in complex values.
        let share = self.shares.shares.tile(0).count() * 2 * compiled.precision().bytes();
        self.bytes(budget.threads) + share + Reshape::most_bytes(&budget.machine(), compiled.precision())
    }

    /// For a dry run.
    pub fn describe(&self) -> String {
        let staging = if self.is_staged { "write a plain file beside the output, and from that " } else { "" };
        format!("{staging}write {}", self.packing)
    }

    /// The time that compressing takes, at a rate that gzip has on noise.
    pub fn seconds(&self, budget: &Budget) -> f64 {
        const COMPRESSION_RATE: f64 = 50e6;
        let bytes = self.packing.shape.product() * self.packing.dtype.bytes() / budget.ranks;
        let compressing = bytes as f64 / (COMPRESSION_RATE * budget.threads as f64);
        let staging = if self.is_staged { budget.machine().read_seconds(2, bytes) } else { 0.0 };
        staging + if self.packing.stored_bytes().is_none() { compressing } else { 0.0 }
    }
}
