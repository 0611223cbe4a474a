//! A plan of any type: its two layouts, and an executor for each way between them.

use std::sync::Arc;

use num_complex::Complex64;

use super::{Context, Layout, Spec, Storage, Wavenumbers};
use crate::comm::fingerprint;
use crate::error::{Error, Result};
use crate::exec::{Executor, Hooks};
use crate::geometry::{Dims, Domain, Precision};
use crate::memory::{Block, Buffer, Real};
use crate::plan::Schedule;
use crate::program::{LineOp, resolve_axes};
use crate::store::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Direction {
    Forward,
    Inverse,
    Adjoint,
    /// The inverse's adjoint, from a signal to a spectrum.
    InverseAdjoint,
    /// Forward, multiply and inverse.
    Filter,
}

/// Gives the factors of neighbouring values of a spectrum: from a global index on, along an axis.
pub type Factors<'a> = &'a (dyn Fn(Dims, usize, &mut [Complex64]) + Sync);

impl Direction {
    fn name(self) -> &'static str {
        ["forward", "inverse", "adjoint", "the inverse's adjoint", "filter"][self as usize]
    }

    fn takes_spectrum(self) -> bool {
        matches!(self, Self::Inverse | Self::Adjoint)
    }

    fn gives_spectrum(self) -> bool {
        matches!(self, Self::Forward | Self::InverseAdjoint)
    }

    fn schedule(self, forward: &Schedule) -> Schedule {
        match self {
            Self::Forward => forward.clone(),
            Self::Inverse => forward.mirrored(LineOp::inverse),
            Self::Adjoint => forward.mirrored(LineOp::adjoint),
            Self::InverseAdjoint => forward.mirrored(LineOp::inverse).mirrored(LineOp::adjoint),
            Self::Filter => forward.there_and_back(),
        }
    }
}

/// The executors of one precision, by direction. They share their buffers.
struct Executors<T: Real>([Option<Executor<T>>; 5]);

trait Ways {
    /// Local.
    fn prepare(&mut self, direction: Direction) -> Result<()>;
    /// Collective, once all ranks have prepared.
    fn run(&mut self, direction: Direction, array: &mut Storage, factors: Factors<'_>);
}

impl<T: Real> Executors<T> {
    fn boxed(context: &Context, forward: &Schedule) -> Result<Box<dyn Ways>> {
        Ok(Box::new(Self([Some(Executor::new(context.comm(), context.pool(), forward)?), None, None, None, None])))
    }
}

impl<T: Real> Ways for Executors<T> {
    fn prepare(&mut self, direction: Direction) -> Result<()> {
        if let (Some(forward), None) = (&self.0[Direction::Forward as usize], &self.0[direction as usize]) {
            self.0[direction as usize] = Some(forward.sibling(&direction.schedule(forward.schedule()))?);
        }
        Ok(())
    }

    fn run(&mut self, direction: Direction, array: &mut Storage, factors: Factors<'_>) {
        let executor = self.0[direction as usize].as_mut().expect("it was prepared");
        executor.run(array.reals_mut(), &Multiply(factors), &mut |_| ());
    }
}

struct Multiply<'a>(Factors<'a>);

impl<T: Real> Hooks<T> for Multiply<'_> {
    fn apply(&self, _hook: usize, _thread: usize, block: &mut Block<'_, T>) {
        const BATCH: usize = 64;
        let (dense, width) = (block.view().dense_axis(), block.view().domain.width());
        let mut factors = [Complex64::ZERO; BATCH];
        block.for_each_row_mut(|first, row| {
            for (reals, start) in row.chunks_mut(BATCH * width).zip((first[dense]..).step_by(BATCH)) {
                self.0(first.with(dense, start), dense, &mut factors[..reals.len() / width]);
                for (value, factor) in reals.chunks_exact_mut(width).zip(&factors) {
                    let product = Complex64::new(value[0].into(), value.get(1).map_or(0.0, |&im| im.into())) * factor;
                    value.iter_mut().zip([product.re, product.im]).for_each(|(real, new)| *real = T::nearest(new));
                }
            }
        });
    }
}

#[doc(hidden)]
pub struct Engine {
    context: Context,
    ways: Box<dyn Ways>,
    schedule: Schedule,
    precision: Precision,
    is_centred: bool,
    /// The signal's, and the spectrum's.
    layouts: [Arc<Layout>; 2],
    /// Tells this plan from others, the same on all ranks.
    mark: u64,
}

impl Engine {
    /// Collective.
    pub fn new(context: &Context, spec: &Spec, domain: Domain, precision: Precision) -> Result<Self> {
        let (comm, mark) = (context.comm(), fingerprint(&(spec, domain, precision, context.threads())));
        let schedule = comm.agree("plan", mark, spec.schedule(domain, precision, comm.size(), context.threads()))?;
        let ways = match precision {
            Precision::Single => Executors::<f32>::boxed(context, &schedule),
            Precision::Double => Executors::<f64>::boxed(context, &schedule),
        };
        let ways = comm.together(ways.and_then(|mut ways| ways.prepare(Direction::Inverse).map(|()| ways)))?;
        let transform = spec.transform(domain);
        let ends =
            [(schedule.input(), None), (schedule.output(), Some(Record::of(&transform, &schedule.input().shape)?))];
        let layouts =
            ends.map(|(end, record)| Arc::new(Layout { global: end.clone(), view: end.view(comm.rank()), record }));
        Ok(Self { context: context.clone(), ways, schedule, precision, is_centred: transform.shift, layouts, mark })
    }

    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    pub fn layout(&self, of_spectrum: bool) -> &Arc<Layout> {
        &self.layouts[usize::from(of_spectrum)]
    }

    /// Collective.
    pub fn allocate(&self, as_spectrum: bool) -> Result<Storage> {
        let name = if as_spectrum { "allocate_spectrum" } else { "allocate" };
        let bytes = self.context.comm().agree(name, self.mark, Buffer::zeroed(self.schedule.array_bytes()))?;
        Ok(Storage { bytes, precision: self.precision, layout: Arc::clone(self.layout(as_spectrum)) })
    }

    /// Makes the array a signal or a spectrum of this plan, whatever its memory holds. Local.
    pub fn relabel(&self, array: &mut Storage, as_spectrum: bool) -> Result<()> {
        self.has_room(array).map(|()| array.layout = Arc::clone(self.layout(as_spectrum)))
    }

    /// Collective.
    pub fn reset(&self, array: &mut Storage, as_spectrum: bool) -> Result<()> {
        let name = if as_spectrum { "reset_spectrum" } else { "reset" };
        self.context.comm().agree(name, self.mark, self.has_room(array))?;
        array.bytes.fill(0);
        self.relabel(array, as_spectrum)
    }

    fn has_room(&self, array: &Storage) -> Result<()> {
        if array.precision == self.precision && array.bytes.len() >= self.schedule.array_bytes() {
            return Ok(());
        }
        Err(Error::invalid("the array was made by another plan, and does not fit this one")
            .with_help("allocate it with this plan"))
    }

    fn takes(&self, direction: Direction, array: &Storage) -> Result<()> {
        let is = |spectrum: bool| {
            let layout = self.layout(spectrum);
            layout.global == array.layout.global && layout.view == array.layout.view
        };
        let (name, wanted) = (direction.name(), direction.takes_spectrum());
        match wanted {
            _ if is(wanted) => self.has_room(array),
            true if is(false) => Err(Error::invalid(format!("{name} takes a spectrum, and the array holds a signal"))
                .with_help("transform it forward first, or allocate it as a spectrum")),
            false if is(true) => Err(Error::invalid(format!("{name} takes a signal, and the array holds a spectrum"))
                .with_help("transform it back first, or reset it")),
            _ => Err(Error::invalid(format!("{name} was given an array that another plan laid out"))
                .with_help("allocate it with this plan")),
        }
    }

    /// Collective. Only a filter asks for `factors`.
    pub fn run(&mut self, direction: Direction, array: &mut Storage, factors: Option<Factors<'_>>) -> Result<()> {
        let ready = self.takes(direction, array).and_then(|()| self.ways.prepare(direction));
        self.context.comm().agree(direction.name(), self.mark, ready)?;
        self.ways.run(direction, array, factors.unwrap_or(&|_, _, factors| factors.fill(Complex64::ONE)));
        array.layout = Arc::clone(self.layout(direction.gives_spectrum()));
        Ok(())
    }

    pub fn wavenumbers(&self, axis: isize, spacing: f64) -> Result<Wavenumbers> {
        let spectrum = self.layout(true);
        let axis = resolve_axes(Some(&[axis]), None, spectrum.shape().len())?[0];
        if !(spacing.is_finite() && spacing > 0.0) {
            return Err(Error::invalid(format!("the spacing of samples is a positive number, not {spacing}")));
        }
        let mut lines = self.schedule.stages().iter().flat_map(|stage| stage.chain.lines());
        let (_, line) = lines
            .find(|line| line.0 == axis)
            .ok_or_else(|| Error::invalid(format!("axis {axis} is not transformed, so it has no wavenumbers")))?;
        Ok(Wavenumbers::new(line, self.is_centred, spacing, spectrum.range(axis)))
    }
}
