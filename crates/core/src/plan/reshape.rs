//! From any boxes to any boxes: one rank's messages, as plain data.
//!
//! The boxes that ranks *hold* do not overlap. Those that they *want* may, and may reach past the array's end, where
//! index i stands for i mod n. So a wanted box meets *images* of a held one, each moved by whole periods:
//!
//! ```text
//!   held     |  rank 0  |  rank 1  |: rank 0 ::: rank 1 :
//!   wanted            |   rank 1's, with a halo   |            It gets two pieces from rank 0, and keeps a third.
//! ```
//!
//! A rank visits its peers by distance: it sends to the one d places ahead while it receives from the one d behind.
//! A *step* is the j-th message each way at one distance. All ranks keep to the order of (d, j) and never part a
//! step, so the earliest step that has not ended is posted at both ends, however each rank groups steps into rounds.

use crate::geometry::{Dims, Domain, Precision, Region, Tiling};
use crate::machine::Machine;

use super::Sizes;

/// A round holds no more steps than this, which bounds the open requests.
const MOST_STEPS: usize = 64;

/// Values that go to a peer or come from it, in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub peer: usize,
    /// In the indices of this rank's box.
    pub region: Region,
    /// Reals from the start of the round's slot.
    pub offset: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReshapeRound {
    /// Out of the held box.
    pub sent: Vec<Message>,
    /// Into the wanted box.
    pub received: Vec<Message>,
}

/// It takes time and memory in proportion to the number of ranks, and to the rank's share over a message's size.
#[derive(Clone, Debug, PartialEq)]
pub struct Reshape {
    /// What stays on this rank: a piece of its held box, and where that starts in its wanted one.
    pub kept: Vec<(Region, Dims)>,
    pub rounds: Vec<ReshapeRound>,
    /// Of the values as they travel.
    pub domain: Domain,
    /// Reals in the fullest round.
    pub slot_len: usize,
}

/// The box that each rank has.
pub type BoxOf<'a> = &'a dyn Fn(usize) -> Region;

impl Reshape {
    /// The rounds that are open at once.
    pub const DEPTH: usize = 3;

    /// The part of `rank`, among the machine's ranks, in reshaping an array of this shape.
    pub fn new(
        shape: &Dims,
        (domain, precision): (Domain, Precision),
        held: BoxOf<'_>,
        wanted: BoxOf<'_>,
        rank: usize,
        machine: &Machine,
    ) -> Self {
        let (ranks, largest) = (machine.ranks, Self::largest_message(machine, precision));
        let (my_held, my_wanted) = (held(rank), wanted(rank));
        let kept = pieces(shape, &my_held, &my_wanted).map(|(piece, image)| (piece, image.start)).collect();
        let cut = |piece: Region| Tiling::of_size(&piece, largest / domain.width()).tiles();
        let room = |region: &Region| (region.count() * domain.width()).next_multiple_of(16);

        let mut reshape = Self { kept, rounds: Vec::new(), domain, slot_len: 0 };
        let (mut filled, mut steps) = (0, MOST_STEPS);
        for distance in 1..ranks {
            let (ahead, behind) = ((rank + distance) % ranks, (rank + ranks - distance) % ranks);
            let mut sent = pieces(shape, &my_held, &wanted(ahead)).flat_map(|(piece, _)| cut(piece));
            let mut received = pieces(shape, &held(behind), &my_wanted).flat_map(|(_, image)| cut(image));
            while let step @ ([Some(_), _] | [_, Some(_)]) = [sent.next(), received.next()] {
                let reals: usize = step.iter().flatten().map(room).sum();
                if steps == MOST_STEPS || filled + reals > 2 * largest {
                    reshape.rounds.push(ReshapeRound::default());
                    (filled, steps) = (0, 0);
                }
                let round = reshape.rounds.last_mut().expect("a round is open");
                for (region, (list, peer)) in
                    step.into_iter().zip([(&mut round.sent, ahead), (&mut round.received, behind)])
                {
                    if let Some(region) = region {
                        list.push(Message { peer, region, offset: filled });
                        filled += room(&region);
                    }
                }
                steps += 1;
                reshape.slot_len = reshape.slot_len.max(filled);
            }
        }
        reshape
    }

    /// In reals. One message each way stays in a core's cache.
    fn largest_message(machine: &Machine, precision: Precision) -> usize {
        Sizes::new(machine, precision).band.next_multiple_of(16)
    }

    /// Reals in the buffer of the open rounds.
    pub fn buffer_len(&self) -> usize {
        Self::DEPTH.min(self.rounds.len()) * self.slot_len
    }

    /// A bound on that buffer, for any boxes.
    pub fn most_bytes(machine: &Machine, precision: Precision) -> usize {
        if machine.ranks == 1 {
            0
        } else {
            Self::DEPTH * 2 * Self::largest_message(machine, precision) * precision.bytes()
        }
    }

    /// The most messages that a round has either way.
    pub fn most_messages(&self) -> usize {
        self.rounds.iter().map(|round| round.sent.len().max(round.received.len())).max().unwrap_or(0)
    }
}

/// Each piece of `held` that has an image in `wanted`, with that image.
fn pieces(shape: &Dims, held: &Region, wanted: &Region) -> impl Iterator<Item = (Region, Region)> + use<> {
    // Image k of a..b is a + kn..b + kn. It meets c..d where b + kn > c and a + kn < d.
    let mut periods = Region::whole(shape);
    for (axis, &n) in shape.iter().enumerate() {
        let (held, wanted) = (held.range(axis), wanted.range(axis));
        let meeting =
            (wanted.start + 1).saturating_sub(held.end).div_ceil(n)..wanted.end.saturating_sub(held.start).div_ceil(n);
        periods = periods.with(axis, if held.is_empty() || wanted.is_empty() { 0..0 } else { meeting });
        if periods.shape[axis] == 0 {
            break;
        }
    }
    let (shape, held, wanted) = (*shape, *held, *wanted);
    Tiling::of_size(&periods, 1).tiles().map(move |period| {
        let moved = |axis: usize| period.start[axis] * shape[axis];
        let start = (0..shape.len()).map(|axis| held.start[axis] + moved(axis)).collect();
        let image = Region { start, ..held }.intersection(&wanted);
        let start = (0..shape.len()).map(|axis| image.start[axis] - moved(axis)).collect();
        (Region { start, ..image }, image)
    })
}
