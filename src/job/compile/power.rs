//! The step `power`.

use super::CompiledJob;
use super::hook::{Apply, Hook, Summary};
use crate::error::{Error, Result};
use crate::geometry::Precision;
use crate::memory::Real;
use crate::ops::{PowerOptions, Shells};

pub fn add(compiled: &mut CompiledJob, options: &PowerOptions) -> Result<()> {
    for axis in 0..compiled.array.shape().len() {
        compiled.metadata.require_samples(axis, "power")?;
        if let Some(spectrum) = compiled.metadata.axis(axis).spectrum() {
            return Err(Error::invalid(format!(
                "power takes samples, and an earlier step leaves {spectrum} on axis {axis}"
            ))
            .with_help("drop that step or undo it: power makes its own transform"));
        }
    }
    let shells = Shells::new(options, &compiled.array.shape(), compiled.array.domain())?;
    shells.lines().try_for_each(|(axis, line)| compiled.array.line(axis, line))?;
    compiled.hook(shells.clone(), None);
    let title = options.plot.is_some().then(|| format!("power spectrum of {}", compiled.array.source().name()));
    compiled.summarize(Summary {
        shape: vec![shells.rows(), 3],
        extra_files: options.plot.iter().cloned().collect(),
        bytes: shells.rendering_bytes(),
        levels: Box::new(Shells::levels),
        render: Box::new(move |sums| {
            Ok([shells.csv(sums)?].into_iter().chain(title.iter().map(|title| shells.plot(title, sums))).collect())
        }),
    });
    Ok(())
}

impl Hook for Shells {
    fn describe(&self) -> String {
        format!("sum the power in {} shells", self.rows())
    }

    fn bytes(&self, _: Precision, _: usize) -> usize {
        self.binning_bytes()
    }

    fn sums(&self) -> usize {
        Shells::sums(self)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let binning = self.binning();
        Ok(Box::new(move |visit| binning.add(visit.block, visit.sums)))
    }
}
