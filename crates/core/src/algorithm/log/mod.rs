//! `SLIDE`: a log of charges, each of which leaves one period after it was made.

mod chunk;
mod entries;
mod sealed;

pub use chunk::{Entry, Stamp};
pub use entries::Entries;

use super::{Gauge, Refund, Refunds};
use crate::change::UsageEdit;
use crate::clock::Clock;
use crate::receipt::{Mark, Part};
use crate::{Rule, Span, Time, Units};

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub entries: Entries,
    /// When the last entry leaves, under the rule that charged last. All are forgotten then.
    pub ends: Time,
}

pub static EMPTY: Log = Log {
    entries: Entries::new(),
    ends: Time::ZERO,
};

pub struct LogGauge<'s> {
    log: &'s Log,
    clock: Clock,
    period: Span,
    precision: Span,
    /// Entries before this no longer count.
    from: Stamp,
    used: Units,
}

impl<'s> LogGauge<'s> {
    #[inline(always)]
    pub fn new(log: &'s Log, rule: &Rule, clock: Clock) -> Self {
        let period = rule.span();
        let from = if clock.now >= log.ends {
            log.entries.newest().map_or(0, |newest| newest + 1)
        } else {
            let left_by = clock.now.micros().checked_sub(period.micros());
            left_by.map_or(0, |micros| micros / 1000 + 1)
        };
        Self {
            log,
            clock,
            period,
            precision: rule.precision(),
            from,
            used: log.entries.total_from(from),
        }
    }

    /// The entry that a charge made now goes into. Just after the precision was made finer, that
    /// is the newest one, which was rounded further up.
    #[inline(always)]
    fn stamp(&self) -> Stamp {
        let wall = self.clock.wall_time(self.clock.now).micros();
        let rounded = Time::from_micros(wall.next_multiple_of(self.precision.micros()));
        let newest = self
            .log
            .entries
            .newest()
            .filter(|&newest| newest >= self.from);
        self.clock
            .key_time(rounded)
            .millis()
            .max(newest.unwrap_or(0))
    }

    fn leaves(&self, stamp: Stamp) -> Time {
        Time::from_millis(stamp) + self.period
    }
}

impl<'a> Gauge<'a> for LogGauge<'_> {
    #[inline]
    fn used(&self) -> Units {
        self.used
    }

    fn until(&self, level: Units, pending: Units) -> Span {
        if self.used + pending <= level {
            return Span::ZERO;
        }
        let stored = level
            .checked_sub(pending)
            .and_then(|level| self.log.entries.leaving(level));
        let leaves = self.leaves(stored.map_or_else(|| self.stamp(), |entry| entry.stamp));
        (if pending > 0 {
            leaves
        } else {
            leaves.min(self.log.ends)
        }) - self.clock.now
    }

    #[inline(always)]
    fn charge(&self, amount: Units, _waits: bool) -> (UsageEdit<'a>, Span) {
        let entry = Entry {
            stamp: self.stamp(),
            amount,
        };
        let ends = self.leaves(entry.stamp);
        (
            UsageEdit::Append {
                from: self.from,
                entry,
                ends,
            },
            ends - self.clock.now,
        )
    }
}

impl<'a> Refunds<'a> for LogGauge<'_> {
    fn mark(&self, _amount: Units) -> Mark {
        self.stamp().into()
    }

    fn refund(&self, parts: [Part; 2]) -> Option<Refund<'a>> {
        let mut taken = [Entry::default(); 2];
        let taken_from = |taken: &[Entry], stamp| -> Units {
            taken
                .iter()
                .filter(|entry| entry.stamp == stamp)
                .map(|entry| entry.amount)
                .sum()
        };
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| part.amount > 0) {
            if let Some(stamp) = Stamp::try_from(part.mark).ok().filter(|&s| s >= self.from) {
                let there = self.log.entries.amount_at(stamp) - taken_from(&taken, stamp);
                if there > 0 {
                    let amount = part.amount.min(there);
                    taken[index] = Entry { stamp, amount };
                }
            }
        }
        let used = self.used - taken[0].amount - taken[1].amount;
        if used == self.used {
            return None;
        }
        // The usage now ends with the newest entry that the refund does not empty.
        let mut ends = self.clock.now;
        let mut emptied = 0;
        while used > 0
            && let Some(entry) = self.log.entries.leaving(emptied)
        {
            if entry.amount > taken_from(&taken, entry.stamp) {
                ends = self.leaves(entry.stamp).min(self.log.ends);
                break;
            }
            emptied += entry.amount;
        }
        Some(Refund {
            edit: UsageEdit::Deduct { taken, ends },
            used,
            reset: ends - self.clock.now,
        })
    }
}
