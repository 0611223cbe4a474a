//! Moving data between ranks. The pipeline alone posts, polls and waits; its clients say what goes where.

mod mailbox;
pub mod pipeline;
mod reshape;

pub use mailbox::Mailbox;
pub use reshape::Reshaper;
