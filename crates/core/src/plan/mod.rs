//! The pure planner: a program and a number of ranks in; plain, printable stages with their bytes and messages out.

mod between;
mod boxes;
mod chain;
mod cost;
mod distribution;
mod four_step;
mod fusion;
mod grid;
mod out_of_place;
mod reshape;
mod round_trip;
mod schedule;
mod sizes;
mod stage;
mod strides;
mod striping;
#[cfg(test)]
mod tests;
mod traffic;
mod transpose;

pub use between::BoxSchedule;
pub use boxes::{BoxGrid, Boxes};
pub use chain::{Chain, Link};
pub use cost::StageCost;
pub use distribution::{Cuts, Distribution, Split, Subgroup};
pub use four_step::{FourStep, Method, Phase, Segment, Symmetry, segments};
pub use grid::{Layouts, PlanRequest, schedule};
pub use out_of_place::Fit;
pub use reshape::{Message, Reshape, ReshapeRound};
pub use round_trip::{RoundTrip, TRIP_SLOTS, TripSlot};
pub use schedule::{Direction, Schedule};
pub use sizes::MOST_OPEN_STEPS;
use sizes::Sizes;
pub use stage::{Stage, StageKind};
pub use striping::Striping;
pub use traffic::{PlannedRound, PlannedStep, Traffic};
pub use transpose::{MOST_TRANSPOSE_SLOTS, Transpose, TransposeRound, WINDOW_SLOTS};
