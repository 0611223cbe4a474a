//! Runs a [`BoxSchedule`]: from the caller's input to the caller's output.

use super::executor::{Ends, Executor, Prepared};
use super::hooks::{Hooks, NoHooks};
use super::team::Parts;
use crate::comm::Comm;
use crate::error::Result;
use crate::exchange::Reshaper;
use crate::geometry::Region;
use crate::memory::{Block, Buffer, Real, Strided};
use crate::plan::BoxSchedule;

pub struct BetweenBoxes<T: Real> {
    head: Option<Prepared<T>>,
    /// The head's array.
    band: Buffer<T>,
    bands: Vec<Region>,
    /// A reshape for each band.
    entry: Reshaper<T>,
    inner: Option<Prepared<T>>,
    exit: Option<Reshaper<T>>,
}

impl<T: Real> BetweenBoxes<T> {
    /// Local. `grid` has the ranks in the order of the inner schedule's grid.
    pub fn new(schedule: BoxSchedule, comm: &Comm, grid: &Comm, executor: &Executor<T>) -> Result<Self> {
        let (bands, reshapes) = schedule.entry.into_iter().unzip();
        Ok(Self {
            band: Buffer::zeroed(schedule.head.as_ref().map_or(0, |head| head.array_len()))?,
            head: schedule.head.map(|head| Prepared::new(&Comm::alone(), head)).transpose()?,
            bands,
            entry: Reshaper::of_parts(comm, &executor.pool, reshapes)?,
            inner: schedule.inner.map(|inner| Prepared::new(grid, inner)).transpose()?,
            exit: schedule.exit.map(|exit| Reshaper::new(comm, &executor.pool, exit)).transpose()?,
        })
    }

    fn inner_ends<'a>(&self, input: Strided<'a, T>, output: Strided<'a, T>) -> Ends<'a, T> {
        Ends { input: self.bands.is_empty().then_some(input), output: self.exit.is_none().then_some(output) }
    }

    /// Whether the output may be the very input. Bands would overwrite those that are yet to be read.
    pub fn can_overwrite(&self) -> bool {
        self.bands.is_empty() || self.exit.is_some()
    }

    /// Local. Tells the reals that the work array needs.
    pub fn make_room(
        &self,
        executor: &mut Executor<T>,
        input: Strided<'_, T>,
        output: Strided<'_, T>,
    ) -> Result<usize> {
        if let Some(head) = &self.head {
            executor.make_room(head, &Ends { input: Some(input), output: None })?;
        }
        self.inner.as_ref().map_or(Ok(0), |inner| executor.make_room(inner, &self.inner_ends(input, output)))
    }

    /// Collective.
    ///
    /// # Safety
    /// As [`Executor::run`], and see [`can_overwrite`](Self::can_overwrite).
    pub unsafe fn run(
        &mut self,
        executor: &mut Executor<T>,
        work: &mut [T],
        (input, output): (Strided<'_, T>, Strided<'_, T>),
        hooks: &dyn Hooks<T>,
    ) {
        let ends = self.inner_ends(input, output);
        // SAFETY: the caller's promise. The band's array and the work array are ours.
        unsafe {
            let first = match &self.inner {
                Some(inner) if !self.bands.is_empty() => executor.first_place(inner, work, ends.output.as_ref()),
                _ => Parts::whole(output),
            };
            for (number, band) in self.bands.iter().enumerate() {
                let mut values = input.part(band);
                if let Some(head) = &mut self.head
                    && !band.is_empty()
                {
                    head.piece = Some(*band);
                    executor.run(
                        head,
                        &mut self.band,
                        &Ends { input: Some(values), output: None },
                        &NoHooks,
                        &mut |_| (),
                    );
                    values = Block::new(&mut self.band, head.view(head.schedule.output())).strided().unbound();
                }
                self.entry.copy_part(number, &values, &first.main, first.spill.as_ref());
            }
            let Some(inner) = &mut self.inner else { return };
            executor.run(inner, work, &ends, hooks, &mut |_| ());
            if let Some(exit) = &mut self.exit {
                exit.copy(&Block::new(work, inner.view(inner.schedule.output())).strided(), &output);
            }
        }
    }
}
