//! The step `preview`.

use super::CompiledJob;
use super::hook::{Apply, Hook, Rendering, Summary};
use crate::error::Result;
use crate::memory::Real;
use crate::ops::{DRAWING_BYTES, PreviewOptions, Reduction};
use crate::store::Order;

pub fn add(compiled: &mut CompiledJob, options: &PreviewOptions) -> Result<()> {
    let reduction = Reduction::new(options, &compiled.array.shape())?;
    compiled.hook(reduction.clone(), None);
    let title = format!("{} ({})", compiled.array.source().name(), compiled.array.shape());
    let count = compiled.array.shape().product() as f64;
    let name = |axis: usize| match compiled.metadata.axis(axis).spectrum() {
        None => format!("axis {axis}"),
        Some(spectrum) => {
            let zero = spectrum.order.places_of(Order::default(), spectrum.len()).first;
            format!("axis {axis} (spectrum, origin {zero})")
        }
    };
    let names: Vec<String> = (0..compiled.array.shape().len()).map(name).collect();
    compiled.summarize(Summary {
        shape: reduction.pixels(),
        extra_files: Vec::new(),
        needs_result: false,
        bytes: DRAWING_BYTES,
        file_bytes: 0,
        levels: Box::new(move |sums| [Some((sums.iter().sum::<f64>() / count).sqrt()), None]),
        render: Box::new(move |Rendering { sums, append, .. }| append(&reduction.png(&title, &names, sums)?)),
    });
    Ok(())
}

impl Hook for Reduction {
    fn describe(&self) -> String {
        "sum the squares of the values in each pixel".to_owned()
    }

    fn sums(&self) -> usize {
        self.pixels().iter().product()
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let reduction = self.clone();
        Ok(Box::new(move |visit| reduction.add(visit.block, visit.sums)))
    }
}
