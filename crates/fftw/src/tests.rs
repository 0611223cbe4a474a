//! Transposes on threads, with caches so small that little matrices have many bands, chunks and rounds.

use std::sync::Arc;

use vastfft_core::comm::on_threads;
use vastfft_core::geometry::Precision;
use vastfft_core::machine::{Machine, Nodes};
use vastfft_core::memory::Pool;

use crate::plan::FftwPlan;
use crate::problem::{CallKind, PlanCall};
use crate::team::Team;

const GUARD: f64 = -1.0;

#[test]
fn a_transpose_moves_every_entry_and_stays_within_its_arrays() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..300 {
        let (ranks, howmany) = (random.usize(1..=5), [1, 1, 2, 3, 50][random.usize(..5)]);
        let [rows, columns] = [0; 2].map(|_| random.usize(1..=60));
        let blocks = [rows, columns].map(|len| if random.bool() { 0 } else { random.usize(len.div_ceil(ranks)..=len) });
        let (shape, blocks) = ([rows as isize, columns as isize], blocks.map(|block| block as isize));
        let (kind, precision) = (CallKind::Transpose, Precision::Double);
        let call = PlanCall { kind, precision, shape: &shape, howmany: howmany as isize, blocks, flags: 0 };
        // Within a node the ranks share windows, and between nodes they send messages.
        let nodes = Nodes::filled(ranks, if random.bool() { ranks } else { 1 });
        let machine = Machine { nodes, vector_bytes: 1 << random.u32(..4), ..Machine::tiny(ranks, 1) };
        let problem = call.checked(ranks).unwrap();
        let entry =
            |row: usize, column: usize| (0..howmany).map(move |at| ((row * columns + column) * howmany + at) as f64);
        on_threads(ranks, None, |comm| {
            let [held, wanted] = problem.slabs.map(|slabs| slabs.range(comm.rank()));
            let input: Vec<_> = held.flat_map(|row| (0..columns).flat_map(move |column| entry(row, column))).collect();
            let expected: Vec<_> =
                wanted.flat_map(|column| (0..rows).flat_map(move |row| entry(row, column))).collect();
            let team = Team { comm: comm.clone(), machine, pool: Arc::new(Pool::new(1).unwrap()) };
            let mut plan = FftwPlan::new(&team, &problem).unwrap();
            for is_in_place in [true, false] {
                let room = if is_in_place { input.len().max(expected.len()) } else { expected.len() };
                let (mut source, mut target) = (input.clone(), vec![GUARD; room + 4096]);
                if is_in_place {
                    target[..input.len()].copy_from_slice(&input);
                }
                let output = target.as_mut_ptr().cast();
                // SAFETY: the arrays hold this rank's input and output.
                unsafe { plan.run([if is_in_place { output } else { source.as_mut_ptr().cast() }, output]) }.unwrap();
                assert!(target[..expected.len()] == expected, "{problem:?}, in place: {is_in_place}");
                assert!(target[room..].iter().all(|&value| value == GUARD) && source == input, "{problem:?}");
            }
        });
    }
}
