//! Which rank spreads which point: the one whose slab holds the first cell of its window.
//!
//! Points may crowd on one rank. They then travel in several waves, each an even part of what every rank has for
//! every other, so that no rank gets more at a time than it has room for.

use std::ops::Range;

use super::Design;
use crate::comm::Comm;
use crate::error::Result;
use crate::exchange::pipeline;
use crate::geometry::part;
use crate::kernel::spread::Turns;
use crate::memory::Buffer;

pub struct PointRoutes {
    /// This rank's points by owner, each owner's in their given order: their indices, and their angles.
    pub indices: Buffer<usize>,
    pub turns: Buffer<Turns>,
    /// Where each owner's points lie in those lists.
    outgoing: Vec<Range<usize>>,
    /// How many points each rank has for this one.
    incoming: Vec<usize>,
    pub waves: usize,
}

/// One step of a wave: some of this rank's points go to one rank, and some of another's come here.
pub struct Pairing {
    pub owner: usize,
    /// In the route's lists.
    pub leaving: Range<usize>,
    pub giver: usize,
    /// Among the wave's arrivals.
    pub arriving: Range<usize>,
}

impl PointRoutes {
    /// Collective. `capacity` is more than the number of ranks, or no fewer than all their points.
    pub fn new(
        comm: &Comm,
        design: &Design,
        count: usize,
        turns_of: &dyn Fn(usize) -> Turns,
        capacity: usize,
    ) -> Result<Self> {
        let (me, ranks, rows) = (comm.rank(), comm.size(), design.rows(0).len());
        let lists = Buffer::zeroed(count).and_then(|indices| Ok((indices, Buffer::zeroed(count)?)));
        let (mut indices, mut turns) = comm.together(lists)?;
        let owner = |turns: &Turns| design.stencil.locate(0, turns[0]).0 / rows;
        let mut counts = vec![0; ranks];
        (0..count).for_each(|index| counts[owner(&turns_of(index))] += 1);
        let starts = counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count)));
        let mut outgoing: Vec<_> = starts.map(|start| start..start).collect();
        for index in 0..count {
            let point = turns_of(index);
            let place = &mut outgoing[owner(&point)].end;
            (indices[*place], turns[*place]) = (index, point);
            *place += 1;
        }
        let mut incoming = vec![0; ranks];
        for distance in 0..ranks {
            let (owner, giver) = ((me + distance) % ranks, (me + ranks - distance) % ranks);
            pipeline::swap(comm, owner, &counts[owner..=owner], giver, &mut incoming[giver..=giver]);
        }
        // Each giver's part of a wave is rounded up, by less than a point.
        let load = comm.largest(incoming.iter().sum());
        let waves = if load <= capacity { 1 } else { load.div_ceil(capacity - ranks) };
        Ok(Self { indices, turns, outgoing, incoming, waves })
    }

    /// The most points that come here in a wave, and the most that leave in one pairing.
    pub fn most(&self) -> (usize, usize) {
        let in_wave = |count: usize| count.div_ceil(self.waves);
        let leaving = self.outgoing.iter().map(|points| in_wave(points.len())).max();
        (self.incoming.iter().copied().map(in_wave).sum(), leaving.unwrap_or(0))
    }

    /// The pairings of a wave, in an order that all ranks keep. The first stays on this rank.
    pub fn pairings(&self, me: usize, wave: usize) -> impl Iterator<Item = Pairing> {
        let ranks = self.incoming.len();
        (0..ranks).scan(0, move |arrived, distance| {
            let (owner, giver) = ((me + distance) % ranks, (me + ranks - distance) % ranks);
            let (all, first) = (&self.outgoing[owner], *arrived);
            let these = part(all.len(), self.waves, wave);
            *arrived += part(self.incoming[giver], self.waves, wave).len();
            Some(Pairing {
                owner,
                leaving: all.start + these.start..all.start + these.end,
                giver,
                arriving: first..*arrived,
            })
        })
    }
}
