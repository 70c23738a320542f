//! The server's commands that move, swap and drop keys.

use redis_rl_test_support::{Client, Meter, Server, wait_until};

/// A primary with a replica, and meters `a:…` charged five times each.
fn start() -> (Server, Server, Client, Vec<Meter>) {
    let (primary, replica) = (Server::start(), Server::start());
    replica.replica_of(&primary);
    let (mut client, mut meters) = (primary.client(), Meter::all("a"));
    client.check(Meter::POLICY, "OK");
    Meter::fill(&mut meters, 5, |line| client.run(line));
    (primary, replica, client, meters)
}

#[track_caller]
fn assert_usage(client: &mut Client, meters: &[Meter], expected: u64) {
    for meter in meters {
        assert_eq!(meter.usage(|line| client.run(line)), expected, "{meter:?}");
    }
}

#[track_caller]
fn assert_in_step(primary: &Server, replica: &Server) {
    replica.wait_synced(primary);
    let digest = primary.client().run("DEBUG DIGEST");
    replica.client().check("DEBUG DIGEST", &digest);
}

#[test]
fn flushing_resets_usage_and_keeps_policies() {
    let (primary, replica, mut client, mut meters) = start();
    for flush in ["FLUSHALL", "FLUSHALL ASYNC", "FLUSHDB", "FLUSHDB ASYNC"] {
        client.check(flush, "OK");
        assert_usage(&mut client, &meters, 0);
        Meter::fill(&mut meters, 100, |line| client.run(line));
        assert_usage(&mut client, &meters, 100);
        assert_in_step(&primary, &replica);
    }
    // Large enough to be freed on the server's other thread.
    for meter in &meters {
        client.check(&format!("UNLINK {}", meter.key()), "1");
    }
    wait_until("all is freed", || {
        client.info("lazyfree_pending_objects") == "0"
    });
    assert_usage(&mut client, &meters, 0);
}

#[test]
fn usage_and_expiry_go_with_a_renamed_key() {
    let (primary, replica, mut client, old) = start();
    let mut new = Meter::all("b");
    Meter::fill(&mut new, 9, |line| client.run(line));
    for (old, new) in old.iter().zip(&new) {
        let expiry = client.run(&format!("PEXPIRETIME {}", old.key()));
        client.check(&format!("RENAME {} {}", old.key(), new.key()), "OK");
        client.check(&format!("PEXPIRETIME {}", new.key()), &expiry);
    }
    Meter::fill(&mut new, 1, |line| client.run(line));
    assert_usage(&mut client, &old, 0);
    assert_usage(&mut client, &new, 6);
    assert_in_step(&primary, &replica);
}

#[test]
fn usage_goes_with_a_key_to_another_database() {
    let (primary, replica, mut client, mut meters) = start();
    for meter in &meters {
        client.check(&format!("MOVE {} 1", meter.key()), "1");
    }
    assert_usage(&mut client, &meters, 0);
    Meter::fill(&mut meters, 2, |line| client.run(line));
    client.check("SWAPDB 0 1", "OK");
    assert_usage(&mut client, &meters, 5);
    client.check("SELECT 1", "OK");
    Meter::fill(&mut meters, 1, |line| client.run(line));
    assert_usage(&mut client, &meters, 3);
    assert_in_step(&primary, &replica);
}

#[test]
fn a_waiter_is_served_however_its_key_goes_away() {
    let (primary, replica, mut client, _) = start();
    client.check("SELECT 2", "OK");
    for removal in [
        "FLUSHALL",
        "FLUSHDB ASYNC",
        "SWAPDB 2 3",
        "RENAME pool other",
        "MOVE pool 4",
        "UNLINK pool",
        "PEXPIRE pool 1",
    ] {
        client.run("DEL pool");
        client.check("RL.ACQUIRE pool 1 1h ID holder", "1 1 0 0 * 1");
        let mut waiter = primary.client();
        waiter.check("SELECT 2", "OK");
        waiter.send("RL.ACQUIRE pool 1 1h ID waiter BLOCK 20s");
        wait_until("the call waits", || client.info("rl_waiters") == "1");
        client.run(removal);
        let reply = waiter.receive();
        assert!(reply.starts_with("1 1 0 0 "), "{removal}: {reply}");
        client.check("RL.ACQUIRE pool 1 1h ID late", "0 1 0 * * 0");
        assert_in_step(&primary, &replica);
    }
}

#[test]
fn a_waiter_whose_key_changes_type_leaves_the_new_value_alone() {
    let (primary, _replica, mut client, _) = start();
    client.check("RL.ACQUIRE pool 1 1h ID holder", "1 1 0 0 * 1");
    let mut waiter = primary.client();
    waiter.send("RL.ACQUIRE pool 1 1h ID waiter BLOCK 2s");
    wait_until("the call waits", || client.info("rl_waiters") == "1");
    client.check("SET pool text", "OK");
    let reply = waiter.receive();
    assert!(reply.starts_with("WRONGTYPE"), "{reply}");
    client.check("GET pool", "text");
}
