//! Plans for arrays and machines far too large to run here, checked as data.

use std::collections::HashSet;

use super::{Distribution, Layouts, PlanRequest, Schedule, Split, StageKind, schedule};
use crate::geometry::{Dims, Domain, Precision, Region};
use crate::machine::{Machine, Nodes};
use crate::program::{Family, Op, Program, Transform};

const MIB: usize = 1 << 20;
const SHAPES: [&[usize]; 4] = [&[100_000, 100_000], &[2048, 1024, 1024], &[2512; 3], &[16384; 3]];
const RANKS: [usize; 26] = [
    1, 2, 3, 7, 13, 28, 31, 61, 64, 97, 127, 251, 293, 467, 509, 769, 941, 1024, 2039, 4096, 8191, 12289, 16411, 32771,
    65521, 65536,
];

fn program(shape: &[usize], domain: Domain, precision: Precision, axes: Option<Vec<isize>>) -> Program {
    let family = if domain == Domain::Real { Family::Real } else { Family::Complex };
    let lines = Transform { axes, ..Transform::new(family, false) }.lines(&Dims::new(shape), domain, false).unwrap();
    let ops = lines.into_iter().map(|(axis, line)| Op::Line(axis, line)).collect();
    Program { ops, ..Program::new(Dims::new(shape), domain, precision) }
}

fn for_each_large_plan(ranks: &[usize], mut check: impl FnMut(&Program, usize, &Schedule)) {
    let types =
        [(Domain::Complex, Precision::Single), (Domain::Complex, Precision::Double), (Domain::Real, Precision::Single)];
    for shape in SHAPES {
        for (domain, precision) in types {
            let program = program(shape, domain, precision, None);
            for (&ranks, layout) in
                ranks.iter().flat_map(|ranks| [(ranks, Layouts::Natural), (ranks, Layouts::Transposed)])
            {
                check(
                    &program,
                    ranks,
                    &schedule(&program, &PlanRequest { layout, ..PlanRequest::new(Machine::new(ranks, 1)) }).unwrap(),
                );
            }
        }
    }
}

#[test]
fn the_fullest_rank_needs_little_more_than_an_equal_share() {
    for_each_large_plan(&RANKS, |program, ranks, plan| {
        let share = program.shape.product() * program.domain.width() * program.precision.bytes() / ranks;
        let needed = plan.array_bytes() + plan.working_bytes();
        assert!(needed >= share);
        assert!(share < 256 * MIB || needed <= share / 100 * 115 + 64 * MIB, "{needed} for {share} on {ranks}: {plan}");
    });
}

/// Boxes tile an array if their ranges along each axis follow one another, no two are the same, and none is missing.
fn assert_tiles(layout: &Distribution, ranks: usize, room: usize) {
    let parts: Vec<Region> = (0..ranks).map(|rank| layout.region(rank)).filter(|part| !part.is_empty()).collect();
    let mut places = 1;
    for axis in 0..layout.shape.len() {
        let mut ranges: Vec<_> = parts.iter().map(|part| (part.range(axis).start, part.range(axis).end)).collect();
        ranges.sort_unstable();
        ranges.dedup();
        assert_eq!(
            ranges.iter().try_fold(0, |end, range| (range.0 == end).then_some(range.1)),
            Some(layout.shape[axis])
        );
        places *= ranges.len();
    }
    let starts: HashSet<_> = parts.iter().map(|part| part.start).collect();
    assert!(starts.len() == places && parts.len() == places);
    assert!(layout.view(0).span() <= room);
}

#[test]
fn parts_tile_the_array_at_every_stage() {
    for_each_large_plan(&[1, 7, 1024, 8191, 65536], |program, ranks, plan| {
        assert_eq!((plan.input().shape, plan.output().shape), (program.shape, program.output().0));
        assert_tiles(plan.input(), ranks, plan.array_len());
        plan.stages()
            .iter()
            .filter(|stage| stage.ways() > 1)
            .for_each(|stage| assert_tiles(&stage.after, ranks, plan.array_len()));
    });
}

/// What `rank`, by its own reckoning, sends to `peer` or receives from it in the first rounds and the last.
fn traffic(stage: &super::Stage, rank: usize, peer: usize, sends: bool) -> Vec<Option<Region>> {
    match &stage.kind {
        StageKind::RoundTrip(trip) => {
            let rounds = trip.rounds(&stage.before, rank);
            let (from, to) = if sends { (rank, peer) } else { (peer, rank) };
            let sample = (0..rounds).take(2).chain(rounds.checked_sub(1));
            sample
                .flat_map(|round| {
                    [trip.message(&stage.before, from, to, round), trip.message(&stage.after, to, from, round)]
                })
                .collect()
        }
        StageKind::Transpose(transpose) if transpose.relay == 1 => {
            let group = transpose.rows.group(transpose.from, rank);
            let place = (0..group.size).find(|&place| group.rank(place) == peer).unwrap();
            let pairing = (0..group.size).find(|&pairing| group.partner(pairing) == place).unwrap();
            let (from, to) = if sends { (group.me, place) } else { (place, group.me) };
            let message = |round: super::TransposeRound| {
                round
                    .pairings
                    .has_among_first(round.pairings.count, pairing)
                    .then(|| transpose.message(&round.piece, from, to))
            };
            transpose.rounds(rank).take(100).map(message).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn each_send_has_its_receive_and_room_for_it() {
    let mut messages = 0;
    for_each_large_plan(&[2, 13, 1024, 8191, 65536], |_, _, plan| {
        for stage in plan.stages() {
            let (axis, layout) = match &stage.kind {
                StageKind::RoundTrip(trip) => (trip.axis, &stage.before),
                StageKind::Transpose(transpose) => (transpose.from, &transpose.rows),
                _ => continue,
            };
            let ranks = layout.active_ranks();
            for rank in [0, ranks / 3, ranks - 1] {
                let group = layout.group(axis, rank);
                for peer in [0, group.size / 2, group.size - 1].map(|place| group.rank(place)) {
                    let sent = traffic(stage, rank, peer, true);
                    assert_eq!(sent, traffic(stage, peer, rank, false), "{plan}");
                    let reals = sent.iter().flatten().map(|region| region.count() * layout.domain.width());
                    messages += reals.inspect(|&reals| assert!(reals <= stage.open_messages().1, "{plan}")).count();
                }
            }
        }
    });
    assert!(messages > 10_000);
}

#[test]
fn an_axis_that_need_not_be_split_is_not_exchanged() {
    for (shape, axes) in
        [(&[8000, 16000][..], &[1][..]), (&[8000, 16000], &[0]), (&[40, 256, 256], &[1, 2]), (&[64, 9, 64], &[0, 2])]
    {
        let program = program(shape, Domain::Complex, Precision::Double, Some(axes.to_vec()));
        for ranks in [1, 2, 3, 8] {
            assert_eq!(
                schedule(&program, &PlanRequest::new(Machine::new(ranks, 1))).unwrap().exchanges(),
                0,
                "{shape:?} on {ranks}"
            );
        }
    }
}

#[test]
fn a_huge_axis_is_spread_over_all_ranks() {
    for shape in [&[2, 10_000_000_000][..], &[10_000_000_019]] {
        let plan = schedule(
            &program(shape, Domain::Complex, Precision::Single, None),
            &PlanRequest::new(Machine::new(1000, 1)),
        )
        .unwrap();
        assert!(plan.array_bytes() < shape.iter().product::<usize>() * 8 / 990, "{plan}");
    }
}

#[test]
fn long_dense_lines_that_take_a_lane_each_come_in_whole_vectors() {
    let program = program(&[4096, 8191], Domain::Complex, Precision::Single, None);
    for ranks in [1, 2] {
        let schedule =
            schedule(&program, &PlanRequest { layout: Layouts::Either, ..PlanRequest::new(Machine::new(ranks, 1)) })
                .unwrap();
        let stage = schedule.stages().iter().find(|stage| stage.chain.transforms(1)).unwrap();
        assert_eq!(stage.chain.tile[0] % 16, 0, "on {ranks} ranks");
    }
}

#[test]
fn long_columns_that_meet_in_a_buffer_come_in_whole_vectors() {
    for length in [4096, 20_000, 100_000] {
        let mut program = program(&[length, 512], Domain::Complex, Precision::Single, Some(vec![0]));
        program.ops.push(program.ops[0].clone());
        let schedule = schedule(&program, &PlanRequest::new(Machine::new(1, 1))).unwrap();
        let [stage] = schedule.stages() else { panic!("{schedule}") };
        assert_eq!((stage.chain.tile[1] % 16, stage.chain.buffer_len), (0, 2 * length * stage.chain.tile[1]));
    }
}

#[test]
fn a_round_trip_of_a_large_share_fills_its_vectors() {
    let program = program(&[100_000, 200_000], Domain::Complex, Precision::Single, None);
    let lines = |ranks: usize| {
        let request = PlanRequest {
            splits: Some(vec![Split { axis: 0, parts: ranks }]),
            ..PlanRequest::new(Machine { nodes: Nodes::of(&[ranks]), ..Machine::new(ranks, 1) })
        };
        let plan = schedule(&program, &request).unwrap();
        let StageKind::RoundTrip(trip) = &plan.stages()[1].kind else { panic!("{plan}") };
        trip.round_shape(plan.input())[1]
    };
    assert_eq!((lines(128), lines(1024)), (16, 5));
}

#[test]
fn a_second_exchange_is_chosen_over_writing_short_runs() {
    for (shape, ranks, exchanges) in
        [(&[16384, 16384][..], 2, 2), (&[100_000, 100_000], 64, 2), (&[2048, 2048, 2048], 4, 1)]
    {
        let request =
            PlanRequest { layout: Layouts::Either, for_files: true, ..PlanRequest::new(Machine::new(ranks, 1)) };
        let plan = schedule(&program(shape, Domain::Complex, Precision::Single, None), &request).unwrap();
        assert_eq!(plan.exchanges(), exchanges, "{plan}");
    }
}

#[test]
fn thin_bands_queue_deeply_and_thick_ones_take_no_more_room() {
    let depth = |shape: &[usize], ranks: usize| {
        let machine = Machine { nodes: Nodes::of(&[ranks]), ..Machine::new(ranks, 1) };
        let request = PlanRequest { layout: Layouts::Transposed, ..PlanRequest::new(machine) };
        let plan = schedule(&program(shape, Domain::Complex, Precision::Single, None), &request).unwrap();
        let StageKind::Transpose(transpose) = &plan.stages()[0].kind else { panic!("{plan}") };
        transpose.depth
    };
    assert_eq!((depth(&[8192, 8192], 2), depth(&[100_000, 100_000], 1024)), (super::MOST_TRANSPOSE_SLOTS, 3));
}

#[test]
fn messages_between_nodes_are_large_and_few_are_open() {
    let (image, cube) =
        ((&[100_000; 2][..], Domain::Complex, Precision::Single), (&[2048; 3][..], Domain::Real, Precision::Double));
    let others = [
        (&[60_000, 150_000][..], Domain::Real, Precision::Double),
        (&[3000, 2500, 1800], Domain::Complex, Precision::Single),
    ];
    let mut failures = String::new();
    let machines = [(256, 32), (1000, 40), (1024, 64), (1536, 48), (2000, 56), (4096, 64), (8192, 128)];
    for ((shape, domain, precision), (ranks, per_node)) in
        [image, cube].into_iter().chain(others).flat_map(|it| machines.map(|on| (it, on)))
    {
        for layout in [Layouts::Natural, Layouts::Transposed] {
            let machine = Machine { nodes: Nodes::filled(ranks, per_node), ..Machine::new(ranks, 1) };
            let request = PlanRequest { layout, ..PlanRequest::new(machine) };
            let plan = schedule(&program(shape, domain, precision, None), &request).unwrap();
            let traffic = plan.traffic();
            if traffic.message_bytes.is_none_or(|bytes| bytes < 64 << 10) || traffic.open_requests > 512 {
                failures += &format!("{traffic:?} on {ranks} ranks, {per_node} to a node: {plan}\n");
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}
