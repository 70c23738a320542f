//! What the server tells clients about the commands.

use std::collections::BTreeMap;

use redis::Value;
use redis_rl_test_support::flatten;

use crate::common::connect;

/// Each command, and the keywords that redis-cli should hint at.
const KEYWORDS: [(&str, &str); 19] = [
    (
        "rl.token",
        "CAPACITY COST AT ID PARTIAL FORCE SETTLE RESERVE",
    ),
    ("rl.leaky", "CAPACITY COST AT ID PARTIAL FORCE SETTLE"),
    ("rl.slide", "PRECISION COST AT ID PARTIAL FORCE SETTLE"),
    ("rl.fixed", "ALIGN COST AT ID PARTIAL FORCE SETTLE"),
    ("rl.acquire", "ID COST AT BLOCK"),
    ("rl.release", "AT"),
    ("rl.all", "COST AND AT ID FORCE SETTLE DETAIL"),
    ("rl.peek", "COST AND AT DETAIL"),
    ("rl.each", "COST AT DETAIL"),
    ("rl.check", "COST AT ID PARTIAL FORCE SETTLE DETAIL"),
    ("rl.policy|set", "PENALTY"),
    ("rl.policy|mode", ""),
    ("rl.policy|get", ""),
    ("rl.policy|del", ""),
    ("rl.ban", "AT"),
    ("rl.info", ""),
    ("rl.stats", ""),
    ("rl.top", ""),
    ("cl.throttle", ""),
];

#[test]
fn the_module_is_named_rl_and_leaves_rl_throttle_free() {
    let (_server, mut client) = connect();
    assert!(client.run("MODULE LIST").contains("name rl "));
    client.check("COMMAND INFO rl.throttle", "nil");
}

#[test]
fn every_command_has_a_summary_and_argument_hints() {
    let (_server, mut client) = connect();
    for (command, keywords) in KEYWORDS {
        let docs: BTreeMap<String, BTreeMap<String, Value>> =
            client.query(&format!("COMMAND DOCS {command}"));
        let docs = &docs[command];
        assert!(
            docs.contains_key("summary") && docs.contains_key("arguments"),
            "{command}: {docs:?}"
        );
        let arguments = flatten(&docs["arguments"]);
        for keyword in keywords.split_whitespace() {
            assert!(
                arguments.contains(&format!("token {keyword}")),
                "{command} lacks {keyword}"
            );
        }
    }
}

#[test]
fn every_key_is_found_and_nothing_else() {
    let (_server, mut client) = connect();
    for (call, keys) in [
        ("RL.TOKEN a 1 1s", "a"),
        ("RL.LEAKY a 1 1s ID b", "a"),
        ("RL.SLIDE a 1 1s", "a"),
        ("RL.FIXED a 1 1s", "a"),
        ("RL.ACQUIRE a 1 1s ID b", "a"),
        ("RL.RELEASE a b", "a"),
        ("RL.CHECK a plan", "a"),
        ("RL.BAN a plan 1s", "a"),
        ("RL.INFO a", "a"),
        ("CL.THROTTLE a 1 1 1", "a"),
        ("RL.ALL a TOKEN 1 1s", "a"),
        (
            "RL.ALL a TOKEN 1 1s CAPACITY 2 COST 1 and b POLICY unknown AND c LEASE 1 1s ID r",
            "a b c",
        ),
        (
            "RL.ALL AND TOKEN 1 1s AND AT POLICY AND AND ID FIXED 1 1d ALIGN UTC ID AND DETAIL",
            "AND AT ID",
        ),
        (
            "RL.PEEK a SLIDE 1 1s PRECISION 1s AND b POLICY plan DETAIL",
            "a b",
        ),
        ("RL.EACH 3 a TOKEN a TOKEN 1 1s", "a TOKEN a"),
    ] {
        assert_eq!(
            client.run(&format!("COMMAND GETKEYS {call}")),
            keys,
            "{call}"
        );
        let flags = client.run(&format!("COMMAND GETKEYSANDFLAGS {call}"));
        let reads_only = call.starts_with("RL.PEEK") || call.starts_with("RL.INFO");
        assert_eq!(
            (flags.contains("RO"), flags.contains("RW")),
            (reads_only, !reads_only),
            "{call}: {flags}"
        );
    }
    for call in [
        "RL.POLICY SET a FIXED 1 1s",
        "RL.STATS a",
        "RL.EACH 9 a TOKEN 1 1s",
        "RL.EACH -1 a TOKEN 1 1s",
    ] {
        client.check(&format!("COMMAND GETKEYS {call}"), "ERR");
    }
}

#[test]
fn policy_changes_are_tipped_for_every_primary() {
    let (_server, mut client) = connect();
    for subcommand in ["set", "mode", "del"] {
        let info = client.run(&format!("COMMAND INFO rl.policy|{subcommand}"));
        assert!(info.contains("request_policy:all_shards"), "{info}");
    }
}

#[test]
fn a_decision_is_the_same_integers_in_both_protocols() {
    let (server, client) = connect();
    for (key, mut client) in [client, server.client_resp3()].into_iter().enumerate() {
        let six = [1, 2, 1, 0, 500, 1].map(Value::Int).to_vec();
        assert_eq!(
            client.value(&format!("RL.TOKEN a{key} 2 1s")),
            Value::Array(six.clone())
        );
        let batch = client.value(&format!("RL.EACH 1 b{key} TOKEN 2 1s DETAIL"));
        assert_eq!(batch, Value::Array(vec![Value::Array(six.clone())]));

        let reply = client.value(&format!("RL.ALL c{key} TOKEN 2 1s DETAIL"));
        let reply = reply.as_sequence().unwrap();
        assert_eq!(
            (&reply[..6], &reply[6], flatten(&reply[7]).as_str()),
            (&six[..], &Value::Int(1), "ok")
        );
        let row = [six, vec![Value::Int(2), Value::Int(1000)]].concat();
        assert_eq!(reply[8..], [Value::Array(vec![Value::Array(row)])]);
    }
}
