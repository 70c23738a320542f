//! What each algorithm counts: plain lists, added up afresh for every question.

use redis_rl_core::Algorithm::{Fixed, Leaky, Lease, Slide, Token};

use crate::call::{MS, Spec};

pub fn divide_up(number: i128, divisor: i128) -> i128 {
    -(-number).div_euclid(divisor)
}

/// The exact fraction `parts / per` of a unit.
#[derive(Clone, Copy, Default)]
pub struct Level {
    pub parts: i128,
    pub per: i128,
}

impl Level {
    /// In parts of a rule's period, in which its drain is whole. Only another period rounds, upward.
    pub fn under(self, rule: &Spec) -> i128 {
        if self.parts <= 0 {
            return 0;
        }
        self.parts / self.per * rule.period
            + divide_up(self.parts % self.per * rule.period, self.per)
    }
}

#[derive(Clone)]
pub struct Held {
    pub id: String,
    pub amount: i128,
    pub ends: i128,
}

#[derive(Clone, Default)]
pub struct Usage {
    /// A bucket's level, and when it stood there.
    pub level: Level,
    pub measured: i128,
    /// A log's entries or a window's one: when each began, and its amount.
    pub entries: Vec<(i128, i128)>,
    pub leases: Vec<Held>,
    /// When the last charge said that the usage would be gone.
    pub gone: i128,
}

impl Usage {
    /// A bucket's level, in parts of the rule's period.
    pub fn parts(&self, rule: &Spec, now: i128) -> i128 {
        let drained = self.level.under(rule) - rule.limit * (now - self.measured);
        drained.min(rule.limit * (self.gone - now)).max(0)
    }

    pub fn counts(&self, began: i128, rule: &Spec, now: i128) -> bool {
        now < self.gone && now < began + rule.period
    }

    /// Rounded up to whole units.
    pub fn units(&self, rule: &Spec, now: i128) -> i128 {
        match rule.algorithm {
            Token | Leaky => divide_up(self.parts(rule, now), rule.period),
            Slide | Fixed => {
                let newest_first = self.entries.iter().rev();
                let counting = newest_first.take_while(|entry| self.counts(entry.0, rule, now));
                counting.map(|entry| entry.1).sum()
            }
            Lease => self
                .leases
                .iter()
                .filter(|held| now < held.ends)
                .map(|held| held.amount)
                .sum(),
        }
    }

    /// The first whole millisecond from `now` with at most `units` in use, found by trying.
    pub fn millis_until(&self, units: i128, rule: &Spec, now: i128) -> i128 {
        let reached = |millis| self.units(rule, now + millis * MS) <= units;
        let (mut early, mut late) = (-1, 0);
        while !reached(late) {
            (early, late) = (late, late * 16 + 15);
        }
        while late - early > 1 {
            let middle = (early + late) / 2;
            *(if reached(middle) {
                &mut late
            } else {
                &mut early
            }) = middle;
        }
        late
    }

    pub fn set_level(&mut self, parts: i128, rule: &Spec, now: i128) {
        self.level = Level {
            parts,
            per: rule.period,
        };
        self.measured = now;
        self.gone = now + divide_up(parts, rule.limit);
    }

    /// Adds to a log or a window, and answers when the entry began.
    pub fn enter(&mut self, amount: i128, rule: &Spec, now: i128) -> i128 {
        let ended = self
            .entries
            .iter()
            .take_while(|entry| !self.counts(entry.0, rule, now));
        self.entries.drain(..ended.count());
        let stamp = divide_up(now, rule.precision) * rule.precision;
        match self.entries.last_mut() {
            Some(newest) if rule.algorithm == Fixed || newest.0 >= stamp => newest.1 += amount,
            _ => self
                .entries
                .push((if rule.algorithm == Fixed { now } else { stamp }, amount)),
        }
        let began = self.entries.last().unwrap().0;
        self.gone = began + rule.period;
        began
    }

    /// Takes `amount` from the entry that `began` then, if that still counts.
    pub fn withdraw(&mut self, began: i128, amount: i128, rule: &Spec, now: i128) {
        let counts = self.counts(began, rule, now);
        let Some(entry) = self
            .entries
            .iter_mut()
            .find(|entry| counts && entry.0 == began)
        else {
            return;
        };
        assert!(entry.1 >= amount, "a charge lies in its own entry");
        entry.1 -= amount;
        let newest = self.entries.iter().rfind(|entry| entry.1 > 0);
        self.gone = newest
            .map_or(now, |entry| entry.0 + rule.period)
            .clamp(now, self.gone);
    }
}
