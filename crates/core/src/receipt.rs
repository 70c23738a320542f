//! Receipts: what a charge with an `ID` leaves behind, so that it can be repeated or settled.

use std::collections::{BTreeMap, BTreeSet};

use crate::digest::{Digest, DigestMap};
use crate::{MAX_RECEIPTS, Time, Units};

/// Ended receipts or leases that one change removes. More than a change adds, and few enough that
/// the first call after a long idle time is as quick as any other.
pub(crate) const PURGED_AT_ONCE: usize = 4;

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

/// Receipts are numbered as they come.
type Serial = u64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Receipts {
    pub turnover: Turnover,
    by_id: DigestMap<(Serial, Receipt)>,
    /// Each one's id and end.
    by_age: BTreeMap<Serial, (Digest, Time)>,
    /// The end and serial of every receipt that outlasts the next newer one, as after their ttl was
    /// lowered. The last to end is among these, or is the newest.
    overhanging: BTreeSet<(Time, Serial)>,
}

fn end_of((&serial, &(_, ends)): (&Serial, &(Digest, Time))) -> (Time, Serial) {
    (ends, serial)
}

impl Receipts {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    /// Oldest first, including ended ones that are not purged yet.
    pub fn iter(&self) -> impl Iterator<Item = (Digest, &Receipt)> {
        let ids = self.by_age.values();
        ids.filter_map(|&(id, _)| Some((id, &self.by_id.get(id)?.1)))
    }

    pub fn ends(&self) -> Time {
        let last = self.newest().max(self.overhanging.last().copied());
        last.map_or(Time::ZERO, |(ends, _)| ends)
    }

    fn newest(&self) -> Option<(Time, Serial)> {
        self.by_age.last_key_value().map(end_of)
    }

    pub fn heap_size(&self) -> usize {
        // A B-tree that is filled in order has half-empty nodes.
        let by_age = self.len().max(6) * 2 * size_of::<(Serial, Digest, Time)>();
        size_of::<Self>() + self.by_id.heap_size() + by_age
    }

    /// The receipt for `id`, if it still lasts.
    pub fn find(&self, id: Digest, now: Time) -> Option<&Receipt> {
        let (_, receipt) = self.by_id.get(id)?;
        (now < receipt.ends).then_some(receipt)
    }

    /// Adds the newest receipt, in place of any other for `id`.
    pub fn add(&mut self, id: Digest, receipt: Receipt) {
        let newest = self.newest();
        let serial = newest.map_or(0, |(_, serial)| serial + 1);
        self.overhanging
            .extend(newest.filter(|&(ends, _)| ends > receipt.ends));
        self.by_age.insert(serial, (id, receipt.ends));
        if let Some((old, _)) = self.by_id.insert(id, (serial, receipt)) {
            self.forget(old);
        }
        if self.len() > MAX_RECEIPTS {
            self.remove_oldest(Time::MAX);
        }
    }

    /// Changes a receipt's amount, and leaves its place and its times alone.
    pub fn amend(&mut self, id: Digest, amended: Receipt) {
        if let Some((_, receipt)) = self.by_id.get_mut(id) {
            (receipt.amount, receipt.parts) = (amended.amount, amended.parts);
        }
    }

    pub fn remove(&mut self, id: Digest) {
        if let Some((serial, _)) = self.by_id.remove(id) {
            self.forget(serial);
        }
    }

    fn forget(&mut self, serial: Serial) {
        if let Some((_, ends)) = self.by_age.remove(&serial)
            && self.overhanging.remove(&(ends, serial))
        {
            let older = self.by_age.range(..serial).next_back();
            self.overhanging.extend(older.map(end_of));
        }
    }

    pub fn purge(&mut self, now: Time) {
        for _ in 0..PURGED_AT_ONCE {
            if !self.remove_oldest(now) {
                break;
            }
        }
    }

    /// Only if it has ended by `time`.
    fn remove_oldest(&mut self, time: Time) -> bool {
        let oldest = self.by_age.first_key_value().map(|(_, &oldest)| oldest);
        let ended = oldest.filter(|&(_, ends)| ends <= time);
        ended.map(|(id, _)| self.remove(id)).is_some()
    }
}
