//! Finding out which ranks share a node, however the launcher has dealt them out.

use super::Comm;
use crate::machine::Nodes;

impl Comm {
    /// The same ranks in the order that [`Nodes`] describes, and that plans assume. Rank 0 stays rank 0.
    pub fn by_node(&self) -> (Self, Nodes) {
        if self.size() == 1 {
            return (self.clone(), Nodes::of(&[1]));
        }
        self.grouped_by(&self.node())
    }

    fn grouped_by(&self, node: &Self) -> (Self, Nodes) {
        if node.size() == self.size() {
            return (self.clone(), Nodes::of(&[self.size()]));
        }
        // Each node's size, listed under its lowest rank.
        let (leader, mut sizes) = (node.smallest(self.rank()), vec![0; self.size()]);
        sizes[leader] = node.size() as u64;
        self.max(&mut sizes);
        let nodes = Nodes::of(&sizes.iter().map(|&size| size as usize).filter(|&size| size > 0).collect::<Vec<_>>());
        let is_left_over = node.rank() >= node.size() / nodes.group * nodes.group;
        (self.transport.split(0, if is_left_over { self.size() } else { leader }), nodes)
    }
}

#[cfg(test)]
mod tests {
    use crate::comm::on_threads;

    #[test]
    fn groups_share_a_node_whether_ranks_are_dealt_in_turn_or_unequally() {
        type NodeOf = fn(usize) -> usize;
        let cases: [(NodeOf, usize, (usize, usize)); 3] =
            [(|rank| rank % 3, 12, (4, 12)), (|rank| rank / 8, 20, (4, 20)), (|rank| rank % 4, 17, (4, 16))];
        for (node_of, ranks, expected) in cases {
            let placed = on_threads(ranks, None, |comm| {
                let (ordered, nodes) = comm.grouped_by(&comm.split(node_of(comm.rank())));
                assert_eq!((nodes.group, nodes.grouped), expected);
                (ordered.rank(), nodes)
            });
            assert_eq!(placed[0].0, 0);
            let pairs = (0..ranks).flat_map(|first| (0..ranks).map(move |second| (first, second)));
            let neighbours =
                pairs.filter(|&(first, second)| placed[0].1.are_neighbours(placed[first].0, placed[second].0));
            let count = neighbours.inspect(|&(first, second)| assert_eq!(node_of(first), node_of(second))).count();
            assert_eq!(count, expected.0 * expected.1);
        }
    }
}
