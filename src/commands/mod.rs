//! One file for each family of commands: parse, decide, store, reply.

pub mod apply;
mod args;
mod decide;
pub mod each;
mod error;
pub mod inspect;
pub mod lease;
mod outbox;
pub mod policy;
mod reply;
pub mod several;
pub mod single;
mod store;
pub mod throttle;

pub use error::Error;
