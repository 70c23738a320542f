//! An error names the argument and shows a valid form.

use redis_rl_test_support::flatten;

use crate::common::connect;
use crate::common::script::assert_none;

/// A mistake, and what its error must mention in any letter case. `a|b` takes either.
const MISTAKES: &[(&str, &[&str])] = &[
    ("RL.TOKEN k 5 60", &["period", "60s|1s|1m"]),
    ("RL.TOKEN k 5 1M", &["period", "1m|min", "mo"]),
    ("RL.TOKEN k 5 1mo", &["period", "FIXED"]),
    ("RL.TOKEN k 5 0s", &["period", "1ms|1 ms"]),
    ("RL.TOKEN k 5 0.5ms", &["period", "ms|millisecond"]),
    ("RL.TOKEN k 5 40000d", &["period", "100 years"]),
    ("RL.TOKEN k 5 soon", &["period", "0s|1s|1m"]),
    ("RL.TOKEN k 2.5 1s", &["limit", "whole|integer"]),
    ("RL.TOKEN k -5 1s", &["limit", "0 to"]),
    ("RL.TOKEN k 1s 5", &["limit", "key limit period"]),
    ("RL.TOKEN k 100/m", &["limit", "100 1m"]),
    ("RL.TOKEN k 0.5 1s", &["limit", "1 2s"]),
    ("RL.TOKEN k 5 1,000ms", &["period", "comma"]),
    ("RL.TOKEN k 5 1s DETAIL", &["detail", "RL.ALL"]),
    ("RL.ALL k 'TOKEN 5 1s'", &["quotes"]),
    ("RL.EACH 1 a b TOKEN 5 1s", &["numkeys is 1"]),
    ("RL.BAN k 1h plan", &["duration", "key policy duration"]),
    ("RL.BAN k plan 0", &["duration", "0s for none"]),
    ("RL.FIXED k 5 1d ALIGN America/New York", &["New_York"]),
    (
        "RL.POLICY SET p FIXED 5 1m MODE shadow",
        &["RL.POLICY MODE"],
    ),
    ("RL.POLICY SET plan deny", &["RL.POLICY MODE"]),
    ("RL.TOKEN k 5 1s COST -1", &["cost", "0 to", "SETTLE"]),
    ("RL.TOKEN k 5 1s COST", &["cost"]),
    ("RL.TOKEN k 5 1s COST 1 COST 2", &["cost", "once|twice"]),
    ("RL.TOKEN k 5 1s CAPACITY 0", &["capacity", "1 to"]),
    (
        "RL.TOKEN k 1 1d CAPACITY 1000000",
        &["capacity", "100 years"],
    ),
    ("RL.TOKEN k 5 1s BURST 10", &["burst", "capacity"]),
    ("RL.TOKEN k 5 1s PRECISION 1ms", &["precision"]),
    ("RL.TOKEN k 5 1s AT yesterday", &["AT ", "ms|millisecond"]),
    ("RL.TOKEN k 5 1s ID ''", &["id", "256"]),
    ("RL.TOKEN k 5 1s PARTIAL FORCE", &["partial", "force"]),
    ("RL.TOKEN k 5 1s RESERVE 5", &["reserve", "5s|0s|1s"]),
    ("RL.LEAKY k 5 1s RESERVE 1s", &["reserve", "token"]),
    ("RL.SLIDE k 5 1s PRECISION 2s", &["precision", "period"]),
    (
        "RL.FIXED k 5 1d ALIGN Mars/Olympus",
        &["align", "UTC|Asia/|Europe/|America/"],
    ),
    ("RL.FIXED k 5 7h ALIGN UTC", &["period", "24|day"]),
    ("RL.ACQUIRE k 5 30 ID a", &["ttl", "0s|1s|1m"]),
    ("RL.ACQUIRE k 5 30s COST 1", &["ID"]),
    ("RL.ACQUIRE k 5 30s ID a BLOCK 5", &["block", "5s|0s|1s"]),
    ("RL.ACQUIRE k 5 30s ID a BLOCK 5s AT 0", &["block", "AT"]),
    ("RL.ALL k LEASE 5 30s", &["lease", "ID"]),
    ("RL.ALL k BUCKET 5 1s", &["token", "slide"]),
    (
        "RL.ALL k TOKEN 5 1s AND k TOKEN 5 1s",
        &["key", "once|twice"],
    ),
    ("RL.EACH two a b TOKEN 5 1s", &["numkeys"]),
    ("RL.EACH 1 k LEAKY 5 1s", &["leaky", "detail"]),
    ("RL.EACH 1 k LEASE 5 1s", &["lease"]),
    (
        "RL.POLICY SET p FIXED 5 1m PENALTY 30",
        &["penalty", "0s|1s|1m"],
    ),
    (
        "RL.POLICY MODE plan off",
        &["enforce", "shadow", "allow", "deny"],
    ),
    ("RL.BAN k plan 30", &["duration|ban", "0s|1s|1m"]),
    ("CL.THROTTLE k many 1 1", &["max_burst"]),
    ("CL.THROTTLE k 1 1 1m", &["seconds"]),
    (
        "CONFIG SET rl.receipt-ttl 600",
        &["receipt-ttl", "0s|1s|1m"],
    ),
];

#[test]
fn errors_say_what_is_wrong_and_what_to_write() {
    let (_server, mut client) = connect();
    client.check("RL.POLICY SET plan FIXED 5 1m", "OK");
    let mut unhelpful = Vec::new();
    for (call, mentions) in MISTAKES {
        let reply = client.run(call);
        let text = reply.to_lowercase();
        let has = |mention: &&str| {
            mention
                .split('|')
                .any(|word| text.contains(&word.to_lowercase()))
        };
        if !(reply.starts_with("ERR ") && mentions.iter().all(has)) {
            unhelpful.push(format!(
                "{call}\n  should mention {mentions:?}\n  got: {reply}"
            ));
        }
    }
    assert_none(&unhelpful);
    client.check("DBSIZE", "0");
}

#[test]
fn wrongtype_names_the_key_and_what_it_holds() {
    let (_server, mut client) = connect();
    client.check("RL.POLICY SET plan FIXED 5 1m", "OK");
    client.check("RL.TOKEN bucket 5 1h", "1 5 4 0 * 1");
    client.check("RL.CHECK user plan", "1 5 4 0 * 1 1 ok");
    client.check("SET text 1", "OK");
    let bucket = "WRONGTYPE key 'bucket' holds the usage of a TOKEN rule;";
    client.check("RL.SLIDE bucket 5 1h", bucket);
    client.check("RL.ACQUIRE bucket 5 1h ID a", bucket);
    client.check("RL.CHECK bucket plan", bucket);
    client.check(
        "RL.ALL new TOKEN 5 1h AND bucket TOKEN 5 1h AND user FIXED 5 1h",
        "WRONGTYPE key 'user' holds the usage of policies;",
    );
    client.check(
        "RL.PEEK user POLICY plan AND text FIXED 5 1h",
        "WRONGTYPE key 'text' holds a value",
    );
}

#[test]
fn an_argument_quoted_in_an_error_stays_one_short_line() {
    let (_server, mut client) = connect();
    let long = vec![b'9'; 1 << 20];
    let calls: [&[&[u8]]; 5] = [
        &[b"RL.TOKEN", b"k", b"?", b"1s"],
        &[b"RL.TOKEN", b"k", b"1", b"?"],
        &[b"RL.TOKEN", b"k", b"1", b"1s", b"?"],
        &[b"RL.FIXED", b"k", b"1", b"1d", b"ALIGN", b"?"],
        &[b"RL.CHECK", b"k", b"?"],
    ];
    for call in calls {
        for odd in [&b"1\r\n+OK"[..], b"\0", b"\xff\xfe", b"%s%n", &long] {
            let call: Vec<_> = call
                .iter()
                .map(|word| if *word == b"?" { odd } else { word })
                .collect();
            let reply = flatten(&client.call(&call));
            assert!(
                reply.starts_with("ERR ") || reply.starts_with("NOPOLICY "),
                "{reply}"
            );
            assert!(reply.len() < 1000, "an error of {} bytes", reply.len());
            client.check("PING", "PONG");
        }
    }
}
