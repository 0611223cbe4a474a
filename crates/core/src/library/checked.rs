//! The core's plan with what a library's user needs around it: arrays that know their state, and checks on all ranks.

use std::sync::Arc;

use super::ranks::Caller;
use super::{Layout, Lent, Ranks, Spec, Storage, Wavenumbers};
use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::exec::{AnyPlan, Factors};
use crate::geometry::{Domain, Precision, View};
use crate::memory::Buffer;
use crate::plan::{Direction, Schedule};
use crate::program::resolve_axes;
use crate::stopwatch::{Timing, timed};

pub struct CheckedPlan {
    comm: Comm,
    caller: Caller,
    plan: AnyPlan,
    is_centred: bool,
    /// The signal's, and the spectrum's.
    layouts: [Arc<Layout>; 2],
    /// Tells this plan from others, the same on all ranks.
    mark: u64,
    pub steps: String,
    /// Of the last transform.
    pub timing: Timing,
}

impl CheckedPlan {
    /// Collective.
    pub fn new(ranks: &Ranks, spec: &Spec, domain: Domain, precision: Precision) -> Result<Self> {
        let Ranks { by_node: comm, pool, .. } = ranks;
        let mark = fingerprint(&(spec.shared(), domain, precision, pool.threads()));
        let program = comm.agree("plan", mark, spec.program(domain, precision))?;
        let (schedule, boxes) = ranks.plan(spec, &program)?;
        let mut plan = comm.together(AnyPlan::new(comm, pool, &schedule))?;
        let boxes_mark = boxes.as_ref().map_or(0, |boxes| fingerprint(&(&boxes[0].all, &boxes[1].all)) | 1);
        let steps = if let Some(boxes) = boxes {
            plan.set_boxes(boxes);
            format!("{} in the caller's boxes{}", program.shape, comm.together(plan.between(Direction::Forward))?.0)
        } else {
            comm.together(plan.prepare(Direction::Forward).and_then(|()| plan.prepare(Direction::Inverse)))?;
            schedule.to_string()
        };
        let transforms = if spec.is_truncated() { Vec::new() } else { spec.transforms(&program.shape, domain)? };
        let layouts = [(false, schedule.input(), Vec::new()), (true, schedule.output(), transforms)].map(
            |(is_spectrum, end, transforms)| {
                let view = if boxes_mark == 0 { end.view(comm.rank()) } else { plan.packed(is_spectrum) };
                Arc::new(Layout { global: end.clone(), view, boxes: boxes_mark, is_spectrum, transforms })
            },
        );
        let (mark, is_centred, timing) = (mark ^ boxes_mark, spec.is_centred(), Timing::default());
        Ok(Self { comm: comm.clone(), caller: ranks.caller(), plan, is_centred, layouts, mark, steps, timing })
    }

    /// Whether the boxes are the caller's. Its own arrays are then packed, and it runs as if they were the caller's too.
    fn has_boxes(&self) -> bool {
        self.layouts[0].boxes != 0
    }

    fn array_bytes(&self) -> usize {
        let packed = self.layouts[0].view.span().max(self.layouts[1].view.span()) * self.schedule().precision().bytes();
        if self.has_boxes() { packed } else { self.schedule().array_bytes() }
    }

    pub fn schedule(&self) -> &Schedule {
        self.plan.schedule()
    }

    pub fn layout(&self, of_spectrum: bool) -> &Arc<Layout> {
        &self.layouts[usize::from(of_spectrum)]
    }

    /// This rank's box, as a caller's packed array holds it.
    pub fn packed(&self, of_spectrum: bool) -> View {
        self.plan.packed(of_spectrum)
    }

    /// Collective.
    pub fn allocate(&self, as_spectrum: bool) -> Result<Storage> {
        let name = if as_spectrum { "allocate_spectrum" } else { "allocate" };
        let bytes = self.comm.agree(name, self.mark, Buffer::zeroed(self.array_bytes()))?;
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
        if array.precision == self.schedule().precision() && array.bytes.len() >= self.array_bytes() {
            return Ok(());
        }
        Err(Error::invalid("the array was made by another plan, and does not fit this one")
            .with_help("allocate it with this plan"))
    }

    fn takes(&self, direction: Direction, array: &Storage) -> Result<()> {
        let is = |spectrum: bool| {
            let layout = self.layout(spectrum);
            (&layout.global, layout.view, layout.boxes) == (&array.layout.global, array.layout.view, array.layout.boxes)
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
        let (ready, factors) = (self.takes(direction, array), factors.unwrap_or(Factors::NONE));
        if self.has_boxes() {
            let lent =
                |is_spectrum| Lent::of_view(array.bytes.as_mut_ptr(), &self.layout(is_spectrum).view, array.precision);
            let arrays = [direction.takes_spectrum(), direction.gives_spectrum()].map(lent);
            // SAFETY: the array is borrowed uniquely, and if it is ready it has room for both.
            unsafe { self.run_lent(direction, ready.map(|()| arrays), &factors) }?;
        } else {
            let ready = ready.and_then(|()| self.plan.prepare(direction));
            self.comm.agree(direction.into(), self.mark, ready)?;
            self.timing = timed(|| self.plan.run_on_bytes(direction, &mut array.bytes, &factors));
        }
        array.layout = Arc::clone(self.layout(direction.gives_spectrum()));
        Ok(())
    }

    /// From the caller's input to the caller's output. Collective.
    ///
    /// # Safety
    /// The arrays are live, and the output may be written. Nothing else writes either, or reads the output.
    pub unsafe fn run_lent(
        &mut self,
        direction: Direction,
        arrays: Result<[Lent; 2]>,
        factors: &Factors<'_>,
    ) -> Result<()> {
        let boxes =
            [direction.takes_spectrum(), direction.gives_spectrum()].map(|is_spectrum| self.plan.packed(is_spectrum));
        let ready = arrays.and_then(|arrays| {
            Lent::check(&arrays, &boxes, self.schedule().precision(), self.caller)?;
            self.plan.prepare_out_of_place(direction, arrays.each_ref().map(Lent::memory)).map(|()| arrays)
        });
        // In place and out of place, the ranks send different messages.
        let arrays = self.comm.agree(direction.into(), !self.mark, ready)?;
        // SAFETY: the caller's promise, and the arrays have been checked.
        self.timing =
            timed(|| unsafe { self.plan.run_out_of_place(direction, arrays.each_ref().map(Lent::memory), factors) });
        Ok(())
    }

    pub fn wavenumbers(&self, axis: isize, spacing: f64) -> Result<Wavenumbers> {
        let spectrum = self.layout(true);
        let axis = resolve_axes(Some(&[axis]), None, spectrum.shape().len())?[0];
        if !(spacing.is_finite() && spacing > 0.0) {
            return Err(Error::invalid(format!("the spacing of samples is a positive number, not {spacing}")));
        }
        let mut lines = self.schedule().program().lines();
        let Some((_, line)) = lines.find(|line| line.0 == axis) else {
            let axis = self.caller.notation.axis(axis, spectrum.shape().len());
            return Err(Error::invalid(format!("axis {axis} is not transformed, so it has no wavenumbers")));
        };
        Ok(Wavenumbers::new(line, self.is_centred, spacing, spectrum.range(axis)))
    }
}
