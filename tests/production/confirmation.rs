//! `WAIT` confirms a call only once a replica has it. It waits for what its own connection wrote,
//! so the calls of interest are those whose write was made somewhere else.

use redis_rl_test_support::{Client, KEYED_CALLS_POLICY, Server};
use redis_rl_test_support::{creates_no_key, keyed_calls, wait_until};

/// A primary, a replica, and a connection to the primary.
fn start() -> (Server, Server, Client) {
    let (primary, replica) = (Server::start(), Server::start());
    replica.replica_of(&primary);
    let client = primary.client();
    (primary, replica, client)
}

/// Stops the replica at a point where it has acknowledged everything.
fn stall(replica: &Server, client: &mut Client) {
    client.check("SET mark 1", "OK");
    client.check("WAIT 1 0", "1");
    replica.freeze();
}

#[test]
fn wait_covers_every_command_that_charges() {
    let (_primary, replica, mut client) = start();
    client.check(KEYED_CALLS_POLICY, "OK");
    for call in keyed_calls("k") {
        client.run("DEL k");
        stall(&replica, &mut client);
        client.run(&call);
        let confirmed = client.run("WAIT 1 10") == "1";
        assert!(!confirmed || creates_no_key(&call), "{call}");
        replica.thaw();
    }
}

#[test]
fn wait_covers_a_lease_that_was_waited_for() {
    let (primary, replica, mut client) = start();
    client.check("RL.ACQUIRE pool 1 1h ID holder", "1 1 0 0 * 1");
    let mut waiter = primary.client();
    waiter.send("RL.ACQUIRE pool 1 1h ID waiter BLOCK 1h");
    wait_until("the call waits", || client.info("rl_waiters") == "1");
    stall(&replica, &mut client);
    client.check("RL.RELEASE pool holder", "1");
    assert!(waiter.receive().starts_with("1 1 0 0 "));
    waiter.check("WAIT 1 10", "0");
}

#[test]
fn wait_covers_a_repeated_charge_once_the_connection_has_written() {
    const CHARGE: &str = "RL.FIXED quota 5 1h ID order-1";
    let (primary, replica, mut client) = start();
    stall(&replica, &mut client);
    client.check(CHARGE, "1 5 4 0 * 1");
    let mut retry = primary.client();
    retry.check(CHARGE, "1 5 4 0 * 0");
    // A repeat writes nothing, and since Redis 7.2 that leaves `WAIT` nothing to wait for.
    let is_7_0 = client.info("redis_version").starts_with("7.0.");
    retry.check("WAIT 1 10", if is_7_0 { "0" } else { "1" });
    retry.check("SET {quota}:sync 1 EX 1", "OK");
    retry.check("WAIT 1 10", "0");
}
