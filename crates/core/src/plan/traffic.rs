//! A rank's messages, round by round, as the pipeline will post them.

use super::{MOST_OPEN_STEPS, Schedule, Stage, StageKind, TRIP_SLOTS, Transpose, TransposeRound};

/// The median is taken over at most about this many rounds of each stage.
const SAMPLED_ROUNDS: usize = 200;

/// One message each way, as a peer and a number of reals. None at all need no message.
#[derive(Clone, Copy, Debug)]
pub struct PlannedStep {
    pub sent: (usize, usize),
    pub received: (usize, usize),
}

#[derive(Clone, Debug)]
pub struct PlannedRound {
    /// What is posted after packing, and what after the relay.
    pub hops: [Vec<PlannedStep>; 2],
    /// How many parts of the stage's transforms come before the packing, in the relay, and after the unpacking.
    pub transforms: [usize; 3],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// The median size of the fullest rank's messages to other nodes, if it has any.
    pub message_bytes: Option<usize>,
    /// The most transfers that a rank has open at once.
    pub open_requests: usize,
}

impl Stage {
    /// The rounds that are open at once.
    pub fn depth(&self) -> usize {
        match &self.kind {
            StageKind::Transpose(transpose) => transpose.depth,
            StageKind::RoundTrip(_) => TRIP_SLOTS,
            StageKind::Local | StageKind::FourStep { .. } => 1,
        }
    }

    pub fn round_count(&self, rank: usize) -> usize {
        match &self.kind {
            StageKind::Transpose(transpose) => transpose.rounds(rank).count(),
            StageKind::RoundTrip(trip) => trip.rounds(&self.before, rank),
            StageKind::Local | StageKind::FourStep { .. } => 1,
        }
    }

    /// Every `stride`-th round of a rank that is not idle. Those of a huge line depend on its runs, and are not listed.
    pub fn rounds(&self, rank: usize, stride: usize) -> Box<dyn Iterator<Item = PlannedRound> + '_> {
        let group = self.subgroup(rank);
        match &self.kind {
            StageKind::Transpose(transpose) => {
                Box::new(transpose.rounds(rank).step_by(stride).map(move |round| transpose.planned(rank, &round)))
            }
            StageKind::RoundTrip(trip) => Box::new((0..self.round_count(rank)).step_by(stride).map(move |round| {
                let hop = |is_back: bool| {
                    let state = if is_back { &self.after } else { &self.before };
                    let reals = |from: usize, to: usize| {
                        let (holder, owner) = if is_back { (to, from) } else { (from, to) };
                        trip.message(state, holder, owner, round).map_or(0, |rows| rows.count() * state.domain.width())
                    };
                    let peers = (1..group.size).map(|ahead| (group.ahead(ahead), group.ahead(group.size - ahead)));
                    peers
                        .map(|(to, from)| PlannedStep {
                            sent: (to, reals(rank, to)),
                            received: (from, reals(from, rank)),
                        })
                        .collect()
                };
                PlannedRound {
                    hops: [hop(false), if trip.returns { hop(true) } else { Vec::new() }],
                    transforms: [0, 1, 0],
                }
            })),
            StageKind::Local | StageKind::FourStep { .. } => {
                Box::new(std::iter::once(PlannedRound { hops: Default::default(), transforms: [1, 0, 0] }))
            }
        }
    }
}

impl Transpose {
    fn planned(&self, rank: usize, round: &TransposeRound) -> PlannedRound {
        let (group, width) = (self.rows.group(self.from, rank), self.rows.domain.width());
        let transforms =
            if self.backward { [false, false, round.closes_band] } else { [round.opens_band, false, false] };
        let hops = if self.relay == 1 {
            let reals = |from, to| if from == to { 0 } else { self.message(&round.piece, from, to).count() * width };
            let step = |place: usize| PlannedStep {
                sent: (group.rank(place), reals(group.me, place)),
                received: (group.rank(place), reals(place, group.me)),
            };
            [round.pairings.all().map(|pairing| step(group.partner(pairing))).collect(), Vec::new()]
        } else {
            let ([neighbours, nodes], piece) = (group.by_runs(self.relay), round.piece.count() * width);
            let step = |peer: usize, pieces: usize| {
                let reals = if peer == rank { 0 } else { pieces * piece };
                PlannedStep { sent: (peer, reals), received: (peer, reals) }
            };
            let inside =
                (0..self.relay).map(|pairing| step(neighbours.rank(neighbours.partner(pairing)), round.pairings.count));
            let between = round.pairings.all().map(|pairing| step(nodes.rank(nodes.partner(pairing)), self.relay));
            [inside.collect(), between.collect()]
        };
        PlannedRound { hops, transforms: transforms.map(usize::from) }
    }
}

impl Schedule {
    pub fn traffic(&self) -> Traffic {
        let (nodes, real) = (self.machine().nodes, self.precision().bytes());
        // Each size, with the number of messages that it stands for.
        let (mut sizes, mut open_requests) = (Vec::new(), 0);
        for (stage, cost) in self.stages().iter().zip(self.costs()) {
            let rounds = stage.round_count(0);
            open_requests =
                open_requests.max(2 * stage.depth().min(rounds) * stage.open_messages().0.min(MOST_OPEN_STEPS));
            if let StageKind::FourStep { .. } = stage.kind {
                sizes.extend(cost.message_bytes.map(|bytes| (bytes, stage.before.local_reals() * real / bytes + 1)));
            }
            let stride = (rounds / SAMPLED_ROUNDS) | 1;
            let messages = stage.rounds(0, stride).flat_map(|round| round.hops).flatten().map(|step| step.sent);
            let remote = messages.filter(|&(peer, reals)| reals > 0 && !nodes.are_neighbours(0, peer));
            sizes.extend(remote.map(|(_, reals)| (reals * real, stride)));
        }
        sizes.sort_unstable();
        let (all, mut below) = (sizes.iter().map(|size| size.1).sum::<usize>(), 0);
        let median = sizes.into_iter().find(|(_, count)| {
            below += count;
            2 * below > all
        });
        Traffic { message_bytes: median.map(|(bytes, _)| bytes), open_requests }
    }
}
