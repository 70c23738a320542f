//! Prefetch mode: quota that the server has granted and this process has not spent yet.

use redis_rl_core::{Span, Time, Units};
use smallvec::SmallVec;

use crate::id::Id;

/// How long a batch may be spent. It bounds how late a kill switch takes hold.
pub const LIFE: Span = Span::from_millis(700);
/// A lapsed batch is kept this long, for units that come back from a call which others refused.
const GRACE: Span = Span::from_millis(100);
/// A batch is what this process was asked for in this much time.
const HORIZON: Span = Span::from_millis(200);
/// A batch is at most this part of what is left, so that others still find some.
const PART_OF_REST: Units = 8;
/// A batch costs a receipt and two commands, so a smaller one than this many calls saves nothing.
const LEAST_CALLS: Units = 4;

struct Batch {
    id: Id,
    serial: u64,
    granted: Units,
    left: Units,
    lapses: Time,
}

/// A lapsed batch, of which the server is to get back all but `spent`.
pub struct Leftover {
    pub id: Id,
    pub spent: Units,
}

/// Units taken, by the serial number of their batch.
pub type Draw = SmallVec<[(u64, Units); 1]>;

#[derive(Default)]
pub struct Stock {
    /// Oldest first.
    batches: Vec<Batch>,
    serial: u64,
    /// Units asked for since `since`, and in the horizon before.
    asked: [Units; 2],
    since: Time,
}

impl Stock {
    pub fn note_demand(&mut self, cost: Units, now: Time) {
        if now - self.since >= HORIZON {
            self.asked = [0, self.asked[0].min(self.demand(now))];
            self.since = now;
        }
        self.asked[0] = self.asked[0].saturating_add(cost);
    }

    fn demand(&self, now: Time) -> Units {
        match now - self.since {
            age if age < HORIZON => self.asked[0].max(self.asked[1]),
            age if age < HORIZON + HORIZON => self.asked[0],
            _ => 0,
        }
    }

    pub fn left(&self, now: Time) -> Units {
        let live = self.batches.iter().filter(|batch| now < batch.lapses);
        live.map(|batch| batch.left).sum()
    }

    /// How much to fetch when `left` is in stock and the server has `remaining`, if anything.
    pub fn shortfall(
        &self,
        cost: Units,
        left: Units,
        remaining: Units,
        now: Time,
    ) -> Option<Units> {
        let batch = self.demand(now).min(remaining / PART_OF_REST);
        let worthwhile = batch / LEAST_CALLS >= cost;
        if left >= cost {
            // Fetching ahead spares callers the wait.
            (worthwhile && left < batch / 2).then_some(batch)
        } else if worthwhile {
            Some(batch)
        } else {
            // The server alone may not have enough, and together with the stock it may.
            (left > 0 && remaining >= cost - left).then_some(cost - left)
        }
    }

    /// Takes `cost`, which must be in stock, and tells `note` each part of the [`Draw`].
    #[inline]
    pub fn spend(&mut self, mut cost: Units, now: Time, mut note: impl FnMut((u64, Units))) {
        self.note_demand(cost, now);
        for batch in &mut self.batches {
            let units = batch.left.min(cost);
            if units > 0 && now < batch.lapses {
                batch.left -= units;
                cost -= units;
                note((batch.serial, units));
            }
        }
    }

    pub fn put_back(&mut self, draw: &Draw) {
        for &(serial, units) in draw {
            if let Some(batch) = self.batches.iter_mut().find(|batch| batch.serial == serial) {
                batch.left += units;
            }
        }
    }

    pub fn add(&mut self, id: Id, granted: Units, lapses: Time) {
        self.serial += 1;
        self.batches.push(Batch {
            id,
            serial: self.serial,
            granted,
            left: granted,
            lapses,
        });
    }

    pub fn lapse_all(&mut self) {
        for batch in &mut self.batches {
            batch.lapses = Time::ZERO;
        }
    }

    pub fn remove_lapsed(&mut self, now: Time) -> Vec<Leftover> {
        self.batches
            .extract_if(.., |batch| batch.lapses + GRACE <= now)
            .filter(|batch| batch.left > 0)
            .map(|batch| Leftover {
                id: batch.id,
                spent: batch.granted - batch.left,
            })
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }
}
