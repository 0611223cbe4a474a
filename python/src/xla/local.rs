//! A local pass: transforms along whole axes of one device's block.
//!
//! The call's attributes say all about it, so a compiled program holds no address and can be stored.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use vastfft::{Error, Result};
use vastfft_core::comm::Comm;
use vastfft_core::exec::{AnyPlan, Factors};
use vastfft_core::geometry::checked_shape;
use vastfft_core::machine::Machine;
use vastfft_core::memory::{Borrowed, Pool, advise_huge_pages};
use vastfft_core::plan::{Direction, PlanRequest, schedule};
use vastfft_core::program::{Core, LineOp, Program, Side};

use super::abi::{CallFrame, XlaBuffer};
use crate::lock::lock;

/// By the numbers of the package's `Core`.
const CORES: [Core; 4] = [Core::Forward, Core::Backward, Core::RealToHalf, Core::HalfToReal];
const KEPT_PLANS: usize = 32;
/// A plan's buffer is kept for the next call unless it is larger than this.
const KEPT_BYTES: usize = 8 << 20;

/// Devices run side by side, so each call takes a worker for itself.
static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

struct Worker {
    pool: Arc<Pool>,
    /// The most recently used first.
    plans: VecDeque<(Program, AnyPlan)>,
}

// SAFETY: each plan has the only handles of its communicator, which is no MPI's, and they all move with it.
unsafe impl Send for Worker {}

impl Worker {
    fn take(threads: usize) -> Result<Self> {
        let mut idle = lock(&IDLE);
        match idle.iter().rposition(|worker| worker.pool.threads() == threads) {
            Some(index) => Ok(idle.remove(index)),
            None => Ok(Self { pool: Arc::new(Pool::new(threads)?), plans: VecDeque::new() }),
        }
    }

    fn plan(&mut self, program: Program) -> Result<&mut AnyPlan> {
        if let Some(index) = self.plans.iter().position(|(planned, _)| *planned == program) {
            self.plans.make_contiguous()[..=index].rotate_right(1);
        } else {
            let machine = Machine { longest_line: usize::MAX, ..Machine::new(1, self.pool.threads()) };
            let schedule = schedule(&program, &PlanRequest { in_place: false, ..PlanRequest::new(machine) })?;
            self.plans.push_front((program, AnyPlan::new(&Comm::alone(), &self.pool, &schedule)?));
            self.plans.truncate(KEPT_PLANS);
        }
        Ok(&mut self.plans[0].1)
    }
}

pub fn run(frame: &CallFrame) -> Result<()> {
    let (Some(lines), Some(scales), Some(&[threads])) =
        (frame.integers("lines"), frame.doubles("scales"), frame.integers("threads"))
    else {
        return Err(malformed());
    };
    let arrays = frame.arrays()?;
    let program = program(&arrays, lines.as_chunks().0, scales)?;
    let strides = arrays.each_ref().map(XlaBuffer::strides);
    let memory = [0, 1].map(|end| Borrowed { first: arrays[end].first, strides: &strides[end] });
    let [input, output] = &arrays;
    if input.first != output.first {
        // XLA's results are new memory, whose small pages would take longer to fault in than to transform.
        advise_huge_pages(output.first, output.reals() * output.precision.bytes());
    }

    let mut worker = Worker::take(threads.max(1))?;
    let plan = worker.plan(program)?;
    plan.prepare_out_of_place(Direction::Forward, memory)?;
    // SAFETY: the program was made for these arrays, and XLA lends them for the length of the call.
    unsafe { plan.run_out_of_place(Direction::Forward, memory, &Factors::NONE) };
    plan.shrink(KEPT_BYTES)?;
    lock(&IDLE).push(worker);
    Ok(())
}

/// A line is its axis, its core, its length, the values that it reads and those that it gives. Zeros follow them.
fn program([input, output]: &[XlaBuffer<'_>; 2], lines: &[[usize; 5]], scales: &[f64]) -> Result<Program> {
    let (shape, mut domain, mut ops) = (checked_shape(input.shape)?, input.domain, Vec::new());
    for (&[axis, core, length, read, given], &scale) in lines.iter().zip(scales) {
        let (Some(&core), Some(&from), Some(&to)) = (CORES.get(core), input.shape.get(axis), output.shape.get(axis))
        else {
            return Err(malformed());
        };
        let whole = LineOp::plain(core, length, domain);
        if read > from.min(whole.input.len) || given > to.min(whole.output.len) {
            return Err(malformed());
        }
        let input = Side::of_runs(from, domain, [(0, 0, read)]);
        domain = whole.output.domain;
        ops.push((axis, LineOp { scale, input, output: Side::of_runs(to, domain, [(0, 0, given)]), ..whole }));
    }
    let program = Program::of_lines(shape, input.domain, input.precision, ops);
    if program.output() != (checked_shape(output.shape)?, output.domain) || input.precision != output.precision {
        return Err(malformed());
    }
    Ok(program)
}

fn malformed() -> Error {
    Error::invalid("this program was not compiled by this version of vastfft.jax")
}
