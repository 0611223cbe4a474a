//! Runs a schedule on this rank, stage by stage, on memory that it borrows and without allocating.

mod between;
mod executor;
mod four_step;
mod hooks;
mod plan;
mod relay;
mod roots;
mod round_trip;
mod shared_trip;
mod stage;
mod team;
#[cfg(test)]
mod tests;
mod transpose;

pub use hooks::{Factors, Hooks, NoHooks};
pub use plan::AnyPlan;
pub use roots::Roots;
