//! The steps of a transform on one group of ranks, for one batch of a stack at a time.

use std::f64::consts::TAU;
use std::sync::Arc;

use num_complex::Complex;

use super::lanes::{Modes, Mover, Points};
use super::route::PointRoutes;
use super::{Design, NufftDirection, Sign, halo};
use crate::comm::Comm;
use crate::error::Result;
use crate::exchange::{Reshaper, pipeline};
use crate::exec::{AnyPlan, NoHooks};
use crate::kernel::spread::{Spreader, Turns, WindowSpectrum};
use crate::memory::{Buffer, Pool, Real};
use crate::plan::Direction;

/// The reals that a thread fills at a time.
const STRETCH: usize = 1 << 16;

/// Every method but `new` and `clear` is collective.
///
/// Values and modes are given as planes: those of this rank for one transform, then for the next, `transforms` in
/// all, which is from 1 to the design's lanes. Type 1 is `clear`, `spread` for each set of points, and `take_modes`.
/// Type 2 is `give_modes`, and `interpolate` for each set of points.
pub struct NufftExecutor<T: Real> {
    comm: Comm,
    pool: Arc<Pool>,
    design: Design,
    /// Forward from the fine grid to the modes.
    fft: AnyPlan,
    slab: Buffer<T>,
    halo: Reshaper<T>,
    modes: Modes<T>,
    spreader: Spreader<T>,
    /// The points that this rank was given.
    count: usize,
    /// Absent on a single rank.
    route: Option<PointRoutes>,
    /// The wave whose points the spreader has.
    loaded: Option<usize>,
    /// A cell for each of the spreader's points, and for each point of a pairing.
    cells: Buffer<T>,
    parcel: Buffer<T>,
}

impl<T: Real> NufftExecutor<T> {
    /// Local. It has no points yet.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, design: &Design) -> Result<Self> {
        let (region, window) =
            (design.region(comm.rank()), WindowSpectrum::new(design.stencil.width, design.stencil.fineness));
        let slab = Buffer::zeroed(design.slab_len())?;
        let factors_along = |axis: usize| {
            let (centre, step) = ((design.modes[axis] / 2) as f64, TAU / design.stencil.shape[axis] as f64);
            let mut factors = Buffer::zeroed(region.shape[axis])?;
            pool.for_each_item(factors.chunks_mut(STRETCH).enumerate(), |_, (stretch, factors)| {
                for (factor, index) in factors.iter_mut().zip(region.start[axis] + stretch * STRETCH..) {
                    *factor = T::nearest(window.at((index as f64 - centre) * step).recip());
                }
            });
            Ok(factors)
        };
        let factors = (0..region.ndim()).map(factors_along).collect::<Result<_>>()?;
        let mut fft = AnyPlan::in_place(comm, pool, &design.to_modes)?;
        fft.prepare(Direction::Adjoint)?;
        Ok(Self {
            comm: comm.clone(),
            pool: Arc::clone(pool),
            design: design.clone(),
            fft,
            slab,
            halo: Reshaper::new(comm, pool, halo::reshape(design, comm.rank()))?,
            modes: Modes { region, strides: design.strides(), factors },
            spreader: Spreader::new(&design.stencil, design.rows(comm.rank()), pool.threads())?,
            count: 0,
            route: None,
            loaded: None,
            cells: Buffer::zeroed(0)?,
            parcel: Buffer::zeroed(0)?,
        })
    }

    /// Takes this rank's points in place of the earlier ones. No rank spreads more than `capacity` at a time.
    /// After an error it needs new points.
    pub fn set_points(&mut self, count: usize, turns: &(dyn Fn(usize) -> Turns + Sync), capacity: usize) -> Result<()> {
        let cell = self.design.stencil.cell_len();
        (self.count, self.route, self.loaded) = (count, None, None);
        if self.comm.size() == 1 {
            self.cells.make_room(count * cell)?;
            return self.spreader.set_points(&self.pool, count, turns);
        }
        let route = self.route.insert(PointRoutes::new(&self.comm, &self.design, count, turns, capacity)?);
        let (arriving, leaving) = route.most();
        self.comm
            .together(self.cells.make_room(arriving * cell).and_then(|()| self.parcel.make_room(leaving * cell)))?;
        self.load(0)
    }

    /// Gives the spreader the points of a wave.
    fn load(&mut self, wave: usize) -> Result<()> {
        let Some(route) = &self.route else { return Ok(()) };
        if self.loaded == Some(wave) {
            return Ok(());
        }
        self.loaded = None;
        let (mut turns, mut count) = (self.comm.together(Buffer::<Turns>::zeroed(route.most().0))?, 0);
        for pairing in route.pairings(self.comm.rank(), wave) {
            count = pairing.arriving.end;
            pipeline::swap(
                &self.comm,
                pairing.owner,
                &route.turns[pairing.leaving],
                pairing.giver,
                &mut turns[pairing.arriving],
            );
        }
        let turns = &*turns;
        self.comm.together(self.spreader.set_points(&self.pool, count, &|index| turns[index]))?;
        self.loaded = Some(wave);
        Ok(())
    }

    fn waves(&self) -> usize {
        self.route.as_ref().map_or(1, |route| route.waves)
    }

    /// All the steps, for a stack of any height.
    pub fn run(
        &mut self,
        direction: NufftDirection,
        sign: Sign,
        stack: usize,
        mut input: &[Complex<T>],
        mut output: &mut [Complex<T>],
    ) -> Result<()> {
        for first in (0..stack).step_by(self.design.stencil.lanes) {
            let (left, transforms) = (stack - first, self.design.stencil.lanes.min(stack - first));
            let from = input.split_off(..input.len() / left * transforms).expect("it is a part");
            let to = output.split_off_mut(..output.len() / left * transforms).expect("it is a part");
            if direction == NufftDirection::ToModes {
                self.clear();
                self.spread(sign, transforms, from)?;
                self.take_modes(sign, transforms, to);
            } else {
                self.give_modes(sign, transforms, from);
                self.interpolate(sign, transforms, to)?;
            }
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.pool.for_each_item(self.slab.chunks_mut(STRETCH), |_, stretch| stretch.fill(T::zero()));
    }

    pub fn spread(&mut self, sign: Sign, transforms: usize, values: &[Complex<T>]) -> Result<()> {
        assert_eq!(values.len(), transforms * self.count);
        for wave in 0..self.waves() {
            self.load(wave)?;
            let mover = mover(&self.pool, &self.design, NufftDirection::ToModes, sign, transforms);
            let (lanes, cell) = (mover.lanes, 2 * mover.lanes);
            let cells = &mut self.cells[..self.spreader.count() * cell];
            match &self.route {
                None => mover.pack_all(values, cells),
                Some(route) => route.pairings(self.comm.rank(), wave).for_each(|pairing| {
                    let points =
                        Points { len: pairing.leaving.len(), indices: Some(&route.indices[pairing.leaving]), lanes };
                    let here = &mut cells[pairing.arriving.start * cell..pairing.arriving.end * cell];
                    if pairing.owner == self.comm.rank() {
                        return mover.pack(&points, values, here);
                    }
                    mover.pack(&points, values, &mut self.parcel);
                    pipeline::swap(&self.comm, pairing.owner, &self.parcel[..points.len * cell], pairing.giver, here);
                }),
            }
            self.spreader.spread(&self.pool, cells, &mut self.slab, &self.modes.strides);
        }
        Ok(())
    }

    pub fn take_modes(&mut self, sign: Sign, transforms: usize, modes: &mut [Complex<T>]) {
        assert_eq!(modes.len(), transforms * self.modes.region.count());
        let [own, halo] = halo::parts(&self.design, self.comm.rank(), &mut self.slab);
        // SAFETY: they are the planned parts of the slab, which is borrowed uniquely.
        unsafe { self.halo.add_back(&halo, &own) };
        self.fft.run(Direction::Forward, &mut self.slab, &NoHooks, &mut |_| ());
        mover(&self.pool, &self.design, NufftDirection::ToModes, sign, transforms).unpack(
            &self.modes,
            &self.slab,
            modes,
        );
    }

    pub fn give_modes(&mut self, sign: Sign, transforms: usize, modes: &[Complex<T>]) {
        assert_eq!(modes.len(), transforms * self.modes.region.count());
        mover(&self.pool, &self.design, NufftDirection::ToPoints, sign, transforms).pack(
            &self.modes,
            modes,
            &mut self.slab,
        );
        self.fft.run(Direction::Adjoint, &mut self.slab, &NoHooks, &mut |_| ());
        let [own, halo] = halo::parts(&self.design, self.comm.rank(), &mut self.slab);
        // SAFETY: as in `take_modes`.
        unsafe { self.halo.copy(&own, &halo) };
    }

    pub fn interpolate(&mut self, sign: Sign, transforms: usize, values: &mut [Complex<T>]) -> Result<()> {
        assert_eq!(values.len(), transforms * self.count);
        for wave in 0..self.waves() {
            self.load(wave)?;
            let mover = mover(&self.pool, &self.design, NufftDirection::ToPoints, sign, transforms);
            let (lanes, cell) = (mover.lanes, 2 * mover.lanes);
            let cells = &mut self.cells[..self.spreader.count() * cell];
            self.spreader.interpolate(&self.pool, &self.slab, &self.modes.strides, cells);
            match &self.route {
                None => mover.unpack(&Points { indices: None, len: self.count, lanes }, cells, values),
                Some(route) => route.pairings(self.comm.rank(), wave).for_each(|pairing| {
                    let points =
                        Points { len: pairing.leaving.len(), indices: Some(&route.indices[pairing.leaving]), lanes };
                    let here = &cells[pairing.arriving.start * cell..pairing.arriving.end * cell];
                    if pairing.owner == self.comm.rank() {
                        return mover.unpack(&points, here, values);
                    }
                    pipeline::swap(
                        &self.comm,
                        pairing.giver,
                        here,
                        pairing.owner,
                        &mut self.parcel[..points.len * cell],
                    );
                    mover.unpack(&points, &self.parcel, values);
                }),
            }
        }
        Ok(())
    }
}

fn mover<'a>(pool: &'a Pool, design: &Design, direction: NufftDirection, sign: Sign, transforms: usize) -> Mover<'a> {
    assert!((1..=design.stencil.lanes).contains(&transforms));
    Mover { pool, lanes: design.stencil.lanes, transforms, conjugate: sign != direction.usual_sign() }
}
