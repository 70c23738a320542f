//! The promises, checked on the core's own answers. The model only shapes the calls here.

use proptest::prelude::*;
use redis_rl_core::Algorithm::{Fixed, Leaky, Lease, Slide, Token};
use redis_rl_core::{Mode, When};

use crate::call::{Act, Against, Answer, Ask, Call, MS, Reply, Spec};
use crate::keys::Keys;
use crate::script::Verb::{Cancel, Fit, Force, Partial, Release, Reserve, Settle};
use crate::script::{EVERY_VERB, Verb, algorithm, any_run, one_key, several_keys};

const CHARGES_AND_REFUNDS: &[Verb] = &[
    Fit, Fit, Fit, Fit, Fit, Partial, Reserve, Force, Settle, Settle, Cancel, Cancel, Release,
];

/// Units that were granted together, less what was settled away since.
struct Charge {
    receipt: Option<String>,
    made: i128,
    starts: i128,
    amount: i128,
    /// Admitted, as against forced or settled upward.
    admitted: bool,
}

/// What callers were granted under one rule.
#[derive(Default)]
struct Ledger {
    charges: Vec<Charge>,
    /// When the running fixed window opened.
    opened: i128,
}

impl Ledger {
    fn sum(&self, counts: impl Fn(&Charge) -> bool) -> i128 {
        self.charges
            .iter()
            .filter(|charge| counts(charge))
            .map(|charge| charge.amount)
            .sum()
    }

    fn of(&mut self, id: Option<&String>) -> impl DoubleEndedIterator<Item = &mut Charge> {
        self.charges
            .iter_mut()
            .filter(move |charge| id.is_some() && charge.receipt.as_ref() == id)
    }

    fn add(&mut self, charge: Charge, rule: &Spec) {
        if charge.made >= self.opened + rule.period || self.sum(|old| old.made >= self.opened) == 0
        {
            self.opened = charge.made;
        }
        self.charges.push(charge);
    }

    fn note(&mut self, ask: &Ask, answer: Answer, rule: &Spec, now: i128) {
        let id = ask.id.as_ref();
        let mut charge = Charge {
            receipt: ask.id.clone(),
            made: now,
            starts: now,
            amount: answer.granted,
            admitted: false,
        };
        if ask.mode == Mode::Settle {
            let mut excess = self.of(id).map(|charge| charge.amount).sum::<i128>() - answer.granted;
            if excess < 0 {
                return self.add(
                    Charge {
                        amount: -excess,
                        ..charge
                    },
                    rule,
                );
            }
            for charge in self.of(id).rev() {
                let taken = excess.min(charge.amount);
                charge.amount -= taken;
                excess -= taken;
            }
            return;
        }
        if rule.algorithm == Lease && answer.granted == 0 {
            self.of(id)
                .filter(|held| now < held.made + rule.period)
                .for_each(|held| held.made = now);
            return;
        }
        self.of(id).for_each(|earlier| earlier.receipt = None);
        if answer.allowed {
            (charge.admitted, charge.starts) = (true, now + answer.wait * MS);
        }
        if answer.granted > 0 {
            self.add(charge, rule);
            if answer.allowed {
                self.check(rule);
            }
        }
    }

    /// Every span that ends with the newest charge holds no more than the rule permits.
    fn check(&self, rule: &Spec) {
        let (newest, earlier) = self.charges.split_last().unwrap();
        let used = match rule.algorithm {
            Slide | Lease => self.sum(|charge| newest.made < charge.made + rule.period),
            Fixed => self.sum(|charge| charge.made >= self.opened),
            Token | Leaky => return self.check_bucket(newest, earlier, rule),
        };
        assert!(used <= rule.limit, "{used} admitted at {}us", newest.made);
    }

    fn check_bucket(&self, newest: &Charge, earlier: &[Charge], rule: &Spec) {
        let within = |units: i128, burst: i128, span: i128| {
            (units - burst) * rule.period <= rule.limit * span
        };
        let ends = if rule.algorithm == Leaky {
            newest.made
        } else {
            newest.starts
        };
        for first in &self.charges {
            let units = self.sum(|charge| charge.made >= first.made);
            assert!(
                within(units, rule.capacity, ends - first.made),
                "{units} from {}us to {ends}us",
                first.made
            );
        }
        // Callers that hold for their wait keep the rate too, but for its rounding to milliseconds.
        let burst = if rule.algorithm == Leaky {
            newest.amount
        } else {
            rule.capacity
        };
        for (index, first) in earlier
            .iter()
            .enumerate()
            .filter(|(_, first)| first.admitted && first.amount > 0)
        {
            let admitted = self.charges[index..]
                .iter()
                .filter(|charge| charge.admitted);
            let units = admitted.map(|charge| charge.amount).sum();
            let span = newest.starts - first.starts + MS;
            assert!(
                within(units, burst, span),
                "{units} start from {}us to {}us",
                first.starts,
                newest.starts
            );
        }
    }
}

fn on_the_clock(calls: &[Call]) -> impl Iterator<Item = &Call> {
    calls
        .iter()
        .filter(|call| matches!(call.when, When::Clock(_)))
}

/// The call as a stranger would make it: no receipt answers for it, and nothing is forced.
fn afresh(ask: &Ask) -> Ask {
    let mode = if ask.mode == Mode::Force {
        Mode::Fit
    } else {
        ask.mode
    };
    Ask {
        peek: false,
        ..ask.clone()
    }
    .with(mode, "stranger")
}

fn check_waits(calls: &[Call]) {
    let mut keys = Keys::default();
    for call in on_the_clock(calls) {
        let Some(ask) = call
            .ask()
            .filter(|ask| !matches!(ask.mode, Mode::Settle | Mode::GiveBack))
        else {
            keys.run(call);
            continue;
        };
        // Among several rules, a receipt that only some have may end during the wait.
        let alone =
            matches!(&ask.clauses[..], [clause] if matches!(clause.against, Against::Rule(_)));
        let unique = ask.clone().with(
            ask.mode,
            format!("{call:?} {}", keys.bytes().concat().len()),
        );
        let call = &if alone || ask.peek {
            call.clone()
        } else {
            unique.at(call.now())
        };
        let Some(answer) = keys.run(call).0.answer().filter(|answer| !answer.allowed) else {
            continue;
        };
        let passes = |millis| {
            keys.probe(&afresh(ask).at(call.now() + millis * MS))
                .allowed
        };
        if answer.wait == -1 {
            assert!(!passes(0) && !passes(1 << 50), "{call:?} said never");
        } else if !ask.peek || alone {
            assert!(passes(answer.wait), "{call:?} is denied after {answer:?}");
            assert!(
                !passes(answer.wait - 1),
                "{call:?} passes before {answer:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn no_order_of_charges_and_refunds_admits_too_much(
        calls in algorithm().prop_flat_map(|algorithm| one_key(algorithm, 1, CHARGES_AND_REFUNDS))
    ) {
        let (mut keys, mut ledger) = (Keys::default(), Ledger::default());
        for call in on_the_clock(&calls) {
            match (&call.act, keys.run(call)) {
                (_, (_, changes)) if changes.is_empty() => {}
                (Act::Release { id, .. }, _) => ledger.of(Some(id)).for_each(|held| held.amount = 0),
                (Act::Ask(ask), (Reply::Ruled { answer, .. }, _)) => {
                    let Against::Rule(rule) = &ask.clauses[0].against else { unreachable!() };
                    ledger.note(ask, answer, rule, call.now());
                }
                _ => unreachable!(),
            }
        }
    }

    #[test]
    fn one_rules_wait_is_exact(calls in algorithm().prop_flat_map(|algorithm| one_key(algorithm, 3, EVERY_VERB))) {
        check_waits(&calls);
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn several_rules_wait_is_exact(calls in several_keys()) {
        check_waits(&calls);
    }

    #[test]
    fn remaining_passes_and_one_more_fails(
        calls in algorithm().prop_flat_map(|algorithm| one_key(algorithm, 3, EVERY_VERB))
    ) {
        let mut keys = Keys::default();
        for call in on_the_clock(&calls) {
            let (Some(answer), Some(ask)) = (keys.run(call).0.answer(), call.ask()) else { continue };
            let Against::Rule(rule) = &ask.clauses[0].against else { unreachable!() };
            let passes = |cost: i128| keys.probe(&afresh(&Ask::rule(rule, cost as u64)).at(call.now())).allowed;
            prop_assert!(passes(answer.remaining) && !passes(answer.remaining + 1), "{call:?}: {answer:?}");
        }
    }

    #[test]
    fn a_denial_a_peek_or_an_error_leaves_every_key_as_it_was(calls in any_run()) {
        let mut keys = Keys::default();
        for call in &calls {
            let before = keys.bytes();
            let (reply, changes) = keys.run(call);
            let Some(ask) = call.ask() else { continue };
            let denied = reply.answer().is_none_or(|answer| !answer.allowed && ask.mode != Mode::Force);
            for clause in ask.clauses.iter().filter(|_| ask.peek || denied) {
                if ask.peek || !matches!(&clause.against, Against::Policy(policy) if policy.penalty.is_some()) {
                    prop_assert!(changes.iter().all(|(key, _)| *key != clause.key), "{call:?}");
                    prop_assert_eq!(&keys.bytes()[clause.key], &before[clause.key]);
                }
            }
        }
    }

    #[test]
    fn settling_twice_changes_nothing(calls in any_run()) {
        let mut keys = Keys::default();
        for call in &calls {
            keys.run(call);
            if call.ask().is_some_and(|ask| ask.mode == Mode::Settle) {
                prop_assert_eq!(keys.run(call).1, [], "{:?}", call);
            }
        }
    }
}
