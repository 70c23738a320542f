//! `TOKEN` and `LEAKY`: usage that drains continuously.
//!
//! The gauge counts in drops, one unit being as many drops as the period has microseconds. Exactly
//! `limit` drops then drain each microsecond, so nothing is ever rounded.

use super::{Gauge, Refund, Refunds};
use crate::change::UsageEdit;
use crate::receipt::{Mark, Part, Turnover};
use crate::{MAX_USAGE, Rule, Span, Time, Units};

/// The longest period has fewer than 2^52 microseconds. So a fraction of this many bits gives back
/// the exact number of drops, and carries over to another period without the old one being stored.
pub const FRACTION_BITS: u32 = 52;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bucket {
    /// When the usage was `whole` and `fraction`.
    pub at: Time,
    pub whole: Units,
    pub fraction: u64,
    /// When it is gone, under the rule that charged it.
    pub ends: Time,
}

type Drops = u128;

/// The quotient, rounded up and saturated. Most operands fit a machine word, and divide much faster
/// in one.
#[inline(always)]
fn divide_up(drops: Drops, divisor: u64) -> u64 {
    match u64::try_from(drops) {
        Ok(drops) => drops.div_ceil(divisor),
        Err(_) => drops
            .div_ceil(divisor.into())
            .try_into()
            .unwrap_or(u64::MAX),
    }
}

pub struct BucketGauge {
    now: Time,
    drops: Drops,
    drops_per_unit: u64,
    drops_per_micro: u64,
    turnover: Turnover,
}

impl BucketGauge {
    #[inline(always)]
    pub fn new(bucket: &Bucket, turnover: Turnover, rule: &Rule, now: Time) -> Self {
        let drops_per_unit = rule.span().micros();
        let drained_in = |span: Span| Drops::from(span.micros()) * Drops::from(rule.limit());
        let charged = Drops::from(bucket.whole) * Drops::from(drops_per_unit)
            + (Drops::from(bucket.fraction) * Drops::from(drops_per_unit))
                .div_ceil(1 << FRACTION_BITS);
        // A slower rule sees no more usage than it can drain by the time callers were told.
        let drops = charged
            .saturating_sub(drained_in(now - bucket.at))
            .min(drained_in(bucket.ends - now));
        Self {
            now,
            drops,
            drops_per_unit,
            drops_per_micro: rule.limit(),
            turnover,
        }
    }

    #[inline]
    fn drops_in(&self, units: Units) -> Drops {
        Drops::from(units) * Drops::from(self.drops_per_unit)
    }

    /// Under a limit of 0 there are no drops, so this never divides by it.
    #[inline(always)]
    fn time_to_drain(&self, drops: Drops) -> Span {
        match drops {
            0 => Span::ZERO,
            _ => Span::from_micros(divide_up(drops, self.drops_per_micro)),
        }
    }

    /// The bucket that holds `drops` now.
    #[inline(always)]
    fn holding(&self, drops: Drops) -> Bucket {
        let drops = drops.min(self.drops_in(MAX_USAGE));
        let whole = divide_up(drops + 1, self.drops_per_unit) - 1;
        let fraction = match drops - self.drops_in(whole) {
            0 => 0,
            rest => ((rest << FRACTION_BITS) / Drops::from(self.drops_per_unit)) as u64,
        };
        Bucket {
            at: self.now,
            whole,
            fraction,
            ends: self.now + self.time_to_drain(drops),
        }
    }
}

impl Bucket {
    /// The bucket that holds at `now` what `rule` drains by `ends`.
    pub fn draining(rule: &Rule, now: Time, ends: Time) -> Self {
        let overfull = Self {
            at: now,
            whole: MAX_USAGE,
            fraction: 0,
            ends,
        };
        let gauge = BucketGauge::new(&overfull, Turnover::default(), rule, now);
        gauge.holding(gauge.drops)
    }

    /// The usage at `at`, rounded up.
    pub fn units(&self) -> Units {
        self.whole + Units::from(self.fraction > 0)
    }
}

impl<'a> Gauge<'a> for BucketGauge {
    #[inline(always)]
    fn used(&self) -> Units {
        divide_up(self.drops, self.drops_per_unit)
    }

    #[inline(always)]
    fn until(&self, level: Units, pending: Units) -> Span {
        let excess = (self.drops + self.drops_in(pending)).saturating_sub(self.drops_in(level));
        self.time_to_drain(excess)
    }

    #[inline(always)]
    fn charge(&self, amount: Units, waits: bool) -> (UsageEdit<'a>, Span) {
        let bucket = self.holding(self.drops + self.drops_in(amount));
        (
            UsageEdit::Bucket {
                bucket,
                charged: amount,
                waits,
            },
            bucket.ends - self.now,
        )
    }
}

impl<'a> Refunds<'a> for BucketGauge {
    fn mark(&self, amount: Units) -> Mark {
        self.turnover.charged.saturating_add(amount.into())
    }

    fn refund(&self, parts: [Part; 2]) -> Option<Refund<'a>> {
        let mut drops = self.drops;
        for part in parts
            .iter()
            .rev()
            .filter(|part| part.mark >= self.turnover.booked)
        {
            // The usage just after the charge, less all that has left since, is the usage now
            // less all that was charged since.
            let since = self.turnover.charged.saturating_sub(part.mark);
            let left = drops.saturating_sub(since.saturating_mul(self.drops_per_unit.into()));
            drops -= left.min(self.drops_in(part.amount));
        }
        (drops < self.drops).then(|| {
            let bucket = self.holding(drops);
            Refund {
                edit: UsageEdit::Bucket {
                    bucket,
                    charged: 0,
                    waits: false,
                },
                used: bucket.units(),
                reset: bucket.ends - self.now,
            }
        })
    }
}
