//! Copying an array to another format, a unit at a time.

use std::time::Instant;

use half::f16;

use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Dims, Precision, Region, Tiling, View};
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::runs::{c_order, tiles};
use crate::store::{Dtype, Output, ReadObserver, Source};

const UNIT_BYTES: usize = 4 << 20;
/// The memory that [`convert`] takes, beside the source's and the output's own.
pub const CONVERT_BYTES: usize = 2 * UNIT_BYTES;
/// Ranks agree, and progress is told, after each has copied about this many units.
const UNITS_PER_ROUND: usize = 16;

/// This rank's times.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Converted {
    pub read_seconds: f64,
}

type RoundEnded<'a> = dyn FnMut(&mut Output, [usize; 2], Result<Converted>) -> Result<()> + 'a;

/// Collective. The output has the source's shape, and its type or a floating-point one of its domain.
/// `observer` is shown the values that are read as singles.
///
/// It begins with round `first`. After each round, `ended` is given the rounds that are done, their whole number, and
/// the round's times or its failure on this rank. It is to make the ranks agree.
pub fn convert(
    source: &Source,
    output: &mut Output,
    comm: &Comm,
    pool: &Pool,
    observer: &dyn ReadObserver<f32>,
    first: usize,
    ended: &mut RoundEnded<'_>,
) -> Result<()> {
    let dtype = output.dtype();
    let is_computed = dtype == Dtype::of(source.dtype().domain(), dtype.precision());
    assert!(is_computed || dtype == source.dtype(), "{} does not convert to {dtype}", source.dtype());
    let values = UNIT_BYTES / if is_computed { dtype.bytes() } else { size_of::<f64>() };
    let buffers = comm.together(Buffer::zeroed(UNIT_BYTES).and_then(|main| Ok((main, Buffer::zeroed(UNIT_BYTES)?))))?;
    let mut copier = Copier { source, output, pool, observer, buffers, times: Converted::default() };

    // A share is whole chunks, so that none is decoded by two ranks; one that is too large is copied in parts.
    let (whole, chunk_shape) = (Region::whole(source.shape()), source.chunk_shape());
    let (order, across) = (c_order(whole.ndim()), source.dense_axis());
    let shares = tiles(&whole, &chunk_shape, &order, across, values);
    let mine = crate::geometry::part(shares.count(), comm.size(), comm.rank());
    let rounds = shares.count().div_ceil(comm.size()).div_ceil(UNITS_PER_ROUND);
    for round in first..rounds {
        let numbers = mine.clone().skip(round * UNITS_PER_ROUND).take(UNITS_PER_ROUND);
        let parts = |number| {
            tiles(&shares.tile(number).intersection(&whole), &Dims::filled(whole.ndim(), 1), &order, across, values)
        };
        let copied = numbers.map(parts).flat_map(Tiling::tiles).try_for_each(|unit| copier.copy(&unit));
        ended(copier.output, [round + 1, rounds], copied.map(|()| std::mem::take(&mut copier.times)))?;
    }
    Ok(())
}

struct Copier<'a> {
    source: &'a Source,
    output: &'a mut Output,
    pool: &'a Pool,
    observer: &'a dyn ReadObserver<f32>,
    buffers: (Buffer<u8>, Buffer<u8>),
    times: Converted,
}

impl Copier<'_> {
    fn copy(&mut self, unit: &Region) -> Result<()> {
        let start = Instant::now();
        self.read(unit)?;
        let middle = Instant::now();
        self.output.reserve(unit)?;
        self.output.write_packed(unit, &self.buffers.0)?;
        self.times.read_seconds += (middle - start).as_secs_f64();
        Ok(())
    }

    /// Leaves the unit in the first buffer, in the output's type.
    fn read(&mut self, unit: &Region) -> Result<()> {
        fn block<'a, T: Real>(buffer: &'a mut [u8], view: &View) -> Block<'a, T> {
            Block::new(bytemuck::cast_slice_mut(buffer), *view)
        }
        let (source, pool, dtype) = (self.source, self.pool, self.output.dtype());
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

/// Doubles hold every narrower type exactly. For 64-bit integers `packed` has the exact values already, and only
/// those that were filled differ from their doubles.
fn narrow(doubles: &[f64], dtype: Dtype, packed: &mut [u8]) {
    fn each<N: bytemuck::Pod>(doubles: &[f64], packed: &mut [u8], narrow: impl Fn(f64, N) -> N) {
        bytemuck::cast_slice_mut(packed).iter_mut().zip(doubles).for_each(|(to, &from)| *to = narrow(from, *to));
    }
    match dtype {
        Dtype::Bool | Dtype::Uint8 => each(doubles, packed, |double, _| double as u8),
        Dtype::Uint16 => each(doubles, packed, |double, _| double as u16),
        Dtype::Uint32 => each(doubles, packed, |double, _| double as u32),
        Dtype::Uint64 => {
            each(doubles, packed, |double, exact: u64| if exact as f64 == double { exact } else { double as u64 })
        }
        Dtype::Int8 => each(doubles, packed, |double, _| double as i8),
        Dtype::Int16 => each(doubles, packed, |double, _| double as i16),
        Dtype::Int32 => each(doubles, packed, |double, _| double as i32),
        Dtype::Int64 => {
            each(doubles, packed, |double, exact: i64| if exact as f64 == double { exact } else { double as i64 })
        }
        Dtype::Float16 => each(doubles, packed, |double, _| f16::from_f64(double).to_bits()),
        Dtype::Float32 | Dtype::Float64 | Dtype::Complex64 | Dtype::Complex128 => {
            unreachable!("{dtype} is read as it is")
        }
    }
}
