//! A key's own timeline, which never runs backwards.
//!
//! Everything in a key is dated in key time: wall time plus the key's `skew`. When the wall clock
//! steps back behind the key's last change, the skew grows by the step. That moves a million log
//! entries at the cost of one number.

use crate::{Span, Time};

/// The time of a call, and where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Read from a clock. If it is behind the key, the key carries on from the usage it had.
    Clock(Time),
    /// Given by the caller. If it is behind the key, the key's last change stands in for it.
    At(Time),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock {
    /// In a key, the time of its last change. In a call, the present.
    pub now: Time,
    /// Whole milliseconds, so that a log's entries stay on whole milliseconds.
    pub skew: Span,
}

impl Clock {
    /// One that has never stepped back.
    #[inline]
    pub fn steady(now: Time) -> Self {
        Self {
            now,
            skew: Span::ZERO,
        }
    }

    /// This key's clock as a call at `when` finds it.
    #[inline]
    pub fn advance(self, when: When) -> Self {
        let (When::Clock(wall) | When::At(wall)) = when;
        let now = wall + self.skew;
        if now >= self.now {
            return Self { now, ..self };
        }
        let step = match when {
            When::Clock(_) => Span::from_millis((self.now - now).micros() / 1000),
            When::At(_) => Span::ZERO,
        };
        Self {
            skew: self.skew + step,
            ..self
        }
    }

    pub fn wall_time(self, key_time: Time) -> Time {
        key_time - self.skew
    }

    pub fn key_time(self, wall_time: Time) -> Time {
        wall_time + self.skew
    }
}
