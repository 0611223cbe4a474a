//! The step `power`.

use super::hook::{Apply, Hook, Measure, Rendering, Summary};
use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::memory::Real;
use crate::ops::{PowerOptions, Profile, Series, Shells, Table, Unit, take_products};
use crate::program::resolve_axes;

pub fn add(compiled: &mut CompiledJob, options: &PowerOptions) -> Result<()> {
    let shape = compiled.array.shape();
    let axes = resolve_axes(options.axes.as_deref(), None, shape.len())?;
    axes.iter().try_for_each(|&axis| compiled.require_field(axis, "power"))?;
    let sides = sides(compiled, options, &axes)?;
    let mut other = options.cross.as_ref().map(|name| second_field(compiled, name, &axes)).transpose()?;
    let shells = Shells::new(options, &shape, compiled.array.domain(), sides)?;

    if let Some(taper) = options.taper {
        for (axis, _) in shells.lines() {
            let profile = Profile::of_taper(taper, axis, shape[axis])?;
            other.iter_mut().try_for_each(|other| compiled.hook_on(other, profile.clone()))?;
            compiled.hook(profile, None)?;
        }
    }
    for (axis, line) in shells.lines() {
        other.iter_mut().try_for_each(|other| other.line(axis, line.clone()))?;
        compiled.array.line(axis, line)?;
    }
    let (needs_result, levels) = (Series::of(&shells).is_some(), add_sums(compiled, &shells, other)?);

    let mut title = format!("power spectrum of {}", compiled.array.source().name());
    title.extend(options.cross.iter().map(|name| format!(" with {name}")));
    let counted = shells.clone();
    compiled.summarize(Summary {
        shape: Box::new(move |sums| vec![sums.map_or(counted.rows(), |sums| counted.filled_rows(sums)), 3]),
        extra_files: options.plot.iter().cloned().collect(),
        needs_result,
        bytes: Table::BYTES,
        file_bytes: shells.rows() * Table::ROW_BYTES,
        levels,
        render: Box::new(move |Rendering { file, sums, result, append }| {
            let table = Table { shells: &shells, sums, delta: result };
            if file == 0 { table.csv(append) } else { append(&table.plot(&title)?) }
        }),
    });
    Ok(())
}

/// Each of the field's axes that is a dimension of the box, with its side. An axis of length 1 is none.
fn sides(compiled: &CompiledJob, options: &PowerOptions, axes: &[usize]) -> Result<Vec<(usize, f64)>> {
    let shape = compiled.array.shape();
    let long: Vec<usize> = axes.iter().copied().filter(|&axis| shape[axis] > 1).collect();
    let given: Vec<f64> = options.sides.iter().flat_map(|sides| &sides.0).map(|side| side.0).collect();
    let sides = match given.len() {
        0 | 1 if long.len() > 3 && options.axes.is_none() => {
            return Err(Error::invalid(format!("its shape is {shape}, and a box most often has at most three axes"))
                .with_remedy("axes", "", "with the field's axes, all of them if all are directions in space"));
        }
        0 => sides_by_coordinates(compiled, &long)?,
        1 => vec![given[0]; long.len()],
        count if count == long.len() => given,
        count if count == axes.len() => {
            axes.iter().zip(given).filter(|side| shape[*side.0] > 1).map(|side| side.1).collect()
        }
        count => {
            let field: Vec<_> = axes.iter().map(|&axis| shape[axis].to_string()).collect();
            return Err(Error::invalid(format!(
                "the box has {count} sides, and the field the shape {}",
                field.join("x")
            ))
            .with_help("give one side for all axes, or one for each"));
        }
    };
    Ok(long.into_iter().zip(sides).collect())
}

/// Scales in different units are all taken in metres.
fn sides_by_coordinates(compiled: &CompiledJob, axes: &[usize]) -> Result<Vec<f64>> {
    if let Some(axis) = axes.iter().find(|&&axis| compiled.metadata.axis(axis).grid.is_none()) {
        return Err(Error::invalid(format!(
            "axis {axis} has neither a scale nor a spacing, so the box's side is unknown"
        ))
        .with_remedy("box", "L", "with the side")
        .with_remedy("spacing", "L", "with the size of a cell"));
    }
    let grids = |unit: Unit| axes.iter().map(|&axis| compiled.grid(axis, unit)).collect::<Result<Vec<_>>>();
    let mut own = grids(Unit::AsGiven)?;
    if own.iter().any(|grid| grid.units != own[0].units) {
        own = grids(Unit::Metres)?;
    }
    Ok(own.iter().zip(axes).map(|(grid, &axis)| grid.step.abs() * compiled.array.shape()[axis] as f64).collect())
}

/// Opens the other field of a cross spectrum. If either is complex, both are.
fn second_field(compiled: &mut CompiledJob, name: &str, axes: &[usize]) -> Result<StepSequence> {
    let (mut other, shape) = (compiled.open(name, &[])?, compiled.array.shape());
    let source = other.source();
    if other.shape() != shape {
        return Err(Error::invalid(format!(
            "its shape is {shape}, and that of {} is {}",
            source.name(),
            other.shape()
        ))
        .with_help("a cross spectrum takes two fields of one shape"));
    }
    for &axis in axes {
        source.metadata().require_samples(axis, "power").map_err(|error| error.about(source.name()))?;
    }
    compiled.need_precision(source.dtype().precision());
    if other.domain() == Domain::Complex || compiled.array.domain() == Domain::Complex {
        compiled.array.make_complex();
        other.make_complex();
    }
    Ok(other)
}

/// Adds what follows the transforms.
fn add_sums(compiled: &mut CompiledJob, shells: &Shells, other: Option<StepSequence>) -> Result<Measure> {
    match Series::of(shells) {
        None => {
            let shells = shells.clone();
            compiled.hook(shells.clone(), other)?;
            Ok(Box::new(move |sums| shells.levels(sums)))
        }
        Some(series) if series.holds_powers() => {
            compiled.needs_double = true;
            compiled.hook(Powers, other)?;
            series.means().try_for_each(|(axis, line)| compiled.array.line(axis, line))?;
            Ok(Box::new(|_| [None; 2]))
        }
        Some(series) => {
            compiled.hook(series, None)?;
            Ok(Box::new(Series::levels))
        }
    }
}

impl Hook for Shells {
    fn describe(&self) -> String {
        format!("sum the power in {} shells", self.rows())
    }

    fn bytes(&self, _: Precision, _: usize) -> usize {
        self.table_bytes()
    }

    fn sums(&self) -> usize {
        Shells::sums(self)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let add = self.summation();
        Ok(Box::new(move |visit| add(visit.block, visit.operand, visit.sums)))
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

/// Turns each mode into its power.
struct Powers;

impl Hook for Powers {
    fn describe(&self) -> String {
        "take each mode's power, which then goes by way of a file into the table".to_owned()
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        Ok(Box::new(|visit| take_products(visit.block, visit.operand)))
    }
}
