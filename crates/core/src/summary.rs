//! What a key held at its last change, for people to read. Times are wall times.
//!
//! A key holds no rule, so it cannot say how much of its usage counts now.

use crate::clock::Clock;
use crate::meter::{Meter, Usage};
use crate::state::Body;
use crate::{Algorithm, Period, State, Time, Units};

/// The most leases that a summary lists for one rule.
const LISTED_LEASES: usize = 1000;
/// The largest integer that every client reads whole.
const MAX_SHOWN: Units = (1 << 53) - 1;

#[derive(Debug)]
pub struct Summary<'s> {
    pub updated: Time,
    /// When its usage, receipts and bans have all ended.
    pub ends: Time,
    pub holdings: Holdings<'s>,
}

#[derive(Debug)]
pub enum Holdings<'s> {
    Plain(MeterSummary<'s>),
    Policies(Vec<AccountSummary<'s>>),
}

#[derive(Debug)]
pub struct AccountSummary<'s> {
    pub policy: &'s [u8],
    /// When its ban ends.
    pub ban: Option<Time>,
    /// Leases have no period.
    pub rules: Vec<(Option<Period>, MeterSummary<'s>)>,
}

#[derive(Debug)]
pub struct MeterSummary<'s> {
    pub algorithm: Algorithm,
    /// Rounded up.
    pub usage: Units,
    /// A log's entries, or the live leases.
    pub entries: usize,
    pub receipts: usize,
    /// Those that end soonest.
    pub leases: Vec<LeaseSummary<'s>>,
}

#[derive(Debug)]
pub struct LeaseSummary<'s> {
    pub id: &'s [u8],
    pub amount: Units,
    pub ends: Time,
}

impl State {
    pub fn summary(&self) -> Summary<'_> {
        let clock = self.clock;
        let accounts = self.accounts().iter().map(|account| {
            let rules = account
                .meters
                .iter()
                .map(|(signature, meter)| (signature.period(), summarize(meter, clock)));
            AccountSummary {
                policy: &account.policy,
                ban: (clock.now < account.ban).then(|| clock.wall_time(account.ban)),
                rules: rules.collect(),
            }
        });
        let updated = clock.wall_time(clock.now);
        Summary {
            updated,
            ends: updated + self.lifetime(),
            holdings: match &self.body {
                Body::Plain(meter) => Holdings::Plain(summarize(meter, clock)),
                _ => Holdings::Policies(accounts.collect()),
            },
        }
    }
}

fn summarize(meter: &Meter, clock: Clock) -> MeterSummary<'_> {
    let mut listed = Vec::new();
    let (entries, usage) = match &meter.usage {
        Usage::Token(bucket) | Usage::Leaky(bucket) if clock.now < bucket.ends => {
            (0, bucket.units())
        }
        Usage::Fixed(window) if clock.now < window.ends => (0, window.used),
        Usage::Slide(log) if clock.now < log.ends => (log.entries.len(), log.entries.total()),
        Usage::Lease(leases) => {
            let first = leases.ending_after(Some(clock.now)).take(LISTED_LEASES);
            listed.extend(first.map(|(id, lease)| LeaseSummary {
                id,
                amount: lease.amount,
                ends: clock.wall_time(lease.ends),
            }));
            leases.live(clock.now)
        }
        _ => (0, 0),
    };
    MeterSummary {
        algorithm: meter.algorithm(),
        usage: usage.min(MAX_SHOWN),
        entries,
        receipts: meter.receipts.as_ref().map_or(0, |receipts| receipts.len()),
        leases: listed,
    }
}
