//! The gate without its server, and `/healthz`.

use redis_rl_test_support::{Sentinel, Server, wait_until};

use crate::support::Gate;

const BY_PATH: &str = "
[[limit]]\npath = '/local'\nkey = '{ip}'\nrule = 'FIXED 4 1h'
[[limit]]\npath = '/allow'\nkey = '{ip}'\nrule = 'FIXED 1 1h'\noutage = 'allow'
[[limit]]\npath = '/deny'\nkey = '{ip}'\nrule = 'FIXED 9 1h'\noutage = 'deny'
";

fn health(gate: &Gate) -> String {
    let reply = gate.get("/healthz").send();
    format!("{} {}", reply.status, reply.body.trim())
}

#[test]
fn each_limit_follows_its_outage_setting() {
    let mut server = Server::start();
    let gate = Gate::start(&server, BY_PATH);
    assert_eq!(health(&gate), "200 ok");
    assert_eq!(gate.ask("GET a /local").statuses(2), [200, 200]);

    server.kill();
    assert_eq!(gate.ask("GET a /local").statuses(3), [200, 200, 429]);
    assert_eq!(gate.ask("GET a /allow").statuses(3), [200; 3]);
    assert_eq!(gate.ask("GET a /deny").statuses(3), [503; 3]);
    assert_eq!(gate.metric("rl_gate_degraded_total"), 9);
    assert_eq!(health(&gate), "200 degraded");

    server.restart();
    wait_until("it recovers", || gate.ask("GET a /deny").status() == 200);
    assert_eq!(health(&gate), "200 ok");
}

#[test]
fn it_starts_without_its_server_and_admits_its_share() {
    let mut server = Server::start();
    server.kill();
    let gate = Gate::start(&server, &format!("instances = 2\n{BY_PATH}"));
    assert_eq!(gate.ask("GET a /local").statuses(3), [200, 200, 429]);
}

#[test]
fn a_frozen_server_holds_up_no_answer() {
    let server = Server::start();
    let gate = Gate::start(&server, &format!("timeout = '200ms'\n{BY_PATH}"));
    server.freeze();
    assert_eq!(gate.ask("GET a /deny").status(), 503);
    assert_eq!(gate.ask("GET a /allow").status(), 200);
    assert_eq!(health(&gate), "200 degraded");
}

#[test]
fn a_missing_module_or_a_wrong_password_is_no_outage() {
    let bare = Server::builder().without_module();
    let locked = Server::builder().config("requirepass other");
    for server in [bare.start(), locked.start()] {
        let gate = Gate::start(&server, BY_PATH);
        assert_eq!(gate.ask("GET a /allow").status(), 500);
        assert_eq!(gate.get("/healthz").status(), 503);
    }
}

#[test]
fn a_policy_that_was_never_seen_refuses_unless_a_rule_is_assumed() {
    let mut server = Server::start();
    server.kill();
    let limit = "[[limit]]\nkey = '{ip}'\npolicy = 'web'\n";
    assert_eq!(Gate::start(&server, limit).check().status(), 503);
    let gate = Gate::start(&server, &format!("{limit}assume = 'FIXED 2 1h'"));
    assert_eq!(gate.check().statuses(3), [200, 200, 429]);
}

#[test]
fn a_limit_holds_through_a_failover_under_sentinel() {
    let mut group = Sentinel::start();
    let url = format!(
        "redis+sentinel://{}/{}",
        group.sentinel().addr(),
        Sentinel::SERVICE
    );
    let gate = Gate::start_on(
        &url,
        "[[limit]]\nkey = '{ip}'\nrule = 'FIXED 3 1h'\noutage = 'deny'",
    );
    assert_eq!(gate.check().statuses(2), [200, 200]);
    group.replica().wait_synced(group.primary());

    group.crash();
    wait_until("it finds the new primary", || {
        gate.check().user(2).status() == 200
    });
    assert_eq!(gate.check().statuses(2), [200, 429]);
}
