//! Many connections on one key get exactly the limit between them.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use redis_rl_test_support::Server;

use crate::common::{ALGORITHMS, ClientExt, Decision, connect, in_parallel};

const CONNECTIONS: usize = 50;
const CALLS: usize = 10;

/// Every connection's decisions. Periods here are years long, so nothing drains meanwhile.
fn race(server: &Server, call: impl Fn(usize, usize) -> String + Sync) -> Vec<Decision> {
    in_parallel(server, CONNECTIONS, |caller, client| {
        (0..CALLS)
            .map(|turn| client.decide(&call(caller, turn)))
            .collect::<Vec<_>>()
    })
    .concat()
}

fn granted(decisions: &[Decision]) -> i64 {
    decisions.iter().map(|decision| decision.granted).sum()
}

#[test]
fn each_algorithm_admits_exactly_its_limit() {
    let server = Server::start();
    for algorithm in ALGORITHMS {
        let decisions = race(&server, |_, _| {
            format!("RL.{algorithm} {algorithm} 137 1000d")
        });
        let mut remaining: Vec<_> = decisions
            .iter()
            .filter(|decision| decision.allowed)
            .map(|it| it.remaining)
            .collect();
        remaining.sort();
        assert_eq!(remaining, Vec::from_iter(0..137), "{algorithm}");
    }
}

#[test]
fn partial_grants_add_up_to_the_limit() {
    let server = Server::start();
    for algorithm in ALGORITHMS {
        let call = |_, _| format!("RL.{algorithm} {algorithm} 1000 1000d COST 7 PARTIAL");
        assert_eq!(granted(&race(&server, call)), 1000, "{algorithm}");
    }
}

#[test]
fn parallel_retries_are_charged_once() {
    let server = Server::start();
    for algorithm in ALGORITHMS {
        let decisions = race(&server, |_, turn| {
            format!("RL.{algorithm} {algorithm} 10 1000d ID r{turn}")
        });
        assert!(
            decisions.iter().all(|decision| decision.allowed),
            "{algorithm}"
        );
        assert_eq!(granted(&decisions), 10, "{algorithm}");
    }
}

#[test]
fn several_rules_are_charged_together_or_not_at_all() {
    let (server, mut client) = connect();
    let decisions = race(&server, |caller, _| {
        format!(
            "RL.ALL user{caller} SLIDE 4 1000d AND spent FIXED 9999 1000d AND all TOKEN 137 1000d"
        )
    });
    assert_eq!(
        decisions.iter().filter(|decision| decision.allowed).count(),
        137
    );
    assert_eq!(
        client.decide("RL.PEEK spent FIXED 9999 1000d").remaining,
        9999 - 137
    );
    let by_users: i64 = (0..CONNECTIONS)
        .map(|caller| {
            4 - client
                .decide(&format!("RL.PEEK user{caller} SLIDE 4 1000d"))
                .remaining
        })
        .sum();
    assert_eq!(by_users, 137);
}

#[test]
fn a_semaphore_never_has_more_holders_than_slots() {
    let (server, mut client) = connect();
    let holders = AtomicI64::new(0);
    in_parallel(&server, CONNECTIONS, |caller, client| {
        for _ in 0..CALLS {
            client.check(
                &format!("RL.ACQUIRE pool 3 1h ID {caller} BLOCK 1m"),
                "1 3 * 0 * 1",
            );
            assert!(holders.fetch_add(1, SeqCst) < 3);
            client.check("PING", "PONG");
            holders.fetch_sub(1, SeqCst);
            client.check(&format!("RL.RELEASE pool {caller}"), "1");
        }
    });
    client.check("RL.PEEK pool LEASE 3 1h", "1 3 3 0 0 0 1 ok");
}
