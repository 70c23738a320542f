//! Random runs of calls. Times and costs lean on the model's last answer, so that they land on
//! edges: the microsecond before a wait ends, the unit after the last that fits.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use redis_rl_core::{Algorithm, MAX_UNITS, Mode, PolicyMode, When};

use crate::call::{
    Act, Against, Answer, Ask, CENTURY, Call, Clause, DAY, MS, PolicySpec, SECOND, Spec, span, time,
};
use crate::keys::KEYS;
use crate::model::Model;

const MOST: i128 = MAX_UNITS as i128;

#[derive(Clone, Copy, Debug)]
enum Pause {
    Micros(i128),
    /// Thousandths of the rule's period.
    Share(i128),
    /// This many microseconds short of the last answer's wait or reset.
    Wait(i128),
    Reset(i128),
    /// No pause, and an `AT` that lies thousandths of the period back.
    Earlier(i128),
}

#[derive(Clone, Copy, Debug)]
enum Cost {
    Unsaid,
    Units(i128),
    /// Thousandths of the capacity.
    Share(i128),
    /// This much more than the last answer's remaining.
    Remaining(i128),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Fit,
    Partial,
    Force,
    Reserve,
    Settle,
    Cancel,
    GiveBack,
    Peek,
    Release,
    Ban,
}

#[derive(Clone, Debug)]
struct Step {
    pause: Pause,
    cost: Cost,
    verb: Verb,
    id: Option<u8>,
    /// Picks rules, keys and lengths.
    picks: [u8; 4],
}

/// Each verb as often as it is to be drawn.
pub const EVERY_VERB: &[Verb] = {
    use Verb::{Ban, Cancel, Fit, Force, GiveBack, Partial, Peek, Release, Reserve, Settle};
    &[
        Fit, Fit, Fit, Fit, Fit, Partial, Force, Reserve, Settle, Settle, Settle, Cancel, GiveBack,
        Peek, Release, Ban,
    ]
};

fn steps(verbs: &'static [Verb]) -> impl Strategy<Value = Vec<Step>> {
    let short = || select(&[0, 1, MS][..]);
    let pause = prop_oneof![
        8 => Just(Pause::Micros(0)),
        3 => (1..3 * MS).prop_map(Pause::Micros),
        6 => (1..300_i128).prop_map(Pause::Share),
        1 => (999..1002_i128).prop_map(Pause::Share),
        2 => short().prop_map(Pause::Wait),
        1 => short().prop_map(Pause::Reset),
        1 => (1..2000_i128).prop_map(Pause::Earlier),
    ];
    let cost = prop_oneof![
        2 => Just(Cost::Unsaid),
        3 => (0..5_i128).prop_map(Cost::Units),
        4 => (1..600_i128).prop_map(Cost::Share),
        1 => (900..1200_i128).prop_map(Cost::Share),
        2 => (0..2_i128).prop_map(Cost::Remaining),
    ];
    let step = (
        pause,
        cost,
        select(verbs),
        weighted(0.6, 0..5_u8),
        any::<[u8; 4]>(),
    );
    vec(
        step.prop_map(|(pause, cost, verb, id, picks)| Step {
            pause,
            cost,
            verb,
            id,
            picks,
        }),
        0..60,
    )
}

/// A rule of any size, with rates that divide nothing evenly.
pub fn spec(algorithm: Algorithm) -> impl Strategy<Value = Spec> {
    let limit = prop_oneof![
        1 => Just(0),
        10 => 1..13_i128,
        4 => 13..5000_i128,
        3 => 1..=MOST,
        1 => Just(MOST),
    ];
    let millis = prop_oneof![
        3 => 1..30_i128,
        4 => select(&[1000, 1001, 7919, 60_000, DAY / MS, CENTURY / MS][..]),
        4 => 30..5000_i128,
        1 => 1..=CENTURY / MS,
    ];
    (limit, millis, weighted(0.5, 1..3000_i128)).prop_map(move |(limit, millis, share)| {
        let setting = share.map(|share| match algorithm {
            Algorithm::Slide => (millis * share / 2900).clamp(1, millis),
            _ => (limit * share / 1000)
                .min(limit * CENTURY / MS / millis)
                .clamp(1, MOST),
        });
        Spec::new(algorithm, limit, millis * MS, setting)
    })
}

/// Rules alike enough in size to share a call, and often alike enough to share usage.
fn small_spec(algorithm: impl Strategy<Value = Algorithm>) -> impl Strategy<Value = Spec> {
    let limit = prop_oneof![1 => Just(0), 30 => 1..20_i128];
    (
        algorithm,
        limit,
        select(&[700, 1000, 3001][..]),
        weighted(0.3, 1..20_i128),
    )
        .prop_map(|(algorithm, limit, millis, setting)| {
            Spec::new(algorithm, limit, millis * MS, setting)
        })
}

pub fn algorithm() -> impl Strategy<Value = Algorithm> {
    select(&Algorithm::ALL[..])
}

pub fn policy() -> impl Strategy<Value = PolicySpec> {
    let rules = vec((small_spec(algorithm()), weighted(0.2, 0..3_u64)), 1..4);
    let penalty = weighted(0.3, (1..1500_i128).prop_map(|millis| millis * MS));
    (rules, penalty).prop_map(|(rules, penalty)| PolicySpec::new("", rules, penalty))
}

fn start() -> impl Strategy<Value = i128> {
    prop_oneof![Just(0), Just(1_800_000_000 * SECOND), 0..7000 * 365 * DAY]
}

/// Calls on one key, each under one of up to `rules` rules.
pub fn one_key(
    algorithm: Algorithm,
    rules: usize,
    verbs: &'static [Verb],
) -> impl Strategy<Value = Vec<Call>> {
    let specs = prop_oneof![
        vec(spec(algorithm), 1..=rules),
        vec(small_spec(Just(algorithm)), 1..=rules)
    ];
    (specs, start(), steps(verbs)).prop_map(|(specs, start, steps)| {
        write(start, &steps, |step| {
            vec![(0, Against::Rule(pick(&specs, step.picks[0]).clone()))]
        })
    })
}

/// Calls on two keys with plain rules and two with policies, whose rules and modes change.
pub fn several_keys() -> impl Strategy<Value = Vec<Call>> {
    use PolicyMode::{Allow, Deny, Enforce, Shadow};
    const MODES: [PolicyMode; 11] = [
        Enforce, Enforce, Enforce, Enforce, Enforce, Enforce, Enforce, Shadow, Shadow, Allow, Deny,
    ];
    let plain = vec(small_spec(algorithm()), 2);
    (plain, vec(policy(), 1..4), start(), steps(EVERY_VERB)).prop_map(
        |(plain, policies, start, steps)| {
            write(start, &steps, |step| {
                let [version, keys, mode, _] = step.picks;
                let against = |key: usize| match plain.get(key) {
                    Some(spec) => Against::Rule(spec.clone()),
                    None => {
                        let policy = pick(&policies, version >> key).clone();
                        let name = pick(&["a", "a", "a", "b"], version).to_string();
                        Against::Policy(
                            PolicySpec { name, ..policy }.in_mode(*pick(&MODES, mode >> key)),
                        )
                    }
                };
                let orders: [&[usize]; 8] = [
                    &[2],
                    &[2],
                    &[3],
                    &[0, 1],
                    &[0, 2],
                    &[2, 1],
                    &[3, 2],
                    &[1, 3, 0, 2],
                ];
                const { assert!(KEYS == 4) };
                pick(&orders, keys)
                    .iter()
                    .map(|&key| (key, against(key)))
                    .collect()
            })
        },
    )
}

/// Any of the runs above.
pub fn any_run() -> impl Strategy<Value = Vec<Call>> {
    prop_oneof![2 => algorithm().prop_flat_map(|algorithm| one_key(algorithm, 3, EVERY_VERB)), 1 => several_keys()]
}

fn pick<T>(items: &[T], number: u8) -> &T {
    &items[usize::from(number) % items.len()]
}

fn first_rule(against: &Against) -> &Spec {
    match against {
        Against::Rule(spec) => spec,
        Against::Policy(policy) => &policy.rules[0].0,
    }
}

fn write(
    mut now: i128,
    steps: &[Step],
    targets: impl Fn(&Step) -> Vec<(usize, Against)>,
) -> Vec<Call> {
    let (mut model, mut last) = (Model::default(), Answer::default());
    let calls = steps.iter().map(|step| {
        let targets = targets(step);
        let period = first_rule(&targets[0].1).period;
        now += match step.pause {
            Pause::Micros(micros) => micros,
            Pause::Share(share) => period * share / 1000,
            Pause::Wait(short) => (last.wait * MS - short).max(0),
            Pause::Reset(short) => (last.reset * MS - short).max(0),
            Pause::Earlier(_) => 0,
        };
        let when = match step.pause {
            Pause::Earlier(share) => When::At(time((now - period * share / 1000).max(0) / MS * MS)),
            _ => When::Clock(time(now)),
        };
        let call = Call {
            when,
            act: act(step, targets, last),
        };
        last = model.run(&call).0.answer().unwrap_or(last);
        call
    });
    calls.collect()
}

/// A verb that its command would refuse becomes a plain call.
fn act(step: &Step, targets: Vec<(usize, Against)>, last: Answer) -> Act {
    let (key, against) = &targets[0];
    let (key, rule) = (*key, first_rule(against));
    let (policy, plain) = match against {
        Against::Policy(policy) => (Some(&policy.name), None),
        Against::Rule(spec) => (None, Some(spec.algorithm)),
    };
    let alone = |algorithm| targets.len() == 1 && plain == Some(algorithm);
    let length = span(*pick(
        &[0, MS, rule.period, 3 * rule.period.min(DAY)],
        step.picks[3],
    ));
    let some_id = format!("r{}", step.id.unwrap_or(step.picks[3] % 5));
    let mode = match (step.verb, policy) {
        (Verb::Ban, Some(policy)) => {
            return Act::Ban {
                key,
                policy: policy.clone(),
                length,
            };
        }
        (Verb::Release, _) if plain.is_none_or(|plain| plain == Algorithm::Lease) => {
            return Act::Release { key, id: some_id };
        }
        (Verb::Partial, _) if targets.len() == 1 => Mode::Partial,
        (Verb::Force, _) => Mode::Force,
        (Verb::Reserve, _) if alone(Algorithm::Token) => Mode::Reserve(length),
        (Verb::GiveBack, _) if alone(Algorithm::Token) => Mode::GiveBack,
        (Verb::Settle | Verb::Cancel, _) => Mode::Settle,
        _ => Mode::Fit,
    };
    let peek = step.verb == Verb::Peek;
    let named = step.id.is_some() || mode == Mode::Settle || rule.algorithm == Algorithm::Lease;
    let receipt_ttl = *pick(
        &[CENTURY, CENTURY, 600 * SECOND, rule.period],
        step.picks[3] / 4,
    );
    let clauses = targets.iter().map(|(key, against)| {
        let capacity = first_rule(against).capacity;
        let cost = match step.cost {
            _ if step.verb == Verb::Cancel => Some(0),
            Cost::Unsaid => None,
            Cost::Units(units) => Some(units),
            Cost::Share(share) => Some(capacity * share / 1000 + 1),
            Cost::Remaining(more) => Some(last.remaining.min(capacity) + more),
        };
        Clause {
            key: *key,
            against: against.clone(),
            cost: cost.map(|cost| cost.min(MOST) as u64),
        }
    });
    Act::Ask(Ask {
        clauses: clauses.collect(),
        mode,
        id: (named && !peek && mode != Mode::GiveBack).then_some(some_id),
        receipt_ttl: span(receipt_ttl),
        peek,
    })
}
