//! The algorithms. Each has its stored usage and a gauge, which reads that usage under one rule at
//! one moment. Modes and receipts are written once, against the gauges.

pub mod bucket;
pub mod lease;
pub mod log;
pub mod window;

use crate::change::UsageEdit;
use crate::receipt::{Mark, Part};
use crate::{Span, Units};

pub(crate) trait Gauge<'a> {
    /// The usage, rounded up to whole units. So a cost fits if `used + cost <= capacity`.
    fn used(&self) -> Units;

    /// How long until the usage is down to `level`, if `pending` more were charged now.
    fn until(&self, level: Units, pending: Units) -> Span;

    /// The edit that charges `amount`, which is not 0, and the time until all usage is then gone.
    /// `waits` says that the caller was told to hold its work.
    fn charge(&self, amount: Units, waits: bool) -> (UsageEdit<'a>, Span);
}

/// A gauge whose charges leave receipts and can be settled.
pub(crate) trait Refunds<'a>: Gauge<'a> {
    /// Where a charge of `amount` made now would lie.
    fn mark(&self, amount: Units) -> Mark;

    /// Gives back as much of `parts` as still counts; `None` if that is nothing.
    fn refund(&self, parts: [Part; 2]) -> Option<Refund<'a>>;
}

/// A refund's edit, and the usage that it leaves.
pub(crate) struct Refund<'a> {
    pub edit: UsageEdit<'a>,
    pub used: Units,
    pub reset: Span,
}
