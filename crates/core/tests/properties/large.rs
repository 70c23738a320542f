//! Keys with thousands of entries, leases and receipts.

use proptest::collection::vec;
use proptest::prelude::*;
use redis_rl_core::Algorithm::{Fixed, Lease, Slide};
use redis_rl_core::encoding::{append_change, decode_state, encode_state};
use redis_rl_core::{Algorithm, Holdings, MAX_RECEIPTS, Mode, Request, State, Time, When};

use crate::call::{Act, Ask, Call, DAY, MS, SECOND, Spec};
use crate::keys::{Keys, Pair};
use crate::model::Question;

const START: i128 = 1_800_000_000 * SECOND;
const FILL: usize = 3000;

/// Amounts and gaps of every width, since a log packs them.
fn sized(bits: u32) -> impl Strategy<Value = u64> {
    prop_oneof![4 => 1..4_u64, 1 => (1..bits, any::<u64>()).prop_map(|(bits, n)| n % (1 << bits) + 1)]
}

fn reload(keys: &mut Keys) {
    let bytes = encode_state(&keys.0[0]);
    keys.0[0] = decode_state(&bytes).unwrap();
    assert_eq!(encode_state(&keys.0[0]), bytes);
}

/// Fills a key, and then charges, denies and refunds all over it while its old end falls away.
fn churn(algorithm: Algorithm, fill: &[(u64, u64)], steps: &[(u8, usize, u64)]) {
    let period = fill
        .iter()
        .map(|&(gap, _)| i128::from(gap) * MS)
        .sum::<i128>();
    let total = fill.iter().map(|&(_, cost)| cost).sum::<u64>();
    let rules = [period, period / MS * 3 / 4 * MS]
        .map(|period| Spec::new(algorithm, total.into(), period, None));
    let ask = |rule, cost, mode, id: usize| {
        Ask {
            receipt_ttl: crate::call::span(1000 * DAY),
            ..Ask::rule(rule, cost)
        }
        .with(mode, id)
    };

    let (mut pair, mut now) = (Pair::default(), START);
    for (id, &(gap, cost)) in fill.iter().enumerate() {
        now += i128::from(gap) * MS;
        // Leases of two lengths end out of the order in which they were taken.
        let rule = &rules[if algorithm == Lease { id % 2 } else { 0 }];
        let ask = ask(rule, cost, Mode::Fit, id);
        // The model is too slow to be asked each time, so it is only told.
        pair.model.plain(0).book(
            cost.into(),
            0,
            Question {
                rule,
                ask: &ask,
                cost: None,
                now,
            },
        );
        assert_eq!(pair.keys.answer(&ask.at(now)).granted, cost.into());
    }

    for (number, &(verb, id, amount)) in steps.iter().enumerate() {
        let rule = &rules[usize::from(number % 50 == 49)];
        now += if verb == 0 {
            period / 25
        } else {
            i128::from(amount % 3) * 700
        };
        let call = match verb {
            0..3 => ask(rule, amount, Mode::Force, FILL + number).at(now),
            3..6 => ask(
                rule,
                total / FILL as u64 * id as u64,
                Mode::Fit,
                FILL + number,
            )
            .at(now),
            6 => ask(rule, amount, Mode::Fit, id).at(now),
            7..9 => ask(rule, amount, Mode::Settle, id).at(now),
            9 if algorithm == Lease => Call {
                act: Act::Release {
                    key: 0,
                    id: id.to_string(),
                },
                ..ask(rule, 0, Mode::Fit, 0).at(now)
            },
            _ => ask(rule, 0, Mode::Settle, id).at(now),
        };
        pair.run(&call);
        if number == steps.len() / 2 {
            reload(&mut pair.keys);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..crate::seeded(2) })]

    #[test]
    fn a_long_log_follows_the_model(fill in vec((sized(20), sized(38)), FILL), steps in vec((0..12_u8, 0..FILL, sized(38)), 300)) {
        churn(Slide, &fill, &steps);
    }

    #[test]
    fn thousands_of_leases_follow_the_model(fill in vec((sized(20), sized(38)), FILL), steps in vec((0..12_u8, 0..FILL, sized(38)), 200)) {
        churn(Lease, &fill, &steps);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..crate::seeded(3) })]

    /// The log turns over many times, so its chunks are filled, emptied and dropped.
    #[test]
    fn a_rolling_log_follows_the_model(steps in vec((0..8_u8, 0..4 * MS, 1..300_usize, sized(9)), 1500)) {
        let (mut pair, mut now) = (Pair::default(), START);
        let rule = Spec::new(Slide, 5000, 700 * MS, None);
        for (id, (verb, gap, back, cost)) in steps.into_iter().enumerate() {
            now += gap;
            let ask = match verb {
                0 => Ask::rule(&rule, 0).with(Mode::Settle, id.saturating_sub(back)),
                1 => Ask::rule(&rule, cost).with(Mode::Settle, id.saturating_sub(back)),
                _ => Ask::rule(&rule, cost).with(Mode::Fit, id),
            };
            pair.run(&ask.at(now));
        }
    }
}

#[test]
fn cancelling_from_the_newest_end_brings_the_reset_forward() {
    let (mut keys, rule) = (Keys::default(), Spec::new(Slide, 1000, 60 * SECOND, None));
    for id in 0..1000 {
        keys.answer(&Ask::rule(&rule, 1).with(Mode::Fit, id).at(START + id * MS));
    }
    for id in (0..1000).rev() {
        let answer = keys.answer(
            &Ask::rule(&rule, 0)
                .with(Mode::Settle, id)
                .at(START + SECOND),
        );
        let reset = if id == 0 { 0 } else { 59_000 + id - 1 };
        assert_eq!((answer.remaining, answer.reset), (1000 - id, reset));
    }
}

#[test]
fn a_key_keeps_its_newest_receipts() {
    let (mut keys, rule) = (Keys::default(), Spec::new(Fixed, 1_000_000, DAY, None));
    for id in 0..MAX_RECEIPTS + 2 {
        let id = id.to_string();
        let request = Request {
            id: Some(id.as_bytes()),
            ..Request::new(When::At(Time::ZERO))
        };
        let (_, change) = keys.0[0].decide(&rule.rule, &request).unwrap();
        keys.0[0].apply(&change.unwrap()).unwrap();
    }
    reload(&mut keys);
    let Holdings::Plain(meter) = keys.0[0].summary().holdings else {
        panic!("not plain")
    };
    assert_eq!((meter.receipts, meter.usage), (100_000, 100_002));
    let granted = [0, 1, 2, 100_001].map(|id| {
        keys.probe(&Ask::rule(&rule, 1).with(Mode::Fit, id).at(0))
            .granted
    });
    assert_eq!(granted, [1, 1, 0, 0]);
}

#[test]
fn a_change_does_not_grow_with_its_key() {
    for algorithm in Algorithm::ALL {
        let (mut keys, rule) = (Keys::default(), Spec::new(algorithm, 1_000_000, DAY, None));
        let mut size = |mode, id: i128, now| {
            let call = Ask::rule(&rule, if mode == Mode::Fit { 2 } else { 1 })
                .with(mode, id)
                .at(now);
            let mut payload = Vec::new();
            append_change(&mut payload, &keys.run(&call).1[0].1, Time::LATEST_AT);
            payload.len()
        };
        let charges = Vec::from_iter((0..2000).map(|id| size(Mode::Fit, id, START + id * MS)));
        let refund = size(Mode::Settle, 1000, START + 2 * SECOND);
        let after_all_ended = size(Mode::Fit, 0, START + 2 * DAY);
        // Only the numbers in it get longer.
        let largest = charges
            .iter()
            .chain(&[refund, after_all_ended])
            .max()
            .copied();
        assert!(
            largest <= Some(charges[0] + 16),
            "{algorithm:?}: {} bytes, then {largest:?}",
            charges[0]
        );
    }
}

#[test]
fn precision_bounds_a_logs_entries() {
    let (mut state, rule) = (
        State::default(),
        Spec::new(Slide, 1_000_000, 10 * SECOND, Some(1000)).rule,
    );
    for millis in (0..30_000).step_by(7) {
        let (_, change) = state
            .decide(&rule, &Request::new(When::At(Time::from_millis(millis))))
            .unwrap();
        state.apply(&change.unwrap()).unwrap();
        let Holdings::Plain(log) = state.summary().holdings else {
            panic!("not plain")
        };
        // The entry being filled comes on top of a whole period's.
        assert!(log.entries <= 11, "{} entries at {millis}", log.entries);
    }
}
