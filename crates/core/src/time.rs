//! Points and lengths of time. All arithmetic saturates.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A moment, in microseconds of Unix time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

/// A length of time, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u64);

/// A length of time as replies give it: whole milliseconds, rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub u64);

/// Two of these add up within a `u64`, and in milliseconds it is below 2^53.
const MAX_MICROS: u64 = 1 << 62;

const fn clamped(micros: u64) -> u64 {
    if micros < MAX_MICROS {
        micros
    } else {
        MAX_MICROS
    }
}

impl Time {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(MAX_MICROS);
    /// The last millisecond of the year 9000, the latest that `AT` takes.
    pub const LATEST_AT: Self = Self::from_millis(221_876_927_999_999);

    pub const fn from_micros(micros: u64) -> Self {
        Self(clamped(micros))
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self::from_micros(millis.saturating_mul(1000))
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    /// Unix milliseconds, rounded up.
    pub const fn millis(self) -> u64 {
        self.0.div_ceil(1000)
    }
}

impl Span {
    pub const ZERO: Self = Self(0);
    pub const MILLISECOND: Self = Self::from_millis(1);
    pub const DAY: Self = Self::from_millis(86_400_000);
    /// A hundred years: the longest period or other duration.
    pub const LONGEST: Self = Self(36_525 * Self::DAY.0);

    pub const fn from_micros(micros: u64) -> Self {
        Self(clamped(micros))
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self::from_micros(millis.saturating_mul(1000))
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    /// Rounded up, so that a caller who waits this long has waited enough.
    pub const fn millis(self) -> Millis {
        Millis(self.0.div_ceil(1000))
    }

    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }
}

impl Add<Span> for Time {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self::from_micros(self.0 + span.0)
    }
}

impl Sub<Span> for Time {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::from_micros(self.0 + other.0)
    }
}

impl Sub for Span {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::ZERO + Span::from(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self::from_micros(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Span {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_micros(span.0)
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

/// The units that durations are printed in, longest first, with their length in milliseconds.
pub(crate) const UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// A duration as commands take it, in the longest unit that divides it.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.millis().0;
        let fits = |&(_, length): &(&str, u64)| millis >= length && millis.is_multiple_of(length);
        let (unit, length) = UNITS.into_iter().find(fits).unwrap_or(("s", 1000));
        write!(f, "{}{unit}", millis / length)
    }
}
