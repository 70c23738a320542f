//! Starting, SIGHUP and SIGTERM.

use std::net::TcpStream;
use std::process::Command;

use redis_rl_test_support::{Server, wait_until};
use rustix::process::Signal;

use crate::support::{Gate, PROGRAM, Reply};

fn by_ip(lines: &str) -> String {
    format!("[[limit]]\nkey = '{{ip}}'\n{lines}\n")
}

#[test]
fn a_reload_keeps_usage_through_a_new_number_and_a_new_order() {
    let server = Server::start();
    let gate = Gate::start(&server, &by_ip("rule = 'FIXED 2 1h'"));
    assert_eq!(gate.check().statuses(3), [200, 200, 429]);

    gate.reload(&(by_ip("rule = 'FIXED 9 1d'") + &by_ip("rule = 'fixed 3 60m'")));
    assert_eq!(gate.check().statuses(2), [200, 429]);
    assert_eq!(gate.checks("allowed"), 3);
}

#[test]
fn a_named_limit_can_change_its_algorithm() {
    let server = Server::start();
    let gate = Gate::start(&server, &by_ip("name = 'a'\nrule = 'FIXED 1 1h'"));
    assert_eq!(gate.check().statuses(2), [200, 429]);
    gate.reload(&by_ip("name = 'a'\nrule = 'TOKEN 1 1h'"));
    assert_eq!(gate.check().statuses(2), [200, 429]);
}

#[test]
fn a_wrong_file_leaves_the_running_limits_in_force() {
    let server = Server::start();
    let gate = Gate::start(&server, &by_ip("rule = 'FIXED 1 1h'"));
    assert_eq!(gate.check().status(), 200);

    gate.reload(&by_ip("rule = 'FIXED 9 1'"));
    assert!(gate.process.log().contains("gate.toml:6: rule:"));
    let moved = format!("listen = 1\nredis = '{}'\n", server.url());
    gate.reload_file(&(moved + &by_ip("rule = 'FIXED 9 1h'")));
    assert!(gate.process.log().contains("needs a restart"));
    assert_eq!(gate.check().status(), 429);
    assert_eq!(gate.metric("rl_gate_config_ok"), 0);

    gate.reload(&by_ip("rule = 'FIXED 9 1h'"));
    assert_eq!(gate.check().status(), 200);
    assert_eq!(gate.metric("rl_gate_config_ok"), 1);
}

#[test]
fn a_reload_can_move_to_another_server() {
    let (first, second) = (Server::start(), Server::start());
    let limit = by_ip("rule = 'FIXED 1 1h'");
    let gate = Gate::start(&first, &limit);
    assert_eq!(gate.check().statuses(2), [200, 429]);

    let (listen, redis) = (gate.process.addr(), second.url());
    gate.reload_file(&format!(
        "listen = '{listen}'\nredis = '{redis}'\ntimeout = '20s'\n{limit}"
    ));
    assert_eq!(gate.check().statuses(2), [200, 429]);
    second.client().check("DBSIZE", "1");
}

#[test]
fn a_reload_during_an_outage_forgets_nothing() {
    let mut server = Server::start();
    let limit = by_ip("rule = 'FIXED 2 1h'");
    let gate = Gate::start(&server, &limit);
    server.kill();
    assert_eq!(gate.check().statuses(3), [200, 200, 429]);
    gate.reload(&(by_ip("rule = 'FIXED 9 1d'") + &limit));
    assert_eq!(gate.check().status(), 429);
}

#[test]
fn sigterm_answers_held_requests_and_takes_no_more() {
    let server = Server::start();
    let mut gate = Gate::start(&server, &by_ip("rule = 'LEAKY 1 3s CAPACITY 2'"));
    let _idle = TcpStream::connect(gate.process.addr()).unwrap();
    assert_eq!(gate.check().status(), 200);
    let held = gate.check().start();
    wait_until("the second is held", || gate.checks("allowed") == 2);

    gate.process.signal(Signal::TERM);
    wait_until("the gate stops listening", || !gate.process.listens());
    assert_eq!(Reply::read(held).status, 200);
    assert!(gate.process.wait().success());
    assert!(!gate.process.log().contains("unanswered"));
}

#[test]
fn a_second_signal_ends_the_wait() {
    let server = Server::start();
    let mut gate = Gate::start(&server, &by_ip("rule = 'LEAKY 1 1h CAPACITY 2'"));
    let _held = [gate.check().start(), gate.check().start()];
    wait_until("one is held", || gate.checks("allowed") == 2);

    gate.process.signal(Signal::TERM);
    wait_until("the gate stops listening", || !gate.process.listens());
    gate.process.signal(Signal::INT);
    assert!(gate.process.wait().success());
    assert!(gate.process.log().contains("unanswered"));
}

#[test]
fn sigterm_leaves_the_server_with_the_true_usage() {
    for mode in ["prefetch", "report"] {
        let server = Server::start();
        let limit = format!("name = 'a'\nrule = 'FIXED 10000 1h'\nmode = '{mode}'");
        let mut gate = Gate::start(&server, &by_ip(&limit));
        assert_eq!(gate.check().statuses(100), [200; 100]);
        gate.process.signal(Signal::TERM);
        assert!(gate.process.wait().success());

        let peek = "RL.PEEK gate:a:fixed:127.0.0.1 FIXED 10000 1h";
        let reply = server.client().run(peek);
        assert!(reply.starts_with("1 10000 9900 "), "{mode}: {reply}");
    }
}

#[test]
fn it_serves_more_connections_than_its_soft_limit_of_files() {
    let server = Server::start();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 32 && exec "$0" "$@""#, PROGRAM]);
    let gate = Gate::start_as(shell, &server.url(), &by_ip("rule = 'FIXED 1 1h'"));
    let _idle = [(); 64].map(|()| TcpStream::connect(gate.process.addr()).unwrap());
    assert_eq!(gate.check().statuses(2), [200, 429]);
}
