//! Who shares a count, and what reaches Redis and the log.

use redis_rl_test_support::Server;

use crate::support::{Gate, keys};

fn once_by(server: &Server, key: &str) -> Gate {
    let limit = format!("[[limit]]\nname = 'api'\nkey = '{key}'\nrule = 'FIXED 1 1h'");
    Gate::start(server, &limit)
}

#[test]
fn requests_without_the_header_share_one_count() {
    let server = Server::start();
    let gate = once_by(&server, "{header:X-Api-Key}");
    let with = |value| gate.check().header("x-api-key", value).status();
    assert_eq!(["a", "b", "a", " a "].map(with), [200, 200, 429, 429]);
    assert_eq!(gate.check().status(), 200);
    assert_eq!(gate.check().user(2).status(), 429);
    assert_eq!(with(""), 429);
}

#[test]
fn a_second_value_or_spelling_of_the_header_makes_no_new_count() {
    let server = Server::start();
    let gate = once_by(&server, "{header:X-Api-Key}");
    let real = gate.check().header("X-Api-Key", "real");
    assert_eq!(real.status(), 200);

    assert_eq!(gate.check().header("X_Api_Key", "real").status(), 429);
    for name in ["X-Api-Key", "X_Api_Key"] {
        assert_eq!(real.clone().header(name, "real").status(), 429);
        assert_eq!(real.clone().header(name, "decoy").status(), 400);
    }
}

#[test]
fn credentials_count_without_their_scheme() {
    let server = Server::start();
    let gate = once_by(&server, "{header:Authorization}");
    let with = |value| gate.check().header("Authorization", value).status();
    assert_eq!(["Bearer abc", "Bearer abd"].map(with), [200, 200]);
    assert_eq!(["bEARER abc", "Bearer \t abc=", "abc"].map(with), [429; 3]);
}

#[test]
fn respelling_a_path_host_or_method_makes_no_new_count() {
    let server = Server::start();
    let gate = once_by(&server, "{method} {host} {path}");
    for (request, status) in [
        ("GET example.com /a/b", 200),
        ("get Example.com.:80 //a/./x/../%62/?q=1", 429),
        ("HEAD example.com /a/b", 429),
        ("GET example.com /a//../b", 400),
        ("GET example.com /a/c", 200),
        ("GET example.org /a/b", 200),
        ("PUT example.com /a/b", 200),
    ] {
        assert_eq!(gate.ask(request).status(), status, "{request}");
    }
}

#[test]
fn one_part_of_a_key_cannot_run_into_the_next() {
    let server = Server::start();
    let gate = once_by(&server, "{header:A}:{header:B}");
    let with = |(a, b)| gate.check().header("A", a).header("B", b).status();
    let pairs = [("x:y", "z"), ("x", "y:z"), ("x:y:z", ""), ("", "x:y:z")];
    assert_eq!(pairs.map(with), [200; 4]);
}

#[test]
fn request_text_reaches_redis_only_as_a_digest() {
    let server = Server::start();
    let gate = once_by(&server, "{header:X-Api-Key}");
    let long = "k".repeat(30_000);
    for value in ["abc", "{tag}", "a ID r1", "127.0.0.1", "ключ", &long] {
        let ask = gate.check().header("X-Api-Key", value);
        // A repeated request id is no receipt.
        assert_eq!(ask.header("X-Request-Id", "r1").statuses(2), [200, 429]);
    }
    let keys = keys(&server);
    assert_eq!(keys.len(), 6);
    for key in &keys {
        let digest = key.strip_prefix("gate:api:fixed:").unwrap();
        assert!(digest.len() == 32 && u128::from_str_radix(digest, 16).is_ok());
    }
    // The manual's recipe: printf %s abc | sha256sum | cut -c1-32
    assert!(keys.contains(&"gate:api:fixed:ba7816bf8f01cfea414140de5dae2223".to_owned()));
}

#[test]
fn a_flood_of_keys_is_forgotten_here_and_still_limited() {
    let server = Server::start();
    let limit =
        "[[limit]]\nkey = '{header:K}'\nrule = 'FIXED 1 1h'\nmode = 'prefetch'\nmax_keys = 64";
    let gate = Gate::start(&server, limit);
    for status in [200, 429] {
        for key in 0..300 {
            assert_eq!(gate.check().header("K", &key.to_string()).status(), status);
        }
    }
    let remembered = gate.metric("rl_gate_keys");
    assert!((1..=64).contains(&remembered), "{remembered} keys");
}

#[test]
fn a_request_past_64_kib_is_refused_uncharged() {
    let server = Server::start();
    let gate = once_by(&server, "{header:X-Api-Key}");
    let ask = gate.check().header("X-Api-Key", &"k".repeat(200_000));
    assert_eq!(ask.status(), 431);
    assert_eq!(keys(&server), [""; 0]);
}

#[test]
fn secrets_stay_out_of_logs_metrics_and_answers() {
    let mut server = Server::builder().config("requirepass SECRET-1").start();
    let limits = "timeout = '2s'
        [[limit]]\nkey = '{header:X-Api-Key}{path}'\nrule = 'FIXED 1 1h'
        [[limit]]\npath = '/policy'\nkey = '{header:X-Api-Key}'\npolicy = 'unknown'";
    let gate = Gate::start_on(&format!("redis://:SECRET-1@{}", server.addr()), limits);
    let ask = |request| gate.ask(request).header("X-Api-Key", "SECRET-2");

    let mut replies = vec![
        ask("GET a /SECRET-3?SECRET-4").send(),
        ask("GET a /SECRET-3?SECRET-4").send(),
        ask("GET a /policy/SECRET-3").send(),
        ask("GET a /").header("X-Api-Key", "SECRET-5").send(),
    ];
    server.kill();
    replies.push(ask("GET a /").send());
    let statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    assert_eq!(statuses, [200, 429, 500, 400, 200]);

    replies.extend(["/healthz", "/metrics"].map(|page| gate.get(page).send()));
    gate.reload_file("redis = redis://:SECRET-1@localhost");
    gate.reload_file("redis = 'redis://:SECRET-1@localhost:port'");
    let shown = format!("{replies:?}{}", gate.process.log());
    assert!(!shown.to_uppercase().contains("SECRET"), "{shown}");
}

#[test]
fn two_limits_never_share_a_key() {
    let server = Server::start();
    let limit = |scope, rule| format!("[[limit]]\n{scope}\nkey = '{{ip}}'\n{rule}\n");
    server.client().check("RL.POLICY SET a FIXED 2 1h", "OK");
    let limits = [
        limit("", "rule = 'FIXED 2 1h'"),
        limit("", "rule = 'FIXED 2 1h'"),
        limit("", "rule = 'FIXED 2 1d'"),
        limit("", "rule = 'TOKEN 2 1h'"),
        limit("", "policy = 'a'"),
        limit("path = '/a'", "policy = 'a'"),
        limit("path = '/a'", "rule = 'FIXED 2 1h'"),
        limit("host = 'a'", "rule = 'FIXED 2 1h'"),
    ];
    let gate = Gate::start(&server, &limits.concat());
    assert_eq!(gate.ask("GET a /a").statuses(3), [200, 200, 429]);
    assert_eq!(keys(&server).len(), limits.len());

    let other = Gate::start(&server, &format!("prefix = 'shop'\n{}", limits[0]));
    assert_eq!(other.check().statuses(3), [200, 200, 429]);
}

#[test]
fn an_unnamed_limit_has_the_same_key_in_every_version() {
    let server = Server::start();
    let limit = "[[limit]]\nmethod = 'GET'\npath = '/a'\nkey = '{ip}'\nrule = 'FIXED 5 1h'";
    assert_eq!(Gate::start(&server, limit).ask("GET a /a").status(), 200);
    assert_eq!(keys(&server), ["gate:4d2392de:fixed:127.0.0.1"]);
}
