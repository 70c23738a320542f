//! A key lives as long as its contents and little longer, and no decision depends on that.

use std::ops::RangeInclusive;

use redis_rl_test_support::{Client, wait_until};

use crate::common::snapshot::EXPIRY_SLACK;
use crate::common::{ALGORITHMS, ClientExt, KINDS, charge_each_kind, connect};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// Makes the call and asserts how long `k` has to live from then.
#[track_caller]
fn assert_lives(client: &mut Client, call: &str, life: RangeInclusive<i64>) {
    let before = client.now();
    client.run_all([call.to_owned()]);
    let after = client.now();
    let expiry: i64 = client.query("PEXPIRETIME k");
    let allowed = before + life.start()..=after + life.end() + EXPIRY_SLACK;
    assert!(
        allowed.contains(&expiry),
        "{call}: lives {} ms, not {life:?}",
        expiry - before
    );
}

#[track_caller]
fn assert_new_key_lives(client: &mut Client, call: &str, life: i64) {
    client.run("DEL k");
    assert_lives(client, call, life..=life);
}

#[test]
fn keys_expire_by_themselves() {
    let (_server, mut client) = connect();
    client.check("CONFIG SET rl.receipt-ttl 50ms", "OK");
    client.check("RL.POLICY SET plan SLIDE 1 50ms PENALTY 50ms", "OK");
    client.run_all(ALGORITHMS.map(|algorithm| format!("RL.{algorithm} {algorithm} 1 50ms")));
    let others = [
        "RL.ACQUIRE lease 1 50ms ID a",
        "RL.TOKEN receipt 1 1s COST 0 ID a",
        "RL.EACH 2 policy policy POLICY plan",
        "RL.BAN ban plan 50ms",
        "CL.THROTTLE cell 0 20 1",
    ];
    client.run_all(others.map(String::from));
    wait_until("the keys expire", || client.run("DBSIZE") == "0");
    assert_eq!(client.info_number("expired_keys"), 9);
}

#[test]
fn a_key_lives_until_its_usage_receipts_and_ban_have_ended() {
    let (_server, mut client) = connect();
    client.check(
        "RL.POLICY SET plan TOKEN 1 1m AND FIXED 1 2h PENALTY 5h",
        "OK",
    );
    for (call, life) in [
        ("RL.TOKEN k 4 1h", HOUR / 4),
        ("RL.LEAKY k 4 1h COST 2", HOUR / 2),
        ("RL.TOKEN k 1 1h COST 3 FORCE", 3 * HOUR),
        ("RL.SLIDE k 4 1h", HOUR),
        ("RL.FIXED k 4 1h", HOUR),
        ("RL.FIXED k 4 36500d", 36_500 * 24 * HOUR),
        ("RL.ACQUIRE k 4 1m ID a", MINUTE),
        ("RL.FIXED k 4 1s ID a", 10 * MINUTE),
        ("RL.FIXED k 4 1h ID a", HOUR),
        ("RL.EACH 1 k SLIDE 4 1h", HOUR),
        ("CL.THROTTLE k 4 1 3600", HOUR),
        ("RL.CHECK k plan", 2 * HOUR),
        ("RL.CHECK k plan COST 2", 5 * HOUR),
        ("RL.BAN k plan 3h", 3 * HOUR),
    ] {
        assert_new_key_lives(&mut client, call, life);
    }
}

#[test]
fn a_keys_life_follows_its_contents_both_ways() {
    let (_server, mut client) = connect();
    // A life that was fixed by an earlier call has run down a little by the time of a later one.
    let about = |life| life - MINUTE..=life;

    assert_new_key_lives(&mut client, "RL.SLIDE k 4 1h", HOUR);
    assert_lives(&mut client, "RL.SLIDE k 4 5h", 5 * HOUR..=5 * HOUR);
    assert_lives(&mut client, "RL.SLIDE k 4 2h", 2 * HOUR..=2 * HOUR);

    assert_new_key_lives(&mut client, "RL.TOKEN k 1 1h CAPACITY 9", HOUR);
    assert_lives(
        &mut client,
        "RL.TOKEN k 1 1h CAPACITY 9 COST 5 ID a",
        about(6 * HOUR),
    );
    assert_lives(
        &mut client,
        "RL.TOKEN k 1 1h CAPACITY 9 COST 0 SETTLE a",
        about(HOUR),
    );

    assert_new_key_lives(&mut client, "RL.ACQUIRE k 4 1h ID a", HOUR);
    assert_lives(&mut client, "RL.ACQUIRE k 4 5h ID b", 5 * HOUR..=5 * HOUR);
    assert_lives(&mut client, "RL.RELEASE k b", about(HOUR));

    client.check("RL.POLICY SET long FIXED 1 2h", "OK");
    client.check("RL.POLICY SET short FIXED 1 1s", "OK");
    assert_new_key_lives(&mut client, "RL.CHECK k long", 2 * HOUR);
    assert_lives(&mut client, "RL.CHECK k short", about(2 * HOUR));
    assert_lives(&mut client, "RL.BAN k short 9h", 9 * HOUR..=9 * HOUR);
    assert_lives(&mut client, "RL.BAN k short 0s", about(2 * HOUR));
}

#[test]
fn a_key_that_is_emptied_goes() {
    let (_server, mut client) = connect();
    charge_each_kind(&mut client);
    client.check("FLUSHALL", "OK");
    for (key, rule) in KINDS {
        client.check(&format!("RL.ALL {key} {rule} ID a"), "1 5 4 0 * 1 1 ok");
        client.check(
            &format!("RL.ALL {key} {rule} COST 0 SETTLE a"),
            "1 5 5 0 0 0 1 ok",
        );
        let life: i64 = client.query(&format!("PTTL {key}"));
        assert!(life != -1 && life <= EXPIRY_SLACK, "{key} lives {life} ms");
    }
}

#[test]
fn a_key_charged_with_at_lives_by_the_real_clock_and_at_least_a_minute() {
    let (_server, mut client) = connect();
    for at in [0, 200_000_000_000_000_i64] {
        assert_new_key_lives(&mut client, &format!("RL.TOKEN k 1 1ms AT {at}"), MINUTE);
        assert_new_key_lives(
            &mut client,
            &format!("RL.ACQUIRE k 1 1s ID a AT {at}"),
            MINUTE,
        );
        assert_new_key_lives(&mut client, &format!("RL.FIXED k 1 1h AT {at}"), HOUR);
    }
    // Each charge gives the full minute again, though the window is the same.
    assert_new_key_lives(&mut client, "RL.FIXED k 9 1s AT 0", MINUTE);
    client.check("PEXPIRE k 30000", "1");
    assert_lives(&mut client, "RL.FIXED k 9 1s AT 1", MINUTE..=MINUTE);
}

#[test]
fn a_key_kept_by_persist_still_forgets_its_usage() {
    let (_server, mut client) = connect();
    client.check("RL.POLICY SET plan FIXED 1 20ms", "OK");
    let rules = ALGORITHMS.map(|algorithm| format!("{algorithm} 1 20ms"));
    for rule in rules
        .iter()
        .map(String::as_str)
        .chain(["LEASE 1 20ms", "POLICY plan"])
    {
        client.run_all(
            [
                "DEL k",
                "MULTI",
                &format!("RL.ALL k {rule} ID a"),
                "PERSIST k",
                "EXEC",
            ]
            .map(String::from),
        );
        let over = client.now() + 22;
        wait_until("the usage ends", || client.now() > over);
        client.check("TTL k", "-1");
        // A log rounds the time of a charge up to the millisecond.
        let decision = client.decide(&format!("RL.ALL k {rule} ID b"));
        let longest = if rule.starts_with("SLIDE") { 21 } else { 20 };
        assert!(
            decision.granted == 1 && (20..=longest).contains(&decision.reset),
            "{rule}: {decision:?}"
        );
    }
}

#[test]
fn the_next_charge_gives_a_persisted_key_its_expiry_back() {
    let (_server, mut client) = connect();
    charge_each_kind(&mut client);
    for (key, rule) in KINDS {
        client.check(&format!("PERSIST {key}"), "1");
        client.check(&format!("RL.ALL {key} {rule} ID b"), "1 5 3 * * 1 1 ok");
        assert!(
            client.query::<i64>(&format!("PTTL {key}")) > HOUR - MINUTE,
            "{key}"
        );
    }
}
