//! The step `multiply` with a formula, which is computed where it is multiplied in.

use std::iter::zip;
use std::sync::{Arc, OnceLock};

use super::CompiledJob;
use super::hook::{Apply, Hook, Visit};
use crate::error::{Error, Result, Shown};
use crate::formula::{Evaluator, Formula, Stretch};
use crate::geometry::{Dims, Domain, Precision};
use crate::kernel::{times, vectorised};
use crate::memory::Real;
use crate::program::resolve_axes;
use crate::store::{NormAxes, Sampling, Source};

/// A larger sum of squares counts as this, so that the job's sums stay finite.
const LARGEST_SQUARES: f64 = 1e280;
/// Separate sums let the compiler use vectors.
const WAYS: usize = 16;

/// `working` are the axes that are no batch.
pub fn add(compiled: &mut CompiledJob, formula: &Formula, axes: Option<&[isize]>, working: &[usize]) -> Result<()> {
    let shape = compiled.array.shape();
    let norm_axes = match axes {
        Some(_) => NormAxes::Named(resolve_axes(axes, None, shape.len())?),
        None => NormAxes::Among(working.to_vec()),
    };
    let (evaluator, tables) = Source::bind(formula, &Sampling { norm_axes, ..compiled.sampling() })?;
    evaluator.screen(&shape).map_or(Ok(()), Err)?;
    if evaluator.domain() == Domain::Complex {
        compiled.array.make_complex();
    }
    compiled.tables.extend(tables);
    let (text, evaluator) = (formula.text().to_owned(), Arc::new(evaluator));
    compiled.hook(FormulaFactor { text, evaluator, shape, failure: Arc::default() }, None)?;
    Ok(())
}

/// Its sums are that of its squares, and their number.
#[derive(Clone)]
struct FormulaFactor {
    text: String,
    evaluator: Arc<Evaluator>,
    shape: Dims,
    failure: Arc<OnceLock<Error>>,
}

impl Hook for FormulaFactor {
    fn describe(&self) -> String {
        format!("multiply by {}", Shown(&self.text))
    }

    fn bytes(&self, _: Precision, threads: usize) -> usize {
        threads * self.evaluator.working_bytes()
    }

    fn sums(&self) -> usize {
        2
    }

    fn measured_gain(&self, sums: &[f64]) -> Option<f64> {
        Some((sums[0] / sums[1]).sqrt())
    }

    fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let Self { evaluator, shape, failure, .. } = self.clone();
        Ok(Box::new(move |Visit { block, sums, .. }| {
            let domain = block.view().domain;
            sums[1] += block.region().count() as f64;
            evaluator.for_each_stretch(block, |stretch, reals| {
                let squares = vectorised(
                    #[inline(always)]
                    || multiply(reals, domain, &stretch),
                );
                sums[0] += squares.min(LARGEST_SQUARES);
                // No value is larger than the root of the sum.
                if !T::nearest(squares.sqrt()).is_finite()
                    && let Some(index) = stretch.first_flaw::<T>()
                {
                    failure.get_or_init(|| evaluator.refusal::<T>(&shape, index));
                }
            });
        }))
    }
}

/// Returns the sum of the factors' squares.
#[inline(always)]
fn multiply<T: Real>(reals: &mut [T], domain: Domain, &Stretch { re, im, .. }: &Stretch<'_>) -> f64 {
    match (domain, im) {
        (Domain::Real, _) => zip(reals, re).for_each(|(real, &factor)| *real *= T::nearest(factor)),
        (Domain::Complex, None) => zip(reals.as_chunks_mut::<2>().0, re)
            .for_each(|(value, &factor)| *value = times_real(*value, T::nearest(factor))),
        (Domain::Complex, Some(im)) => zip(reals.as_chunks_mut().0, zip(re, im))
            .for_each(|(value, (&re, &im))| *value = times(*value, (T::nearest(re), T::nearest(im)))),
    }
    sum_of_squares(re) + sum_of_squares(im.unwrap_or_default())
}

#[inline(always)]
fn times_real<T: Real>([re, im]: [T; 2], factor: T) -> [T; 2] {
    [re * factor, im * factor]
}

#[inline(always)]
fn sum_of_squares(values: &[f64]) -> f64 {
    let (mut ways, (groups, rest)) = ([0.0; WAYS], values.as_chunks::<WAYS>());
    for group in groups {
        zip(&mut ways, group).for_each(|(sum, value)| *sum += value * value);
    }
    ways.iter().sum::<f64>() + rest.iter().map(|value| value * value).sum::<f64>()
}
