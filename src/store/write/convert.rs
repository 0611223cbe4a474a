//! Copying an array to another format, a unit at a time.

use std::ops::Range;
use std::time::Instant;

use super::narrow::narrow;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, Tiling, View, part};
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::runs::{c_order, for_each_run, run_len, tiles};
use crate::store::{Dtype, Output, ReadObserver, Source};

const UNIT_BYTES: usize = 4 << 20;
/// Ranks agree after each has copied this many shares. Journals count in such rounds.
const SHARES_PER_ROUND: usize = 16;
/// Writing a shorter run costs more than moving its values through memory or scratch.
const SHORT_RUN_BYTES: usize = 4096;

/// How the ranks divide a conversion. Each takes a stretch of consecutive shares.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub shares: Tiling,
    pub ranks: usize,
}

/// The values in a unit.
fn unit_values(dtype: Dtype) -> usize {
    let is_read_as_it_is = dtype == Dtype::of(dtype.domain(), dtype.precision());
    UNIT_BYTES / if is_read_as_it_is { dtype.bytes() } else { size_of::<f64>() }
}

impl Conversion {
    /// A share is whole chunks, so that none is decoded by two ranks.
    pub fn new(source: &Source, dtype: Dtype, ranks: usize) -> Self {
        let (whole, values) = (Region::whole(source.shape()), unit_values(dtype));
        let shares = tiles(&whole, &source.chunk_shape(), &c_order(whole.ndim()), source.dense_axis(), values);
        Self { shares: Tiling::new(&whole, &shares.tile(0).shape), ranks }
    }

    pub fn rounds(&self) -> usize {
        self.steps().div_ceil(SHARES_PER_ROUND)
    }

    /// The values in each run that a rank writes. Shares that are runs themselves join up.
    pub fn run_len(&self) -> usize {
        let (first, last) = (self.shares.tile(0), self.shares.tile(self.shares.count() - 1));
        let shape = (0..first.ndim()).map(|axis| last.range(axis).end).collect();
        let run = run_len(&View::packed(&Region::whole(&shape), Domain::Real), &first);
        if run < first.count() { run } else { shape.product().min(run * self.shares.count().div_ceil(self.ranks)) }
    }

    /// Whether a selection cuts chunks so large that each unit would decode several for a small part of them.
    pub fn repeats_decoding(source: &Source) -> bool {
        source.cuts_chunks() && source.chunk_shape().product() * source.dtype().bytes() > UNIT_BYTES / 4
    }

    /// Whether shares would be written a few values at a time, as where chunks are thin along the last axis.
    pub fn has_short_runs(&self, dtype: Dtype) -> bool {
        self.run_len() * dtype.bytes() < SHORT_RUN_BYTES && self.shares.count() > 1
    }

    /// In a step each rank takes one share.
    pub fn steps(&self) -> usize {
        self.shares.count().div_ceil(self.ranks)
    }

    pub fn steps_of(&self, round: usize) -> Range<usize> {
        round * SHARES_PER_ROUND..self.steps().min((round + 1) * SHARES_PER_ROUND)
    }

    pub fn share(&self, rank: usize, step: usize) -> Option<Region> {
        part(self.shares.count(), self.ranks, rank).nth(step).map(|number| self.shares.tile(number))
    }

    /// What a rank copies in a round.
    pub fn shares_of(&self, rank: usize, round: usize) -> impl Iterator<Item = Region> {
        self.steps_of(round).filter_map(move |step| self.share(rank, step))
    }
}

/// One rank's means for copying. The output has the source's shape, and its type or a floating-point one of its domain.
pub struct Copier<'a> {
    source: &'a Source,
    pool: &'a Pool,
    /// Is shown the values that are read as singles.
    observer: &'a dyn ReadObserver<f32>,
    buffers: (Buffer<u8>, Buffer<u8>),
    /// The time spent on reading, for the caller to take.
    pub read_seconds: f64,
}

impl<'a> Copier<'a> {
    /// Its memory, beside the source's and the output's own.
    pub const BYTES: usize = 2 * UNIT_BYTES;

    pub fn new(source: &'a Source, pool: &'a Pool, observer: &'a dyn ReadObserver<f32>) -> Result<Self> {
        let buffers = (Buffer::zeroed(UNIT_BYTES)?, Buffer::zeroed(UNIT_BYTES)?);
        Ok(Self { source, pool, observer, buffers, read_seconds: 0.0 })
    }

    /// Local.
    pub fn copy(&mut self, share: &Region, output: &mut Output) -> Result<()> {
        self.for_each_unit(share, output.dtype(), |unit, values| output.write_packed(unit, values))
    }

    /// Local: reads a share into the start of `packed`, in C order.
    pub fn fill(&mut self, share: &Region, dtype: Dtype, packed: &mut [u8]) -> Result<()> {
        let layout = View::packed(share, Domain::Real);
        self.for_each_unit(share, dtype, |unit, mut values| {
            for_each_run(&layout, unit, |first, len| {
                let run = values.split_off(..len * dtype.bytes()).expect("the values cover the unit");
                packed[first * dtype.bytes()..][..run.len()].copy_from_slice(run);
                Ok(())
            })
        })
    }

    /// A share that is too large for the buffers is read in several units.
    fn for_each_unit(
        &mut self,
        share: &Region,
        dtype: Dtype,
        mut visit: impl FnMut(&Region, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (ndim, values) = (share.ndim(), unit_values(dtype));
        let chunk_shape = Some(self.source.chunk_shape()).filter(|chunk| chunk.product() <= values);
        let grain = chunk_shape.unwrap_or(Dims::filled(ndim, 1));
        for unit in tiles(share, &grain, &c_order(ndim), self.source.dense_axis(), values).tiles() {
            let (unit, start) = (unit.intersection(share), Instant::now());
            self.read(&unit, dtype)?;
            self.read_seconds += start.elapsed().as_secs_f64();
            visit(&unit, &self.buffers.0)?;
        }
        Ok(())
    }

    /// Leaves the unit in the first buffer, in the output's type.
    fn read(&mut self, unit: &Region, dtype: Dtype) -> Result<()> {
        fn block<'a, T: Real>(buffer: &'a mut [u8], view: &View) -> Block<'a, T> {
            Block::new(bytemuck::cast_slice_mut(buffer), *view)
        }
        let (source, pool) = (self.source, self.pool);
        let ((packed, doubles), view) = (&mut self.buffers, View::packed(unit, dtype.domain()));
        match dtype {
            _ if dtype == Dtype::of(dtype.domain(), Precision::Single) => {
                return source.read_with(&mut block::<f32>(packed, &view), pool, self.observer);
            }
            _ if dtype == Dtype::of(dtype.domain(), Precision::Double) => {
                return source.read(&mut block::<f64>(packed, &view), pool);
            }
            Dtype::Int64 | Dtype::Uint64 => {
                source.read_bits(&mut block(packed, &view), pool)?;
                if !source.marks_missing() {
                    return Ok(());
                }
            }
            _ => {}
        }
        source.read(&mut block::<f64>(doubles, &view), pool)?;
        narrow(&bytemuck::cast_slice(doubles)[..unit.count()], dtype, packed);
        Ok(())
    }
}
