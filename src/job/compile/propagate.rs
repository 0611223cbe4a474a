//! The step `propagate`.

use super::CompiledJob;
use super::hook::{Apply, Hook};
use crate::error::Result;
use crate::memory::Real;
use crate::ops::{PropagateOptions, Transfer};

pub fn add(compiled: &mut CompiledJob, options: &PropagateOptions) -> Result<()> {
    let shape = compiled.array.shape();
    let transfer = Transfer::new(options, &shape)?;
    let axes = || (shape.len() - 2..shape.len()).zip(transfer.frequencies);
    for (axis, frequencies) in axes().rev() {
        compiled.array.line(axis, frequencies.forward(shape[axis], compiled.array.domain()))?;
    }
    compiled.hook(transfer, None);
    axes().try_for_each(|(axis, frequencies)| compiled.array.line(axis, frequencies.backward(0..shape[axis])))
}

impl Hook for Transfer {
    fn describe(&self) -> String {
        let [down, across] = self.frequencies;
        let (kept, all) = (format!("{}x{}", down.stored, across.stored), format!("{}x{}", down.length, across.length));
        let limit =
            if kept == all { String::new() } else { format!(", whose band limit keeps {kept} of {all} frequencies") };
        format!("multiply by the transfer function{limit}")
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let transfer = *self;
        Ok(Box::new(move |visit| transfer.apply(visit.block)))
    }
}
