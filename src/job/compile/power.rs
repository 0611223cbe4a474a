//! The step `power`.

use super::CompiledJob;
use super::hook::{Apply, Hook, Rendering, Summary};
use crate::error::{Error, Result};
use crate::geometry::Precision;
use crate::memory::Real;
use crate::ops::{PowerOptions, Series, Shells, Table};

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
    let series = Series::of(&shells);
    let needs_result = series.is_some();
    match series {
        Some(series) => compiled.hook(series, None),
        None => compiled.hook(shells.clone(), None),
    }
    let title = format!("power spectrum of {}", compiled.array.source().name());
    compiled.summarize(Summary {
        shape: vec![shells.rows(), 3],
        extra_files: options.plot.iter().cloned().collect(),
        needs_result,
        bytes: Table::BYTES,
        file_bytes: shells.rows() * Table::ROW_BYTES,
        levels: if needs_result { Box::new(Series::levels) } else { Box::new(Shells::levels) },
        render: Box::new(move |Rendering { file, sums, result, append }| {
            let table = Table { shells: &shells, sums, delta: result };
            if file == 0 { table.csv(append) } else { append(&table.plot(&title)?) }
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

impl Hook for Series {
    fn describe(&self) -> String {
        "measure the spectrum, which then goes by way of a file into the table".to_owned()
    }

    fn sums(&self) -> usize {
        Self::SUMS
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let series = self.clone();
        Ok(Box::new(move |visit| series.measure(visit.block, visit.sums)))
    }
}
