//! A power spectrum's rows as text and as a plot, in memory that does not grow with their number.

use std::f64::consts::TAU;
use std::fmt::Write;

use super::{SUMS_PER_ROW, Series, Shells};
use crate::error::{Error, Result};
use crate::ops::picture::{self, AxisScale, DRAWING_BYTES, PlotAxis};
use crate::store::Source;

/// Text is written in pieces of about this size.
const TEXT_BYTES: usize = 1 << 20;
/// A plot's axis of k is cut in this many slices, each much thinner than a pixel.
const SLICES: usize = 4096;

pub struct Table<'a> {
    pub shells: &'a Shells,
    pub sums: &'a [f64],
    /// The file of δ, which a long [`Series`] has in place of the rows' sums.
    pub delta: Option<&'a Source>,
}

impl Table<'_> {
    /// The memory for either form.
    pub const BYTES: usize = Series::BYTES + 2 * TEXT_BYTES + DRAWING_BYTES;
    /// The text of a row with few modes.
    pub const ROW_BYTES: usize = 50;

    /// Shows k, power and modes, for each bin that has any.
    fn for_each_row(&self, visit: &mut dyn FnMut([f64; 3]) -> Result<()>) -> Result<()> {
        let (fundamental, scale) = (TAU / self.shells.longest, self.shells.scale);
        let mut visit_all = |rows: &[[f64; SUMS_PER_ROW]], fields: usize| {
            rows.iter().filter(|row| row[2] > 0.0).try_for_each(|&[k, power, modes]| {
                let (k, power) = (k / modes * fundamental, power / modes * scale);
                if !power.is_finite() {
                    return Err(Error::failed(format!("the power at k = {k:?} is too large to compute"))
                        .with_help("scale the field or the box down"));
                }
                visit([k, power, modes / fields as f64])
            })
        };
        match Series::of(self.shells).zip(self.delta) {
            Some((series, delta)) => series.for_each_window(delta, &mut |sums| visit_all(sums.as_chunks().0, 1)),
            None => visit_all(self.shells.row_sums(self.sums), self.shells.fields),
        }
    }

    pub fn csv(&self, append: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut text = String::from("k,power,modes\n");
        self.for_each_row(&mut |[k, power, modes]| {
            _ = writeln!(text, "{k:?},{power:?},{}", modes as u64);
            if text.len() >= TEXT_BYTES {
                append(text.as_bytes())?;
                text.clear();
            }
            Ok(())
        })?;
        append(text.as_bytes())
    }

    pub fn plot(&self, title: &str) -> Result<Vec<u8>> {
        let points = self.outline()?;
        let axis = |name: &str, column: usize| {
            PlotAxis::of_values(name, AxisScale::logarithmic(points.iter().map(|point| point[column]), 16).roomier())
        };
        let name = if self.shells.is_cross { "|P(k)|" } else { "P(k)" };
        Ok(picture::curve(title, &axis("k", 0), &axis(name, 1), points.iter().map(|&[k, power]| (k, power))))
    }

    /// The lowest and the highest point of each slice, in order. They draw the same curve as all points would.
    fn outline(&self) -> Result<Vec<[f64; 2]>> {
        let slices_per_log = SLICES as f64 / ((self.shells.rows() + 2) as f64).ln();
        let (mut extremes, mut row) = (vec![None; SLICES], 0.0f64);
        self.for_each_row(&mut |[k, power, _]| {
            row += 1.0;
            let power = power.abs();
            let slice = ((row.ln() * slices_per_log) as usize).min(SLICES - 1);
            let [lowest, highest] = extremes[slice].get_or_insert([[k, power]; 2]);
            if power < lowest[1] {
                *lowest = [k, power];
            } else if power > highest[1] {
                *highest = [k, power];
            }
            Ok(())
        })?;
        let mut points: Vec<_> = extremes.into_iter().flatten().flatten().collect();
        points.retain(|point| point[0] > 0.0);
        points.sort_by(|first, second| first[0].total_cmp(&second[0]));
        points.dedup();
        Ok(points)
    }
}
