//! The step `preview`.

use super::CompiledJob;
use super::hook::{Apply, Hook, Rendering, Summary};
use crate::error::Result;
use crate::memory::Real;
use crate::ops::{DRAWING_BYTES, PreviewOptions, Reduction};

pub fn add(compiled: &mut CompiledJob, options: &PreviewOptions) -> Result<()> {
    let reduction = Reduction::new(options, &compiled.array.shape(), compiled.array.domain())?;
    compiled.hook(reduction.clone(), None)?;
    let title = format!("{} ({})", compiled.array.source().name(), compiled.array.shape());
    let (metadata, pixels, measured) = (compiled.metadata.clone(), reduction.pixels(), reduction.clone());
    compiled.summarize(Summary {
        shape: Box::new(move |_| pixels.clone()),
        extra_files: Vec::new(),
        needs_result: false,
        bytes: DRAWING_BYTES,
        file_bytes: 0,
        levels: Box::new(move |sums| [measured.level(sums), None]),
        render: Box::new(move |Rendering { sums, append, .. }| append(&reduction.png(&title, &metadata, sums)?)),
    });
    Ok(())
}

impl Hook for Reduction {
    fn describe(&self) -> String {
        "sum the values in each pixel".to_owned()
    }

    fn sums(&self) -> usize {
        Reduction::sums(self)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let reduction = self.clone();
        Ok(Box::new(move |visit| reduction.add(visit.block, visit.sums)))
    }
}
