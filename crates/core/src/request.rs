//! What a call asks of a rule.

use crate::{Span, Units, When};

/// What to do with a cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Charge it if it fits.
    #[default]
    Fit,
    /// Charge as much of it as fits, at least one unit.
    Partial,
    /// Charge it whether or not it fits.
    Force,
    /// Charge it if it would fit within this time.
    Reserve(Span),
    /// Correct the charge behind the request's id to it.
    Settle,
    /// Take it off a bucket's usage, with no receipt to show for it.
    GiveBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub when: When,
    /// `None` charges 1, and leaves a settled amount as it is.
    pub cost: Option<Units>,
    pub mode: Mode,
    /// The id of the receipt or lease to leave, repeat or settle.
    pub id: Option<&'a [u8]>,
    /// How long a new receipt lasts.
    pub receipt_ttl: Span,
    /// Slots that earlier callers are waiting for. While there are any, no new lease fits.
    pub queued: Units,
    /// Decide, but charge nothing and report usage as it stands.
    pub peek: bool,
}

impl Request<'_> {
    pub const DEFAULT_RECEIPT_TTL: Span = Span::from_millis(600_000);

    /// A request for one unit.
    pub const fn new(when: When) -> Self {
        Self {
            when,
            cost: None,
            mode: Mode::Fit,
            id: None,
            receipt_ttl: Self::DEFAULT_RECEIPT_TTL,
            queued: 0,
            peek: false,
        }
    }

    /// Whether it leaves, repeats or corrects a charge, and does not just ask for units.
    #[inline]
    pub(crate) fn uses_receipts(&self) -> bool {
        self.id.is_some() || matches!(self.mode, Mode::Settle | Mode::GiveBack)
    }

    #[inline]
    pub(crate) fn units(&self) -> Units {
        self.cost.unwrap_or(1)
    }
}
