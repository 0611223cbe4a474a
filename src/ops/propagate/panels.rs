//! The spherical kernel's rows from a few of them.
//!
//! Without its carrier the kernel is a smooth function of y², and so is its transform along x. The rows are cut into
//! panels. In each, only the rows at Chebyshev's nodes are transformed and stored, and a polynomial gives the others.

use std::f64::consts::PI;
use std::iter::zip;
use std::ops::Range;

use num_complex::Complex64;

use super::spherical::Spherical;
use crate::kernel::{phasor, times, vectorised};
use crate::memory::Real;

/// Panels with more nodes need fewer in all, but each row costs a multiplication for each. So the lower limits are
/// taken for as long as they store only one row in so many.
const MOST_NODES: usize = 32;
const LOWER_LIMITS: [usize; 4] = [24, 16, 12, 8];
const ROWS_PER_NODE: usize = 100;
/// As small as the rounding errors of the phases. It holds in single precision too, since a job may yet be widened.
const TOLERANCE: f64 = 1e-12;

struct Panel {
    rows: Range<usize>,
    nodes: Range<usize>,
}

pub struct Panels {
    wave: Spherical,
    panels: Vec<Panel>,
    /// The square of each node's y, in samples, and its carrier.
    pub nodes: Vec<(f64, f64)>,
}

fn squares(rows: &Range<usize>) -> [f64; 2] {
    [rows.start, rows.end - 1].map(|row| (row as f64).powi(2))
}

/// The nodes that these rows need, unless they are too many.
///
/// The error is about twice the first Chebyshev coefficient that is dropped. Those of exp(i c s) on [−1, 1] are
/// (c/2)ⁿ / n!, and a singularity at s = 1/d makes each about d/2 times the one before. The two ratios are added, the
/// second with a margin.
fn nodes_needed(wave: &Spherical, rows: &Range<usize>, limit: usize) -> Option<usize> {
    let ((radians, nearness), mut error) = (wave.variation(squares(rows)), 2.0);
    (1..=limit).find(|&count| {
        error *= radians / (2 * count) as f64 + 0.75 * nearness;
        error <= TOLERANCE
    })
}

impl Panels {
    pub fn new(wave: Spherical, len: usize) -> Self {
        let quicker = LOWER_LIMITS.into_iter().map(|limit| Self::within(wave, len, limit));
        let quickest = quicker.take_while(|panels| panels.nodes.len() * ROWS_PER_NODE <= len).last();
        quickest.unwrap_or_else(|| Self::within(wave, len, MOST_NODES))
    }

    fn within(wave: Spherical, len: usize, limit: usize) -> Self {
        let (mut panels, mut nodes, mut start) = (Vec::new(), Vec::new(), 0);
        while start < len {
            // The longest panel, by bisection. One that has no more rows than nodes gives way to a single row.
            let (mut rows, mut count) = (start..start + 1, 1);
            let mut end = start + 1;
            for step in (0..=len.ilog2()).rev().map(|bit| 1 << bit) {
                if end + step <= len
                    && let Some(needed) = nodes_needed(&wave, &(start..end + step), limit)
                {
                    end += step;
                    if needed < end - start {
                        (rows, count) = (start..end, needed);
                    }
                }
            }
            let [low, high] = squares(&rows);
            let node =
                |number: usize| low + (high - low) * (PI * (number as f64 + 0.5) / (2 * count) as f64).sin().powi(2);
            start = rows.end;
            panels.push(Panel { rows, nodes: nodes.len()..nodes.len() + count });
            nodes.extend((0..count).map(node).map(|square| (square, wave.carrier(square))));
        }
        Self { wave, panels, nodes }
    }

    /// The kernel at a node and an index along x, without its carrier.
    pub fn at(&self, node: usize, index: usize) -> Complex64 {
        let (square, carrier) = self.nodes[node];
        self.wave.at(index, square, carrier)
    }

    /// The length of [`weights`](Self::weights).
    pub fn weight_count(&self) -> usize {
        self.panels.iter().map(|panel| panel.rows.len() * (2 + panel.nodes.len())).sum()
    }

    /// For each row, its carrier's cosine and sine, and then Lagrange's weight for each node of its panel.
    pub fn weights<T: Real>(&self) -> Vec<T> {
        let mut weights = Vec::with_capacity(self.weight_count());
        for panel in &self.panels {
            let nodes = || self.nodes[panel.nodes.clone()].iter().map(|node| node.0);
            for square in panel.rows.clone().map(|row| (row as f64).powi(2)) {
                weights.extend(<[T; 2]>::from(phasor(self.wave.carrier(square))));
                weights.extend(nodes().map(|node| {
                    let others = nodes().filter(|&other| other != node);
                    T::nearest(others.map(|other| (square - other) / (node - other)).product())
                }));
            }
        }
        weights
    }

    /// Makes the rows from the nodes. Each has `width` reals.
    pub fn interpolate<T: Real>(&self, mut weights: &[T], nodes: &[T], rows: &mut [T], width: usize) {
        let mut rows = rows.chunks_exact_mut(width);
        let node = |number: usize| &nodes[number * width..][..width];
        vectorised(
            #[inline(always)]
            || {
                for panel in &self.panels {
                    for row in rows.by_ref().take(panel.rows.len()) {
                        let own = weights.split_off(..2 + panel.nodes.len()).expect("each row has its weights");
                        let (fours, rest) = own[2..].as_chunks();
                        row.fill(T::zero());
                        // Four nodes at a time spare most loads and stores of the sums.
                        for (first, &[a, b, c, d]) in panel.nodes.clone().step_by(4).zip(fours) {
                            let values = zip(zip(node(first), node(first + 1)), zip(node(first + 2), node(first + 3)));
                            zip(&mut *row, values)
                                .for_each(|(sum, ((&p, &q), (&r, &s)))| *sum += a * p + b * q + (c * r + d * s));
                        }
                        for (number, &weight) in (panel.nodes.end - rest.len()..).zip(rest) {
                            zip(&mut *row, node(number)).for_each(|(sum, &value)| *sum += weight * value);
                        }
                        let carrier = (own[0], own[1]);
                        row.as_chunks_mut().0.iter_mut().for_each(|[re, im]| [*re, *im] = times([*re, *im], carrier));
                    }
                }
            },
        );
    }
}
