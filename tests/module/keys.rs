//! Limiter keys under the server's own key commands.

use redis::Value;
use redis_rl_test_support::{Client, Server, flatten, wait_until};

use crate::common::{ClientExt, KINDS, charge_each_kind, connect, survival};

/// Does `action` to every key, again and again, and expects no answer to change.
fn survives(action: fn(&mut Client, &str)) {
    survival::survives(
        Server::start(),
        |server| server,
        |server| {
            let mut client = server.client();
            for key in client.query::<Vec<String>>("KEYS *") {
                action(&mut client, &key);
            }
        },
    );
}

fn restore(client: &mut Client, key: &str, expiry: &str, payload: &[u8]) -> Value {
    let [key, expiry] = [key, expiry].map(str::as_bytes);
    client.call(&[b"RESTORE", key, expiry, payload, b"REPLACE", b"ABSTTL"])
}

fn memory(client: &mut Client, key: &str) -> i64 {
    client.query(&format!("MEMORY USAGE {key}"))
}

#[test]
fn dump_and_restore_change_no_answer() {
    survives(|client, key| {
        let payload: Vec<u8> = client.query(&format!("DUMP {key}"));
        let expiry = client.run(&format!("PEXPIRETIME {key}"));
        assert_eq!(restore(client, key, &expiry, &payload), Value::Okay);
    });
}

#[test]
fn copy_rename_and_move_change_no_answer() {
    survives(|client, key| {
        client.check(&format!("COPY {key} copy DB 1"), "1");
        client.check(&format!("UNLINK {key}"), "1");
        client.check("SELECT 1", "OK");
        client.check("MOVE copy 0", "1");
        client.check("SELECT 0", "OK");
        client.check(&format!("RENAME copy {key}"), "OK");
    });
}

#[test]
fn migrate_changes_no_answer() {
    let ((_source, mut client), (target, mut there)) = (connect(), connect());
    charge_each_kind(&mut client);
    there.check("RL.POLICY SET plan FIXED 5 1h", "OK");
    for (key, rule) in KINDS {
        client.check(
            &format!("MIGRATE 127.0.0.1 {} {key} 0 60000 COPY", target.port()),
            "OK",
        );
        let call = format!("RL.ALL {key} {rule} ID b AT {}", client.now());
        assert_eq!(there.run(&call), client.run(&call), "{key}");
    }
}

#[test]
fn a_copy_is_charged_apart_and_has_its_own_digest() {
    let (_server, mut client) = connect();
    charge_each_kind(&mut client);
    for (key, rule) in KINDS {
        client.check(&format!("COPY {key} copy REPLACE"), "1");
        let digest = client.run(&format!("DEBUG DIGEST-VALUE {key}"));
        assert_eq!(client.run("DEBUG DIGEST-VALUE copy"), digest, "{key}");
        client.check(&format!("RL.ALL copy {rule} ID b"), "1 5 3 * * 1 1 ok");
        assert_ne!(client.run("DEBUG DIGEST-VALUE copy"), digest, "{key}");
        assert_eq!(
            client.run(&format!("DEBUG DIGEST-VALUE {key}")),
            digest,
            "{key}"
        );
    }
}

#[test]
fn a_key_of_another_algorithm_is_left_as_it_was() {
    let (_server, mut client) = connect();
    charge_each_kind(&mut client);
    let digest = client.run("DEBUG DIGEST");
    for (key, _) in KINDS {
        for (_, rule) in KINDS.iter().filter(|(other, _)| *other != key) {
            client.check(&format!("RL.ALL {key} {rule} ID b"), "WRONGTYPE");
            client.check(&format!("RL.PEEK {key} {rule}"), "WRONGTYPE");
        }
        client.check(&format!("GET {key}"), "WRONGTYPE");
        client.check(&format!("TYPE {key}"), "redis-rl0");
    }
    client.check("RL.RELEASE token a", "WRONGTYPE");
    client.check("RL.ACQUIRE token 1 1s ID a BLOCK 1m", "WRONGTYPE");
    client.check("CL.THROTTLE slide 1 1 1", "WRONGTYPE");
    assert_eq!(client.run("DEBUG DIGEST"), digest);
}

#[test]
fn a_key_of_another_type_is_left_as_it_was() {
    let (_server, mut client) = connect();
    charge_each_kind(&mut client);
    let mut makers = vec![
        "SET k text",
        "RPUSH k a",
        "SADD k a",
        "ZADD k 1 a",
        "HSET k a b",
        "XADD k * a b",
    ];
    // Types that came after the module API's own list.
    for (command, maker) in [("ARSET", "ARSET k 0 a"), ("VADD", "VADD k VALUES 1 1 a")] {
        if client.run(&format!("COMMAND INFO {command}")) != "nil" {
            makers.push(maker);
        }
    }
    for maker in makers {
        client.run_all(["DEL k", maker].map(String::from));
        let digest = client.run("DEBUG DIGEST-VALUE k");
        for (_, rule) in KINDS {
            client.check(&format!("RL.ALL k {rule} ID b"), "WRONGTYPE");
        }
        for call in [
            "RL.TOKEN k 1 1s",
            "RL.FIXED k 0 1s",
            "RL.SLIDE k 1 1s COST 0",
            "RL.ACQUIRE k 1 1s ID a BLOCK 1m",
            "RL.RELEASE k a",
            "RL.PEEK k TOKEN 1 1s",
            "RL.CHECK k plan",
            "RL.BAN k plan 1m",
            "RL.INFO k",
            "CL.THROTTLE k 1 1 1",
        ] {
            client.check(call, "WRONGTYPE");
        }
        assert_eq!(client.run("DEBUG DIGEST-VALUE k"), digest, "{maker}");
        client.check("TTL k", "-1");
    }
}

#[test]
fn a_wrong_key_in_a_batch_gets_an_error_in_its_place() {
    let (_server, mut client) = connect();
    client.check("SET text hello", "OK");
    for (detail, allowed) in [("", "1"), ("DETAIL", "1 1 0 0 1000 1")] {
        client.run("DEL a b");
        let reply = client.value(&format!("RL.EACH 3 a text b TOKEN 1 1s AT 0 {detail}"));
        let replies: Vec<_> = reply.as_sequence().unwrap().iter().map(flatten).collect();
        assert_eq!([&replies[0], &replies[2]], [allowed, allowed]);
        assert!(
            replies.len() == 3 && replies[1].starts_with("WRONGTYPE"),
            "{replies:?}"
        );
    }
}

#[test]
fn keys_ids_and_policy_names_are_any_bytes() {
    let (_server, mut client) = connect();
    let odd: [&[u8]; 5] = [b"\0", b"\0a", b"\xff", b"\xfe", b"a\r\n+OK %s"];
    for name in odd {
        assert_eq!(
            client.call(&[&b"RL.POLICY"[..], b"SET", name, b"LEASE", b"5", b"1h"]),
            Value::Okay
        );
    }
    for expected in ["1 1 ok", "0 1 repeat"] {
        for name in odd {
            for id in odd {
                let reply = flatten(&client.call(&[b"RL.CHECK", name, name, b"ID", id]));
                assert!(reply.ends_with(expected), "{name:?} {id:?}: {reply}");
            }
        }
        client.check("DEBUG RELOAD", "OK");
    }
    let mut sorted = odd.to_vec();
    sorted.sort();
    assert_eq!(client.query::<Vec<Vec<u8>>>("RL.POLICY LIST"), sorted);
    client.check("DBSIZE", "5");
}

#[test]
fn memory_usage_follows_what_a_key_holds() {
    let (_server, mut client) = connect();
    client.run_all((0..5000).map(|at| format!("RL.TOKEN bucket 9999 1h AT {at}")));
    assert!(memory(&mut client, "bucket") <= 160);

    for rule in ["SLIDE 9999 1h", "LEASE 9999 1h", "FIXED 9999 1h"] {
        // The server's own count is the yardstick, once the pipeline's buffers have gone.
        let used = |client: &mut Client| {
            client.info_number("used_memory") - client.info_number("mem_clients_normal")
        };
        // A server each, since a deleted key is freed in the background.
        let (_server, mut client) = connect();
        let before = used(&mut client);
        for batch in 0..100 {
            client.run_all(
                (batch * 90..batch * 90 + 90)
                    .map(|at| format!("RL.ALL big {rule} ID r{at} AT {at}")),
            );
        }
        let (reported, grown) = (memory(&mut client, "big"), used(&mut client) - before);
        assert!(
            (grown / 2..grown * 2).contains(&reported),
            "{rule}: reports {reported}, took {grown}"
        );
    }
}

#[test]
fn precision_bounds_a_logs_entries_and_one_instant_shares_one() {
    let (_server, mut client) = connect();
    client.run_all(
        (0..3000).map(|step| format!("RL.SLIDE coarse 9999 1m PRECISION 10s AT {}", step * 50)),
    );
    let entries: i64 = client.map("RL.INFO coarse")["entries"].parse().unwrap();
    assert!((6..=7).contains(&entries), "{entries} entries");
    assert!(memory(&mut client, "coarse") < 1000);

    client.run_all((1..100).map(|cost| format!("RL.SLIDE instant 9999 1m COST {cost} AT 5")));
    assert_eq!(client.map("RL.INFO instant")["entries"], "1");
}

#[test]
fn a_key_gives_back_the_memory_of_a_burst() {
    let (_server, mut client) = connect();
    for rule in ["SLIDE 99999 1m", "LEASE 99999 1m", "TOKEN 99999 1m"] {
        client.run("DEL key");
        client.run_all((0..5000).map(|at| format!("RL.ALL key {rule} ID r{at} AT {at}")));
        let at_the_peak = memory(&mut client, "key");
        client.run_all(
            (1..3000)
                .map(|hour| format!("RL.ALL key {rule} ID r{hour} AT {}", hour * 3_600_000_i64)),
        );
        let after = memory(&mut client, "key");
        assert!(
            after * 10 < at_the_peak,
            "{rule}: {at_the_peak} bytes, then {after}"
        );
    }
}

#[test]
fn a_large_key_is_freed_in_the_background() {
    let (_server, mut client) = connect();
    client.run_all((0..5000).map(|id| format!("RL.ACQUIRE pool 9999 1h ID {id}")));
    client.check("UNLINK pool", "1");
    wait_until("another thread frees it", || {
        client.info_number("lazyfreed_objects") == 1
    });
}
