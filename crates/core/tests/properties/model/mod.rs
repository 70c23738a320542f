//! A naive reading of the manual, to hold the core against. It is slow, and shares no arithmetic
//! with the core: waits and resets are found by trying times.
//!
//! This file has keys, policies and calls with several rules. The model's clock never steps back,
//! nothing in it saturates, and it has no calendars; those have tests of their own.

mod meter;
mod usage;

use std::collections::HashMap;

pub use meter::{Meter, Question};
use redis_rl_core::{Algorithm, Mode, PolicyMode, Reason, Unfit};

use crate::call::{Act, Against, Answer, Ask, Call, Clause, MS, PolicySpec, Reply, Spec};
use crate::keys::KEYS;
use meter::Outcome;
use usage::divide_up;

/// A policy's rules with the same algorithm, period and kind of cost share usage, in order.
type Slot = ((Algorithm, i128, bool), usize);

#[derive(Clone, Default)]
struct Account {
    ban: i128,
    meters: HashMap<Option<Slot>, Meter>,
}

impl Account {
    fn ends(&self) -> i128 {
        self.meters
            .values()
            .map(Meter::ends)
            .fold(self.ban, i128::max)
    }
}

#[derive(Clone, Default)]
struct Key {
    written: i128,
    /// By policy; a plain rule's has no name.
    accounts: HashMap<String, Account>,
}

#[derive(Clone, Default)]
pub struct Model([Key; KEYS]);

/// One rule of a call.
struct Line<'a> {
    question: Question<'a>,
    slot: Option<Slot>,
    /// Its answer if nothing is charged, until something is.
    outcome: Outcome,
}

/// One key of a call.
struct Part<'a> {
    key: usize,
    now: i128,
    name: &'a str,
    mode: PolicyMode,
    /// Milliseconds left.
    ban: i128,
    penalty: Option<i128>,
    /// The position of its first rule.
    first: usize,
    lines: Vec<Line<'a>>,
}

/// An answer that could be the call's.
#[derive(Clone, Copy)]
struct Candidate {
    answer: Answer,
    position: usize,
    reason: Reason,
}

/// For sorting: -1 is the longest wait.
fn length(wait: i128) -> u128 {
    wait.cast_unsigned()
}

fn longer(a: i128, b: i128) -> i128 {
    std::cmp::max_by_key(a, b, |&wait| length(wait))
}

/// The first among those with the longest wait.
fn longest(candidates: impl DoubleEndedIterator<Item = Candidate>) -> Option<Candidate> {
    candidates
        .rev()
        .max_by_key(|candidate| length(candidate.answer.wait))
}

impl Part<'_> {
    fn candidates(&self, reason: Reason) -> impl DoubleEndedIterator<Item = Candidate> {
        self.lines
            .iter()
            .enumerate()
            .map(move |(index, line)| Candidate {
                answer: line.outcome.answer,
                position: self.first + index,
                reason,
            })
    }

    /// What it answers if it refuses, or would but for shadow mode.
    fn refusal(&self) -> Option<Candidate> {
        let full = longest(
            self.candidates(Reason::Limit)
                .filter(|rule| !rule.answer.allowed),
        );
        let first = |reason| self.candidates(reason).next().unwrap();
        let (mut refusal, closed_for) = match (self.mode, self.penalty) {
            (PolicyMode::Allow, _) => return None,
            (PolicyMode::Deny, _) => (first(Reason::Mode), -1),
            _ if self.ban > 0 => (first(Reason::Banned), self.ban),
            (PolicyMode::Enforce, Some(penalty)) => (full?, penalty / MS),
            _ => return full,
        };
        let rules = full.map_or(0, |full| full.answer.wait);
        let wait = longer(rules, closed_for);
        refusal.answer = Answer {
            allowed: false,
            remaining: 0,
            wait,
            ..refusal.answer
        };
        Some(refusal)
    }

    /// Whether not even `FORCE` charges it.
    fn closed(&self) -> bool {
        let shut = |line: &Line<'_>| line.question.rule.limit == 0 && !line.outcome.answer.allowed;
        self.mode == PolicyMode::Deny || self.ban > 0 || self.lines.iter().any(shut)
    }
}

impl Model {
    /// The reply, and the keys that were written.
    pub fn run(&mut self, call: &Call) -> (Reply, Vec<usize>) {
        let now = |key: &usize| call.now().max(self.0[*key].written);
        let (reply, written) = match &call.act {
            Act::Ask(ask) => match self.parts(ask, call.now()) {
                Ok(parts) => self.decide(ask, parts),
                Err(unfit) => (Reply::Error(unfit), Vec::new()),
            },
            Act::Release { key, id } => {
                let (now, mut freed) = (now(key), false);
                for account in self.0[*key].accounts.values_mut() {
                    account
                        .meters
                        .values_mut()
                        .for_each(|meter| freed |= meter.release(id, now));
                }
                (
                    Reply::Released(freed),
                    Vec::from_iter(freed.then_some(*key)),
                )
            }
            Act::Ban {
                key,
                policy,
                length,
            } => {
                let now = now(key);
                let account = self.account(*key, policy);
                let changes = now < account.ban || !length.is_zero();
                if changes {
                    account.ban = now + i128::from(length.micros());
                }
                (Reply::Ok, Vec::from_iter(changes.then_some(*key)))
            }
        };
        for &key in &written {
            self.0[key].written = self.0[key].written.max(call.now());
        }
        (reply, written)
    }

    /// From the key's last write until its usage, receipts and bans have all ended.
    pub fn lifetime(&self, key: usize) -> i128 {
        let Key { written, accounts } = &self.0[key];
        accounts
            .values()
            .map(Account::ends)
            .fold(*written, i128::max)
            - written
    }

    /// The meter of a key that has one plain rule.
    pub fn plain(&mut self, key: usize) -> &mut Meter {
        self.meter(key, "", None)
    }

    fn account(&mut self, key: usize, name: &str) -> &mut Account {
        self.0[key].accounts.entry(name.into()).or_default()
    }

    fn meter(&mut self, key: usize, name: &str, slot: Option<Slot>) -> &mut Meter {
        self.account(key, name).meters.entry(slot).or_default()
    }

    fn parts<'a>(&mut self, ask: &'a Ask, time: i128) -> Result<Vec<Part<'a>>, Unfit> {
        let mut parts: Vec<Part<'a>> = Vec::new();
        for &Clause {
            key,
            ref against,
            cost,
        } in &ask.clauses
        {
            let now = time.max(self.0[key].written);
            let (name, mode, penalty, rules) = match against {
                Against::Rule(rule) => ("", PolicyMode::Enforce, None, vec![(rule, None, None)]),
                Against::Policy(spec) => (&*spec.name, spec.policy.mode, spec.penalty, slots(spec)),
            };
            let mut lines = Vec::new();
            for (rule, own, slot) in rules {
                if rule.algorithm == Algorithm::Lease && ask.id.is_none() && !ask.peek {
                    return Err(Unfit::LeaseNeedsId);
                }
                let cost = match (own, ask.mode) {
                    (None, _) => cost,
                    (_, Mode::Partial) => return Err(Unfit::PartialWithOwnCost),
                    (_, Mode::Settle) => cost.filter(|&cost| cost == 0),
                    _ => own,
                };
                let question = Question {
                    rule,
                    ask,
                    cost: cost.map(i128::from),
                    now,
                };
                lines.push(Line {
                    question,
                    slot,
                    outcome: Outcome::default(),
                });
            }
            let ban = divide_up(self.account(key, name).ban - now, MS).max(0);
            let first = 1 + parts.iter().map(|part| part.lines.len()).sum::<usize>();
            parts.push(Part {
                key,
                now,
                name,
                mode,
                ban,
                penalty,
                first,
                lines,
            });
        }
        Ok(parts)
    }

    fn answer(&mut self, part: &mut Part<'_>, commit: bool) {
        for line in &mut part.lines {
            line.outcome = self
                .meter(part.key, part.name, line.slot)
                .answer(line.question, commit);
        }
    }

    fn decide(&mut self, ask: &Ask, mut parts: Vec<Part<'_>>) -> (Reply, Vec<usize>) {
        let corrects = matches!(ask.mode, Mode::Settle | Mode::GiveBack);
        parts
            .iter_mut()
            .for_each(|part| self.answer(part, corrects));
        let mut banned = Vec::new();
        let Candidate {
            answer,
            position,
            reason,
        } = if corrects {
            let known = parts
                .iter()
                .flat_map(|part| part.candidates(Reason::Ok))
                .find(|rule| rule.answer.allowed);
            known
                .or_else(|| parts[0].candidates(Reason::Limit).next())
                .unwrap()
        } else {
            if !ask.peek {
                banned = self.punish(&parts);
            }
            let charged = !ask.peek && self.charge(ask, &mut parts);
            let mut verdict = verdict(&parts);
            if charged && !verdict.answer.allowed {
                verdict.answer.wait = self.wait_after_force(&parts, verdict.answer.wait);
            }
            verdict
        };

        let row = |line: &Line<'_>| {
            (
                line.outcome.answer,
                line.question.rule.limit,
                line.question.rule.period / MS,
            )
        };
        let rows = parts.iter().flat_map(|part| &part.lines).map(row).collect();
        let wrote = |part: &&Part<'_>| {
            banned.contains(&part.key) || part.lines.iter().any(|line| line.outcome.wrote)
        };
        let written = parts.iter().filter(wrote).map(|part| part.key).collect();
        (
            Reply::Ruled {
                answer,
                position,
                reason,
                rows,
            },
            written,
        )
    }

    /// Bans the keys that have earned a penalty.
    fn punish(&mut self, parts: &[Part<'_>]) -> Vec<usize> {
        let mut banned = Vec::new();
        for part in parts.iter().filter(|part| part.mode == PolicyMode::Enforce) {
            if let (Some(penalty), 0, Some(_)) = (part.penalty, part.ban, part.refusal()) {
                self.account(part.key, part.name).ban = part.now + penalty;
                banned.push(part.key);
            }
        }
        banned
    }

    /// The forced charge may have filled rules that had room for it.
    fn wait_after_force(&mut self, parts: &[Part<'_>], mut wait: i128) -> i128 {
        for part in parts.iter().filter(|part| part.mode == PolicyMode::Enforce) {
            for Line {
                question,
                slot,
                outcome,
            } in &part.lines
            {
                let meter = self.meter(part.key, part.name, *slot);
                wait = longer(
                    wait,
                    meter.wait_for(outcome.answer.granted, question.rule, part.now),
                );
            }
        }
        wait
    }

    /// Whether the call goes ahead.
    fn charge(&mut self, ask: &Ask, parts: &mut [Part<'_>]) -> bool {
        let passes =
            |part: &Part<'_>| part.refusal().is_none() || ask.mode == Mode::Force && !part.closed();
        if !parts
            .iter()
            .all(|part| passes(part) || part.mode == PolicyMode::Shadow)
        {
            return false;
        }
        for part in parts
            .iter_mut()
            .filter(|part| passes(part) && part.mode != PolicyMode::Allow)
        {
            if ask.mode == Mode::Partial {
                let mut new =
                    Vec::from_iter(part.lines.iter_mut().filter(|line| !line.outcome.repeat));
                let room = new.iter().map(|line| line.outcome.answer.remaining).min();
                for line in &mut new {
                    line.question.cost = room.min(line.question.cost.or(Some(1)));
                }
            }
            self.answer(part, true);
        }
        true
    }
}

fn slots(policy: &PolicySpec) -> Vec<(&Spec, Option<u64>, Option<Slot>)> {
    let mut kinds = Vec::new();
    let slots = policy.rules.iter().map(|(rule, own)| {
        let period = if rule.algorithm == Algorithm::Lease {
            0
        } else {
            rule.period
        };
        let kind = (rule.algorithm, period, own.is_some());
        kinds.push(kind);
        (
            rule,
            *own,
            Some((
                kind,
                kinds.iter().filter(|&&earlier| earlier == kind).count(),
            )),
        )
    });
    slots.collect()
}

fn verdict(parts: &[Part<'_>]) -> Candidate {
    let enforced = parts.iter().filter(|part| part.mode != PolicyMode::Shadow);
    if let Some(refusal) = longest(enforced.filter_map(Part::refusal)) {
        return refusal;
    }
    let shadowed = longest(parts.iter().filter_map(Part::refusal));
    let (waved, counted): (Vec<_>, Vec<_>) = (parts.iter().filter(|part| part.refusal().is_none()))
        .partition(|part| part.mode == PolicyMode::Allow);
    let reason = match shadowed {
        Some(_) => Reason::Shadow,
        None if !waved.is_empty() => Reason::Mode,
        None if parts
            .iter()
            .flat_map(|part| &part.lines)
            .all(|line| line.outcome.repeat) =>
        {
            Reason::Repeat
        }
        None => Reason::Ok,
    };
    let tightest = |parts: &[&Part<'_>]| {
        let rules = parts
            .iter()
            .flat_map(|part| part.candidates(reason).zip(&part.lines));
        let calls_left = |(rule, line): &(Candidate, &Line<'_>)| match line.question.cost {
            Some(0) => i128::MAX,
            cost => rule.answer.remaining / cost.unwrap_or(1),
        };
        rules.min_by_key(calls_left).map(|(rule, _)| rule)
    };
    let binding = tightest(&counted)
        .or(shadowed)
        .or(tightest(&waved))
        .unwrap();
    let holds = counted
        .iter()
        .flat_map(|part| &part.lines)
        .map(|line| line.outcome.answer.wait);
    let answer = Answer {
        allowed: true,
        wait: holds.max().unwrap_or(0),
        ..binding.answer
    };
    Candidate {
        answer,
        reason,
        ..binding
    }
}
