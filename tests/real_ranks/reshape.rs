//! Reshapes of seeded random boxes against plain indexing, on threads and on real ranks.

use std::sync::Arc;

use fastrand::Rng;
use vastfft_core::comm::{Comm, World, on_threads};
use vastfft_core::exchange::Reshaper;
use vastfft_core::geometry::{Dims, Domain, Precision, Region, Tiling};
use vastfft_core::machine::Machine;
use vastfft_core::memory::{Borrowed, Pool, Strided};
use vastfft_core::plan::Reshape;

use super::{allocations, on_ranks};

/// Cuts a box in `count` uneven ones, some of them empty.
fn tiling(rng: &mut Rng, region: Region, count: usize) -> Vec<Region> {
    if count == 1 {
        return vec![region];
    }
    let (axis, first) = (rng.usize(..region.ndim()), rng.usize(1..count));
    let range = region.range(axis);
    let cut = rng.usize(range.start..=range.end);
    let mut boxes = tiling(rng, region.with(axis, range.start..cut), first);
    boxes.extend(tiling(rng, region.with(axis, cut..range.end), count - first));
    rng.shuffle(&mut boxes);
    boxes
}

fn indices(region: &Region) -> impl Iterator<Item = Dims> + use<> {
    Tiling::of_size(region, 1).tiles().map(|one| one.start)
}

/// A box in memory whose axes nest in any order, run either way and have gaps. It starts as NaNs.
struct Scattered {
    reals: Vec<f64>,
    first: usize,
    strides: Vec<isize>,
    region: Region,
    domain: Domain,
}

impl Scattered {
    fn new(rng: &mut Rng, region: Region, domain: Domain) -> Self {
        let (mut order, is_plain): (Vec<_>, _) = ((0..region.ndim()).rev().collect(), rng.bool());
        let (mut strides, mut span, mut first) = (vec![0; region.ndim()], domain.width(), 0);
        if !is_plain {
            rng.shuffle(&mut order);
        }
        for axis in order {
            let (step, len) = (if is_plain { span } else { span + rng.usize(..3) }, region.shape[axis].max(1));
            let is_reversed = !is_plain && rng.bool();
            strides[axis] = if is_reversed { -8 } else { 8 } * step as isize;
            first += if is_reversed { (len - 1) * step } else { 0 };
            span = len * step;
        }
        Self { reals: vec![f64::NAN; span], first, strides, region, domain }
    }

    fn value(&mut self, at: &Dims) -> &mut [f64] {
        let steps = (0..at.len()).map(|axis| (at[axis] - self.region.start[axis]) as isize * self.strides[axis] / 8);
        &mut self.reals[self.first.wrapping_add_signed(steps.sum())..][..self.domain.width()]
    }

    fn strided(&mut self) -> Strided<'_, f64> {
        let first = self.reals.as_mut_ptr().wrapping_add(self.first).cast();
        Strided::new(Borrowed { first, strides: &self.strides }, self.region, self.domain)
    }

    fn assert_holds(&mut self, truth: impl Fn(&Dims) -> [f64; 2], case: &str) {
        let width = self.domain.width();
        indices(&self.region).for_each(|at| assert_eq!(self.value(&at), &truth(&at)[..width], "{case} at {at:?}"));
        let written = self.reals.iter().filter(|real| !real.is_nan()).count();
        assert_eq!(written, self.region.count() * width, "{case}: a gap was written");
    }
}

fn reshape_random_boxes(comm: &Comm, seeds: std::ops::Range<u64>) {
    let (me, pool) = (comm.rank(), Arc::new(Pool::new(2).unwrap()));
    for seed in seeds {
        let (rng, case) = (&mut Rng::with_seed(seed), format!("seed {seed} on rank {me} of {}", comm.size()));
        let ndim = rng.usize(1..=4);
        let shape: Dims = (0..ndim).map(|_| rng.usize(1..=[300, 24, 9, 5][ndim - 1])).collect();
        let domain = if rng.bool() { Domain::Real } else { Domain::Complex };
        let held = tiling(rng, Region::whole(&shape), comm.size());
        let mut wanted = tiling(rng, Region::whole(&shape), comm.size());
        // Most have halos, which overlap the neighbours and may wrap more than once.
        for region in wanted.iter_mut().take(rng.usize(..3 * comm.size())) {
            for axis in 0..ndim {
                let (start, n) = (region.start[axis], shape[axis]);
                let start = (start + 3 * n - rng.usize(..3)) % n;
                *region = region.with(axis, start..start + region.shape[axis] + rng.usize(..5));
            }
        }
        let machine = if rng.bool() { Machine::tiny(comm.size(), 2) } else { Machine::new(comm.size(), 2) };
        let reshape =
            Reshape::new(&shape, (domain, Precision::Double), &|rank| held[rank], &|rank| wanted[rank], me, &machine);
        let mut reshaper = Reshaper::<f64>::new(comm, &pool, reshape).unwrap();

        let flat = |at: &Dims| at.iter().zip(&*shape).fold(0, |flat, (at, n)| flat * n + at % n);
        let original = |at: &Dims| [flat(at) as f64, -1.0 - flat(at) as f64];
        let rng = &mut Rng::with_seed(seed * 100 + me as u64);
        let (mut from, mut to) = (Scattered::new(rng, held[me], domain), Scattered::new(rng, wanted[me], domain));
        indices(&held[me]).for_each(|at| from.value(&at).copy_from_slice(&original(&at)[..domain.width()]));
        // SAFETY: the arrays are this rank's own, and hold the planned boxes.
        unsafe { reshaper.copy(&from.strided(), &to.strided()) };
        to.assert_holds(original, &case);
        from.assert_holds(original, &case);

        // SAFETY: as above.
        unsafe { reshaper.add_back(&to.strided(), &from.strided()) };
        let mut copies = vec![1.0; shape.product()];
        wanted.iter().flat_map(indices).for_each(|at| copies[flat(&at)] += 1.0);
        from.assert_holds(|at| original(at).map(|real| real * copies[flat(at)]), &case);
    }
}

#[test]
fn a_reshape_and_its_adjoint_equal_plain_indexing_on_threads() {
    for ranks in [1, 2, 3, 5, 8, 13] {
        on_threads(ranks, Some(256), |comm| reshape_random_boxes(&comm, 100 * ranks as u64..100 * ranks as u64 + 60));
    }
}

#[test]
fn a_reshape_and_its_adjoint_equal_plain_indexing_on_real_ranks() {
    on_ranks(5, || reshape_random_boxes(World::start().unwrap().comm(), 0..100));
}

#[test]
fn planning_an_all_to_all_of_16384_ranks_takes_little_memory() {
    on_ranks(1, || {
        let (ranks, shape) = (16_384, Dims::new(&[32_768, 32_768, 64]));
        let slabs = |axis: usize| move |rank: usize| Region::whole(&shape).part(axis, ranks, rank);
        let (values, machine, began) =
            ((Domain::Complex, Precision::Double), Machine::new(ranks, 1), std::time::Instant::now());
        let mut messages = 0;
        let (_, bytes) = allocations(|| {
            let reshape = Reshape::new(&shape, values, &slabs(0), &slabs(1), 5000, &machine);
            assert!(
                reshape.most_messages() <= 64 && reshape.buffer_len() * 8 <= Reshape::most_bytes(&machine, values.1)
            );
            messages = reshape.rounds.iter().map(|round| round.sent.len() + round.received.len()).sum();
        });
        println!("planned in {:?}, with {bytes} bytes allocated in all", began.elapsed());
        assert!(messages == 2 * (ranks - 1) && bytes < 50 << 20, "{messages} messages, {bytes} bytes");
    });
}
