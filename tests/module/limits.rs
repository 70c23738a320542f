//! Each stated limit: the largest input is taken, and the next is refused whole.

use crate::common::{ALGORITHMS, ClientExt, connect};

fn joined(count: usize, separator: &str, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect::<Vec<_>>().join(separator)
}

#[test]
fn ids_and_policy_names_have_1_to_256_bytes() {
    let (_server, mut client) = connect();
    for call in [
        "RL.FIXED a 5 1h ID '?'",
        "RL.ACQUIRE b 5 1h ID '?'",
        "RL.RELEASE b '?'",
        "RL.POLICY SET '?' FIXED 5 1h",
    ] {
        client.check(&call.replace('?', ""), "ERR");
        client.check(&call.replace('?', &"x".repeat(257)), "ERR");
        let reply = client.run(&call.replace('?', &"é".repeat(128)));
        assert!(reply.starts_with('1') || reply == "OK", "{call}: {reply}");
    }
}

#[test]
fn a_call_or_a_policy_has_32_rules() {
    let (_server, mut client) = connect();
    let keyed = |count| {
        joined(count, " AND ", |key| {
            format!("k{key} FIXED {} 1h", 99 - key)
        })
    };
    client.check(&format!("RL.ALL {}", keyed(33)), "ERR");
    client.check(&format!("RL.PEEK {}", keyed(33)), "ERR");
    client.check("DBSIZE", "0");
    client.check(
        &format!("RL.ALL {}", keyed(32)),
        "1 68 67 0 3600000 1 32 ok",
    );

    let rules = |count| joined(count, " AND ", |rule| format!("FIXED {} 1h", 99 - rule));
    client.check(&format!("RL.POLICY SET wide {}", rules(33)), "ERR");
    client.check(&format!("RL.POLICY SET wide {}", rules(32)), "OK");
    client.check("RL.CHECK user wide", "1 68 67 0 3600000 1 32 ok");
    // A policy is one of a call's 32, so editing it never makes its callers' calls too long.
    client.check(
        "RL.PEEK user POLICY wide AND other TOKEN 1 1s",
        "1 1 1 0 0 0 33 ok",
    );
    client.check("DEBUG RELOAD", "OK");
    client.check("RL.CHECK user wide", "1 68 66 0 * 1 32 ok");
}

#[test]
fn a_key_holds_32_live_policies() {
    let (_server, mut client) = connect();
    client.run_all((0..34).map(|name| format!("RL.POLICY SET p{name} FIXED 5 {}m", name + 1)));
    client.run_all((0..32).map(|name| format!("RL.CHECK user p{name} AT 0")));
    client.check("RL.ALL other FIXED 5 1m AND user POLICY p32 AT 0", "ERR");
    client.check("RL.BAN user p32 1h AT 0", "ERR");
    client.check("EXISTS other", "0");
    client.check("RL.CHECK user p31 AT 0", "1 5 3 0 * 1 1 ok");
    // The first policy's usage has ended, which makes room for one more.
    client.check("RL.CHECK user p32 AT 60000", "1 5 4 0 * 1 1 ok");
    client.check("RL.CHECK user p33 AT 60000", "ERR");
}

#[test]
fn a_batch_has_10_000_keys() {
    let (_server, mut client) = connect();
    let batch = |count| {
        format!(
            "RL.EACH {count} {} TOKEN 1 1h",
            joined(count, " ", |key| key.to_string())
        )
    };
    client.check(&batch(10_001), "ERR");
    client.check("DBSIZE", "0");
    assert_eq!(client.query::<Vec<i64>>(&batch(10_000)), [1; 10_000]);
    assert_eq!(client.query::<Vec<i64>>(&batch(10_000)), [0; 10_000]);
}

#[test]
fn a_server_has_100_000_policies() {
    let (_server, mut client) = connect();
    client.run_all((0..100_000).map(|name| format!("RL.POLICY SET p{name} FIXED 5 1m")));
    client.check("RL.POLICY SET more FIXED 5 1m", "ERR");
    client.check("RL.POLICY SET p7 FIXED 7 1m", "OK");
    client.check("DEBUG RELOAD", "OK");
    assert_eq!(client.info_number("rl_policies"), 100_000);
    client.check("RL.CHECK user p7", "1 7 6 0 60000 1 1 ok");
    client.check("RL.POLICY DEL p7", "1");
    client.check("RL.POLICY SET more FIXED 5 1m", "OK");
}

/// 20,000 of the largest cost pass 2^64.
#[test]
fn a_debt_saturates_and_every_number_stays_below_2_to_the_53() {
    let (_server, mut client) = connect();
    for algorithm in ALGORITHMS {
        for rule in ["1 36500d", "1000000000000000 1h"] {
            let call = format!("RL.{algorithm} key {rule}");
            client.run("DEL key");
            client.run_all(
                (0..20_000)
                    .map(|step| format!("{call} COST 1000000000000000 FORCE AT {}", step / 100)),
            );
            for _ in 0..2 {
                let decision = client.decide(&format!("{call} AT 200"));
                assert!(
                    !decision.allowed && decision.remaining == 0,
                    "{call}: {decision:?}"
                );
                for number in [decision.wait, decision.reset] {
                    assert!((1..1 << 53).contains(&number), "{call}: {decision:?}");
                }
                let usage: i64 = client.map("RL.INFO key")["usage"].parse().unwrap();
                assert!((1..1 << 53).contains(&usage), "{call}: usage {usage}");
                assert!(client.query::<i64>("PTTL key") > 0, "{call}");
                client.check("DEBUG RELOAD", "OK");
            }
        }
    }
}
