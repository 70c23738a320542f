//! `LEASE`: slots that are held until they are released or lapse.

mod tree;

pub use tree::Lease;
use tree::Tree;

use super::Gauge;
use crate::change::UsageEdit;
use crate::digest::{Digest, DigestMap};
use crate::receipt::PURGED_AT_ONCE;
use crate::{MAX_USAGE, Span, Time, Units};

#[derive(Clone, Debug)]
struct Holder {
    id: Box<[u8]>,
    amount: Units,
    ends: Time,
}

impl Holder {
    fn lease(&self, digest: Digest) -> Lease {
        Lease {
            ends: self.ends,
            digest,
            amount: self.amount,
        }
    }
}

/// Lapsed leases stay until later changes purge them, a few at a time.
#[derive(Clone, Debug, Default)]
pub struct Leases {
    by_id: DigestMap<Holder>,
    by_end: Tree,
    id_bytes: usize,
}

pub static EMPTY: Leases = Leases {
    by_id: DigestMap::new(),
    by_end: Tree::new(),
    id_bytes: 0,
};

impl Leases {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// The leases that end after `time` with their ids, soonest first; with `None`, all of them.
    pub fn ending_after(&self, time: Option<Time>) -> impl Iterator<Item = (&[u8], Lease)> {
        let leases = self.by_end.ending_after(time);
        leases.filter_map(|lease| Some((&*self.by_id.get(lease.digest)?.id, lease)))
    }

    pub fn ends(&self) -> Time {
        self.by_end.last().map_or(Time::ZERO, |lease| lease.ends)
    }

    pub fn heap_size(&self) -> usize {
        // The tree's branches and spare room add about a quarter to its leaves.
        self.id_bytes + self.by_id.heap_size() + self.len() * size_of::<Lease>() * 5 / 4
    }

    /// How many leases count at `now`, and how many slots they hold.
    pub fn live(&self, now: Time) -> (usize, Units) {
        let (count, amount) = self.by_end.after(now);
        (count, amount.min(MAX_USAGE.into()) as Units)
    }

    /// The lease of `id`, if it counts at `now`.
    pub fn find(&self, id: &[u8], now: Time) -> Option<Lease> {
        let digest = Digest::of(id);
        let holder = self.by_id.get(digest)?;
        (now < holder.ends).then(|| holder.lease(digest))
    }

    /// Replaces any lease that `id` has.
    pub fn hold(&mut self, id: &[u8], amount: Units, ends: Time) {
        let digest = Digest::of(id);
        if let Some(holder) = self.by_id.get_mut(digest) {
            self.by_end.remove(holder.lease(digest));
            (holder.amount, holder.ends) = (amount, ends);
        } else {
            self.id_bytes += id.len();
            let id = id.into();
            self.by_id.insert(digest, Holder { id, amount, ends });
        }
        self.by_end.insert(Lease {
            ends,
            digest,
            amount,
        });
    }

    pub fn release(&mut self, digest: Digest) {
        if let Some(holder) = self.by_id.remove(digest) {
            self.by_end.remove(holder.lease(digest));
            self.id_bytes -= holder.id.len();
        }
    }

    pub fn purge(&mut self, now: Time) {
        for _ in 0..PURGED_AT_ONCE {
            match self.by_end.first() {
                Some(lease) if lease.ends <= now => self.release(lease.digest),
                _ => break,
            }
        }
    }
}

pub struct LeaseGauge<'s, 'a> {
    leases: &'s Leases,
    now: Time,
    used: Units,
    id: &'a [u8],
    /// When a lease that is taken or renewed now ends.
    ends: Time,
}

impl<'s, 'a> LeaseGauge<'s, 'a> {
    pub fn new(leases: &'s Leases, id: &'a [u8], ttl: Span, now: Time) -> Self {
        Self {
            leases,
            now,
            used: leases.live(now).1,
            id,
            ends: now + ttl,
        }
    }

    /// The caller's own live lease.
    pub fn held(&self) -> Option<Lease> {
        self.leases.find(self.id, self.now)
    }

    /// The edit that gives the caller a lease of `amount`, in place of any that it has.
    pub fn hold(&self, amount: Units, renewal: bool) -> UsageEdit<'a> {
        UsageEdit::Hold {
            id: self.id,
            amount,
            ends: self.ends,
            renewal,
        }
    }

    pub fn ttl(&self) -> Span {
        self.ends - self.now
    }

    /// How long until the leases other than `own` have lapsed.
    pub fn until_others_lapse(&self, own: Lease) -> Span {
        match self.leases.by_end.leaving(0) {
            Some(last) if last.digest == own.digest => self.until_held(own.amount),
            _ => self.until_held(0),
        }
    }

    fn until_held(&self, level: Units) -> Span {
        self.leases
            .by_end
            .leaving(level)
            .map_or(Span::ZERO, |lease| lease.ends - self.now)
    }
}

impl<'a> Gauge<'a> for LeaseGauge<'_, 'a> {
    fn used(&self) -> Units {
        self.used
    }

    fn until(&self, level: Units, pending: Units) -> Span {
        if pending == 0 {
            return self.until_held(level);
        }
        // Either the pending lease lapses first, or the others make room while it lasts.
        let without = self.until_held(level).max(self.ttl());
        level
            .checked_sub(pending)
            .map_or(without, |level| self.until_held(level).min(without))
    }

    fn charge(&self, amount: Units, _waits: bool) -> (UsageEdit<'a>, Span) {
        (self.hold(amount, false), self.until(0, amount))
    }
}
