//! However a key is kept, it gives the same answers and encodes to the same bytes.

use std::array::from_fn;

use proptest::prelude::*;
use proptest::sample::Index;
use redis_rl_core::encoding::{
    Record, append_change, decode_policies, decode_records, decode_state,
};
use redis_rl_core::encoding::{encode_policies, encode_state, encode_whole};
use redis_rl_core::{Change, Limit, Open, PolicyMode, Request, State, Stored, Target, Time};
use redis_rl_core::{When, decide_all};

use crate::call::{Against, Answer, Call, Clause, time};
use crate::keys::{Changes, KEYS, Keys, answer, decide, request};
use crate::script::{any_run, policy};

/// Keys as they rest in a server.
#[derive(Default)]
struct Shelf([Option<Stored>; KEYS]);

impl Shelf {
    fn commit(&mut self, key: usize, change: &Change<'_>) {
        let committed = Open::new(self.0[key].as_mut()).commit(change).unwrap();
        if committed.created.is_some() {
            self.0[key] = committed.created;
        }
        let lifetime = self.0[key].as_ref().map(|stored| stored.state().lifetime());
        assert_eq!(committed.lifetime, lifetime.unwrap_or_default());
    }

    fn decide_in_place(&mut self, call: &Call) -> Option<(Option<Answer>, Changes<'static>)> {
        let ask = call.ask()?;
        let [
            Clause {
                key,
                against: Against::Rule(spec),
                cost,
            },
        ] = &ask.clauses[..]
        else {
            return None;
        };
        let stored = self.0[*key].as_mut()?;
        let request = Request {
            cost: *cost,
            ..request(ask, call.when)
        };
        let (decision, charge) = stored.decide_in_place(&spec.rule, &request)?;
        let change = charge.map(|charge| {
            assert_eq!(charge.lifetime, stored.state().lifetime());
            (*key, charge.change())
        });
        Some((Some(answer(decision)), Vec::from_iter(change)))
    }

    fn open(&mut self) -> [Open<'_>; KEYS] {
        self.0.each_mut().map(|stored| Open::new(stored.as_mut()))
    }

    fn bytes(&mut self) -> [Vec<u8>; KEYS] {
        self.open().map(|open| encode_state(open.state()))
    }
}

fn payload(changes: &Changes<'_>, expires: Time) -> Vec<u8> {
    let mut payload = Vec::new();
    for (_, change) in changes {
        append_change(&mut payload, change, expires);
    }
    payload
}

/// Runs whose clock also steps back, so that the skew has to be kept as well.
fn unsteady_run() -> impl Strategy<Value = Vec<Call>> {
    (
        any_run(),
        any::<Index>(),
        prop_oneof![Just(0), 1..10_000_000_i128],
    )
        .prop_map(|(mut calls, from, step)| {
            let from = from.index(calls.len() + 1);
            for call in &mut calls[from..] {
                call.when = When::Clock(time((call.now() - step).max(0)));
            }
            calls
        })
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_stored_key_is_the_same_key(calls in unsteady_run()) {
        let (mut keys, mut shelf) = (Keys::default(), Shelf::default());
        for call in &calls {
            let (reply, changes) = decide(shelf.open().each_ref().map(Open::state), call);
            changes.iter().for_each(|(key, change)| shelf.commit(*key, change));
            prop_assert_eq!((reply, changes), keys.run(call), "{:?}", call);
            prop_assert_eq!(shelf.bytes(), keys.bytes(), "{:?}", call);
        }
    }

    #[test]
    fn a_call_decided_in_place_is_the_same_call(calls in unsteady_run()) {
        let (mut keys, mut shelf) = (Keys::default(), Shelf::default());
        for call in &calls {
            let (reply, changes) = keys.run(call);
            match shelf.decide_in_place(call) {
                Some(outcome) => prop_assert_eq!(outcome, (reply.answer(), changes), "{:?}", call),
                None => changes.iter().for_each(|(key, change)| shelf.commit(*key, change)),
            }
            prop_assert_eq!(shelf.bytes(), keys.bytes(), "{:?}", call);
        }
    }

    #[test]
    fn a_key_reloaded_at_every_step_is_the_same_key(calls in unsteady_run()) {
        let (mut keys, mut reloaded) = (Keys::default(), Keys::default());
        for call in &calls {
            prop_assert_eq!(reloaded.run(call), keys.run(call), "{:?}", call);
            for state in reloaded.0.iter_mut().filter(|state| !state.is_empty()) {
                *state = decode_state(&encode_state(state)).unwrap();
            }
            prop_assert_eq!(reloaded.bytes(), keys.bytes(), "{:?}", call);
            prop_assert_eq!(reloaded.0.each_ref().map(State::lifetime), keys.0.each_ref().map(State::lifetime));
        }
    }

    #[test]
    fn a_replica_that_joins_at_any_step_is_the_same(calls in unsteady_run(), joins in any::<Index>()) {
        let mut primary = Keys::default();
        let (before, after) = calls.split_at(joins.index(calls.len() + 1));
        for call in before {
            primary.run(call);
        }
        let mut replica = Shelf(from_fn(|key| {
            let whole = encode_whole(&primary.0[key]);
            let Some(Record::Whole(state)) = decode_records(&whole, 1).unwrap().pop() else { panic!("not whole") };
            (!primary.0[key].is_empty()).then(|| state.into())
        }));
        for call in after {
            let (expected, _) = decide(replica.open().each_ref().map(Open::state), call);
            let (reply, changes) = primary.run(call);
            prop_assert_eq!(reply, expected, "{:?}", call);
            if changes.is_empty() {
                continue;
            }
            let sent = Time::from_millis(time(call.now()).millis() + 1);
            let payload = payload(&changes, sent);
            for ((key, made), record) in changes.iter().zip(decode_records(&payload, changes.len()).unwrap()) {
                let Record::Change { change, expires } = record else { panic!("not a change") };
                prop_assert_eq!((&change, expires), (made, sent));
                replica.commit(*key, &change);
            }
            prop_assert_eq!(replica.bytes(), primary.bytes(), "{:?}", call);
        }
    }

    #[test]
    fn no_answer_depends_on_expiry(calls in any_run()) {
        let (mut keys, mut expiring) = (Keys::default(), Keys::default());
        for call in calls.iter().filter(|call| matches!(call.when, When::Clock(_))) {
            for state in &mut expiring.0 {
                if state.summary().ends <= time(call.now()) {
                    *state = State::default();
                }
            }
            prop_assert_eq!(expiring.run(call).0, keys.run(call).0, "{:?}", call);
        }
    }

    #[test]
    fn a_damaged_key_is_refused_or_safe_to_use(
        calls in any_run(),
        damage in proptest::collection::vec((any::<Index>(), any::<u8>()), 20),
    ) {
        let mut keys = Keys::default();
        let (before, after) = calls.split_at(calls.len().saturating_sub(6));
        for call in before {
            keys.run(call);
        }
        for (key, bytes) in keys.bytes().iter().enumerate().filter(|(key, _)| !keys.0[*key].is_empty()) {
            for &(place, byte) in &damage {
                let (place, mut bytes) = (place.index(bytes.len()), bytes.clone());
                prop_assert!(decode_state(&bytes[..place]).is_err(), "cut at {place}");
                bytes[place] = byte;
                let Ok(state) = decode_state(&bytes) else { continue };
                let mut damaged = keys.clone();
                damaged.0[key] = Stored::from(state).state().into_owned();
                for call in after {
                    damaged.run(call);
                }
                damaged.0[key].summary();
                prop_assert!(decode_state(&encode_state(&damaged.0[key])).is_ok());
            }
        }
    }

    #[test]
    fn a_damaged_change_is_refused_or_leaves_a_key_that_loads(
        calls in any_run(),
        damage in proptest::collection::vec((any::<Index>(), any::<u8>()), 60),
    ) {
        let mut keys = Keys::default();
        for (call, (place, byte)) in calls.iter().zip(damage) {
            let (_, mut changes) = keys.run(call);
            changes.truncate(1);
            let Some(&(key, _)) = changes.first() else { continue };
            let mut payload = payload(&changes, Time::MAX);
            let place = place.index(payload.len());
            payload[place] = byte;
            if let Ok([Record::Change { change, .. }]) = decode_records(&payload, 1).as_deref()
                && keys.0[key].apply(change).is_ok()
            {
                let bytes = encode_state(&keys.0[key]);
                prop_assert_eq!(decode_state(&bytes).map(|state| encode_state(&state)), Ok(bytes));
            }
        }
    }

    #[test]
    fn policies_load_as_they_were_saved(spec in policy(), name in proptest::collection::vec(any::<u8>(), 1..=256)) {
        for mode in [PolicyMode::Enforce, PolicyMode::Shadow, PolicyMode::Allow, PolicyMode::Deny] {
            let policy = spec.clone().in_mode(mode).policy;
            let bytes = encode_policies([(&name[..], &policy)].into_iter());
            prop_assert_eq!(decode_policies(&bytes), Ok(vec![(&name[..], policy)]));
        }
    }
}

/// The runs above would pass if every call took the long way.
#[test]
fn usual_keys_take_their_small_forms_and_are_decided_in_place() {
    let at = |turn: u64| {
        Request::new(When::Clock(Time::from_micros(
            1_800_000_000_000_000 + 1001 * turn,
        )))
    };
    for rule in [
        "TOKEN 700 1h",
        "LEAKY 700 1h",
        "FIXED 700 1d ALIGN UTC",
        "SLIDE 700 1h",
    ] {
        let (rule, mut state) = (rule.parse().unwrap(), State::default());
        let mut charge = |turn| {
            let (decision, change) = state.decide(&rule, &at(turn)).unwrap();
            state.apply(&change.unwrap()).unwrap();
            (decision, state.clone())
        };
        let mut stored = Stored::from(charge(0).1);
        for turn in 1..500 {
            let (expected, state) = charge(turn);
            let (decision, _) = stored.decide_in_place(&rule, &at(turn)).expect("in place");
            assert_eq!(
                (decision, encode_state(&stored.state())),
                (expected, encode_state(&state))
            );
        }
    }

    let policy = "TOKEN 7 1s AND LEAKY 4000000000 45d COST 3000000000 AND FIXED 9 1mo"
        .parse()
        .unwrap();
    let mut state = State::default();
    for turn in 0..3 {
        let limit = Limit::Policy {
            name: b"plan",
            policy: &policy,
        };
        let request = at(turn * 31 * 86_400_000);
        let target = Target {
            state: &state,
            limit,
            cost: None,
            queued: 0,
        };
        let ruling = decide_all(&[target], &request, false).unwrap();
        state.apply(ruling.effects[0].0.as_ref().unwrap()).unwrap();
        let stored = Stored::from(state.clone());
        assert_eq!(stored.size(), 24 + 3 * 19 + 4);
        assert_eq!(encode_state(&stored.state()), encode_state(&state));
    }
}
