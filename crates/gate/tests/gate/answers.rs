//! What `/check` and `/metrics` answer.

use std::thread;
use std::time::{Duration, Instant};

use redis_rl_test_support::Server;

use crate::support::Gate;

const TWO_AN_HOUR: &str = "[[limit]]\nname = 'web'\nkey = '{ip}'\nrule = 'FIXED 2 1h'\n";
const BY_POLICY: &str = "[[limit]]\nkey = '{ip}'\npolicy = 'web'\n";

#[test]
fn a_limit_answers_200_and_then_429_with_the_headers() {
    let server = Server::start();
    let gate = Gate::start(&server, TWO_AN_HOUR);

    let first = gate.check().send();
    assert_eq!(first.status, 200);
    assert_eq!(first.header("RateLimit"), Some("\"1\";r=1;t=3600"));
    assert_eq!(first.header("RateLimit-Policy"), Some("\"1\";q=2;w=3600"));
    assert_eq!(first.header("Retry-After"), None);
    assert_eq!(gate.check().status(), 200);

    let third = gate.check().send();
    third.assert_limited_for(3600);
    assert!(third.header("RateLimit").unwrap().contains(";r=0;"));
    assert_eq!(gate.check().user(2).status(), 200);

    assert_eq!((gate.checks("allowed"), gate.checks("limited")), (3, 1));
    assert_eq!(gate.metric("rl_gate_limit_allowed_total{limit=\"web\"}"), 3);
    assert_eq!(gate.metric("rl_gate_limit_denied_total{limit=\"web\"}"), 1);
    assert_eq!(gate.metric("rl_gate_decision_seconds_count"), 4);
    assert_eq!(gate.metric("rl_gate_degraded_total"), 0);
}

#[test]
fn nginx_gets_403_and_the_real_status_in_a_header() {
    let server = Server::start();
    let gate = Gate::start(&server, &format!("deny_status = 403\n{TWO_AN_HOUR}"));
    assert_eq!(gate.check().statuses(2), [200, 200]);

    let reply = gate.check().send();
    assert_eq!(reply.status, 403);
    assert_eq!(reply.header("RL-Status"), Some("429"));
    assert!(reply.header("Retry-After").is_some());
    // nginx reads no body from the gate, and closes a connection that carries one.
    assert_eq!(reply.body, "");
}

#[test]
fn a_policy_is_followed_through_its_modes() {
    let server = Server::start();
    let mut redis = server.client();
    redis.check("RL.POLICY SET web FIXED 1 1h", "OK");
    let gate = Gate::start(&server, BY_POLICY);
    assert_eq!(gate.check().statuses(2), [200, 429]);

    for (mode, status) in [("shadow", 200), ("allow", 200), ("enforce", 429)] {
        redis.check(&format!("RL.POLICY MODE web {mode}"), "OK");
        assert_eq!(gate.check().status(), status, "{mode}");
    }
    redis.check("RL.POLICY MODE web deny", "OK");
    let reply = gate.check().user(2).send();
    assert_eq!((reply.status, reply.header("Retry-After")), (503, None));
    assert_eq!(gate.checks("unavailable"), 1);
}

#[test]
fn an_unknown_policy_is_an_error_whatever_the_outage_setting() {
    let server = Server::start();
    let gate = Gate::start(&server, &format!("{BY_POLICY}outage = 'allow'"));
    assert_eq!(gate.check().statuses(20), [500; 20]);
    assert_eq!(gate.checks("error"), 20);
    let lines = gate.process.log().matches("NOPOLICY").count();
    assert!((1..10).contains(&lines), "{lines} lines");

    server.client().check("RL.POLICY SET web FIXED 1 1h", "OK");
    assert_eq!(gate.check().statuses(2), [200, 429]);
}

#[test]
fn a_leaky_bucket_holds_each_answer_until_its_turn() {
    let server = Server::start();
    let limit = "[[limit]]\nkey = 'all'\nrule = 'LEAKY 1 400ms CAPACITY 4'";
    let gate = Gate::start(&server, limit);

    let start = Instant::now();
    let mut times = thread::scope(|scope| {
        let ask = || (gate.check().status() == 200).then(|| start.elapsed());
        let callers = [(); 4].map(|()| scope.spawn(ask));
        callers.map(|caller| caller.join().unwrap().expect("it fits"))
    });
    times.sort();
    for (turn, time) in (0..).zip(times) {
        assert!(time >= turn * Duration::from_millis(400), "{times:?}");
    }
}

/// How many of `each` checks at each gate pass, with all of them asking at once.
fn allowed_by(gates: &[Gate], each: usize) -> usize {
    thread::scope(|scope| {
        let ask = |gate| scope.spawn(move || Gate::check(gate).statuses(each));
        let callers: Vec<_> = gates.iter().map(ask).collect();
        let statuses = callers.into_iter().flat_map(|it| it.join().unwrap());
        statuses.filter(|&status| status == 200).count()
    })
}

#[test]
fn gates_share_one_limit_in_every_mode() {
    // In report mode each of the gates may run a tenth of the limit ahead.
    for (mode, expected) in [
        ("exact", 100..=100),
        ("prefetch", 50..=100),
        ("report", 100..=130),
    ] {
        let server = Server::start();
        let limit = format!("[[limit]]\nkey = 'all'\nrule = 'FIXED 100 1h'\nmode = '{mode}'");
        let gates = [(); 3].map(|()| Gate::start(&server, &limit));
        let allowed = allowed_by(&gates, 150);
        assert!(expected.contains(&allowed), "{mode}: {allowed}");
    }
}

#[test]
fn prefetch_mode_spares_the_server() {
    let server = Server::start();
    let limit = "[[limit]]\nkey = 'all'\nrule = 'FIXED 1000000 1h'\nmode = 'prefetch'";
    let gate = Gate::start(&server, limit);
    assert_eq!(allowed_by(&[gate], 500), 500);
    let calls = server.client().info_number("total_commands_processed");
    assert!(calls < 250, "{calls} calls");
}
