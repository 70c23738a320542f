//! What a process knows about keys, and what it decides by itself. Nothing here does I/O.

mod entry;
mod mirror;
mod offline;
mod stock;
mod tab;
mod table;

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use redis_rl_core::{Span, Time};

pub use entry::{Entry, Hold, Job, Knowledge, Step};
pub use offline::{Debt, Stand};
pub use stock::Leftover;
pub use table::Table;

/// Unix time that never steps.
pub fn now() -> Time {
    static START: LazyLock<(Time, Instant)> =
        LazyLock::new(|| (SystemTime::now().into(), Instant::now()));
    START.0 + Span::from(START.1.elapsed())
}
