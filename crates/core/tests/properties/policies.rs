//! What the model leaves out of calls with several rules: limits, errors, tallies and waiters.

use redis_rl_core::Algorithm::{Fixed, Lease, Token};
use redis_rl_core::{
    Algorithm, Limit, Mode, PolicyMode, Request, State, Tally, Target, Time, Unfit, When,
    decide_all,
};

use crate::call::{Act, Ask, Call, MS, PolicySpec, Reply, SECOND, Spec, span};
use crate::keys::{Keys, Pair};

fn fixed(name: &str, limit: i128, period: i128) -> PolicySpec {
    PolicySpec::new(
        name,
        vec![(Spec::new(Fixed, limit, period, None), None)],
        None,
    )
}

#[test]
fn a_key_holds_32_live_policies() {
    let mut pair = Pair::default();
    let check = |number: i128| Ask::policy(&fixed(&number.to_string(), 2, number * SECOND));
    for number in (1..=32).chain(1..=32) {
        assert!(pair.run(&check(number).at(0)).answer().unwrap().allowed);
    }
    let full = pair.keys.bytes();
    let ban = Act::Ban {
        key: 0,
        policy: "33".into(),
        length: span(SECOND),
    };
    for call in [
        check(33).at(SECOND - 1),
        Call {
            act: ban,
            ..check(33).at(0)
        },
    ] {
        assert_eq!(pair.keys.run(&call).0, Reply::Error(Unfit::TooManyPolicies));
    }
    assert_eq!(pair.keys.bytes(), full);

    // The first has ended, and makes room at no cost to the others.
    for number in (2..=33).rev() {
        assert_eq!(
            pair.run(&check(number).at(SECOND))
                .answer()
                .unwrap()
                .allowed,
            number == 33
        );
    }
}

#[test]
fn a_policy_of_32_rules_keeps_its_usage_through_many_replacements() {
    let mut pair = Pair::default();
    for version in 0..6 {
        let rule = |number| {
            let period = if number == 31 {
                60 * SECOND
            } else {
                SECOND + (32 * version + number) * MS
            };
            (Spec::new(Fixed, 5, period, None), None)
        };
        let policy = PolicySpec::new("p", (0..32).map(rule).collect(), None);
        assert_eq!(
            pair.run(&Ask::policy(&policy).at(version))
                .answer()
                .unwrap()
                .allowed,
            version < 5
        );
    }
}

#[test]
fn a_key_of_another_kind_is_refused_and_left_alone() {
    let rules =
        Algorithm::ALL.map(|algorithm| Ask::rule(&Spec::new(algorithm, 5, SECOND, None), 1));
    let asks = rules
        .into_iter()
        .chain([Ask::policy(&fixed("p", 5, SECOND))]);
    let calls = Vec::from_iter(asks.map(|ask| ask.with(Mode::Fit, "id").at(0)));
    for (first, creating) in calls.iter().enumerate() {
        let mut keys = Keys::default();
        keys.run(creating);
        let before = keys.bytes();
        for (_, other) in calls
            .iter()
            .enumerate()
            .filter(|(second, _)| *second != first)
        {
            assert_eq!(keys.run(other).0, Reply::Error(Unfit::WrongType));
            let (_, changes) = Keys::default().run(other);
            assert_eq!(keys.0[0].apply(&changes[0].1).err(), Some(Unfit::WrongType));
        }
        assert_eq!(keys.bytes(), before);
    }
}

#[test]
fn a_call_is_tallied_by_what_its_policy_did() {
    use PolicyMode::{Allow, Deny, Enforce, Shadow};
    let spec = PolicySpec::new(
        "p",
        vec![(Spec::new(Token, 1, SECOND, None), None)],
        Some(SECOND),
    );
    let mut state = State::default();
    for (mode, peek, expected) in [
        (Enforce, true, None),
        (Deny, false, Some(Tally::Denied)),
        (Shadow, false, Some(Tally::Allowed)),
        (Shadow, false, Some(Tally::Shadowed)),
        (Enforce, false, Some(Tally::Denied)),
        (Enforce, false, Some(Tally::Banned)),
        (Allow, false, Some(Tally::Allowed)),
    ] {
        let policy = &spec.clone().in_mode(mode).policy;
        let target = Target {
            state: &state,
            limit: Limit::Policy { name: b"p", policy },
            cost: None,
            queued: 0,
        };
        let request = Request {
            peek,
            ..Request::new(When::At(Time::ZERO))
        };
        let (change, tally) = decide_all(&[target], &request, false)
            .unwrap()
            .effects
            .remove(0);
        assert_eq!(tally, expected, "{mode:?}");
        if let Some(change) = change {
            state.apply(&change).unwrap();
        }
    }
}

#[test]
fn no_new_holder_overtakes_a_waiter_but_a_holder_renews() {
    let (mut keys, rule) = (Keys::default(), Spec::new(Lease, 3, SECOND, None));
    keys.run(&Ask::rule(&rule, 2).with(Mode::Fit, "holder").at(0));
    let behind_a_waiter = |id: &str| {
        let request = Request {
            id: Some(id.as_bytes()),
            queued: 2,
            ..Request::new(When::At(Time::ZERO))
        };
        let (decision, change) = keys.0[0].decide(&rule.rule, &request).unwrap();
        (decision.allowed, change.map(|change| change.grows()))
    };
    assert_eq!(behind_a_waiter("newcomer"), (false, None));
    assert_eq!(behind_a_waiter("holder"), (true, Some(false)));
}

#[test]
fn only_a_new_receipt_or_lease_needs_memory() {
    for algorithm in Algorithm::ALL {
        let (mut keys, rule) = (Keys::default(), Spec::new(algorithm, 9, SECOND, None));
        let mut grows = |ask: Ask| keys.run(&ask.at(0)).1[0].1.grows();
        assert!(grows(Ask::rule(&rule, 1).with(Mode::Fit, "id")));
        assert!(!grows(Ask::rule(&rule, 2).with(Mode::Settle, "id")));
        assert!(algorithm == Lease || !grows(Ask::rule(&rule, 1)));
    }
}
