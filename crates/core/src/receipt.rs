//! Receipts: what a charge with an `ID` leaves behind, so that it can be repeated or settled.

use std::collections::{BTreeMap, BTreeSet};

use crate::{MAX_RECEIPTS, Time, Units};

/// Ended receipts or leases that one change removes. More than a change adds, and few enough that
/// the first call after a long idle time is as quick as any other.
pub(crate) const PURGED_AT_ONCE: usize = 4;

/// Stands for an id, so that a receipt's size does not depend on it. Part of the stored encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest(pub u64, pub u64);

impl Digest {
    pub fn of(id: &[u8]) -> Self {
        let hash = siphasher::sip128::SipHasher13::new().hash(id);
        Self(hash.h1, hash.h2)
    }
}

/// Where a charge lies in its usage: a window's opening time, a log entry's stamp, or a bucket's
/// [`Turnover::charged`] just after it.
pub(crate) type Mark = u128;

/// Units that were charged in one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Part {
    pub mark: Mark,
    pub amount: Units,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub ends: Time,
    /// When the work may start.
    pub starts: Time,
    pub amount: Units,
    /// The two latest places where some of `amount` was charged, older first. Settling upward later
    /// charges in a new place, and settling down again must find both.
    pub parts: [Part; 2],
}

/// What a bucket must know of its past to settle safely. It counts only while there are receipts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Turnover {
    /// All units charged.
    pub charged: Mark,
    /// `charged` just after the last call that was told to wait.
    pub booked: Mark,
}

/// B-trees, because a hash table's growth would stall one call for all that went before.
#[derive(Clone, Debug, Default)]
pub(crate) struct Receipts {
    pub turnover: Turnover,
    serials: BTreeMap<Digest, u64>,
    by_age: BTreeMap<u64, (Digest, Receipt)>,
    /// The end and serial of every receipt that outlasts the next newer one, as after their ttl was
    /// lowered. The last to end is among these, or is the newest.
    overhanging: BTreeSet<(Time, u64)>,
}

impl Receipts {
    pub fn len(&self) -> usize {
        self.serials.len()
    }

    /// Oldest first, including ended ones that are not purged yet.
    pub fn iter(&self) -> impl Iterator<Item = &(Digest, Receipt)> {
        self.by_age.values()
    }

    pub fn ends(&self) -> Time {
        let newest = self.newest_before(u64::MAX);
        newest
            .max(self.overhanging.last().copied())
            .map_or(Time::ZERO, |(ends, _)| ends)
    }

    fn newest_before(&self, serial: u64) -> Option<(Time, u64)> {
        let (serial, (_, receipt)) = self.by_age.range(..serial).next_back()?;
        Some((receipt.ends, *serial))
    }

    pub fn heap_size(&self) -> usize {
        // A B-tree that is filled in order has half-empty nodes.
        let each = 2 * size_of::<(u64, Digest, Receipt)>() + size_of::<(Digest, u64)>();
        size_of::<Self>() + self.len().max(6) * each
    }

    /// The receipt for `id`, if it still lasts.
    pub fn find(&self, id: Digest, now: Time) -> Option<&Receipt> {
        let (_, receipt) = self.by_age.get(self.serials.get(&id)?)?;
        (now < receipt.ends).then_some(receipt)
    }

    /// Adds the newest receipt, in place of any other for `id`.
    pub fn add(&mut self, id: Digest, receipt: Receipt) {
        let newest = self.newest_before(u64::MAX);
        let serial = newest.map_or(0, |(_, serial)| serial + 1);
        self.overhanging
            .extend(newest.filter(|&(ends, _)| ends > receipt.ends));
        self.by_age.insert(serial, (id, receipt));
        if let Some(old) = self.serials.insert(id, serial) {
            self.forget(old);
        }
        if self.len() > MAX_RECEIPTS {
            self.remove_oldest();
        }
    }

    /// Changes a receipt's amount, and leaves its place and its times alone.
    pub fn amend(&mut self, id: Digest, amended: Receipt) {
        if let Some((_, receipt)) = self.serials.get(&id).and_then(|s| self.by_age.get_mut(s)) {
            (receipt.amount, receipt.parts) = (amended.amount, amended.parts);
        }
    }

    pub fn remove(&mut self, id: Digest) {
        if let Some(serial) = self.serials.remove(&id) {
            self.forget(serial);
        }
    }

    fn forget(&mut self, serial: u64) {
        if let Some((_, receipt)) = self.by_age.remove(&serial)
            && self.overhanging.remove(&(receipt.ends, serial))
        {
            self.overhanging.extend(self.newest_before(serial));
        }
    }

    pub fn purge(&mut self, now: Time) {
        for _ in 0..PURGED_AT_ONCE {
            if self
                .iter()
                .next()
                .is_none_or(|(_, oldest)| now < oldest.ends)
            {
                break;
            }
            self.remove_oldest();
        }
    }

    fn remove_oldest(&mut self) {
        let oldest = self.iter().next().map(|&(id, _)| id);
        oldest.into_iter().for_each(|id| self.remove(id));
    }
}
