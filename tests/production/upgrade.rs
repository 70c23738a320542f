//! Adding, upgrading and removing the module, as the manual describes them.

use std::fs;

use redis_rl_test_support::{Load, Meter, Server, flatten, module_path, wait_until};

#[test]
fn a_rolling_restart_under_load_loses_nothing() {
    let (mut first, mut second) = (Server::start(), Server::start());
    first.client().check(Meter::POLICY, "OK");
    let mut meters = Meter::all("m");
    for _ in 0..2 {
        let load = Load::on(first.client(), meters);
        second.restart();
        second.replica_of(&first);
        load.advance(100);
        first.client().check("FAILOVER", "OK");
        let (mut old, mut new) = (first.client(), second.client());
        wait_until("the roles change", || {
            new.info("role") == "master" && old.info("master_failover_state") == "no-failover"
        });
        meters = load.stop();
        assert_eq!(Meter::lost(&mut meters, |line| new.run(line)), 0);
        std::mem::swap(&mut first, &mut second);
    }
}

#[test]
fn a_replica_without_the_module_follows_only_once_its_data_is_gone() {
    let (primary, mut replica) = (Server::start(), Server::builder().without_module().start());
    let mut client = primary.client();
    client.check("SET mine 1", "OK");
    client.check("RL.FIXED k 5 1h", "1 5 4 0 * 1");
    let follow = format!("REPLICAOF 127.0.0.1 {}", primary.port());
    replica.client().check(&follow, "OK");
    wait_until("the replica complains", || {
        replica.log().contains("redis-rl0")
    });

    // Redis 7.0 marks every snapshot for the module.
    if !client.info("redis_version").starts_with("7.0.") {
        replica.kill();
        client.check("UNLINK k", "1");
        let replica = Server::builder().without_module().start();
        replica.replica_of(&primary);
        replica.client().check("GET mine", "1");
    }
}

#[test]
fn data_of_a_later_version_is_refused() {
    let server = Server::start();
    let mut client = server.client();
    let mut payload = redis_rl_fuzzing::payloads().records.remove(0);
    let mut apply = |payload: &[u8]| flatten(&client.call(&[b"RL.APPLY", payload, b"k"]));
    assert_eq!(apply(&payload), "OK");
    payload[0] += 1;
    assert!(apply(&payload).contains("later version"));
}

#[test]
fn the_module_can_be_added_to_a_running_server() {
    let mut server = Server::builder().without_module().start();
    let mut client = server.client();
    client.check(&format!("MODULE LOAD '{}'", module_path().display()), "OK");
    client.check("RL.FIXED k 5 1h", "1 5 4 0 * 1");
    client.check("CONFIG REWRITE", "OK");
    client.check("SAVE", "OK");
    server.restart();
    server.client().check("RL.FIXED k 5 1h", "1 5 3 0 * 1");
}

#[test]
fn the_module_cannot_be_unloaded_from_a_running_server() {
    let server = Server::start();
    let mut client = server.client();
    client.check("MODULE UNLOAD rl", "ERR");
    client.check("RL.FIXED k 5 1h", "1 5 4 0 * 1");
}

#[test]
fn a_snapshot_loads_without_the_module_once_keys_and_policies_are_gone() {
    let server = Server::start();
    let mut client = server.client();
    let without_module = || {
        server.client().check("SAVE", "OK");
        let snapshot = fs::read(server.dir().join("dump.rdb")).unwrap();
        let plain = Server::builder().without_module();
        plain.file("dump.rdb", snapshot).try_start()
    };
    client.check("SET mine 1", "OK");
    client.check(Meter::POLICY, "OK");
    Meter::fill(&mut Meter::all("m"), 2, |line| client.run(line));
    assert!(without_module().is_err());

    let (_, keys): (u64, Vec<String>) = client.query("SCAN 0 TYPE redis-rl0 COUNT 1000");
    client.check(&format!("UNLINK {}", keys.join(" ")), "6");
    assert!(without_module().is_err());
    client.check("RL.POLICY DEL meter", "1");
    match without_module() {
        Ok(plain) => plain.client().check("GET mine", "1"),
        // Redis 7.0 marks every snapshot for a module that can save data outside keys.
        Err(log) => assert!(client.info("redis_version").starts_with("7.0."), "{log}"),
    }
}

#[test]
fn a_plain_aof_loads_without_the_module_on_every_server() {
    let server = Server::start();
    let mut client = server.client();
    client.check("SET mine 1", "OK");
    client.check("RL.POLICY SET p FIXED 5 1h", "OK");
    client.check("RL.CHECK k p", "1 5 4 0 * 1 1 ok");
    client.check("UNLINK k", "1");
    client.check("RL.POLICY DEL p", "1");
    client.check("CONFIG SET aof-use-rdb-preamble no appendonly yes", "OK");
    wait_until("the rewrite ends", || {
        client.info("aof_rewrite_in_progress") == "0" && client.info("aof_rewrites") == "1"
    });

    let mut plain = Server::builder().without_module().config("appendonly yes");
    for file in fs::read_dir(server.dir().join("appendonlydir")).unwrap() {
        let path = file.unwrap().path();
        // The server removes its temporary files in the background.
        if let Ok(contents) = fs::read(&path) {
            plain = plain.file(path.strip_prefix(server.dir()).unwrap(), contents);
        }
    }
    plain.start().client().check("GET mine", "1");
}
