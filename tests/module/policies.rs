//! Managing policies, also under load. Their decisions are in tests/cases/policies.txt.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use redis::Value;
use redis_rl_test_support::Client;

use crate::common::{ClientExt, connect, in_parallel};

#[test]
fn get_answers_text_that_set_accepts_again() {
    let (_server, mut client) = connect();
    for rules in [
        "TOKEN 500 1m",
        "token 7 1.5s capacity 3 cost 2 and leaky 1 '1 day' CAPACITY 2",
        "SLIDE 5 PT1M30S PRECISION 250ms PENALTY 1h30m",
        "FIXED 3 1d ALIGN asia/shanghai AND FIXED 3 24h ALIGN -03:30 AND FIXED 3 1d",
        "FIXED 9 3mo AND FIXED 9 1y ALIGN Europe/Warsaw AND FIXED 9 2w ALIGN UTC",
        "FIXED 9 1mo ALIGN 2027-01-31T09:00[America/New_York]",
        "FIXED 9 1mo ALIGN 2027-01-31T23:00:00.250-05:00 AND FIXED 9 7h ALIGN '2027-01-01 00:00:00Z'",
        "LEASE 20 2m COST 1 AND FIXED 1000000000000000 36500d COST 0 AND TOKEN 0 1ms",
    ] {
        client.check(&format!("RL.POLICY SET original {rules}"), "OK");
        let text = client
            .map("RL.POLICY GET original")
            .remove("rules")
            .unwrap();
        for (name, text) in [("words", text.clone()), ("quoted", format!("'{text}'"))] {
            client.check(&format!("RL.POLICY SET {name} {text}"), "OK");
            assert_eq!(
                client.map(&format!("RL.POLICY GET {name}")),
                client.map("RL.POLICY GET original")
            );
            client.check("FLUSHALL", "OK");
            for turn in 0..7 {
                let [copy, original] = [name, "original"].map(|policy| {
                    client.run(&format!(
                        "RL.CHECK {policy} {policy} ID {turn} AT 1803000000001 DETAIL"
                    ))
                });
                assert_eq!(copy, original, "{rules} came back as {text}");
            }
        }
    }
}

#[test]
fn get_is_a_map_of_rules_and_mode() {
    let (server, mut client) = connect();
    client.check("RL.POLICY SET login SLIDE 5 15m PENALTY 30m", "OK");
    client.check(
        "RL.POLICY GET login",
        "rules SLIDE 5 15m PENALTY 30m mode enforce",
    );
    for mode in ["shadow", "allow", "deny", "enforce"] {
        client.check(
            &format!("RL.POLICY MODE login {}", mode.to_uppercase()),
            "OK",
        );
        assert_eq!(client.map("RL.POLICY GET login")["mode"], mode);
    }
    assert!(matches!(
        server.client_resp3().value("RL.POLICY GET login"),
        Value::Map(_)
    ));
}

#[test]
fn help_names_every_subcommand() {
    let (_server, mut client) = connect();
    let help = client.query::<Vec<String>>("RL.POLICY HELP").join("\n");
    for subcommand in ["SET", "MODE", "GET", "LIST", "DEL", "HELP"] {
        assert!(help.contains(subcommand), "{help}");
    }
}

const CALLERS: usize = 20;
const EDITS: i64 = 60;

/// Runs `edit(1..=EDITS)` on one connection while the others run `call(edits done)`.
fn under_load<T: Send>(
    server: &redis_rl_test_support::Server,
    edit: impl Fn(&mut Client, i64) + Sync,
    call: impl Fn(&mut Client, i64) -> T + Sync,
) -> Vec<T> {
    let done = AtomicI64::new(0);
    let results = in_parallel(server, CALLERS + 1, |caller, client| {
        if caller == CALLERS {
            for number in 1..=EDITS {
                edit(client, number);
                done.store(number, SeqCst);
            }
            return Vec::new();
        }
        // The bound ends the load if the editor has failed.
        let edits_done = (0..20_000)
            .map(|_| done.load(SeqCst))
            .take_while(|done| *done < EDITS);
        edits_done.map(|done| call(client, done)).collect()
    });
    results.into_iter().flatten().collect()
}

#[test]
fn a_new_limit_applies_to_the_very_next_call_and_usage_is_counted_once() {
    const BASE: i64 = 1_000_000;
    let (server, mut client) = connect();
    let set = |client: &mut Client, edit: i64| {
        let mut rules =
            ["FIXED", "SLIDE"].map(|algorithm| format!("{algorithm} {} 1000d", BASE + edit));
        rules.rotate_left(edit as usize % 2);
        client.check(&format!("RL.POLICY SET plan {}", rules.join(" AND ")), "OK");
    };
    set(&mut client, 0);
    let mut usages = under_load(&server, set, |client, edits| {
        let decision = client.decide("RL.CHECK key plan");
        assert!(
            decision.allowed && decision.limit >= BASE + edits,
            "{decision:?} after {edits} edits"
        );
        decision.limit - decision.remaining
    });
    usages.sort();
    let calls = usages.len() as i64;
    assert!(
        calls > 0 && usages.into_iter().eq(1..=calls),
        "each call sees one more than the last"
    );
    let left = BASE + EDITS - calls;
    client.check(
        "RL.PEEK key POLICY plan DETAIL",
        &format!(
            "1 * {left} 0 * 0 1 ok{}",
            format!(" 1 * {left} 0 * 0 * *").repeat(2)
        ),
    );
}

#[test]
fn a_mode_applies_to_the_very_next_call_and_only_enforced_calls_count() {
    let (server, mut client) = connect();
    client.check("RL.POLICY SET plan FIXED 1000000 1000d", "OK");
    let switch = |client: &mut Client, edit: i64| {
        let (mode, reply) = [
            ("enforce", "1 * * 0 * 0 1 ok"),
            ("deny", "0 * 0 -1 * 0 1 mode"),
            ("allow", "1 * * 0 * 0 1 mode"),
        ][edit as usize % 3];
        client.check(&format!("RL.POLICY MODE plan {mode}"), "OK");
        server.client().check("RL.CHECK key plan COST 0", reply);
    };
    let charged = under_load(&server, switch, |client, _| {
        let reply = client.run("RL.CHECK key plan");
        let granted = crate::common::Decision::parse(&reply).granted;
        assert_eq!(granted == 1, reply.ends_with("ok"), "{reply}");
        granted
    });
    let left = client.decide("RL.PEEK key POLICY plan").remaining;
    assert_eq!(1_000_000 - left, charged.iter().sum::<i64>());
}
