//! Redis Cluster: routing, replicas and failover.

use redis_rl_test_support::{
    Cluster, KEYED_CALLS_POLICY, Load, Meter, Router, Server, keyed_calls, wait_until,
};

use crate::manual;

/// Meters whose keys all lie on node 0.
fn meters_on_first_node(cluster: &Cluster, name: &str) -> Vec<Meter> {
    assert_eq!(cluster.owner(cluster.slot("b")), 0);
    Meter::all(&format!("{{b}}{name}"))
}

#[test]
fn every_command_is_routed_by_its_keys() {
    let cluster = Cluster::start(3, 1);
    cluster.check_primaries(KEYED_CALLS_POLICY, "OK");
    // A key may be spelt like a keyword.
    for key in ["a", "b", "c", "AND", "COST", "1"] {
        let slot = cluster.slot(key);
        let owner = cluster.owner(slot);
        let moved = format!("MOVED {slot} {}", cluster.node(owner).addr());
        let (mut home, mut away) = (cluster.client(owner), cluster.client((owner + 1) % 3));
        for call in keyed_calls(key) {
            away.check(&call, &moved);
            home.check(&format!("COMMAND GETKEYS {call}"), key);
            let reply = home.run(&call);
            let served = reply == "OK" || !reply.starts_with(char::is_uppercase);
            assert!(served, "{call}: {reply}");
            home.run(&format!("DEL {key}"));
        }
        away.check(&format!("RL.APPLY payload {key}"), &moved);
    }

    let mut client = cluster.client(0);
    for call in [
        "RL.ALL $1 TOKEN 5 1h AND $2 FIXED 5 1h",
        "RL.ALL $1 POLICY p COST 2 AND $2 LEASE 5 1h ID a",
        "RL.PEEK $1 TOKEN 5 1h CAPACITY 9 AND $2 FIXED 5 1d ALIGN UTC DETAIL",
        "RL.EACH 2 $1 $2 SLIDE 5 1h",
    ] {
        let with = |first, second| call.replace("$1", first).replace("$2", second);
        for stranger in ["c", "AND"] {
            client.check(&with("{b}1", stranger), "CROSSSLOT");
        }
        client.check("DBSIZE", "0");
        assert!(client.run(&with("{b}1", "{b}2")).starts_with("1 "));
        client.run("DEL {b}1 {b}2");
    }
    // An id is not a key, whatever it is spelt like.
    client.check("RL.ALL b FIXED 5 1h ID AND AT 0", "1 5 4 0 3600000 1 1 ok");

    let replica = cluster.replicas(0)[0];
    cluster.node(replica).wait_synced(cluster.node(0));
    let mut reader = cluster.client(replica);
    reader.check("RL.PEEK b FIXED 5 1h AT 0", "MOVED");
    reader.check("READONLY", "OK");
    reader.check("RL.PEEK b FIXED 5 1h AT 0", "1 5 4 0 3600000 0 1 ok");
    assert!(reader.run("RL.INFO b").contains("algorithm fixed"));
    reader.check("RL.FIXED b 5 1h AT 0", "MOVED");
}

#[test]
fn the_manuals_command_sets_a_policy_on_every_node() {
    let cluster = Cluster::start(3, 1);
    manual::run("Policies", [("node", cluster.node(0).addr())]);
    for node in 0..6 {
        let mut client = cluster.client(node);
        wait_until("the node has the policy", || {
            client.run("RL.POLICY LIST") == "login"
        });
    }
}

#[test]
fn a_planned_failover_under_load_loses_nothing() {
    let cluster = Cluster::start(3, 1);
    cluster.check_primaries(Meter::POLICY, "OK");
    let mut router = Router::new(cluster.node(0).addr());
    let meters = meters_on_first_node(&cluster, "");
    let load = Load::start(meters, move |line| Some(router.run(line)));
    load.advance(300);
    let (mut old, mut waiter) = (cluster.client(0), cluster.client(0));
    old.check("RL.ACQUIRE b 1 1h ID holder", "1 1 0 0 * 1");
    waiter.send("RL.ACQUIRE b 1 1h ID waiter BLOCK 1h");
    wait_until("the call waits", || old.info("rl_waiters") == "1");

    let heir = cluster.fail_over(0);
    load.advance(300);
    let reply = waiter.receive();
    let sent_away = reply.starts_with("UNBLOCKED") || reply.starts_with("MOVED");
    assert!(sent_away, "{reply}");
    let mut client = cluster.client(heir);
    client.check("RL.RELEASE b waiter", "0");
    client.check("RL.RELEASE b holder", "1");
    assert_eq!(Meter::lost(&mut load.stop(), |line| client.run(line)), 0);
}

#[test]
fn a_charge_confirmed_by_wait_survives_a_crash_of_its_primary() {
    let mut cluster = Cluster::start(3, 1);
    cluster.check_primaries(Meter::POLICY, "OK");
    let meters = |name| meters_on_first_node(&cluster, name);
    let plain = Load::on(cluster.client(0), meters("plain"));
    let confirmed = Load::confirmed(cluster.client(0), meters("confirmed"), "WAIT 1 0");
    confirmed.advance(100);
    let heir = cluster.crash(0);

    let mut client = cluster.client(heir);
    let (mut plain, mut confirmed) = (plain.stop(), confirmed.stop());
    assert_eq!(Meter::lost(&mut confirmed, |line| client.run(line)), 0);
    // These may have lost charges, but hold none twice, and count on from there.
    Meter::lost(&mut plain, |line| client.run(line));
    Meter::fill(&mut plain, 3, |line| client.run(line));
    assert_eq!(Meter::lost(&mut plain, |line| client.run(line)), 0);
}

#[test]
fn io_threads_change_no_count() {
    // Valkey otherwise wakes its threads only under more load than a test makes.
    let probe = Server::builder().without_module().start();
    let mut config = String::from("io-threads 2\nio-threads-do-reads yes\n");
    for eager in ["events-per-io-thread 0", "io-threads-always-active yes"] {
        if probe.client().run(&format!("CONFIG SET {eager}")) == "OK" {
            config += &format!("{eager}\n");
        }
    }
    let cluster = Cluster::start_with(Server::builder().config(config), 3, 0);
    cluster.check_primaries(Meter::POLICY, "OK");
    let loads: Vec<_> = (0..8)
        .map(|name| {
            let mut router = Router::new(cluster.node(0).addr());
            let meters = meters_on_first_node(&cluster, &name.to_string());
            Load::start(meters, move |line| Some(router.run(line)))
        })
        .collect();

    // These find their keys through the module, which an I/O thread may ask.
    let mut client = cluster.client(0);
    for used in 1..=100 {
        let call = "RL.ALL {b}x FIXED 100 1h AND {b}y SLIDE 200 1h AT 0";
        client.check(call, &format!("1 100 {} 0 3600000 1 1 ok", 100 - used));
        client.check("RL.EACH 2 {b}z {b}z FIXED 200 1h AT 0", "1 1");
        client.check("RL.PEEK {b}x FIXED 9 1h AND c FIXED 9 1h", "CROSSSLOT");
    }
    cluster.move_slot(cluster.slot("b"), 1);
    loads.iter().for_each(|load| load.advance(20));
    let mut meters: Vec<_> = loads.into_iter().flat_map(Load::stop).collect();
    let mut client = cluster.client(1);
    assert_eq!(Meter::lost(&mut meters, |line| client.run(line)), 0);
}
