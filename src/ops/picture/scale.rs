//! A picture's axis: where a value lies along it, and which values get a label.

#[derive(Clone, Copy, Debug, PartialEq)]
enum Law {
    /// Linear, with labels at whole numbers only.
    Indices,
    Linear,
    Log,
    /// The logarithm of the size, up from the middle for positive values and down for negative ones.
    SignedLog,
}

#[derive(Clone, Copy, Debug)]
pub struct AxisScale {
    low: f64,
    high: f64,
    law: Law,
}

impl AxisScale {
    /// Indices below `len`, each in the middle of its cell.
    pub fn of_indices(len: usize) -> Self {
        Self { low: -0.5, high: len as f64 - 0.5, law: Law::Indices }
    }

    pub fn linear(low: f64, high: f64) -> Self {
        Self { low, high, law: Law::Linear }
    }

    /// The linear scale of values from `low` to `high`, which may be equal.
    pub fn spanning(low: f64, high: f64) -> Self {
        let size = low.abs().max(high.abs());
        // Rounding errors of a constant are not worth a picture.
        if high - low > 1e-6 * size && (high - low).is_normal() {
            return Self::linear(low, high);
        }
        let room = if size.is_normal() { size / 2.0 } else { 1.0 };
        Self::linear(low - room, high + room)
    }

    /// The logarithmic scale that spans the positive, finite ones of `values`, but at most `decades` decades.
    pub fn logarithmic(values: impl Iterator<Item = f64>, decades: i32) -> Self {
        let range = values.filter(|value| value.is_normal() && *value > 0.0).map(|value| (value, value));
        let (low, high) = range.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))).unwrap_or((1.0, 1.0));
        let scale = Self { low: low.max(high * 10f64.powi(-decades)), high, law: Law::Log };
        if high < 1.001 * low { Self { low: low / 2.0, high: (2.0 * high).min(f64::MAX), ..scale } } else { scale }
    }

    /// For values of both signs, of which those over `decades` decades below the largest count as 0.
    pub fn signed_logarithmic(largest: f64, decades: i32) -> Self {
        let low = (largest * 10f64.powi(-decades)).max(f64::MIN_POSITIVE);
        Self { low, high: largest.max(2.0 * low), law: Law::SignedLog }
    }

    /// With some room at both ends.
    pub fn roomier(self) -> Self {
        const ROOM: f64 = 0.04;
        if matches!(self.law, Law::Indices | Law::Linear) {
            let room = ROOM * (self.high - self.low);
            return Self { low: self.low - room, high: self.high + room, ..self };
        }
        let factor = (self.high / self.low).powf(ROOM);
        Self { low: self.low / factor, high: (self.high * factor).min(f64::MAX), ..self }
    }

    /// From 0 at the low end to 1 at the high one. Values beyond an end lie on it.
    pub fn fraction(&self, value: f64) -> f64 {
        let within = value.max(self.low).min(self.high);
        match self.law {
            Law::Indices | Law::Linear => (within - self.low) / (self.high - self.low),
            Law::Log => (within / self.low).ln() / (self.high / self.low).ln(),
            Law::SignedLog => 0.5 + 0.5 * self.of_sizes().fraction(value.abs()).copysign(value),
        }
    }

    /// One half of a signed scale.
    fn of_sizes(&self) -> Self {
        Self { law: Law::Log, ..*self }
    }

    /// Round values with their labels, about `most` of them at the most.
    pub fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        let values = self.round_values(most.max(2) as f64);
        let is_plain = values.iter().all(|&value| value == 0.0 || (1e-3..1e6).contains(&value.abs()));
        let label = |value: f64| if is_plain || value == 0.0 { format!("{value}") } else { format!("{value:e}") };
        values.into_iter().map(|value| (value, label(value))).collect()
    }

    fn round_values(&self, most: f64) -> Vec<f64> {
        if self.law == Law::SignedLog {
            let mut sizes = self.of_sizes().round_values(most / 2.0);
            // The label of 0 needs its room.
            sizes.retain(|&size| self.of_sizes().fraction(size) * most > 1.0);
            return sizes.iter().rev().map(|size| -size).chain([0.0]).chain(sizes.iter().copied()).collect();
        }
        let decades = (self.high / self.low).log10();
        let ticks: Vec<(i64, i32)> = if self.law == Law::Log && decades >= 1.0 {
            let digits: &[i64] = if decades < 2.0 || 3.0 * decades <= most { &[1, 2, 5] } else { &[1] };
            let every = (decades / most).ceil() as i32;
            let powers =
                (self.low.log10().floor() as i32..=self.high.log10() as i32).filter(|power| power % every == 0);
            powers.flat_map(|power| digits.iter().map(move |&digit| (digit, power))).collect()
        } else {
            let least = ((self.high - self.low) / most).max(if self.law == Law::Indices { 1.0 } else { 0.0 });
            let power = least.log10().floor() as i32;
            let digit = [1, 2, 5].into_iter().find(|&digit| value_of(digit, power) >= least).unwrap_or(10);
            let steps = |value: f64| (value / value_of(digit, power)).round() as i64;
            (steps(self.low)..=steps(self.high)).map(|step| (step * digit, power)).collect()
        };
        let values = ticks.into_iter().map(|(digits, power)| value_of(digits, power));
        values.filter(|value| (self.low..=self.high).contains(value)).collect()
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
        assert_eq!(labels(AxisScale::spanning(-0.25, 0.25), 4), "-0.2 0 0.2");
        assert_eq!(labels(AxisScale::signed_logarithmic(200.0, 3), 8), "-100 -10 -1 0 1 10 100");
    }
}
