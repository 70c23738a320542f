//! What the module keeps outside keys.

pub mod policies;
pub mod stats;
pub mod waiters;
