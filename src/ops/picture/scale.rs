//! A picture's axis: where a value lies along it, and which values get a label.

#[derive(Clone, Copy, Debug)]
pub struct AxisScale {
    low: f64,
    high: f64,
    is_log: bool,
}

impl AxisScale {
    /// Indices below `len`, each in the middle of its cell.
    pub fn of_indices(len: usize) -> Self {
        Self { low: -0.5, high: len as f64 - 0.5, is_log: false }
    }

    /// The logarithmic scale that spans the positive, finite ones of `values`, but at most `decades` decades.
    pub fn logarithmic(values: impl Iterator<Item = f64>, decades: i32) -> Self {
        let range = values.filter(|value| value.is_normal() && *value > 0.0).map(|value| (value, value));
        let (low, high) = range.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or((1.0, 1.0));
        let scale = Self { low: low.max(high * 10f64.powi(-decades)), high, is_log: true };
        // Rounding errors of a constant are not worth a picture.
        if high < 1.001 * low { Self { low: low / 2.0, high: (2.0 * high).min(f64::MAX), ..scale } } else { scale }
    }

    /// A logarithmic scale with some room at both ends.
    pub fn roomier(self) -> Self {
        let factor = (self.high / self.low).powf(0.04);
        Self { low: self.low / factor, high: (self.high * factor).min(f64::MAX), ..self }
    }

    /// From 0 at the low end to 1 at the high one. Values beyond an end lie on it.
    pub fn fraction(&self, value: f64) -> f64 {
        let value = value.max(self.low).min(self.high);
        if self.is_log {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        }
    }

    /// Round values with their labels, about `most` of them at the most.
    pub fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        let most = most.max(2) as f64;
        let decades = (self.high / self.low).log10();
        let ticks: Vec<(i64, i32)> = if self.is_log && decades >= 1.0 {
            let digits: &[i64] = if decades < 2.0 || 3.0 * decades <= most { &[1, 2, 5] } else { &[1] };
            let every = (decades / most).ceil() as i32;
            let powers =
                (self.low.log10().floor() as i32..=self.high.log10() as i32).filter(|power| power % every == 0);
            powers.flat_map(|power| digits.iter().map(move |&digit| (digit, power))).collect()
        } else {
            let least = ((self.high - self.low) / most).max(if self.is_log { 0.0 } else { 1.0 });
            let power = least.log10().floor() as i32;
            let digit = [1, 2, 5].into_iter().find(|&digit| value_of(digit, power) >= least).unwrap_or(10);
            let steps = |value: f64| (value / value_of(digit, power)) as i64;
            (steps(self.low)..=steps(self.high)).map(|step| (step * digit, power)).collect()
        };
        let values = ticks.into_iter().map(|(digits, power)| value_of(digits, power));
        let values: Vec<f64> = values.filter(|value| (self.low..=self.high).contains(value)).collect();
        let is_plain = values.iter().all(|&value| value == 0.0 || (1e-3..1e6).contains(&value));
        let label = |value: f64| if is_plain || value == 0.0 { format!("{value}") } else { format!("{value:e}") };
        values.into_iter().map(|value| (value, label(value))).collect()
    }
}

/// The number nearest to digits × 10^power, which prints as it is written.
fn value_of(digits: i64, power: i32) -> f64 {
    format!("{digits}e{power}").parse().expect("this is a number")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: AxisScale, most: usize) -> String {
        scale.ticks(most).into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_inside_the_scale() {
        let log = |values: &[f64]| AxisScale::logarithmic(values.iter().copied(), 6);
        assert_eq!(labels(AxisScale::of_indices(1000), 5), "0 200 400 600 800");
        assert_eq!(labels(AxisScale::of_indices(3), 8), "0 1 2");
        assert_eq!(labels(log(&[0.0, 1e-30, 30.0, f64::INFINITY]), 8), "1e-4 1e-3 1e-2 1e-1 1e0 1e1");
        assert_eq!(labels(log(&[0.03, 0.9]), 8), "0.05 0.1 0.2 0.5");
        assert_eq!(labels(log(&[0.28, 0.61]), 4), "0.3 0.4 0.5 0.6");
        assert_eq!(labels(log(&[0.0]), 4), "0.5 1 1.5 2");
    }
}
