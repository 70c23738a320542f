//! `RL.INFO`, `INFO rl`, `RL.STATS` and `RL.TOP`.

use std::collections::BTreeMap;

use redis::Value;
use redis_rl_test_support::{Client, flatten};

use crate::common::{ClientExt, KINDS, charge_each_kind, connect};

#[track_caller]
fn assert_fields(client: &mut Client, line: &str, expected: &[(&str, &str)]) {
    let map = client.map(line);
    for (name, value) in expected {
        assert_eq!(
            map.get(*name).map(String::as_str),
            Some(*value),
            "{name} in {map:?}"
        );
    }
}

#[test]
fn key_info_shows_each_kind_of_key() {
    let (server, mut client) = connect();
    charge_each_kind(&mut client);
    for (key, _) in KINDS {
        assert_fields(
            &mut client,
            &format!("RL.INFO {key}"),
            &[("algorithm", key)],
        );
        assert!(matches!(
            server.client_resp3().value(&format!("RL.INFO {key}")),
            Value::Map(_)
        ));
    }

    client.run_all(
        [
            "RL.TOKEN bucket 10 10s COST 4 AT 1000",
            "RL.SLIDE log 10 1h COST 4 AT 1000",
            "RL.SLIDE log 10 1h COST 3 ID r1 AT 2000",
            "RL.ACQUIRE pool 10 1m ID a COST 2 AT 1000",
            "RL.CHECK user plan COST 3 AT 1000",
            "RL.BAN user plan 2h AT 1000",
        ]
        .map(String::from),
    );
    let bucket = [
        ("usage", "4"),
        ("updated", "1000"),
        ("ends", "5000"),
        ("receipts", "0"),
        ("ban", "0"),
    ];
    assert_fields(&mut client, "RL.INFO bucket", &bucket);
    let log = [
        ("usage", "7"),
        ("entries", "2"),
        ("receipts", "1"),
        ("ends", "3602000"),
    ];
    assert_fields(&mut client, "RL.INFO log", &log);
    assert_fields(
        &mut client,
        "RL.INFO pool",
        &[("usage", "2"), ("leases", "a 2 61000")],
    );
    let policies = &client.map("RL.INFO user")["policies"];
    for part in [
        "plan ",
        "ban 7201000",
        "algorithm fixed",
        "period 1h",
        "usage 3",
    ] {
        assert!(policies.contains(part), "{part} in {policies}");
    }
}

#[test]
fn key_info_lists_the_first_thousand_leases() {
    let (_server, mut client) = connect();
    client.run_all((0..1200).map(|id| format!("RL.ACQUIRE pool 9999 1h ID {id} AT {id}")));
    let info: BTreeMap<String, Value> = client.query("RL.INFO pool");
    let leases = info["leases"].as_sequence().unwrap();
    assert_eq!(
        (leases.len(), flatten(&info["usage"]).as_str()),
        (1000, "1200")
    );
    assert_eq!(flatten(&leases[0]), "0 1 3600000");
}

#[test]
fn server_info_counts_decisions_by_algorithm() {
    let (_server, mut client) = connect();
    for (rank, (name, rule)) in (1..).zip(&KINDS[..5]) {
        client.run_all((0..5 + rank).map(|id| format!("RL.ALL {name} {rule} ID {id}")));
        client.run(&format!("RL.PEEK {name} {rule}"));
    }
    client.run_all(
        [
            "RL.TOKEN token 1 1h",
            "RL.EACH 3 a b a TOKEN 1 1h",
            "CL.THROTTLE cell 0 1 3600",
            "RL.SLIDE log 1 1h",
            "RL.ACQUIRE pool 1 1h ID a",
            "RL.ACQUIRE pool 1 1h ID b BLOCK 1ms",
        ]
        .map(String::from),
    );
    let info = client.run("INFO rl");
    for (name, allowed, denied) in [
        ("token", 8, 3),
        ("leaky", 5, 2),
        ("slide", 6, 3),
        ("fixed", 5, 4),
        ("lease", 6, 6),
    ] {
        for line in [
            format!("rl_{name}_allowed:{allowed}\r"),
            format!("rl_{name}_denied:{denied}\r"),
        ] {
            assert!(info.contains(&line), "{line}\n{info}");
        }
    }
}

#[test]
fn server_info_counts_errors_and_policies() {
    let (_server, mut client) = connect();
    client.run_all(
        [
            "SET text a",
            "RL.POLICY SET a FIXED 1 1s",
            "RL.POLICY SET b FIXED 1 1s",
        ]
        .map(String::from),
    );
    client.check("RL.TOKEN k 1 1", "ERR");
    client.check("RL.TOKEN text 1 1s", "WRONGTYPE");
    client.check("RL.CHECK k nothing", "NOPOLICY");
    assert_eq!(client.info_number("rl_errors"), 3);
    assert_eq!(client.info_number("rl_policies"), 2);
    client.check("RL.POLICY DEL a", "1");
    assert_eq!(client.info_number("rl_policies"), 1);
}

#[test]
fn server_info_says_whether_keys_can_be_evicted() {
    let (_server, mut client) = connect();
    for (memory, policy, evictable) in [
        ("1gb", "noeviction", 0),
        ("1gb", "allkeys-lru", 1),
        // Every limiter key has a TTL.
        ("1gb", "volatile-ttl", 1),
        ("0", "allkeys-lru", 0),
    ] {
        client.check(
            &format!("CONFIG SET maxmemory {memory} maxmemory-policy {policy}"),
            "OK",
        );
        assert_eq!(
            client.info_number("rl_keys_evictable"),
            evictable,
            "{memory} {policy}"
        );
    }
}

#[test]
fn a_call_counts_once_for_its_policy() {
    let (server, mut client) = connect();
    client.check("RL.STATS", "");
    client.check("RL.POLICY SET idle FIXED 1 1h", "OK");
    client.check(
        "RL.POLICY SET login FIXED 2 1h AND SLIDE 9 1h PENALTY 1h",
        "OK",
    );
    client.run_all((0..6).map(|_| "RL.CHECK a login".to_owned()));
    client.run("RL.PEEK a POLICY login");
    client.check("RL.POLICY MODE login shadow", "OK");
    client.check("RL.EACH 7 b b b b b b b POLICY login", "1 1 1 1 1 1 1");
    let counts = "allowed 4 denied 1 shadowed 5 banned 3";
    client.check("RL.STATS login", counts);

    client.check("RL.POLICY SET login FIXED 3 1h", "OK");
    let idle = "allowed 0 denied 0 shadowed 0 banned 0";
    assert_fields(
        &mut client,
        "RL.STATS",
        &[("login", counts), ("idle", idle)],
    );
    assert!(matches!(
        server.client_resp3().value("RL.STATS"),
        Value::Map(_)
    ));
    client.check("RL.POLICY DEL login", "1");
    client.check("RL.STATS login", "NOPOLICY");
}

#[test]
fn top_lists_the_keys_denied_most() {
    let (_server, mut client) = connect();
    client.check("RL.TOP", "");
    client.check("RL.POLICY SET trial FIXED 1 1h", "OK");
    client.check("RL.POLICY MODE trial shadow", "OK");
    for (calls, call) in [
        (401, "RL.ALL innocent FIXED 999 1h AND worst FIXED 1 1h"),
        (201, "RL.TOKEN bad 1 1h"),
        (101, "RL.CHECK watched trial"),
        (900, "RL.TOKEN welcome 999 1h"),
        (900, "RL.PEEK peeked TOKEN 0 1h"),
    ] {
        client.run_all((0..calls).map(|_| call.to_owned()));
    }
    let top: Vec<(String, i64)> = client.query("RL.TOP");
    assert!(
        top.iter()
            .map(|(key, _)| key)
            .eq(["worst", "bad", "watched"]),
        "{top:?}"
    );
    for ((_, count), denials) in top.iter().zip([400, 200, 100]) {
        assert!((denials / 2..denials * 2).contains(count), "{top:?}");
    }
    client.check("RL.TOP 1", "worst *");
}

#[test]
fn top_finds_a_flood_among_many_keys_in_fixed_memory() {
    let (_server, mut client) = connect();
    let mut deny = |client: &mut Client, round: u32| {
        for batch in 0..200 {
            let keys = (0..100).map(|key| match key % 20 {
                0 => "flood".to_owned(),
                _ => format!("{round}:{batch}:{key:0200}"),
            });
            client.run(&format!(
                "RL.EACH 100 {} TOKEN 0 1s",
                Vec::from_iter(keys).join(" ")
            ));
        }
        client.info_number("used_memory")
    };
    let deny = &mut deny;
    let (first, second) = (deny(&mut client, 0), deny(&mut client, 1));
    assert!(
        second - first < 200_000,
        "grew from {first} to {second} bytes"
    );
    client.check("RL.TOP 1", "flood *");

    let huge = vec![b'k'; 1 << 20];
    for suffix in 0..30 {
        for _ in 0..3 {
            client.call(&[
                &b"RL.TOKEN"[..],
                &[&[suffix][..], &huge].concat(),
                b"0",
                b"1s",
            ]);
        }
    }
    assert!(
        client.info_number("used_memory") - second < 8 << 20,
        "long keys are kept whole"
    );
}
