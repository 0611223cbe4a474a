//! Moving data between ranks. The pipeline alone posts, polls and waits; its clients say what goes where.

mod mailbox;
pub mod pipeline;
mod probe;
mod reshape;
mod trace;
mod window;

pub use mailbox::Mailbox;
pub use probe::measure_link;
pub use reshape::Reshaper;
pub use trace::trace;
pub use window::{OpenWindow, Window};
