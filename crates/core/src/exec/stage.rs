//! What a stage has while it runs on this rank.

use super::team::{Parts, ThreadTeam};
use crate::comm::Comm;
use crate::exchange::OpenWindow;
use crate::exchange::pipeline::Collective;
use crate::geometry::View;
use crate::memory::{Arena, Block, Real};
use crate::plan::Stage;

/// The stage has all of this memory to itself.
pub struct RunningStage<'a, T: Real> {
    pub comm: &'a Comm,
    pub collective: Option<&'a Collective>,
    pub team: ThreadTeam<'a, T>,
    pub stage: &'a Stage,
    /// Where the values are, and where they go. These are apart, or each line of the one overlaps only itself.
    pub source: Parts<'a, T>,
    pub target: Block<'a, T>,
    /// The target's last column, if it spills.
    pub spill: Option<Block<'a, T>>,
    /// The array with the planner's strides. It holds the source and the target, unless the stage may read or write
    /// elsewhere; and these are their views in it.
    pub array: &'a Arena<'a, T>,
    pub before: View,
    pub after: View,
    pub exchange: &'a Arena<'a, T>,
    /// If there is one, it stands for the exchange buffer.
    pub window: Option<OpenWindow<'a>>,
}

impl<'a, T: Real> RunningStage<'a, T> {
    pub fn results(&self) -> Parts<'a, T> {
        Parts { main: self.target.strided(), spill: self.spill.as_ref().map(Block::strided) }
    }

    /// Runs a stage that has no exchange.
    pub fn run_locally(&self, progress: &mut dyn FnMut(f64)) {
        let (chain, dense) = (&self.stage.chain, self.after.dense_axis());
        // SAFETY: the stage has the memory to itself, and the planner has left room for every state.
        unsafe {
            let Some(spill) = &self.spill else {
                return self.team.run_chain(chain, &self.source, &self.target, progress);
            };
            for target in [&self.target, spill] {
                let columns = self.before.region.with(dense, target.region().range(dense));
                for source in self.source.iter().map(|part| part.part(&columns)).filter(|part| !part.region.is_empty())
                {
                    self.team.run_chain(chain, &Parts::whole(source), target, progress);
                }
            }
        }
    }
}
