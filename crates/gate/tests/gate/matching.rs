//! Which limits a request is charged to, and that it cannot talk its way out of one.

use redis_rl_test_support::{Cluster, Server};

use crate::support::{Gate, keys};

const LOGIN: &str = "
[[limit]]
method = ['post', 'GET']
host = ['example.com', '*.shop.example']
path = '/api/login'
key = '{ip}'
rule = 'FIXED 1 1h'
";

#[test]
fn a_limit_covers_every_spelling_of_what_it_names_and_nothing_else() {
    let server = Server::start();
    let gate = Gate::start(&server, LOGIN);
    assert_eq!(gate.ask("POST example.com /api/login").status(), 200);

    for request in [
        "GET example.com /api/login/x?y",
        "HEAD example.com /api/login",
        "post example.com /api/login",
        "POST EXAMPLE.com.:8443 /api/login",
        "POST a.b.shop.example /api/login",
        "POST example.com //api//login",
        "POST example.com /x/../api/./login",
        "POST example.com /api//../login",
        "POST example.com /%61pi%2flogin",
        "POST example.com /API/Login.json",
        "POST example.com /api;x/login",
        "POST example.com /api/login/../../x",
    ] {
        assert_eq!(gate.ask(request).status(), 429, "{request}");
    }
    for request in [
        "PUT example.com /api/login",
        "POST www.example.com /api/login",
        "POST myshop.example /api/login",
        "POST example.com /api/logins",
        "POST example.com /?/api/login",
    ] {
        let reply = gate.ask(request).send();
        let seen = (reply.status, reply.header("RateLimit"));
        assert_eq!(seen, (200, None), "{request}");
    }
    assert_eq!(gate.checks("unmatched"), 5);
}

#[test]
fn a_fact_that_the_gateway_leaves_out_is_refused_and_named() {
    let server = Server::start();
    let gate = Gate::start(&server, LOGIN);

    let reply = gate.ask("PUT example.com").send();
    assert_eq!(reply.status, 400);
    let advice = "proxy_set_header x-forwarded-uri $request_uri;";
    assert!(reply.body.contains(advice), "{reply:?}");
    assert!(gate.process.log().contains(advice));
    assert_eq!(gate.ask("POST").status(), 400);
    assert_eq!(gate.check().status(), 400);
    assert_eq!(gate.ask("POST example.com ").status(), 400);
}

#[test]
fn no_other_header_stands_in_for_the_gateways() {
    let server = Server::start();
    let gate = Gate::start(&server, LOGIN);
    let login = gate.ask("POST example.com /api/login");
    assert_eq!(login.status(), 200);

    for (name, value) in [
        ("X-Original-URI", "/"),
        ("X-Original-URL", "/"),
        ("X-Original-Method", "PUT"),
        ("X_Forwarded_Uri", "/"),
        ("X-Forwarded-Prefix", "/x"),
        ("Forwarded", "for=192.0.2.1;host=other.example"),
        ("X-Real-IP", "192.0.2.1"),
    ] {
        assert_eq!(login.clone().header(name, value).status(), 429, "{name}");
    }
    let without_uri = gate.ask("POST example.com");
    assert_eq!(without_uri.header("X-Original-URI", "/").status(), 400);
    assert_eq!(login.header("X-Forwarded-Uri", "/").status(), 400);
    let two_hosts = gate.ask("POST other.example,example.com /api/login");
    assert_eq!(two_hosts.status(), 400);
}

#[test]
fn forwarded_addresses_are_ignored_by_default() {
    let server = Server::start();
    let gate = Gate::start(&server, "[[limit]]\nkey = '{ip}'\nrule = 'FIXED 1 1h'");
    let ask = |address| gate.check().header("X-Forwarded-For", address).status();
    assert_eq!(["192.0.2.1", "192.0.2.2"].map(ask), [200, 429]);
    assert!(gate.process.log().contains("trusted_proxies"));
}

#[test]
fn forwarded_addresses_are_believed_from_named_proxies_and_ipv6_counts_by_its_64() {
    let server = Server::start();
    let settings = "trusted_proxies = ['127.0.0.1', '10.0.0.0/8']
        [[limit]]\nname = 'a'\nkey = '{ip}'\nrule = 'FIXED 1 1h'";
    let gate = Gate::start(&server, settings);

    for (peer, forwarded, status) in [
        (1, "192.0.2.1", 200),
        (1, "192.0.2.7, 192.0.2.1, 10.1.1.1", 429),
        (1, "::ffff:192.0.2.1", 429),
        (1, "2001:db8::1", 200),
        (1, "2001:db8::ffff:0:0:2", 429),
        (1, "2001:db8:0:1::1", 200),
        (1, "{tag}", 200),
        (1, "unknown", 429),
        (2, "192.0.2.8", 200),
        (2, "192.0.2.9", 429),
    ] {
        let ask = gate.check().user(peer).header("X-Forwarded-For", forwarded);
        assert_eq!(ask.status(), status, "{forwarded}");
    }
    let expected = [
        "127.0.0.1",
        "127.0.0.2",
        "192.0.2.1",
        "2001:db8:0:1::/64",
        "2001:db8::/64",
    ];
    assert_eq!(
        keys(&server),
        expected.map(|ip| format!("gate:a:fixed:{ip}"))
    );
}

fn charges_all_or_none(redis: &str, mode: &str) {
    let limits = format!(
        "[[limit]]\nname = 'wide'\nkey = '{{ip}}'\nrule = 'FIXED 4 1h'\nmode = '{mode}'
        [[limit]]\nname = 'narrow'\npath = '/login'\nkey = '{{ip}}'\nrule = 'SLIDE 1 1h'"
    );
    let gate = Gate::start_on(redis, &limits);
    let (login, other) = (gate.ask("GET a /login"), gate.ask("GET a /"));
    assert_eq!(login.statuses(6), [200, 429, 429, 429, 429, 429]);
    assert_eq!(other.statuses(4), [200, 200, 200, 429]);
    assert_eq!(
        gate.metric("rl_gate_limit_denied_total{limit=\"narrow\"}"),
        5
    );
    assert_eq!(gate.metric("rl_gate_limit_denied_total{limit=\"wide\"}"), 1);
}

#[test]
fn all_matching_limits_are_charged_or_none() {
    for mode in ["exact", "prefetch", "report"] {
        let server = Server::start();
        charges_all_or_none(&server.url(), mode);
    }
}

#[test]
fn all_matching_limits_are_charged_or_none_in_cluster() {
    let cluster = Cluster::start(3, 0);
    let slots = ["wide:fixed", "narrow:slide"];
    let slots = slots.map(|limit| cluster.slot(&format!("gate:{limit}:127.0.0.1")));
    assert_ne!(slots[0], slots[1]);
    charges_all_or_none(&cluster.node(0).url(), "exact");
}
