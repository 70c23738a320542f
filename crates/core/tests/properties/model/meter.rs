//! One rule's answer: modes, receipts and leases.

use redis_rl_core::Algorithm::{Leaky, Lease};
use redis_rl_core::Mode;

use super::usage::{Held, Level, Usage, divide_up};
use crate::call::{Answer, Ask, MS, Spec};

/// Units of a receipt that were charged together.
#[derive(Clone, Default)]
struct Place {
    amount: i128,
    /// When its window or entry began.
    began: i128,
    /// In a bucket: the usage just after the charge, less all that has left since.
    left: Level,
    /// In a bucket: whether anything was charged after it.
    followed: bool,
}

#[derive(Clone)]
struct Receipt {
    id: String,
    ends: i128,
    starts: i128,
    amount: i128,
    /// The two latest, oldest first.
    places: Vec<Place>,
}

#[derive(Clone, Default)]
pub struct Meter {
    pub usage: Usage,
    receipts: Vec<Receipt>,
}

/// What one rule is asked.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub rule: &'a Spec,
    pub ask: &'a Ask,
    pub cost: Option<i128>,
    pub now: i128,
}

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub answer: Answer,
    pub repeat: bool,
    pub wrote: bool,
}

impl Meter {
    pub fn ends(&self) -> i128 {
        let leases = self.usage.leases.iter().map(|held| held.ends);
        let receipts = self.receipts.iter().map(|receipt| receipt.ends);
        leases.chain(receipts).fold(self.usage.gone, i128::max)
    }

    pub fn release(&mut self, id: &str, now: i128) -> bool {
        let live = self
            .usage
            .leases
            .iter()
            .position(|held| held.id == id && now < held.ends);
        live.map(|index| self.usage.leases.remove(index)).is_some()
    }

    /// Answers, and with `commit` also charges.
    pub fn answer(&mut self, question: Question<'_>, commit: bool) -> Outcome {
        let Question {
            rule,
            ask,
            cost,
            now,
        } = question;
        let id = ask.id.as_deref().unwrap_or_default();
        let receipt = self
            .receipts
            .iter()
            .position(|receipt| receipt.id == id && now < receipt.ends);
        let lease = self
            .usage
            .leases
            .iter()
            .position(|held| held.id == id && now < held.ends);
        let mut outcome = Outcome::default();
        outcome.answer.allowed = true;
        match (ask.mode, receipt, lease) {
            (Mode::GiveBack, ..) => {
                outcome.wrote = self.give_back(cost.unwrap_or(1) * rule.period, rule, now)
            }
            (Mode::Settle, Some(index), _) => {
                (outcome.answer.granted, outcome.wrote) = self.settle(index, question);
            }
            (Mode::Settle, _, Some(_)) => outcome.wrote = self.release(id, now),
            (Mode::Settle, ..) => (outcome.answer.allowed, outcome.answer.wait) = (false, -1),
            (_, Some(index), _) => {
                outcome.repeat = true;
                outcome.answer.wait = divide_up(self.receipts[index].starts - now, MS).max(0);
            }
            (_, _, Some(index)) => {
                (outcome.repeat, outcome.wrote) = (true, commit);
                if commit {
                    self.usage.leases[index].ends = now + rule.period;
                }
            }
            _ if rule.limit == 0 && cost != Some(0) => {
                outcome.answer = Answer {
                    wait: -1,
                    ..Answer::default()
                };
                return outcome;
            }
            _ => outcome = self.admit(question, commit),
        }
        outcome.answer.limit = rule.capacity;
        outcome.answer.remaining = (rule.capacity - self.usage.units(rule, now)).max(0);
        outcome.answer.reset = self.usage.millis_until(0, rule, now);
        outcome
    }

    /// Milliseconds until `cost` fits, or -1.
    pub fn wait_for(&self, cost: i128, rule: &Spec, now: i128) -> i128 {
        match cost {
            0 => 0,
            _ if cost > rule.capacity => -1,
            _ => self.usage.millis_until(rule.capacity - cost, rule, now),
        }
    }

    fn admit(&mut self, question: Question<'_>, commit: bool) -> Outcome {
        let Question {
            rule,
            ask,
            cost,
            now,
        } = question;
        let mut cost = cost.unwrap_or(1);
        if ask.mode == Mode::Partial {
            cost = cost.min((rule.capacity - self.usage.units(rule, now)).max(1));
        }
        let fits_in = self.wait_for(cost, rule, now);
        let patience = match ask.mode {
            Mode::Reserve(within) => within.millis().0.into(),
            _ => 0,
        };
        let allowed = (0..=patience).contains(&fits_in);
        let mut wait = match allowed {
            true if rule.algorithm == Leaky => self.usage.millis_until(0, rule, now),
            false if fits_in > 0 => fits_in - patience,
            _ => fits_in,
        };
        let charges = commit && (allowed || ask.mode == Mode::Force);
        if charges {
            let hold = if allowed { wait * MS } else { 0 };
            self.book(cost, hold, question);
            if !allowed {
                wait = self.wait_for(cost, rule, now);
            }
        }
        let granted = if charges { cost } else { 0 };
        Outcome {
            answer: Answer {
                allowed,
                wait,
                granted,
                ..Answer::default()
            },
            repeat: false,
            wrote: charges && (cost > 0 || ask.id.is_some()),
        }
    }

    /// Charges work that starts after `hold`, and leaves its receipt or lease.
    pub fn book(&mut self, amount: i128, hold: i128, question: Question<'_>) {
        let Question { rule, ask, now, .. } = question;
        if rule.algorithm == Lease {
            let id = ask.id.clone().unwrap();
            return self.usage.leases.push(Held {
                id,
                amount,
                ends: now + rule.period,
            });
        }
        if hold > 0 && amount > 0 {
            // A refund of anything earlier would let this slot be booked twice.
            self.places()
                .for_each(|place| place.left = Level::default());
        }
        let places = Vec::from_iter((amount > 0).then(|| self.charge(amount, rule, now)));
        if let Some(id) = ask.id.clone() {
            let ends = now + i128::from(ask.receipt_ttl.micros());
            self.receipts.push(Receipt {
                id,
                ends,
                starts: now + hold,
                amount,
                places,
            });
        }
    }

    fn places(&mut self) -> impl Iterator<Item = &mut Place> {
        self.receipts
            .iter_mut()
            .flat_map(|receipt| &mut receipt.places)
    }

    fn charge(&mut self, amount: i128, rule: &Spec, now: i128) -> Place {
        if !rule.algorithm.is_bucket() {
            return Place {
                amount,
                began: self.usage.enter(amount, rule, now),
                ..Place::default()
            };
        }
        let parts = self.usage.parts(rule, now);
        self.lower_to(parts, rule, now);
        self.usage
            .set_level(parts + amount * rule.period, rule, now);
        self.places().for_each(|place| place.followed = true);
        Place {
            amount,
            left: self.usage.level,
            ..Place::default()
        }
    }

    /// Notes that a bucket's usage has drained, or been given back, down to `parts`.
    fn lower_to(&mut self, parts: i128, rule: &Spec, now: i128) {
        let fall = self.usage.level.under(rule) - parts;
        for place in self.places() {
            place.left = Level {
                parts: place.left.under(rule) - fall,
                per: rule.period,
            };
        }
        self.usage.set_level(parts, rule, now);
    }

    fn give_back(&mut self, parts: i128, rule: &Spec, now: i128) -> bool {
        let there = self.usage.parts(rule, now);
        let gives = parts.min(there) > 0;
        if gives {
            self.lower_to((there - parts).max(0), rule, now);
        }
        gives
    }

    /// The new amount, and whether anything changed.
    fn settle(&mut self, index: usize, question: Question<'_>) -> (i128, bool) {
        let Question {
            rule, cost, now, ..
        } = question;
        let old = self.receipts[index].amount;
        let new = cost
            .filter(|&cost| cost < old || rule.limit > 0)
            .unwrap_or(old);
        self.receipts[index].amount = new;
        if new > old {
            let followed = self.receipts[index]
                .places
                .last()
                .is_some_and(|last| last.followed);
            let mut place = self.charge(new - old, rule, now);
            let places = &mut self.receipts[index].places;
            if let Some(same) = places.pop_if(|last| !followed && last.began == place.began) {
                place.amount += same.amount;
            }
            places.push(place);
            places.drain(..places.len().saturating_sub(2));
        }
        let mut excess = (old - new).max(0);
        for number in (0..self.receipts[index].places.len()).rev() {
            let place = &mut self.receipts[index].places[number];
            let taken = excess.min(place.amount);
            place.amount -= taken;
            excess -= taken;
            if rule.algorithm.is_bucket() {
                let drained = self.usage.level.under(rule) - self.usage.parts(rule, now);
                let left = place.left.under(rule) - drained;
                self.give_back(left.min(taken * rule.period), rule, now);
            } else if taken > 0 {
                self.usage.withdraw(place.began, taken, rule, now);
            }
        }
        if cost == Some(0) {
            self.receipts.remove(index);
        }
        (new, new != old || cost == Some(0))
    }
}
