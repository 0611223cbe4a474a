//! What a stage has while it runs on this rank.

use super::team::ThreadTeam;
use crate::comm::Comm;
use crate::exchange::pipeline::Collective;
use crate::geometry::View;
use crate::memory::{Arena, Block, Real, Strided};
use crate::plan::Stage;

/// The stage has all of this memory to itself.
pub struct RunningStage<'a, T: Real> {
    pub comm: &'a Comm,
    pub collective: Option<&'a Collective>,
    pub team: ThreadTeam<'a, T>,
    pub stage: &'a Stage,
    /// Where the values are, and where they go. These are apart, or each line of the one overlaps only itself.
    pub source: Strided<'a, T>,
    pub target: Block<'a, T>,
    /// The array with the planner's strides. It holds the source and the target, unless the stage may read or write
    /// elsewhere; and these are their views in it.
    pub array: &'a Arena<'a, T>,
    pub before: View,
    pub after: View,
    pub exchange: &'a Arena<'a, T>,
}
