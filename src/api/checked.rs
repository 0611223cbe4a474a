//! The core's plan with what a library's user needs around it: arrays that know their state, and checks on all ranks.

use std::sync::Arc;

use super::{Layout, Spec, Storage, Wavenumbers};
use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::exec::{AnyPlan, Factors};
use crate::geometry::{Domain, Precision};
use crate::machine::Machine;
use crate::memory::{Buffer, Pool};
use crate::plan::{Direction, Schedule};
use crate::program::resolve_axes;
use crate::store::Record;

#[doc(hidden)]
pub struct CheckedPlan {
    comm: Comm,
    plan: AnyPlan,
    is_centred: bool,
    /// The signal's, and the spectrum's.
    layouts: [Arc<Layout>; 2],
    /// Tells this plan from others, the same on all ranks.
    mark: u64,
}

impl CheckedPlan {
    /// Collective, on ranks in the order of [`Comm::by_node`].
    pub fn new(
        comm: &Comm,
        pool: &Arc<Pool>,
        machine: Machine,
        spec: &Spec,
        domain: Domain,
        precision: Precision,
    ) -> Result<Self> {
        let mark = fingerprint(&(spec, domain, precision, pool.threads()));
        let schedule = comm.agree("plan", mark, spec.schedule(domain, precision, machine))?;
        let plan = AnyPlan::in_place(comm, pool, &schedule);
        let plan = comm.together(plan.and_then(|mut plan| plan.prepare(Direction::Inverse).map(|()| plan)))?;
        let transform = spec.transform(domain);
        let ends =
            [(schedule.input(), None), (schedule.output(), Some(Record::of(&transform, &schedule.input().shape)?))];
        let layouts =
            ends.map(|(end, record)| Arc::new(Layout { global: end.clone(), view: end.view(comm.rank()), record }));
        Ok(Self { comm: comm.clone(), plan, is_centred: transform.shift, layouts, mark })
    }

    pub fn schedule(&self) -> &Schedule {
        self.plan.schedule()
    }

    pub fn layout(&self, of_spectrum: bool) -> &Arc<Layout> {
        &self.layouts[usize::from(of_spectrum)]
    }

    /// Collective.
    pub fn allocate(&self, as_spectrum: bool) -> Result<Storage> {
        let name = if as_spectrum { "allocate_spectrum" } else { "allocate" };
        let bytes = self.comm.agree(name, self.mark, Buffer::zeroed(self.schedule().array_bytes()))?;
        Ok(Storage { bytes, precision: self.schedule().precision(), layout: Arc::clone(self.layout(as_spectrum)) })
    }

    /// Makes the array a signal or a spectrum of this plan, whatever its memory holds. Local.
    pub fn relabel(&self, array: &mut Storage, as_spectrum: bool) -> Result<()> {
        self.has_room(array).map(|()| array.layout = Arc::clone(self.layout(as_spectrum)))
    }

    /// Collective.
    pub fn reset(&self, array: &mut Storage, as_spectrum: bool) -> Result<()> {
        let name = if as_spectrum { "reset_spectrum" } else { "reset" };
        self.comm.agree(name, self.mark, self.has_room(array))?;
        array.bytes.fill(0);
        self.relabel(array, as_spectrum)
    }

    fn has_room(&self, array: &Storage) -> Result<()> {
        if array.precision == self.schedule().precision() && array.bytes.len() >= self.schedule().array_bytes() {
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
        let (name, wanted): (&str, _) = (direction.into(), direction.takes_spectrum());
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
        let ready = self.takes(direction, array).and_then(|()| self.plan.prepare(direction));
        self.comm.agree(direction.into(), self.mark, ready)?;
        self.plan.run_on_bytes(direction, &mut array.bytes, &factors.unwrap_or(Factors(&|_, _, _| ())));
        array.layout = Arc::clone(self.layout(direction.gives_spectrum()));
        Ok(())
    }

    pub fn wavenumbers(&self, axis: isize, spacing: f64) -> Result<Wavenumbers> {
        let spectrum = self.layout(true);
        let axis = resolve_axes(Some(&[axis]), None, spectrum.shape().len())?[0];
        if !(spacing.is_finite() && spacing > 0.0) {
            return Err(Error::invalid(format!("the spacing of samples is a positive number, not {spacing}")));
        }
        let mut lines = self.schedule().stages().iter().flat_map(|stage| stage.chain.lines());
        let (_, line) = lines
            .find(|line| line.0 == axis)
            .ok_or_else(|| Error::invalid(format!("axis {axis} is not transformed, so it has no wavenumbers")))?;
        Ok(Wavenumbers::new(line, self.is_centred, spacing, spectrum.range(axis)))
    }
}
