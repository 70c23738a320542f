//! `CL.THROTTLE`, as redis-cell's users and clients know it.

use std::time::Duration;

use redis_cell_rs::{Cmd, Key, Policy, Verdict};
use redis_rl_test_support::{Client, Server};

use crate::common::snapshot::Snapshot;
use crate::common::{ClientExt, connect};

/// Leaves a key as redis-cell does: the Unix nanosecond at which its bucket is full again.
fn leave_string_key(client: &mut Client, key: &str, full_in_ms: i64) {
    let full_at = (client.now() + full_in_ms) * 1_000_000;
    client.check(
        &format!("SET {key} {full_at} PX {}", full_in_ms.max(60_000)),
        "OK",
    );
}

#[test]
fn the_public_client_crate_works_unchanged() {
    let (_server, mut client) = connect();
    let key = Key::pair("user", "/api");
    let policy = Policy::from_tokens_per_period(1, Duration::from_secs(3600)).max_burst(1);
    let mut throttle = || {
        redis::Cmd::from(Cmd::new(&key, &policy))
            .query(client.connection())
            .unwrap()
    };

    let Verdict::Allowed(first) = throttle() else {
        panic!("a new bucket is full")
    };
    assert_eq!(
        (first.total, first.remaining, first.reset_after),
        (2, 1, 3600)
    );
    assert!(matches!(throttle(), Verdict::Allowed(second) if second.remaining == 0));
    let Verdict::Blocked(third) = throttle() else {
        panic!("the bucket is empty")
    };
    assert_eq!((third.total, third.remaining), (2, 0));
    assert!((3500..=3600).contains(&third.retry_after), "{third:?}");
    assert_eq!(third.reset_after, third.retry_after + 3600);
}

#[test]
fn replies_are_redis_cells() {
    let (_server, mut client) = connect();
    client.check("CL.THROTTLE a 15 30 60", "0 16 15 -1 2");
    client.check("cl.throttle b 15 30 60 16", "0 16 0 -1 32");
    // Seconds are rounded up, and a quantity that never fits has no time to retry at.
    client.check("CL.THROTTLE c 0 10 1", "0 1 0 -1 1");
    client.check("CL.THROTTLE z 15 30 60 17", "1 16 16 -1 0");
    client.check("CL.THROTTLE z 15 30 60 0", "0 16 16 -1 0");
    for arguments in [
        "1 1",
        "1 1 1 1 1",
        "x 1 1",
        "1 1.5 1",
        "1 1 0",
        "1 -1 1",
        "-2 1 1",
        "1 1 1 x",
        "1 1 9223372036854775807",
    ] {
        client.check(&format!("CL.THROTTLE z {arguments}"), "ERR");
    }
    client.check("EXISTS z", "0");
}

#[test]
fn it_is_a_token_bucket_with_one_more_than_the_burst() {
    let (_server, mut client) = connect();
    client.check("CL.THROTTLE k 4 1 3600 2", "0 5 3 -1 7200");
    client.check("RL.TOKEN k 1 1h CAPACITY 5 COST 2", "1 5 1 0 * 2");
    client.check("CL.THROTTLE k 4 1 3600 2", "1 5 1 * *");
}

#[test]
fn a_negative_quantity_gives_tokens_back_up_to_full() {
    let (_server, mut client) = connect();
    client.check("CL.THROTTLE k 4 1 3600 -3", "0 5 5 -1 0");
    client.check("EXISTS k", "0");
    client.check("CL.THROTTLE k 4 1 3600 5", "0 5 0 -1 18000");
    client.check("CL.THROTTLE k 4 1 3600 -2", "0 5 2 -1 *");
    client.check("CL.THROTTLE k 4 1 3600 -99", "0 5 5 -1 0");
    client.check("CL.THROTTLE k 4 1 3600 5", "0 5 0 -1 18000");
    client.check("CL.THROTTLE k 4 1 3600", "1 5 0 * *");
}

#[test]
fn a_key_that_redis_cell_left_is_taken_over_with_its_usage() {
    let (primary, mut client) = connect();
    let replica = Server::start();
    replica.replica_of(&primary);
    leave_string_key(&mut client, "used", 3 * 3_600_000);
    leave_string_key(&mut client, "drained", -5000);

    let changes = client.changes();
    client.check("CL.THROTTLE used 4 1 3600 3", "1 5 2 * *");
    client.check("CL.THROTTLE used 4 1 3600 0", "0 5 2 -1 *");
    assert_eq!(
        client.changes(),
        changes,
        "a denial or a look writes nothing"
    );
    client.check("RL.TOKEN used 1 1h CAPACITY 5", "WRONGTYPE");

    client.check("CL.THROTTLE used 4 1 3600", "0 5 1 -1 *");
    client.check("RL.TOKEN used 1 1h CAPACITY 5", "1 5 0 0 * 1");
    client.check("CL.THROTTLE drained 4 1 3600", "0 5 4 -1 3600");
    replica.wait_synced(&primary);
    Snapshot::take(&mut client).assert_held_by(&mut replica.client());
}

#[test]
fn other_strings_are_left_alone() {
    let (_server, mut client) = connect();
    for text in [
        "hello",
        "''",
        "42",
        "-1",
        "1799078399",
        "1799078399000",
        "99999999999999999999999",
    ] {
        client.check(&format!("SET k {text}"), "OK");
        client.check("CL.THROTTLE k 4 1 3600", "WRONGTYPE");
        client.check("GET k", text.trim_matches('\''));
    }
}

/// A renamed command takes the name before any module loads, as another module would.
#[test]
fn the_module_loads_when_the_name_is_taken() {
    let server = Server::builder()
        .config("rename-command ECHO CL.THROTTLE")
        .start();
    let mut client = server.client();
    client.check("CL.THROTTLE theirs", "theirs");
    client.check("RL.TOKEN k 1 1s", "1 1 0 0 1000 1");
}
