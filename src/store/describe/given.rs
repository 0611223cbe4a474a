//! Coordinates that a step lists itself, such as a propagation's distances.

use std::path::Path;

use super::metadata::{Axis, Coordinates, Grid, Listed};
use crate::error::Result;

/// A point of an even grid may be off by this part of a step.
const SLACK: f64 = 1e-6;

struct GivenPoints {
    points: Vec<f64>,
    texts: [(&'static str, String); 1],
}

impl GivenPoints {
    fn of(listed: &Listed) -> Self {
        let (all, units) = listed.given.as_ref().expect("they were given");
        let points = (0..listed.pick.count).map(|entry| all[listed.pick.at(entry)]).collect();
        Self { points, texts: [("units", (*units).to_owned())] }
    }

    fn even_grid(&self) -> Option<Grid> {
        let (start, steps) = (self.points[0], self.points.len() - 1);
        let step = if steps > 0 { (self.points[steps] - start) / steps as f64 } else { 1.0 };
        let is_in_place = |(at, point): (usize, &f64)| (start + at as f64 * step - point).abs() < SLACK * step.abs();
        let grid = Grid { start, step, units: Some(self.texts[0].1.clone()), calendar: None };
        self.points.iter().enumerate().all(is_in_place).then_some(grid)
    }
}

impl Coordinates for GivenPoints {
    fn read(&self, start: usize, count: usize) -> Result<Vec<f64>> {
        Ok(self.points[start..start + count].to_vec())
    }

    fn grid(&self) -> Result<Option<Grid>> {
        Ok(self.even_grid())
    }

    fn texts(&self) -> &[(&'static str, String)] {
        &self.texts
    }
}

impl Axis {
    /// Of at least one point.
    pub fn of_points(name: &str, points: &[f64], units: &'static str) -> Self {
        let listed = Listed::new(Path::new(""), name, points.len(), |listed| Ok(Box::new(GivenPoints::of(listed))));
        let listed = Listed { given: Some((points.to_vec(), units)), ..listed };
        let grid = GivenPoints::of(&listed).even_grid();
        let listed = Some(Listed { are_uneven: grid.is_none(), ..listed });
        Self { name: Some(name.to_owned()), grid, listed, ..Self::default() }
    }
}
