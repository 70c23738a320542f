//! What ties a key's usage to a policy's rule while the policy's other parts change.

use crate::{Algorithm, Period, Rule, Span};

/// A kind in the low ten bits, and above them the period in milliseconds or months. Both are part
/// of the stored encoding.
///
/// The kind, from the low bit: the algorithm (3), whether the rule has its own cost (1), whether
/// the period is in months (1), and how many earlier rules of the policy are alike in all else (5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature(u64);

const OWN_COST: u64 = 1 << 3;
const IN_MONTHS: u64 = 1 << 4;
const ORDINAL: u64 = 1 << 5;
const KIND_BITS: u32 = 10;

impl Signature {
    pub fn of(rule: &Rule, own_cost: bool) -> Self {
        let period = match rule.period() {
            // Leases carry over whatever their ttl.
            _ if rule.algorithm() == Algorithm::Lease => 0,
            Period::Span(span) => span.millis().0 << KIND_BITS,
            Period::Months(months) => u64::from(months) << KIND_BITS | IN_MONTHS,
        };
        Self(period | rule.algorithm() as u64 | if own_cost { OWN_COST } else { 0 })
    }

    /// For the next rule that is alike in all else.
    pub fn next(self) -> Self {
        Self(self.0 + ORDINAL)
    }

    /// `None` if they are not a signature's.
    #[inline]
    pub fn from_parts(kind: u64, length: u64) -> Option<Self> {
        let longest = match kind & IN_MONTHS {
            0 => Span::LONGEST.millis().0,
            _ => u16::MAX.into(),
        };
        let known = kind >> KIND_BITS == 0 && ((kind & 7) as usize) < Algorithm::ALL.len();
        (known && length <= longest).then_some(Self(length << KIND_BITS | kind))
    }

    #[inline]
    pub fn kind(self) -> u64 {
        self.0 & ((1 << KIND_BITS) - 1)
    }

    #[inline]
    pub fn length(self) -> u64 {
        self.0 >> KIND_BITS
    }

    #[inline]
    pub fn algorithm(self) -> Algorithm {
        Algorithm::ALL[(self.0 & 7) as usize]
    }

    /// Leases have none.
    pub fn period(self) -> Option<Period> {
        (self.algorithm() != Algorithm::Lease).then(|| match self.0 & IN_MONTHS {
            0 => Period::Span(Span::from_millis(self.length())),
            _ => Period::Months(self.length() as u16),
        })
    }

    /// In 26 bits, unless it is a lease's, a repeated one, or for a period that is not a whole
    /// number of seconds up to 48 days.
    #[inline]
    pub fn short(self) -> Option<u32> {
        let count = match self.0 & IN_MONTHS {
            0 => self.length() / 1000,
            _ => self.length(),
        };
        let short = (count << 4 | self.0 >> 1 & 0b1100 | self.0 & 0b11) as u32 & ((1 << 26) - 1);
        (Self::from_short(short) == self).then_some(short)
    }

    #[inline]
    pub fn from_short(short: u32) -> Self {
        let short = u64::from(short);
        let kind = (short & 0b1100) << 1 | short & 0b11;
        let unit = if kind & IN_MONTHS == 0 { 1000 } else { 1 };
        Self(((short >> 4) * unit) << KIND_BITS | kind)
    }
}
