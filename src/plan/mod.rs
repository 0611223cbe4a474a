//! The pure planner: a program and a number of ranks in; plain, printable stages with their bytes and messages out.

mod apart;
mod band_swap;
mod chain;
pub mod cost;
mod grid;
mod layout;
mod long;
mod passes;
mod program;
mod round_trip;
mod schedule;
mod sizes;
mod stage;
mod strides;
#[cfg(test)]
mod tests;
mod transform;

pub use apart::passes_apart;
pub use band_swap::{BandSwap, MOST_SWAP_SLOTS, SwapRound};
pub use chain::{Chain, Link};
pub use grid::{Layouts, Request, schedule};
pub use layout::{Group, Layout, Split};
pub use long::{Method, Phase, Recipe, Segment, segments};
pub use program::{Op, Program};
pub use round_trip::{RoundTrip, TRIP_SLOTS, TripSlot};
pub use schedule::Schedule;
use sizes::Sizes;
pub use stage::{Motion, Stage};
pub use transform::{Family, Norm, Transform, resolve_axes};
