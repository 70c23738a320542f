//! What the replies promise, on keys in whatever state seeded traffic leaves them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use redis_rl_test_support::{Client, Server};

use crate::common::survival::assert_same_answers;
use crate::common::traffic::Traffic;
use crate::common::{ALGORITHMS, ClientExt, Decision, connect};

/// Whether `call`, made on a copy of `key` named `copy`, passes.
fn passes_on_a_copy(client: &mut Client, key: &str, call: &str) -> bool {
    client.run("DEL copy");
    client.run(&format!("COPY {key} copy"));
    client.decide(call).allowed
}

#[test]
fn wait_and_remaining_are_exact() {
    let (_server, mut client) = connect();
    let mut traffic = Traffic::new(2);
    let mut denials = 0;
    for _ in 0..600 {
        client.run(&traffic.call());
        let (key, algorithm, rule) = traffic.keyed_rule();
        let now = traffic.now();
        let peek = format!("RL.PEEK {key} {algorithm} {rule} COST 2 AT {now}");
        let Decision {
            allowed,
            remaining,
            wait,
            ..
        } = client.decide(&peek);
        let mut passes = |cost, at| {
            let call = format!("RL.{algorithm} copy {rule} COST {cost} AT {at}");
            passes_on_a_copy(&mut client, &key, &call)
        };
        assert_eq!(passes(2, now), allowed, "{peek}");
        assert!(
            passes(remaining, now) && !passes(remaining + 1, now),
            "{peek}: {remaining} left"
        );
        if !allowed {
            denials += 1;
            assert!(
                passes(2, now + wait) && !passes(2, now + wait - 1),
                "{peek}: wait {wait}"
            );
        }
    }
    assert!(
        (50..550).contains(&denials),
        "{denials} denials make a poor mix"
    );
}

#[test]
fn denials_peeks_and_errors_change_no_later_answer() {
    let ((_pestered, mut client), (_quiet, mut control)) = (connect(), connect());
    let (mut traffic, mut noise) = (Traffic::new(3), Traffic::new(4));
    for _ in 0..500 {
        assert_same_answers(&mut client, &mut control, [traffic.call()]);
        let (key, algorithm, rule) = noise.keyed_rule();
        let later = traffic.now() + 200_000;
        let changes = client.changes();
        client.check(
            &format!("RL.{algorithm} {key} {rule} COST 99 ID new AT {later}"),
            "0 * * -1 * 0",
        );
        client.check(
            &format!("RL.ALL {key} {algorithm} {rule} AND pool LEASE 9 3m COST 99 AND no FIXED 0 1s ID new AT {later}"),
            "0 * * -1 * 0 * limit",
        );
        client.check(
            &format!("RL.ALL {key} {algorithm} {rule} AND no FIXED 1 1 AT {later}"),
            "ERR",
        );
        client.check(&format!("RL.RELEASE pool nobody AT {later}"), "0");
        client.run(&format!(
            "RL.PEEK {key} {algorithm} {rule} AND user0 POLICY p0 AT {later}"
        ));
        client.run(&format!("RL.INFO {key}"));
        assert_eq!(client.changes(), changes);
    }
    assert_eq!(client.run("DEBUG DIGEST"), control.run("DEBUG DIGEST"));
}

#[test]
fn a_caller_who_obeys_wait_passes_by_the_real_clock() {
    let (_server, mut client) = connect();
    for algorithm in ALGORITHMS {
        let call = format!("RL.{algorithm} {algorithm} 3 50ms");
        // A log rounds the time of a charge up to the millisecond.
        let longest = if algorithm == "SLIDE" { 51 } else { 50 };
        let mut denials = 0;
        while denials < 5 {
            let decision = client.decide(&call);
            if !decision.allowed {
                denials += 1;
                assert!(
                    (1..=longest).contains(&decision.wait),
                    "{algorithm}: {decision:?}"
                );
                sleep(Duration::from_millis(decision.wait.unsigned_abs()));
                assert!(
                    client.decide(&call).allowed,
                    "{algorithm} after {decision:?}"
                );
            }
        }
    }
}

/// A clock read to the millisecond would let this bucket pass one call each millisecond at most.
#[test]
fn a_fast_shallow_bucket_keeps_its_rate() {
    let server = Server::start();
    let mut client = server.client();
    let mut burst = redis::pipe();
    for _ in 0..2000 {
        burst
            .cmd("RL.TOKEN")
            .arg(&["fast", "100000", "1s", "CAPACITY", "1"]);
    }
    redis_rl_test_support::wait_until("a burst passes more than once a millisecond", || {
        let start = Instant::now();
        let replies: Vec<[i64; 6]> = burst.query(client.connection()).unwrap();
        let micros = start.elapsed().as_micros() as i64;
        let allowed: i64 = replies.iter().map(|reply| reply[0]).sum();
        assert!(
            allowed <= micros / 10 + 2,
            "{allowed} allowed in {micros} us"
        );
        allowed > 2 * (micros / 1000 + 2)
    });
}
