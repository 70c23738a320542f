//! A clock that steps back gives nothing away, and nobody waits for it to catch up.

use proptest::prelude::*;
use proptest::sample::Index;
use redis_rl_core::{Algorithm, Mode, Request, Rule, State, When};

use crate::call::{Against, Ask, Call, DAY, MS, SECOND, Spec, time};
use crate::keys::Keys;
use crate::script::{EVERY_VERB, algorithm, one_key};

/// 2027-01-01T00:00Z.
const NEW_YEAR: i128 = 1_798_761_600 * SECOND;

/// Decides at a time on the server's clock, and commits.
fn charge(state: &mut State, rule: &Rule, now: i128) -> [i64; 6] {
    let (decision, change) = state
        .decide(rule, &Request::new(When::Clock(time(now))))
        .unwrap();
    if let Some(change) = change {
        state.apply(&change).unwrap();
    }
    decision.to_integers()
}

fn rounds_time(call: &Call) -> bool {
    let coarse = |against: &Against| matches!(against, Against::Rule(rule) if rule.precision > MS);
    call.ask()
        .is_some_and(|ask| coarse(&ask.clauses[0].against))
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    /// `PRECISION` rounds in Unix time, which the step moves, so it is left out.
    #[test]
    fn a_key_carries_on_as_if_the_clock_had_not_stepped(
        calls in algorithm().prop_flat_map(|algorithm| one_key(algorithm, 2, EVERY_VERB)),
        from in any::<Index>(),
        millis in prop_oneof![1..5_i128, 1..100_000_000_i128],
    ) {
        let (mut steady, mut stepped) = (Keys::default(), Keys::default());
        let (from, mut step) = (from.index(calls.len() + 1), 0);
        for (index, call) in calls.iter().enumerate() {
            if matches!(call.when, When::At(_)) || rounds_time(call) {
                continue;
            }
            let now = NEW_YEAR + call.now();
            let at = |now| Call { when: When::Clock(time(now)), ..call.clone() };
            let (on_time, behind) = (at(now), at(now - step));
            let (reply, changes) = steady.run(&on_time);
            prop_assert_eq!(stepped.run(&behind).0, reply, "{:?}", call);
            // The clock steps right after a write, and the next call shows it to the key.
            if let (Some(ask), true) = (call.ask(), index >= from && !changes.is_empty()) {
                step += millis * MS;
                let look = ask.clone().with(Mode::Settle, "nobody");
                prop_assert_eq!(stepped.answer(&look.clone().at(now - step)), steady.answer(&look.at(now)));
            }
        }
    }

    #[test]
    fn a_denial_after_a_step_holds_for_its_wait_and_no_longer(
        algorithm in algorithm(),
        period in 1..100_000_i128,
        start in 0..SECOND,
        step in prop_oneof![1..3 * MS, 1..400 * DAY],
    ) {
        let (mut keys, rule) = (Keys::default(), Spec::new(algorithm, 3, period * MS, None));
        let ask = |id| Ask::rule(&rule, 3).with(Mode::Fit, id);
        let first = keys.answer(&ask("first").at(NEW_YEAR + start));
        let now = NEW_YEAR + start - step;
        let denial = keys.answer(&ask("second").at(now));
        prop_assert_eq!((denial.allowed, denial.remaining, denial.wait), (false, 0, first.reset));
        // Less than a millisecond of the step is waited out.
        prop_assert!(!keys.probe(&ask("second").at(now + (denial.wait - 1) * MS)).allowed);
        prop_assert!(keys.probe(&ask("second").at(now + (denial.wait + 1) * MS)).allowed);
    }

    #[test]
    fn a_step_within_a_calendar_window_keeps_its_usage(
        period in proptest::sample::select(&["6h", "1d", "1mo"][..]),
        opened in prop_oneof![0..MS, 0..100 * SECOND],
        step in 1..3000 * SECOND,
    ) {
        let rule = format!("FIXED 2 {period} ALIGN UTC").parse().unwrap();
        let (mut state, later) = (State::default(), NEW_YEAR + 3600 * SECOND);
        charge(&mut state, &rule, NEW_YEAR + opened);
        let [allowed, _, remaining, _, reset, _] = charge(&mut state, &rule, later);
        prop_assert_eq!((allowed, remaining), (1, 0));
        prop_assert_eq!(charge(&mut state, &rule, later - step), [0, 2, 0, reset, reset, 0]);
        let last_moment = later - step + i128::from(reset - 1) * MS;
        prop_assert_eq!(charge(&mut state, &rule, last_moment)[0], 0);
    }
}

#[test]
fn a_fast_shallow_bucket_keeps_its_rate_on_a_microsecond_clock() {
    for algorithm in [Algorithm::Token, Algorithm::Leaky] {
        let rule = Spec::new(algorithm, 30_000, SECOND, Some(2)).rule;
        let mut state = State::default();
        let every_10_micros = (0..=10_000).map(|tick| NEW_YEAR + tick * 10);
        let allowed: i64 = every_10_micros
            .map(|now| charge(&mut state, &rule, now)[0])
            .sum();
        assert_eq!(allowed, 2 + 3000);
    }
}

#[test]
fn expiry_changes_no_answer_in_a_calendar_after_a_step() {
    let rule = "FIXED 1 1d ALIGN UTC".parse().unwrap();
    let (mut kept, noon) = (State::default(), NEW_YEAR + DAY / 2);
    charge(&mut kept, &rule, noon);
    charge(&mut kept, &rule, noon - 20 * SECOND);
    let ended = kept.summary().ends.micros().into();
    assert_eq!(
        charge(&mut kept, &rule, ended),
        charge(&mut State::default(), &rule, ended)
    );
}
