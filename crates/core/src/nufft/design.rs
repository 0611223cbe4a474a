//! From the modes and a tolerance to the fine grid, its FFTs and its memory. Pure, and the same on every rank.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, Region, checked_shape, part};
use crate::kernel::next_fast_length;
use crate::kernel::spread::{CROWDED_FINENESS, MAX_WIDTH, Stencil, Turns, USUAL_FINENESS, aliasing};
use crate::machine::Machine;
use crate::plan::{Direction, PlanRequest, Reshape, Schedule, Split, schedule};
use crate::program::{Core, LineOp, Op, Program, Side};

/// The window that a tolerance needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub precision: Precision,
    pub width: usize,
    pub fineness: f64,
    /// The tolerance that was asked for, or the finest that the precision allows.
    pub met: f64,
}

/// The axes' errors add up as independent ones do.
fn error(width: usize, fineness: f64, ndim: usize) -> f64 {
    aliasing(width, fineness) * (ndim as f64).sqrt()
}

impl Tolerance {
    pub fn new(eps: Option<f64>, ndim: usize, precision: Precision) -> Result<Self> {
        let (usual, finest, widest) = match precision {
            Precision::Single => (1e-5, 5e-7, MAX_WIDTH / 2),
            Precision::Double => (1e-9, 1e-14, MAX_WIDTH),
        };
        let eps = eps.unwrap_or(usual);
        if !(eps > 0.0 && eps < 1.0) {
            return Err(Error::invalid(format!("eps is {eps}, and a tolerance lies between 0 and 1"))
                .with_help("give the relative error that you can accept, such as 1e-6"));
        }
        let width = (2..widest).find(|&width| error(width, USUAL_FINENESS, ndim) <= eps).unwrap_or(widest);
        Ok(Self { precision, width, fineness: USUAL_FINENESS, met: eps.max(finest) })
    }

    /// A narrower window on a finer grid, if that keeps the tolerance and there are so many points that it pays.
    pub fn for_crowd(&self, modes: &Dims, points: usize) -> Option<Self> {
        let (width, fineness) = (self.width - 1, CROWDED_FINENESS);
        let cells: f64 = modes.iter().map(|&len| fineness * len.max(width) as f64).product();
        let is_met = width >= 2 && error(width, fineness, modes.len()) <= self.met;
        (is_met && points as f64 >= cells).then_some(Self { width, fineness, ..*self })
    }

    /// The lanes that suit a stack. Lanes that it leaves empty cost as much as full ones.
    pub fn lanes_for(&self, stack: usize) -> usize {
        let full = Stencil::full_lanes(self.precision);
        if stack >= (full / 2).max(3) { full } else { 1 }
    }
}

/// A transform on one group of ranks.
#[derive(Clone, Debug)]
pub struct Design {
    pub modes: Dims,
    pub stencil: Stencil,
    pub ranks: usize,
    pub threads: usize,
    /// The FFT from the fine grid to the modes.
    pub to_modes: Schedule,
}

impl Design {
    pub fn checked_modes(modes: &[usize]) -> Result<Dims> {
        if !(1..=3).contains(&modes.len()) {
            return Err(Error::invalid(format!(
                "a non-uniform transform has 1 to 3 axes of modes, not {}",
                modes.len()
            )));
        }
        checked_shape(modes)
    }

    pub fn new(modes: &Dims, tolerance: &Tolerance, lanes: usize, machine: Machine) -> Result<Self> {
        let Machine { ranks, threads, .. } = machine;
        let Tolerance { precision, width, fineness, .. } = *tolerance;
        let cells = |len: usize| 2 * len + ((fineness - 2.0) * len as f64).ceil() as usize;
        let shape: Dims = modes.iter().map(|&len| next_fast_length(cells(len.max(width)))).collect();
        let stored: Vec<_> = shape.iter().copied().chain((lanes > 1).then_some(lanes)).collect();
        let too_many = |_| Error::invalid(format!("{modes} modes need a finer grid than any machine holds"));
        let mut program = Program::new(checked_shape(&stored).map_err(too_many)?, Domain::Complex, precision);
        for axis in (0..modes.len()).rev() {
            let (len, fine, negative) = (modes[axis], shape[axis], modes[axis] / 2);
            let runs = [(0, fine - negative, negative), (negative, 0, len - negative)];
            let output = Side::of_runs(len, Domain::Complex, runs);
            program.ops.push(Op::Line(axis, LineOp { output, ..LineOp::plain(Core::Backward, fine, Domain::Complex) }));
        }
        let request = PlanRequest { splits: Some(vec![Split { axis: 0, parts: ranks }]), ..PlanRequest::new(machine) };
        let to_modes = schedule(&program, &request)?;
        let stencil = Stencil { shape, width, fineness, lanes, precision };
        let design = Self { modes: *modes, stencil, ranks, threads, to_modes };
        assert_eq!(design.strides()[modes.len() - 1], stencil.cell_len(), "a row's cells follow one another");
        Ok(design)
    }

    /// A rank's rows of the fine grid.
    pub fn rows(&self, rank: usize) -> Range<usize> {
        part(self.stencil.shape[0], self.ranks, rank)
    }

    /// A rank's modes.
    pub fn region(&self, rank: usize) -> Region {
        Region::whole(&self.modes).part(0, self.ranks, rank)
    }

    /// Of the fine grid and of the modes, which take its place.
    pub fn strides(&self) -> Dims {
        Dims::new(&self.to_modes.input().strides[..self.modes.len()])
    }

    /// The reals in a rank's slab with its halo.
    pub fn slab_len(&self) -> usize {
        self.to_modes.array_len().max((self.rows(0).len() + self.stencil.width - 1) * self.strides()[0])
    }

    /// A bound on the memory of an executor that is given `given` points and spreads up to `capacity` at a time.
    pub fn bytes(&self, given: usize, capacity: usize) -> usize {
        let (fft, cell) = (&self.to_modes, self.stencil.cell_bytes());
        let ffts = fft.working_bytes_with(Direction::Adjoint) + Reshape::most_bytes(fft.machine(), fft.precision());
        let reals = self.slab_len() + self.region(0).shape.iter().sum::<usize>();
        let spreading = self.stencil.spreader_bytes(self.rows(0).len(), capacity, self.threads) + capacity * cell;
        let routing = given * (size_of::<(usize, Turns)>() + cell) + capacity * size_of::<Turns>() + 64 * self.ranks;
        ffts + reals * self.stencil.precision.bytes() + spreading + if self.ranks > 1 { routing } else { 0 }
    }
}
