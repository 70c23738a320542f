//! Answers, and the integers that stand for them in replies.

use crate::{Algorithm, Millis, Units};

/// Denied: until the same call would pass. Allowed: how long to hold the work before starting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    For(Millis),
    /// Longer than any other wait.
    Never,
}

impl Wait {
    pub const NONE: Self = Self::For(Millis(0));
}

/// One rule's answer to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub allowed: bool,
    /// The most that fits at once.
    pub limit: Units,
    /// Whole units that still fit after this call.
    pub remaining: Units,
    pub wait: Wait,
    /// Until the usage is back to zero.
    pub reset: Millis,
    /// Units that this call charged.
    pub granted: Units,
}

impl Decision {
    /// The answer of a limit of 0.
    pub const CLOSED: Self = Self {
        allowed: false,
        limit: 0,
        remaining: 0,
        wait: Wait::Never,
        reset: Millis(0),
        granted: 0,
    };

    pub fn to_integers(self) -> [i64; 6] {
        let wait = match self.wait {
            Wait::For(wait) => wait.0.cast_signed(),
            Wait::Never => -1,
        };
        [
            self.allowed.into(),
            self.limit.cast_signed(),
            self.remaining.cast_signed(),
            wait,
            self.reset.0.cast_signed(),
            self.granted.cast_signed(),
        ]
    }

    /// `None` if the integers are not a decision's.
    pub fn from_integers(integers: [i64; 6]) -> Option<Self> {
        let [allowed, limit, remaining, wait, reset, granted] = integers.map(u64::try_from);
        Some(Self {
            allowed: allowed.ok()? == 1,
            limit: limit.ok()?,
            remaining: remaining.ok()?,
            wait: wait.map_or(Wait::Never, |wait| Wait::For(Millis(wait))),
            reset: Millis(reset.ok()?),
            granted: granted.ok()?,
        })
    }
}

/// Why a call with several rules got its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Ok,
    /// Every rule had the receipt.
    Repeat,
    Limit,
    Banned,
    /// A policy in shadow mode would have refused.
    Shadow,
    /// A policy is in allow or deny mode.
    Mode,
}

impl Reason {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Repeat => "repeat",
            Self::Limit => "limit",
            Self::Banned => "banned",
            Self::Shadow => "shadow",
            Self::Mode => "mode",
        }
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        use Reason::{Banned, Limit, Mode, Ok, Repeat, Shadow};
        let all = [Ok, Repeat, Limit, Banned, Shadow, Mode];
        all.into_iter()
            .find(|reason| reason.name().as_bytes() == name)
    }
}

/// The answer to a call with several rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The binding rule's decision.
    pub decision: Decision,
    /// The binding rule's place among all the call's rules, from 1.
    pub position: usize,
    /// The binding rule's algorithm.
    pub algorithm: Algorithm,
    pub reason: Reason,
}

/// One rule's line under `DETAIL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// `allowed` says whether this rule alone had room.
    pub decision: Decision,
    /// The rule's limit, which for a bucket need not be its capacity.
    pub limit: Units,
    /// For a calendar, the length of the current window.
    pub period: Millis,
}
