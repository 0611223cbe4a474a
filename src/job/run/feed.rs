//! Reading the units of a pass, as their feed describes them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::exec::Hooks;
use crate::geometry::{Region, Tiling, View};
use crate::job::compile::CompiledJob;
use crate::job::plan::passes::feed::{Feed, FeedStart, Map, TEMPORARY_VALUES};
use crate::job::run::callbacks::Callbacks;
use crate::memory::{Block, Real};
use crate::program::Run;
use crate::store::{ReadObserver, Scratch, Staging};

/// All that feeds read from.
pub struct FeedReader<'a, T> {
    pub compiled: &'a CompiledJob,
    pub callbacks: &'a Callbacks<T>,
    pub scratch: &'a [Scratch],
    pub staging: &'a Staging,
    /// The time that reads have spent on computing derived values.
    pub deriving: Cell<Duration>,
}

impl<T: Real> FeedReader<'_, T> {
    /// Fills the block with its box of the fed array.
    pub fn read(&self, feed: &Feed, block: &mut Block<'_, T>) -> Result<()> {
        self.through(feed.origin, &feed.maps, block)
    }

    /// Says that this box will be read next.
    pub fn read_ahead(&self, feed: &Feed, region: &Region) {
        if let (FeedStart::Input(sequence), []) = (feed.origin, &feed.maps[..]) {
            self.compiled.sequence(sequence).source.read_ahead(region);
        }
    }

    fn derive(&self, sequence: usize, block: &mut Block<'_, T>, read: &Read<'_, T>) -> Result<()> {
        let derived = self.compiled.sequence(sequence).derived.as_ref().expect("only such a sequence has this map");
        let (hooks, pool) = (self.callbacks.hooks(derived.from, &[]), &self.callbacks.pool);
        let (began, reading) = (Instant::now(), Cell::new(Duration::ZERO));
        let read_with_hooks = |earlier: &mut Block<'_, T>| {
            let began = Instant::now();
            read(earlier)?;
            reading.set(reading.get() + began.elapsed());
            if !derived.hooks.is_empty() {
                let tiling = Tiling::in_order(earlier.region(), &earlier.view().order, TEMPORARY_VALUES);
                earlier.for_each_tile(&tiling, pool, &|thread, tile| {
                    derived.hooks.iter().for_each(|&hook| hooks.apply(hook, thread, tile))
                });
            }
            self.compiled.check_hooks()
        };
        let hidden = self.compiled.sequence(derived.from).hidden_axes();
        let read_as_seen = |earlier: &mut Block<'_, T>| with_axes(earlier, &hidden, &read_with_hooks);
        let read_kernel = |kernel: &mut Block<'_, T>| {
            self.read(&Feed::of(FeedStart::Input(derived.kernel.expect("the derivation has a kernel"))), kernel)
        };
        let (start, mut filled) = (block.region().start, Ok(()));
        block.visit_as(&start, &derived.added_axes, |block| {
            filled = derived.derivation.fill(block, [&read_as_seen, &read_kernel], pool, self.compiled.is_checked);
        });
        self.callbacks.meter(sequence).take(0, block);
        self.deriving.set(self.deriving.get() + began.elapsed().saturating_sub(reading.get()));
        filled
    }

    fn through(&self, origin: FeedStart, maps: &[Map], block: &mut Block<'_, T>) -> Result<()> {
        let Some((map, earlier)) = maps.split_last() else {
            return match origin {
                FeedStart::Input(sequence) => {
                    self.callbacks.read(sequence, &self.compiled.sequence(sequence).source, block)
                }
                FeedStart::Scratch(number) => self.scratch[number].read(block, self.staging, &self.callbacks.pool),
                FeedStart::Ones => {
                    block.for_each_row_mut(|_, row| row.as_chunks_mut().0.fill([T::one(), T::zero()]));
                    Ok(())
                }
            };
        };
        let (region, read) = (*block.region(), &|block: &mut Block<'_, T>| self.through(origin, earlier, block));
        match *map {
            Map::Gather { axis, ref runs } => gather(block, axis, runs, read),
            Map::Fold { axis, width } => region.range(axis).try_for_each(|row| {
                let first = row * width + region.start[axis + 1];
                read(&mut block.part(&region.with(axis, row..row + 1)).without_axis(axis).moved(axis, first))
            }),
            Map::Unfold { axis, width } => {
                let range = region.range(axis);
                (range.start / width..range.end.div_ceil(width)).try_for_each(|row| {
                    let within = range.start.max(row * width)..range.end.min((row + 1) * width);
                    let column = within.start - row * width;
                    read(&mut block.part(&region.with(axis, within)).moved(axis, column).with_axis(axis, row))
                })
            }
            Map::Split => {
                let whole = Region { start: region.start.without(0), shape: region.shape.without(0) };
                let like = *block.part(&region.with(0, 0..1)).without_axis(0).view();
                with_temporary(&whole, like, &mut |values| {
                    read(values)?;
                    for part in 0..2 {
                        let mut parts = block.part(&region.with(0, part..part + 1));
                        merge(&mut parts.without_axis(0), values, |to, from| {
                            to.copy_from_slice(&[from[part], T::zero()])
                        });
                    }
                    Ok(())
                })
            }
            Map::Derive(sequence) => self.derive(sequence, block, read),
            Map::Join => {
                read(&mut block.with_axis(0, 0))?;
                with_temporary(&region, *block.view(), &mut |imaginary| {
                    read(&mut imaginary.with_axis(0, 1))?;
                    merge(block, imaginary, |to, from| to[1] = from[0]);
                    Ok(())
                })
            }
        }
    }
}

type Read<'a, T> = dyn Fn(&mut Block<'_, T>) -> Result<()> + 'a;

/// Reads the block with more axes, of length 1, which are in rising order.
fn with_axes<T: Real>(block: &mut Block<'_, T>, axes: &[usize], read: &Read<'_, T>) -> Result<()> {
    match axes.split_first() {
        Some((&axis, others)) => with_axes(&mut block.with_axis(axis, 0), others, read),
        None => read(block),
    }
}

fn gather<T: Real>(block: &mut Block<'_, T>, axis: usize, runs: &[Run], read: &Read<'_, T>) -> Result<()> {
    let region = *block.region();
    let (mut at, end) = (region.start[axis], region.range(axis).end);
    while at < end {
        // The same runs reach every index up to the next edge of any.
        let edges = runs.iter().flat_map(|run| [run.logical, run.logical + run.len]);
        let next = edges.filter(|&edge| edge > at).fold(end, usize::min);
        let mut part = block.part(&region.with(axis, at..next));
        let mut reaching = runs.iter().filter(|run| (run.logical..run.logical + run.len).contains(&at));
        match reaching.next() {
            None => part.for_each_row_mut(|_, row| row.fill(T::zero())),
            Some(run) => {
                read(&mut part.moved(axis, at - run.logical + run.stored))?;
                scale(&mut part, run.weight);
            }
        }
        for run in reaching {
            with_temporary(&region.with(axis, at..next), *part.view(), &mut |more| {
                let start = more.region().start[axis] - run.logical + run.stored;
                read(&mut more.moved(axis, start))?;
                scale(more, run.weight);
                merge(&mut part, more, |to, from| to.iter_mut().zip(from).for_each(|(to, from)| *to += *from));
                Ok(())
            })?;
        }
        at = next;
    }
    Ok(())
}

pub fn scale<T: Real>(block: &mut Block<'_, T>, weight: f64) {
    if weight != 1.0 {
        let weight = T::nearest(weight);
        block.for_each_row_mut(|_, row| row.iter_mut().for_each(|real| *real *= weight));
    }
}

/// Lends a buffer for each piece of `region`, with the domain and the order of `like`.
fn with_temporary<T: Real>(
    region: &Region,
    like: View,
    work: &mut dyn FnMut(&mut Block<'_, T>) -> Result<()>,
) -> Result<()> {
    let mut reals = vec![T::zero(); region.count().min(TEMPORARY_VALUES) * like.domain.width()];
    Tiling::in_order(region, &like.order, TEMPORARY_VALUES).tiles().try_for_each(|piece| {
        work(&mut Block::new(&mut reals, View::packed_in_order(&piece, like.domain, &like.order)))
    })
}

/// Combines each value of a temporary into the target's at the same index.
fn merge<T: Real>(target: &mut Block<'_, T>, temporary: &Block<'_, T>, combine: impl Fn(&mut [T], &[T])) {
    let (view, width) = (*temporary.view(), temporary.view().domain.width());
    let mut reals = Vec::with_capacity(view.span());
    temporary.for_each_row(|_, row| reals.extend_from_slice(row));
    target.part(&view.region).for_each_row_mut(|global, row| {
        let from = reals[view.offset(global)..].chunks_exact(width);
        row.chunks_exact_mut(width).zip(from).for_each(|(to, from)| combine(to, from));
    });
}
