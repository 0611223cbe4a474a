//! Measuring the network as an exchange uses it.

use std::time::Instant;

use super::pipeline::{self, Channel, MessagePair};
use crate::comm::Comm;
use crate::machine::Nodes;

const MESSAGE_BYTES: usize = 256 << 10;
/// The peers that a rank talks to at once, which are spread evenly over the other nodes.
const MOST_PEERS: usize = 32;
const TRIES: usize = 5;
const SHORT_MESSAGES: usize = 100;

/// The bytes per second that a node sends while all do, and the seconds that a short message takes; none on one node.
/// Collective, on ranks in the order of [`Comm::by_node`].
pub fn measure_link(comm: &Comm, nodes: &Nodes) -> Option<(f64, f64)> {
    let (me, size) = (comm.rank(), comm.size());
    let peers = (nodes.count - 1).min(MOST_PEERS);
    if peers == 0 {
        return None;
    }
    let distance = |peer: usize| (1 + peer * (nodes.count - 1) / peers) * size / nodes.count;
    let ends = |peer: usize| ((me + distance(peer)) % size, (me + size - distance(peer)) % size);
    let shortest_seconds = |work: &mut dyn FnMut()| {
        let nanoseconds = (0..TRIES).map(|_| {
            comm.barrier();
            let began = Instant::now();
            work();
            comm.largest(began.elapsed().as_nanos() as usize)
        });
        nanoseconds.min().expect("it was tried") as f64 * 1e-9
    };

    let (outgoing, mut incoming, rounds) =
        (vec![1u8; MESSAGE_BYTES], vec![0u8; peers * MESSAGE_BYTES], MOST_PEERS / peers);
    let long = shortest_seconds(&mut || {
        for _ in 0..rounds {
            let channel = Channel::new(comm, 0);
            let steps = incoming.chunks_mut(MESSAGE_BYTES).enumerate().map(|(peer, room)| {
                let (to, from) = ends(peer);
                MessagePair { send: Some((to, &outgoing[..])), receive: Some((from, room)) }
            });
            // SAFETY: both buffers are left alone until the wait has returned.
            unsafe { channel.post(steps) };
            channel.wait();
        }
    });
    let (to, from) = ends(0);
    let short =
        shortest_seconds(&mut || (0..SHORT_MESSAGES).for_each(|_| pipeline::swap(comm, to, &[0u8], from, &mut [0])));
    Some(((nodes.most_ranks * rounds * peers * MESSAGE_BYTES) as f64 / long, short / SHORT_MESSAGES as f64))
}
