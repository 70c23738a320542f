//! At the ends of every range nothing overflows, and usage and times stop instead of wrapping.
//! `Keys` checks that each integer of each reply is below 2^53.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use redis_rl_core::encoding::{append_change, decode_records, decode_state, encode_state};
use redis_rl_core::{Algorithm, MAX_UNITS, Mode, Span, Stored, Time, When};

use crate::call::{Ask, CENTURY, Call, MS, Spec, span};
use crate::keys::Keys;
use crate::script::algorithm;

const MOST: i128 = MAX_UNITS as i128;

fn call(algorithm: Algorithm) -> impl Strategy<Value = Call> {
    let modes = [
        Mode::Fit,
        Mode::Partial,
        Mode::Force,
        Mode::Force,
        Mode::Settle,
        Mode::Reserve(Span::LONGEST),
    ];
    let times = [
        Time::ZERO,
        Time::from_micros(1),
        Time::from_micros(1 << 52),
        Time::LATEST_AT,
    ];
    let rule = (
        select(&[0, 1, 3, MOST][..]),
        select(&[MS, CENTURY - MS, CENTURY][..]),
        any::<bool>(),
    );
    let when = (select(times.to_vec()), any::<bool>());
    (
        rule,
        select(&[0, 1, MAX_UNITS][..]),
        select(modes.to_vec()),
        0..8,
        when,
    )
        .prop_map(
            move |((limit, period, widest), cost, mode, id, (time, given))| {
                let setting = match algorithm {
                    Algorithm::Slide => period / MS,
                    _ => (limit * CENTURY / period).min(MOST),
                };
                let rule = Spec::new(algorithm, limit, period, widest.then_some(setting));
                let reserves = matches!(mode, Mode::Reserve(_));
                let mode = if reserves && algorithm != Algorithm::Token {
                    Mode::Fit
                } else {
                    mode
                };
                let ask = Ask {
                    receipt_ttl: span(CENTURY),
                    ..Ask::rule(&rule, cost)
                }
                .with(mode, id);
                Call {
                    when: if given {
                        When::At(time)
                    } else {
                        When::Clock(time)
                    },
                    ..ask.at(0)
                }
            },
        )
}

/// Runs a call, and checks that its change and the key that it leaves can be loaded.
fn run_and_reload(keys: &mut Keys, call: &Call) {
    for (_, change) in keys.run(call).1 {
        let mut payload = Vec::new();
        append_change(&mut payload, &change, keys.0[0].summary().ends);
        assert!(
            decode_records(&payload, 1).is_ok(),
            "the change of {call:?}"
        );
        let bytes = encode_state(&keys.0[0]);
        let stored = Stored::from(decode_state(&bytes).unwrap());
        assert_eq!(encode_state(&stored.state()), bytes, "after {call:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_mix_of_extreme_calls_is_answered(calls in algorithm().prop_flat_map(|a| vec(call(a), 1..60))) {
        let mut keys = Keys::default();
        for call in &calls {
            run_and_reload(&mut keys, call);
        }
    }
}

#[test]
fn a_debt_beyond_every_range_stays_a_debt() {
    for algorithm in Algorithm::ALL {
        for (limit, period) in [(1, CENTURY), (MOST, MS)] {
            let (mut keys, rule) = (Keys::default(), Spec::new(algorithm, limit, period, None));
            let now = Time::LATEST_AT.micros().into();
            let mut reset = 0;
            // Enough to pass 2^64 in all.
            for id in 0..19_000 {
                let mut ask = Ask::rule(&rule, MAX_UNITS).with(Mode::Force, id);
                ask.id.take_if(|_| algorithm != Algorithm::Lease && id > 0);
                let answer = keys.answer(&ask.at(now));
                assert!(
                    answer.remaining == 0 && answer.reset >= reset,
                    "{rule:?}, call {id}: {answer:?}"
                );
                reset = answer.reset;
            }
            run_and_reload(
                &mut keys,
                &Ask::rule(&rule, 0).with(Mode::Settle, 0).at(now),
            );
            assert!(
                !keys
                    .probe(&Ask::rule(&rule, 1).with(Mode::Fit, "one more").at(now))
                    .allowed,
                "{rule:?}"
            );
        }
    }
}
